"""How many large exchanges of a burst reach the store, when SIGTERM follows the last answer at once."""

import argparse
import http.client
import random
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil

from llmguard.exchange import CUT_REQUEST
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream, request_for

WORDS = ("the", "order", "left", "our", "warehouse", "on", "Monday", "and", "arrives", "in", "3", "days.")


def prose(size: int) -> str:
    return " ".join(random.choices(WORDS, k=size // 4))[:size]


def contacts(size: int) -> str:
    lines = (f"jo{n}@acme-mail.com, call +1 415 555 {n % 10_000:04}" for n in range(size // 40))
    return "\n".join(lines)[:size]


BURSTS = {
    "301 of 400 KB": lambda: [prose(400_000)] * 301,
    "301 of 400 KB, all PII": lambda: [contacts(400_000)] * 301,
    "60 of 5 MB": lambda: [prose(5_000_000)] * 60,
    "1 of 29 MB, all PII, then 20 small": lambda: [contacts(29_000_000)] + ["Hello?"] * 20,
}


def measure(name: str, wait: bool) -> str:
    questions = BURSTS[name]()
    with tempfile.TemporaryDirectory() as folder, Upstream() as upstream:
        upstream.requests = deque(maxlen=0)
        with Sidecar(folder, upstream.url, "--sample-rate", 1) as sidecar:

            def ask(question: str) -> None:
                with closing(http.client.HTTPConnection("127.0.0.1", sidecar.port)) as connection:
                    connection.request("POST", *request_for(question=question))
                    connection.getresponse().read()

            process = psutil.Process(sidecar.process.pid)
            idle = sum(process.cpu_times()[:2])
            ask(questions[0])
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(ask, questions[1:]))
            if wait:
                eventually(lambda: sidecar.metric("llmguard_store_backlog") == 0, 600)
            cpu, memory = sum(process.cpu_times()[:2]) - idle, process.memory_info().rss / 1e6
            stopping = time.monotonic()
            sidecar.stop()
            stopped = time.monotonic() - stopping
        rows = sidecar.export()
    cut = sum(CUT_REQUEST in row["unseen"] for row in rows)
    return f"| {name} | {len(rows)} | {cut} | {cpu:.1f} | {memory:.0f} | {stopped:.1f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wait", action="store_true", help="let the backlog empty before SIGTERM")
    parser.add_argument("--only", default="", help="only the bursts whose names hold this text")
    arguments = parser.parse_args()
    print("| Burst | Stored | Cut | CPU s | Memory MB | Shutdown s |\n|" + " --- |" * 6)
    for burst in BURSTS:
        if arguments.only in burst:
            print(measure(burst, arguments.wait), flush=True)
