"""llmguard on its defaults beside other gateways, each on one core, with the load on another."""

import argparse
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator

from bench import proxies, workloads
from bench.load import Proxy, Result, measure

GATEWAYS = ("llmguard", "llmguard_traced", "llmguard_tls", "portkey", "nginx", "nginx_tls")
MORE_GATEWAYS = ("litellm", "sglang")
LARGE = {
    "400 KB agent request": workloads.agent,
    "4 MB agent request": lambda: workloads.agent(4000),
    "2,000-event stream": lambda: workloads.stream(2_000, gap=0),
    "20,000-event stream": lambda: workloads.stream(20_000, gap=0),
    "1 MB image": lambda: workloads.image(1),
    "10 MB image": workloads.image,
}
# Node takes about 10,000 requests to compile Portkey, which costs a third more until then.
WARM_UP_SECONDS = 20
Figures = Iterator[tuple[str, Result, float]]


def requests(proxy: Proxy, seconds: int) -> Figures:
    result = measure(proxy, workloads.chat(), 64, seconds, warm_up=WARM_UP_SECONDS)
    yield "CPU a request, µs", result, result.cpu
    yield "Requests a second", result, result.requests / seconds
    yield "Memory, MB", result, result.megabytes


def latency(proxy: Proxy, seconds: int) -> Figures:
    with proxies.direct() as no_proxy:
        floor = measure(no_proxy, workloads.chat(), 1, 1, warm_up=0).median
    result = measure(proxy, workloads.chat(), 1, seconds, warm_up=1)
    yield "Added latency on one connection, median, µs", result, result.median - floor


def streams(proxy: Proxy, seconds: int) -> Figures:
    workload = workloads.stream()
    proxy.wait_until_idle()  # start-up, or the part before
    for connections in (100, 5):  # fewer for a gateway that cannot keep up
        result = measure(proxy, workload, connections, seconds, warm_up=0)
        if result.worked and result.median < 2.5e6:
            break
        proxy.wait_until_idle()
    yield "CPU a stream event, µs", result, result.cpu_a_write


def large(proxy: Proxy, seconds: int) -> Figures:
    for name, workload in LARGE.items():
        result = measure(proxy, workload(), 1, seconds // 2, warm_up=1)
        if result.requests < 2 and not result.errors:
            proxy.wait_until_idle()
            result = measure(proxy, workload(), 1, seconds * 8, warm_up=0)
        proxy.wait_until_idle()
        yield f"{name}, CPU ms", result, result.cpu / 1000
    yield "Memory after the large ones, MB", result, result.megabytes


def main() -> None:
    parts = {part.__name__: part for part in (requests, latency, streams, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateways", nargs="+", choices=GATEWAYS + MORE_GATEWAYS, default=GATEWAYS)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seconds", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=3, help="the median of these is shown")
    arguments = parser.parse_args()

    table: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(arguments.rounds):
        for name in arguments.gateways:
            with getattr(proxies, name)() as proxy:
                for part in arguments.parts:
                    for row, result, figure in parts[part](proxy, arguments.seconds):
                        table[row][name] += [figure] if result.worked else []
                if name.startswith("llmguard") and (dropped := proxy.dropped()):
                    print(f"{name} dropped {dropped}", file=sys.stderr)

    print("| Measure |", " | ".join(arguments.gateways), "|\n|" + " --- |" * (len(arguments.gateways) + 1))
    for row, cells in table.items():
        medians = [statistics.median(figures) if figures else None for figures in cells.values()]
        shown = [
            "failed" if m is None else f"{m:,.{0 if m >= 100 else 1 if m >= 10 else 2}f}" for m in medians
        ]
        print(f"| {row} |", " | ".join(shown), "|")


if __name__ == "__main__":
    main()
