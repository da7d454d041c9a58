"""What a request costs through each way in, at the usual size and at ten times that, and a stream's event.

Events are timed in 100 short streams at 50 a second each, and in a long stream that arrives all at once.
"""

import argparse
import re
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import cycle

from starlette.types import ASGIApp, Receive, Scope, Send

import llmguard
from bench import proxies, workloads
from bench.load import Proxy, Result, measure

SCALES = (1, 10)
ENFORCING = "checks: {rules: [{check: secrets, action: block}, {check: empty, action: retry}]}"


def bare_app() -> ASGIApp:
    """Answers at once, so that what the middleware adds stands out. The path's start gives the scale."""
    answers = {f"/{scale}": cycle(workloads.chat(scale=scale).responses) for scale in SCALES}

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        while (await receive()).get("more_body"):
            pass
        (body,) = next(answers[scope["path"].partition("/v1")[0]])
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": body})

    return app


def guarded_app() -> ASGIApp:
    return llmguard.Middleware(bare_app())


def hosted(factory: str) -> AbstractContextManager[Proxy]:
    options = f"bench.ways:{factory} --factory --port PORT --lifespan off --no-access-log"
    return proxies.started(
        [sys.executable, "-m", "uvicorn", *options.split()], env={"PYTHONPATH": str(workloads.ROOT)}
    )


def costs(way: str, proxy: Proxy, seconds: int, rounds: int) -> Iterator[str]:
    wire = way if way in workloads.WIRES else "openai-chat"

    def median(workload: workloads.Workload, connections: int, cost: Callable[[Result], float]) -> str:
        results = [measure(proxy, workload, connections, seconds, warm_up=int(not n)) for n in range(rounds)]
        return f"{statistics.median(map(cost, results)):,.1f}" if all(r.worked for r in results) else "failed"

    for scale in SCALES:
        workload = workloads.chat(wire, scale)
        workload.path = f"/{scale}{workload.path}"
        yield median(workload, 64, lambda result: result.cpu)
    if "ASGI" in way:  # that app has no streams
        yield " | "
        return
    yield median(workloads.stream_in(wire, 30, gap=0.02), 100, lambda result: result.cpu_a_write)
    long = workloads.stream_in(wire, 5000, gap=0)
    yield median(long, 1, lambda result: result.cpu / len(long.responses[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", help="an empty PostgreSQL database, to measure that too")
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--only", default="", help="only the ways whose name matches this pattern")
    parser.add_argument("--rounds", type=int, default=3, help="the median of these is shown")
    arguments = parser.parse_args()

    ways = dict.fromkeys(workloads.WIRES, proxies.llmguard) | {
        "Enforcing rules": lambda: proxies.llmguard(config=ENFORCING),
        "`--sample-rate 0.05`": lambda: proxies.llmguard("--sample-rate", 0.05),
        "`--sample-rate 1`": lambda: proxies.llmguard("--sample-rate", 1),
        "OpenTelemetry on": proxies.llmguard_traced,
        "An ASGI app alone": lambda: hosted("bare_app"),
        "An ASGI app in the middleware": lambda: hosted("guarded_app"),
    }
    if arguments.database:
        flags = ("--database", arguments.database, "--sample-rate", 0.05)
        ways["PostgreSQL, `--sample-rate 0.05`"] = lambda: proxies.llmguard(*flags)

    print("| Way in | CPU µs a request | At ten times the size | An event | In one burst | Dropped |")
    print("|" + " --- |" * 6)
    for name, start in ways.items():
        if re.search(arguments.only, name):
            with start() as proxy:
                figures = " | ".join(costs(name, proxy, arguments.seconds, arguments.rounds))
                print(f"| {name} | {figures} | {proxy.dropped()} |", flush=True)


if __name__ == "__main__":
    main()
