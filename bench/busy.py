"""The proxy's latency while the console, judge, drift and retention work on a large store, and without them.

python -m bench.big_store --data-dir DIR && python -m bench.busy DIR
"""

import argparse
import os
import statistics
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import httpx2

from bench import proxies, workloads
from bench.load import Proxy, measure
from bench.upstream import LOAD_CORE
from tests.support.judge import MockJudge

PAGES = ("/", "/exchanges", "/exchanges?q=refund", "/review", "/calibration", "/golden", "/metrics")
TOKEN = "bench"
IDLE = "worker: false\nsample_rate: 0.01"
# The store holds 28 days, so retention has a week to delete, and the judge has no budget to stop it.
BUSY = """
sample_rate: 0.01
retention: {days: 21, max_size: 100GB}
judge: {model: judge, url: "%s", daily_calls: 100000000}
"""


@contextmanager
def browsing(proxy: Proxy, pause: float) -> Iterator[None]:
    done = threading.Event()

    def browse() -> None:
        admin = {
            "base_url": f"http://127.0.0.1:{proxy.admin_port}",
            "headers": {"authorization": f"Bearer {TOKEN}"},
        }
        with httpx2.Client(timeout=60, **admin) as client:
            for page in cycle(PAGES):
                client.get(page).raise_for_status()
                if done.wait(pause):
                    return

    thread = threading.Thread(target=browse)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def report(name: str, proxy: Proxy, seconds: int) -> None:
    for connections in (1, 64):
        results = [measure(proxy, workloads.chat(), connections, seconds) for _ in range(3)]
        median, p99 = (
            statistics.median(getattr(r, key) for r in results) / 1000 for key in ("median", "p99")
        )
        print(f"| {name} | {connections} | {median:.2f} | {p99:.2f} | {proxy.megabytes():.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_dir", type=Path, help="a store from bench.big_store, which this run prunes")
    parser.add_argument("--seconds", type=int, default=4)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {LOAD_CORE})
    flags, env = ("--data-dir", arguments.data_dir.absolute()), {"LLMGUARD_ADMIN_TOKEN": TOKEN}

    print("| Background | Connections | Median ms | p99 ms | Memory MB |\n|" + " --- |" * 5)
    with proxies.llmguard(*flags, config=IDLE, env=env) as proxy:
        report("Idle", proxy, arguments.seconds)
    with MockJudge() as judge:
        judge.delay = 0.5
        with proxies.llmguard(*flags, config=BUSY % judge.url, env=env) as proxy, browsing(proxy, pause=0.5):
            report("Working", proxy, arguments.seconds)


if __name__ == "__main__":
    main()
