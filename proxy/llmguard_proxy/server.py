"""uvicorn, set up to add nothing to a response and to bound what a client may send."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import httptools
import uvicorn
from starlette.types import ASGIApp
from uvicorn.loops.auto import auto_loop_factory
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from llmguard_proxy.reply import Reply
from llmguard_proxy.response_writer import ResponseWriter
from llmguard_proxy.shortcut import SHORTCUT, Shortcut
from llmguard_proxy.websocket import MAX_MESSAGE

MAX_HEAD = 64 * 2**10
# Longer than load balancers and SDKs keep an idle connection, so that the client is the one to close it.
KEEP_ALIVE_SECONDS = 650
LINGER_SECONDS = 2
ACCEPTS_PER_ITERATION = 8

_TOO_LARGE = Reply.error(431, "headers_too_large", f"the request's headers are over {MAX_HEAD // 1024} KB")


class _Protocol(HttpToolsProtocol):
    _head_room: int | None = MAX_HEAD  # None while a body is being read
    _declined_head = b""

    def data_received(self, data: bytes) -> None:
        self._writer.flush()  # these bytes may end the connection
        room = self._head_room
        if room is not None:
            if room < 0:  # refused
                return
            self._head_room = room - len(data)
            if len(data) > room:
                self._feed(data[:room])
                if self._head_room is not None and self._head_room < 0:
                    self._refuse()
                    return
                data = data[room:]
        self._feed(data)

    def _feed(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except httptools.HttpParserUpgrade as upgrade:
            head, self._declined_head = self._declined_head, b""
            if self._should_upgrade():
                self.handle_websocket_upgrade()
            elif head:
                self.parser = httptools.HttpRequestParser(self)
                self._feed(head + data[upgrade.args[0] :])

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._writer = ResponseWriter(transport, self.loop)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.cycle = self.scope = None  # type: ignore[assignment]  # they point back here, by the shortcut

    def eof_received(self) -> None:
        self._writer.flush()

    def shutdown(self) -> None:
        self._writer.flush()
        super().shutdown()

    def open_shortcut(self) -> Shortcut | None:
        # With pipelined requests, `cycle` is a later one's.
        if self.transport.is_closing() or self.pipeline or not self.cycle.chunked_encoding:
            return None
        self._writer.flush()
        return Shortcut(self.transport)

    def on_headers_complete(self) -> None:
        self._head_room = None
        self.scope[SHORTCUT] = self.open_shortcut  # type: ignore[literal-required]
        if self.parser.should_upgrade() and not self._should_upgrade() and self._get_upgrade():
            # Java's client offers HTTP/2 on its first request, and the parser then skips the body.
            # So the request is read again without the offer.
            lines = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
            self._declined_head = b"%b %b HTTP/1.1\r\n%b\r\n" % (
                self.parser.get_method(),
                self.url,
                b"".join(lines),
            )
        else:
            super().on_headers_complete()
            if self.cycle:
                self.cycle.transport = self._writer  # type: ignore[assignment]

    def on_message_complete(self) -> None:
        if not self._declined_head:
            self._head_room = MAX_HEAD
            super().on_message_complete()

    def _refuse(self) -> None:
        self.transport.write(
            b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\n"
            b"connection: close\r\ncontent-length: %d\r\n\r\n%b" % (len(_TOO_LARGE.body), _TOO_LARGE.body)
        )
        # Closing on unread bytes resets the connection, and the client would never see why.
        self.transport.write_eof()
        self.loop.call_later(LINGER_SECONDS, self.transport.close)


class Server(uvicorn.Server):
    """Leaves signals to its owner, who calls `stop` on its loop."""

    def __init__(self, app: ASGIApp, drain_timeout: float) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=_Protocol,
            ws="websockets-sansio",
            ws_max_size=MAX_MESSAGE,
            ws_per_message_deflate=False,
            lifespan="off",
            log_config=None,
            log_level="critical",  # its messages hold URLs and exception text
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            backlog=4096,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=drain_timeout,  # type: ignore[arg-type]
        )
        super().__init__(config)
        self._stopped = asyncio.Event()

    def stop(self) -> None:
        self._stopped.set()

    async def main_loop(self) -> None:
        await self._stopped.wait()  # uvicorn's own wakes ten times a second

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        # libuv accepts one connection for each descriptor in a turn of the loop. Under load a turn is
        # long, and the last of a burst of new clients would wait for hundreds of milliseconds.
        copies = [listener.dup() for listener in sockets or [] for _ in range(ACCEPTS_PER_ITERATION - 1)]
        await super().serve(sockets and sockets + copies)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def new_event_loop() -> asyncio.AbstractEventLoop:
    return auto_loop_factory()()
