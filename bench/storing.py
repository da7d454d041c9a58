"""The most requests a second that one core can serve and store whole, at `--sample-rate 1`.

The backlog hides an overload for a while, so a rate counts only if the store has caught up just after the
load ends. The first rate tried is the one that would fill the core, and each next one is a little lower.
"""

import argparse
import re
import time
from pathlib import Path

from bench import proxies, workloads
from bench.load import Proxy, Result, measure

STEP = 0.93
CONNECTIONS = 16
# More text than redaction remembers, so that only what a real app would repeat is repeated.
WORKLOADS = {
    "chat": (lambda: workloads.chat(variants=3000), 500),
    "conversations": (workloads.conversations, 200),
    "agent": (workloads.agent, 10),
}


def total(proxy: Proxy, series: str) -> float:
    return sum(map(float, re.findall(rf"(?m)^llmguard_{series}\S* (\S+)", proxy.metrics())))


def attempt(proxy: Proxy, workload: workloads.Workload, rate: float, seconds: int) -> tuple[Result, bool]:
    """Also says whether every exchange was in the store, uncut, half a second after the last request."""
    while total(proxy, "store_backlog"):
        time.sleep(0.2)
    cut, stored = total(proxy, "truncated_total"), total(proxy, "stored_total")
    result = measure(proxy, workload, CONNECTIONS, seconds, warm_up=0, rate=rate)
    kept_up = total(proxy, "stored_total") - stored >= result.requests
    return result, result.worked and kept_up and total(proxy, "truncated_total") == cut


def sustained(proxy: Proxy, workload: workloads.Workload, gentle_rate: float, seconds: int) -> Result:
    attempt(proxy, workload, gentle_rate, 1)
    rate = 1.15e6 / attempt(proxy, workload, gentle_rate, 2)[0].cpu  # larger batches cost less
    while True:
        result, kept_up = attempt(proxy, workload, rate, seconds)
        if kept_up:
            return result
        rate *= STEP


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--database", help="an empty PostgreSQL database, in place of SQLite")
    parser.add_argument("--checkout", type=Path, default=workloads.ROOT, help="another version to measure")
    arguments = parser.parse_args()
    flags = ["--sample-rate", 1, *(["--database", arguments.database] if arguments.database else [])]
    code = arguments.checkout.absolute()

    print("| Traffic | Requests a second | CPU µs a request | p99 ms | Memory, MB |\n|" + " --- |" * 5)
    for name in arguments.workloads:
        make, gentle_rate = WORKLOADS[name]
        with proxies.llmguard(*flags, env={"PYTHONPATH": f"{code}:{code / 'proxy'}"}) as proxy:
            result = sustained(proxy, make(), gentle_rate, arguments.seconds)
        figures = (result.requests / arguments.seconds, result.cpu, result.p99 / 1000, result.megabytes)
        print(f"| {name} |", " | ".join(f"{figure:,.0f}" for figure in figures), "|", flush=True)


if __name__ == "__main__":
    main()
