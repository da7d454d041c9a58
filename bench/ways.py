"""What a request costs through each other way in, at the usual size and at ten times that."""

import argparse
import statistics
import sys
from contextlib import AbstractContextManager
from itertools import cycle

from starlette.types import ASGIApp, Receive, Scope, Send

import llmguard
from bench import proxies, workloads
from bench.load import Proxy, measure
from llmguard.formats import FORMATS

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", help="an empty PostgreSQL database, to measure that too")
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--only", default="", help="only the ways whose name holds this")
    arguments = parser.parse_args()

    ways = dict.fromkeys(FORMATS, proxies.llmguard) | {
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

    print("| Way in | CPU µs a request | At ten times the size | Dropped |\n| --- | --- | --- | --- |")
    for name, start in ways.items():
        if arguments.only not in name:
            continue
        with start() as proxy:
            costs = []
            for scale in SCALES:
                workload = workloads.chat(name if name in FORMATS else "openai-chat", scale)
                workload.path = f"/{scale}{workload.path}"
                results = [measure(proxy, workload, 64, arguments.seconds, warm_up=1) for _ in range(3)]
                median = statistics.median(result.cpu for result in results)
                costs.append(f"{median:,.0f}" if all(result.worked for result in results) else "failed")
            print(f"| {name} |", " | ".join(costs), f"| {proxy.dropped()} |", flush=True)


if __name__ == "__main__":
    main()
