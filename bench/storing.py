"""The most requests a second that one core can serve and store whole, at `--sample-rate 1`.

Requests arrive at an even pace, a little faster than the core can take, and the clock runs until the store
has them all. So the backlog, which hides an overload for a while, adds nothing to the figure.
"""

import argparse
import re
import time
from pathlib import Path

from bench import proxies, workloads
from bench.load import Proxy, Result, measure

OVERLOAD = 1.2
CONNECTIONS = 16
# Each has a rate that keeps a core busy, and more text than redaction remembers from one round to the next.
WORKLOADS = {
    "chat": (lambda: workloads.chat(variants=3000), 3000),
    "conversations": (workloads.conversations, 1500),
    "agent": (workloads.agent, 80),
}


def total(proxy: Proxy, series: str) -> float:
    return sum(map(float, re.findall(rf"(?m)^llmguard_{series}\S* (\S+)", proxy.metrics())))


def store_all(proxy: Proxy, workload: workloads.Workload, rate: float, seconds: int) -> tuple[Result, float]:
    """Also gives the seconds from the first request until the last was stored."""
    before = proxy.cpu_seconds()
    result = measure(proxy, workload, CONNECTIONS, seconds, warm_up=0, rate=rate, settle=0)
    ended = time.monotonic()
    while total(proxy, "store_backlog"):
        time.sleep(0.25)  # asking more often would slow the store down
    result.cpu = (proxy.cpu_seconds() - before) * 1e6 / result.requests
    return result, seconds + time.monotonic() - ended


def sustained(proxy: Proxy, workload: workloads.Workload, busy_rate: float, seconds: int) -> str:
    for _ in range(2):  # the first warms up
        trial, _ = store_all(proxy, workload, busy_rate, 1)
    result, elapsed = store_all(proxy, workload, OVERLOAD * 1e6 / trial.cpu, seconds)
    if lost := proxy.dropped() or total(proxy, "truncated_total") or result.errors:
        return f"lost work: {lost} | |"
    return f"{result.requests / elapsed:,.0f} | {result.cpu:,.0f} | {result.megabytes:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--database", help="an empty PostgreSQL database, in place of SQLite")
    parser.add_argument("--checkout", type=Path, default=workloads.ROOT, help="another version to measure")
    arguments = parser.parse_args()
    flags = ["--sample-rate", 1, *(["--database", arguments.database] if arguments.database else [])]
    code = arguments.checkout.absolute()

    print("| Traffic | Requests a second | CPU µs a request | Memory, MB |\n|" + " --- |" * 4)
    for name in arguments.workloads:
        make, busy_rate = WORKLOADS[name]
        with proxies.llmguard(*flags, env={"PYTHONPATH": f"{code}:{code / 'proxy'}"}) as proxy:
            print(f"| {name} | {sustained(proxy, make(), busy_rate, arguments.seconds)} |", flush=True)


if __name__ == "__main__":
    main()
