"""llmguard's memory over a long run of mixed traffic with aborts, and while it holds many streams."""

import argparse
import asyncio
import os
import resource
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import aiohttp
import uvloop

from bench import proxies, workloads
from bench.load import HEADERS, Proxy
from bench.upstream import LOAD_CORE, Player, on_the_wire, playing, serving
from llmguard.formats import FORMATS

CLIENTS = 64
ERROR = b'HTTP/1.1 500 Internal Server Error\r\ncontent-length: 12\r\n\r\n{"error":{}}'


@dataclass
class Case:
    kind: str
    share: float
    path: str
    request: bytes
    writes: list[bytes]


def cases_of(kind: str, share: float, workload: workloads.Workload) -> list[Case]:
    pairs = zip(workload.requests, on_the_wire(workload), strict=True)
    return [Case(kind, share / len(workload.requests), workload.path, *pair) for pair in pairs]


def mixture() -> list[Case]:
    cases = [case for name in FORMATS for case in cases_of("whole", 0.13, workloads.chat(name))]
    cases += cases_of("agent", 0.002, workloads.agent())
    stream = workloads.stream(12, gap=0.001)
    cases += cases_of("stream", 0.1, stream) + cases_of("client leaves", 0.04, stream)
    for case in cases_of("upstream aborts", 0.03, stream):
        cases.append(Case(case.kind, case.share, case.path, case.request, [*case.writes[:4], b""]))
    first = cases[0]
    return [
        *cases,
        Case("upstream error", 0.03, first.path, first.request, [ERROR]),
        Case("unreadable", 0.01, first.path, first.request[:-9], first.writes),
        Case("other path", 0.008, "/v1/embeddings", first.request, first.writes),
    ]


class Chooser(Player):
    """Plays the case that the request names."""

    def __init__(self, cases: list[Case]) -> None:
        super().__init__(iter(()), gap=0.001)
        self._cases = cases

    def on_header(self, name: bytes, value: bytes) -> None:
        if name == b"x-case":
            self._responses = iter([self._cases[int(value)].writes])


def client_for(proxy: Proxy) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(f"http://127.0.0.1:{proxy.port}", connector=connector, headers=HEADERS)


async def soak(proxy: Proxy, cases: list[Case], total: int) -> None:
    random, surprises = Random(1), Counter[str]()

    async def ask(client: aiohttp.ClientSession, number: int, chosen: int) -> None:
        case = cases[chosen]
        headers = {"x-case": str(chosen), "x-llmguard-user": f"user {number}"}
        if number % 2:
            headers["x-llmguard-session"] = f"session {number // 8}"
        if number % 100 == 0:  # labels that never repeat
            headers["x-llmguard-app"] = f"app {number}"
        async with client.post(case.path, data=case.request, headers=headers) as response:
            try:
                await (response.content.readany() if case.kind == "client leaves" else response.read())
                as_played = response.status == int(case.writes[0][9:12]) and case.kind != "upstream aborts"
            except aiohttp.ClientPayloadError:
                as_played = case.kind == "upstream aborts"
        surprises[case.kind] += not as_played

    async def work(client: aiohttp.ClientSession, queue: Iterator[tuple[int, int]]) -> None:
        for number, chosen in queue:
            await ask(client, number, chosen)

    print("| Requests | Memory MB |\n| --- | --- |")
    shares, step = [case.share for case in cases], total // 10
    async with client_for(proxy) as client:
        for start in range(0, total, step):
            queue = enumerate(random.choices(range(len(cases)), shares, k=step), start)
            await asyncio.gather(*(work(client, queue) for _ in range(CLIENTS)))
            print(f"| {start + step:,} | {proxy.megabytes():.0f} |", flush=True)
    print(f"Not as played: {dict(+surprises) or 'none'}. Dropped: {proxy.dropped() or 'none'}.")


async def hold(proxy: Proxy, workload: workloads.Workload, count: int) -> None:
    open_now = most_open = 0

    async def follow(client: aiohttp.ClientSession, number: int) -> bool:
        nonlocal open_now, most_open
        body = workload.requests[number % len(workload.requests)]
        async with client.post(workload.path, data=body) as response:
            open_now += 1
            most_open = max(most_open, open_now)
            answer = await response.read()
            open_now -= 1
        return answer.endswith(b"[DONE]\n\n")

    async with client_for(proxy) as client:
        streams = asyncio.gather(*(follow(client, number) for number in range(count)))
        peak = 0.0
        while not (await asyncio.wait([streams], timeout=0.2))[0]:
            peak = max(peak, proxy.megabytes())
    print(f"{most_open:,} streams at once, {sum(streams.result()):,} whole, in at most {peak:.0f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--streams", type=int, default=2_000)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {LOAD_CORE})
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    cases, slow = mixture(), workloads.stream(300, gap=0.15)
    with proxies.llmguard() as proxy:
        with serving(lambda: Chooser(cases), proxy.upstream_port):
            uvloop.run(soak(proxy, cases, arguments.requests))
        with playing(slow, proxy.upstream_port):
            uvloop.run(hold(proxy, slow, arguments.streams))


if __name__ == "__main__":
    main()
