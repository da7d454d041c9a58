"""Time and memory of `llmguard eval` and `compare`, start-up included. Run: python -m bench.evals"""

import asyncio
import json
import multiprocessing
import os
import random
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import uvloop
from aiohttp import web

from tests.support.servers import LLMGUARD

DELAY = 0.1  # of the slow mock; a real model takes ten times as long
CONCURRENCY = 16
WORDS = "the a refund order is within days of your we can to and parcel card account please when".split()  # noqa: SIM905


def prose(draw: random.Random, words: int) -> str:
    return " ".join(draw.choices(WORDS, k=words)).capitalize() + "."


def serve(listener: socket.socket) -> None:
    """The target and the judge in one, at once under /0 and after a delay under /1."""
    draw = random.Random(1)

    async def reply(request: web.Request) -> web.Response:
        asked = await request.json()
        if schema := asked.get("response_format"):
            names = schema["json_schema"]["schema"]["properties"]
            text = json.dumps(
                {n: {"explanation": prose(draw, 20), "score": draw.randint(4, 5)} for n in names}
            )
        else:
            text = prose(draw, 150)
        await asyncio.sleep(DELAY * int(request.match_info["slow"]))
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return web.json_response({"model": "mock", "choices": [choice]})

    app = web.Application()
    app.router.add_post("/{slow}/v1/chat/completions", reply)
    web.run_app(app, sock=listener, print=None, loop=uvloop.new_event_loop())


def write_cases(path: Path, count: int, context_words: int) -> None:
    draw = random.Random(2)
    with path.open("w") as file:
        for n in range(count):
            row = {"id": n, "category": n % 8, "question": prose(draw, 15), "answer": prose(draw, 150)}
            row |= {"context": prose(draw, context_words), "relevant_doc_ids": [n % 20]}
            print(json.dumps(row | {"retrieved_doc_ids": draw.sample(range(20), 10)}), file=file)


def measure(title: str, *arguments: object) -> None:
    started = time.monotonic()
    command = [*LLMGUARD, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 0, command
    wall, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    print(f"  {title:<52}{wall:7.1f} s{cpu:7.2f} s CPU{usage.ru_maxrss / 1024:6.0f} MB", flush=True)


def main(url: str) -> None:
    def mock(slow: int) -> list[str]:
        base = f"{url}/{slow}/v1"
        return ["--target", base, "--model", "mock", "--judge-url", base, "--concurrency", str(CONCURRENCY)]

    cases, judge = Path("cases.jsonl"), ["--judge-model", "mock"]
    for count in (50, 10_000):
        print(f"{count:,} cases of 2.5 KB")
        write_cases(cases, count, 300)
        measure("eval, answers in the file", "eval", cases, "--out", "file.json")
        measure("eval, instant target", "eval", cases, *mock(0))
        measure("eval, instant target and judge", "eval", cases, *mock(0), *judge, "--out", "base.json")
        floor = count * 2 * DELAY / CONCURRENCY
        measure(f"eval, slow target and judge (which take {floor:.1f} s)", "eval", cases, *mock(1), *judge)
        measure("compare", "compare", "base.json", "llmguard-run.json")
        measure(
            "compare, with every report", "compare", "base.json", "llmguard-run.json", "--html=h", "--junit=j"
        )
    print("10,000 cases of 25 KB")
    write_cases(cases, 10_000, 5000)
    measure("eval, instant target", "eval", cases, *mock(0))
    measure("compare", "compare", "llmguard-run.json", "llmguard-run.json")


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        multiprocessing.get_context("fork").Process(target=serve, args=(listener,), daemon=True).start()
        main(f"http://127.0.0.1:{listener.getsockname()[1]}")
