"""The time and memory of whole commands, start-up included, on small inputs and on large ones.

    python -m bench.commands [--rows 2000 100000] [--only PATTERN]

Models are mocks that answer at once. The commands that change the store come last, and run once.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import chdir
from pathlib import Path
from random import Random
from typing import NamedTuple

import httpx2

from bench import big_store, proxies, workloads
from bench.traffic import TOPICS, Traffic
from bench.upstream import playing
from llmguard.config import Settings
from llmguard.judge import load_rubrics
from llmguard.judge.rubric import as_yaml
from tests.support.judge import MockJudge
from tests.support.upstream import Upstream

LONG_SECONDS = 3  # a command that takes longer is timed once


class Command(NamedTuple):
    line: str
    input: str = ""
    repeats: int = 3
    output: str = os.devnull


def timed(command: Command) -> None:
    seconds: list[float] = []
    while len(seconds) < command.repeats and sum(seconds[:1]) < LONG_SECONDS:
        began = time.perf_counter()
        arguments = ["/usr/bin/time", "-f", "%U %S %M", sys.executable, "-m", "llmguard"]
        with Path(command.output).open("w") as output:
            done = subprocess.run(
                arguments + command.line.split(), stdout=output, stderr=subprocess.PIPE, text=True
            )
        seconds.append(time.perf_counter() - began)
        if done.returncode not in (0, 1, 3) or "Traceback" in done.stderr:  # 3: a cap stopped it
            raise SystemExit(done.stderr)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    figures = f"{statistics.median(seconds):.2f} | {user + system:.2f} | {kilobytes / 1024:.0f}"
    print(f"| `{command.line}` | {command.input} | {figures} |", flush=True)


def write(name: str, rows: Iterable[dict]) -> None:
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def first_request() -> float:
    workload = workloads.chat()
    with httpx2.Client() as client:
        began = time.perf_counter()
        with proxies.llmguard() as proxy, playing(workload, proxy.upstream_port):
            client.post(
                f"http://127.0.0.1:{proxy.port}{workload.path}", content=workload.requests[0]
            ).raise_for_status()
            return time.perf_counter() - began


def on_files(rows: int) -> Iterator[Command]:
    random, texts, traffic, answers = Random(1), workloads.texts(), Traffic(1), rows // 10
    write(
        "answers.jsonl",
        ({"id": n, "question": f"Question {n}", "answer": random.choice(texts)} for n in range(answers)),
    )
    for line in ("check answers.jsonl --json", "eval answers.jsonl --out run.json --fresh"):
        yield Command(line, f"{answers:,} answers")
    yield Command("compare run.json run.json", f"{answers:,} cases")
    write(
        "scores.jsonl",
        ({"time": 1.8e9 + 10 * n, "signal": "s", "value": int(random.random() > 0.02)} for n in range(rows)),
    )
    yield Command("drift backtest scores.jsonl", f"{rows:,} scores")
    topics = [n % TOPICS for n in range(rows)]
    write(
        "questions.jsonl", ({"question": traffic.question(n), "passed": not traffic.fails(n)} for n in topics)
    )
    yield Command("findings questions.jsonl", f"{rows:,} questions")


def on_a_store(rows: int) -> Iterator[Command]:
    stored = f"{rows:,} stored"
    Path("draft.yaml").write_text(as_yaml(load_rubrics(Settings().judge)["accuracy"]))
    for line in (
        *("status", "report", "user list", "export", "export --conversations", "export --app billing"),
        *("export --conversations --since 1d", "judge test", "judge try draft.yaml"),
        "replay --model candidate --no-judge --min-cases 200 --max-cases 200 --fresh",
        "erase --older-than 27d --dry-run",
    ):
        yield Command(line, stored)
    yield Command("export --since 3d", stored, output="export.jsonl")
    for line in (
        "import export.jsonl --data-dir imported",
        *("findings", "judge backfill --max-calls 200", "user add ana --role admin"),
        *("erase --user nobody", "erase --older-than 27d"),
    ):
        yield Command(line, "that export" if line.startswith("import") else stored, repeats=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000, 100_000])
    parser.add_argument("--only", default="", help="a regular expression for the commands to time")
    parser.add_argument(
        "--data-dir", type=Path, help="a store of --rows from bench.big_store, which this changes"
    )
    flags = parser.parse_args()
    given, wanted = flags.data_dir and flags.data_dir.resolve(), re.compile(flags.only).search

    def run(commands: Iterable[Command]) -> None:
        for command in commands:
            if wanted(command.line):
                timed(command)

    print("| Command | Input | Seconds | CPU seconds | Memory MB |\n|" + " --- |" * 5)
    if wanted("serve"):
        waited = statistics.median(first_request() for _ in range(5))
        print(f"| `serve`, to the first answer | a new store | {waited:.2f} | | |")
    run([Command("--help")])
    for rows in flags.rows:
        with (
            tempfile.TemporaryDirectory() as folder,
            chdir(folder),
            MockJudge() as judge,
            Upstream() as upstream,
        ):
            run(on_files(rows))
            data_dir = given or Path(folder, "store")
            if not given:
                asyncio.run(big_store.build(Settings(data_dir=data_dir), rows))
            config = {
                "data_dir": str(data_dir),
                "upstream": upstream.url,
                "judge": {"model": "judge-2", "url": judge.url},
            }
            Path("llmguard.yaml").write_text(json.dumps(config))
            run(on_a_store(rows))


if __name__ == "__main__":
    main()
