"""The time and memory of whole commands, start-up included, on small inputs and on large ones."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import httpx2

from bench import big_store, proxies, workloads
from bench.upstream import playing
from llmguard.config import Settings


def timed(name: str, *arguments: object) -> None:
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        command = ["/usr/bin/time", "-f", "%M", sys.executable, "-m", "llmguard", *map(str, arguments)]
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        seconds.append(time.perf_counter() - began)
        if done.returncode > 1:
            raise SystemExit(done.stderr)
    print(
        f"| {name} | {statistics.median(seconds):.2f} | {int(done.stderr.split()[-1]) / 1024:.0f} |",
        flush=True,
    )


def written(name: str, rows: list[dict]) -> str:
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def first_request() -> float:
    workload = workloads.chat()
    with httpx2.Client() as client:
        began = time.perf_counter()
        with proxies.llmguard() as proxy, playing(workload, proxy.upstream_port):
            client.post(
                f"http://127.0.0.1:{proxy.port}{workload.path}", content=workload.requests[0]
            ).raise_for_status()
            return time.perf_counter() - began


def main() -> None:
    random, texts = Random(1), workloads.texts()
    print("| Command | Seconds | Memory MB |\n| --- | --- | --- |")
    waited = statistics.median(first_request() for _ in range(5))
    print(f"| `serve` on a new store, to the first answer | {waited:.2f} | |")
    timed("`--help`", "--help")
    for size in (100, 10_000):
        rows = [{"id": n, "question": f"Question {n}", "answer": random.choice(texts)} for n in range(size)]
        answers = written(f"answers-{size}.jsonl", rows)
        timed(f"`check`, {size:,} answers", "check", answers, "--json")
        timed(f"`eval`, {size:,} answers, checks only", "eval", answers, "--out", "run.json", "--fresh")
        timed(f"`compare`, {size:,} cases", "compare", "run.json", "run.json")
    for size in (1_000, 100_000):
        asyncio.run(big_store.build(Settings(data_dir=f"store-{size}"), size))
        timed(f"`export`, {size:,} exchanges", "export", "--data-dir", f"store-{size}")
    for size in (12_000, 120_000):
        rows = [
            {"time": 1.8e9 + 10 * n, "signal": "s", "value": int(random.random() > 0.02)} for n in range(size)
        ]
        timed(f"`drift backtest`, {size:,} scores", "drift", "backtest", written("scores.jsonl", rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
