"""An upstream that costs next to nothing: it plays a workload's responses in turn."""

import asyncio
import multiprocessing
import os
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import cycle

import httptools
import trustme
import uvloop

from bench.workloads import Workload

LOAD_CORE = 1

written = multiprocessing.RawValue("q")  # the writes of every upstream so far
connections = multiprocessing.RawValue("q")  # and the connections that they have accepted


@cache
def authority() -> trustme.CA:
    return trustme.CA()


def _server_tls() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority().issue_cert("127.0.0.1", "llm").configure_cert(context)
    return context


def on_the_wire(workload: Workload) -> list[list[bytes]]:
    head = b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\n" % workload.content_type.encode()
    responses = []
    for chunks in workload.responses:
        if len(chunks) == 1:
            responses.append([head + b"content-length: %d\r\n\r\n%b" % (len(chunks[0]), chunks[0])])
            continue
        writes = [b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks]
        writes[0] = head + b"transfer-encoding: chunked\r\n\r\n" + writes[0]
        writes[-1] += b"0\r\n\r\n"
        responses.append(writes if workload.gap else [b"".join(writes)])
    return responses


class Player(asyncio.Protocol):
    """A response is a list of writes, in which an empty one drops the connection."""

    def __init__(self, responses: Iterator[list[bytes]], gap: float) -> None:
        self._responses, self._gap = responses, gap
        self._parser = httptools.HttpRequestParser(self)

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        connections.value += 1

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        self.play(next(self._responses))

    def play(self, writes: list[bytes], at: int = 0) -> None:
        if not writes[at]:
            self._transport.abort()
        elif not self._transport.is_closing():
            self._transport.write(writes[at])
            written.value += 1
            if at + 1 < len(writes):
                asyncio.get_running_loop().call_later(self._gap, self.play, writes, at + 1)


class PairedPlayer(Player):
    """Gives each request the response that belongs to its body."""

    def __init__(self, responses: dict[bytes, list[bytes]], gap: float) -> None:
        super().__init__(iter(lambda: responses[self._body], None), gap)

    def on_message_begin(self) -> None:
        self._body = b""

    def on_body(self, body: bytes) -> None:
        self._body += body


async def _serve(listener: socket.socket, player: Callable[[], Player], tls: ssl.SSLContext | None) -> None:
    os.sched_setaffinity(0, {LOAD_CORE})
    await asyncio.get_running_loop().create_server(player, sock=listener, backlog=4096, ssl=tls)
    await asyncio.Event().wait()


@contextmanager
def serving(player: Callable[[], Player], port: int, tls: bool = False) -> Iterator[None]:
    context = _server_tls() if tls else None
    with socket.create_server(("127.0.0.1", port), backlog=4096) as listener:
        fork = multiprocessing.get_context("fork")
        process = fork.Process(target=lambda: uvloop.run(_serve(listener, player, context)), daemon=True)
        process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def playing(workload: Workload, port: int, tls: bool = False) -> AbstractContextManager[None]:
    if workload.paired:
        by_request = dict(zip(workload.requests, on_the_wire(workload), strict=True))
        return serving(lambda: PairedPlayer(by_request, workload.gap), port, tls)
    responses = cycle(on_the_wire(workload))
    return serving(lambda: Player(responses, workload.gap), port, tls)
