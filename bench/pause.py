"""The longest pause of a stream while a 30 MB request passes through the same proxy."""

import argparse
import json
import os
import re
import socket
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from random import Random

import httpx2

from bench import proxies, workloads
from bench.load import HEADERS, Proxy
from bench.upstream import LOAD_CORE, Player, on_the_wire, serving
from bench.ways import ENFORCING

SIZE = 30_000_000
GAP = 0.002  # seconds between the stream's events
PATH = "/v1/chat/completions"
SETTINGS = {
    "Defaults": proxies.llmguard,
    "`--sample-rate 1`": lambda: proxies.llmguard("--sample-rate", 1),
    "Enforcing rules": lambda: proxies.llmguard(config=ENFORCING),
}


def large_requests() -> dict[str, bytes]:
    def encoded(request: object) -> bytes:
        return json.dumps(request, ensure_ascii=False).encode()

    def one_text(block: str) -> bytes:
        request = json.loads(workloads.chat().requests[0])
        request["messages"][-1]["content"] = block * (SIZE // len(encoded(block)))
        return encoded(request)

    # One emoji makes Python keep the whole text in four bytes a character, and not two.
    prose = re.sub("[\U00010000-\U0010ffff]", "", workloads._text(Random(1), 300_000)) + " Grüße, 你好\n"
    history = json.loads(workloads.agent().requests[0])
    turns = history["messages"][2:]
    history["messages"] += turns * (SIZE // len(encoded(turns)) - 1)
    return {
        "No large request": workloads.chat().requests[0],
        "One long text": one_text(prose),
        "One long text with emoji": one_text(f"{prose}🙂\n"),
        "An agent's history": encoded(history),
        "An image": workloads.image(SIZE // 10**6).requests[0],
    }


def responses() -> Iterator[list[bytes]]:
    """First the stream, then answers whose link and address make the checks search the whole request."""
    stream, chat = workloads.stream(), workloads.chat()
    stream.responses = [stream.responses[0][:1] * 100_000]
    answer = json.loads(chat.responses[0][0])
    answer["choices"][0]["message"]["content"] += " See https://acme.io/help or write to bob@acme.io."
    chat.responses = [[json.dumps(answer).encode()]]
    yield on_the_wire(stream)[0]
    yield from repeat(on_the_wire(chat)[0])


def send(proxy_port: int, name: str) -> None:
    """Runs in a process of its own, so that the stream's reader never waits for it."""
    url = f"http://127.0.0.1:{proxy_port}{PATH}"
    body = REQUESTS[name]
    chunks = (body[at : at + 2**16] for at in range(0, len(body), 2**16))
    headers = HEADERS | {"content-length": str(len(body))}
    httpx2.post(url, content=chunks, headers=headers, timeout=60).raise_for_status()
    time.sleep(0.7)  # storing it comes after the response


def open_stream(proxy: Proxy) -> socket.socket:
    body = workloads.stream().requests[0]
    stream = socket.create_connection(("127.0.0.1", proxy.port))
    # Enforcing rules hold a stream back, so it goes to a path that they do not cover.
    stream.sendall(
        b"POST /events HTTP/1.1\r\nhost: bench\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
    )
    stream.recv(2**20)
    return stream


def longest_pause(stream: socket.socket, sender: ProcessPoolExecutor, port: int, name: str) -> float:
    sending = sender.submit(send, port, name)
    longest, last = 0.0, time.perf_counter()
    while not sending.done():
        if not stream.recv(2**20):
            raise SystemExit("the stream ended")
        now = time.perf_counter()
        longest, last = max(longest, now - last), now
    sending.result()
    return longest * 1000


REQUESTS: dict[str, bytes] = {}  # filled before the sender is forked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default="", help="only the settings whose name holds this")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {LOAD_CORE})
    REQUESTS.update(large_requests())

    print("| Settings | Request | Longest pause in ms, median run | Worst run |\n| --- | --- | --- | --- |")
    for settings, start in SETTINGS.items():
        if arguments.only not in settings:
            continue
        played = responses()
        with (
            start() as proxy,
            serving(lambda played=played: Player(played, GAP), proxy.upstream_port),
            ProcessPoolExecutor(1) as sender,
            open_stream(proxy) as stream,
        ):
            longest_pause(stream, sender, proxy.port, "No large request")  # to warm up
            for name in REQUESTS:
                pauses = [longest_pause(stream, sender, proxy.port, name) for _ in range(arguments.runs)]
                row = f"| {settings} | {name} | {statistics.median(pauses):.0f} | {max(pauses):.0f} |"
                print(row, flush=True)


if __name__ == "__main__":
    main()
