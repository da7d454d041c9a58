"""One HTTP/1.1 connection to an upstream: an asyncio protocol around httptools' parser.

A general client adds what a proxy must not have (default headers, cookies, redirects, replays), and wakes a
task for every chunk of a stream, which costs as much as the system calls do.
"""

import asyncio
from collections.abc import Callable
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from llmguard_proxy.headers import HOP_BY_HOP, Headers, end_to_end
from llmguard_proxy.shortcut import OpenShortcut, Shortcut

READ_BUFFER = 2**16
MAX_HEAD = 2**18

_HOP_BY_HOP_AND_LENGTH = HOP_BY_HOP | {b"content-length"}


class BadResponse(ConnectionError):
    """The upstream sent something that is not HTTP, or stopped before the end."""


class Connection(asyncio.Protocol):
    """Carries one request at a time. Its coroutines raise only OSError."""

    transport: asyncio.Transport

    def __init__(self, on_lost: Callable[["Connection"], None]) -> None:
        self._on_lost = on_lost
        self._loop = asyncio.get_running_loop()
        self._pieces: list[bytes] = []
        self.on_body = self._pieces.append
        self._parser = HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._headers: Headers = []
        self._status = self._unread_size = 0
        self._wants_body = self._chunked_upload = self._ends_with_connection = self._keep_alive = False
        self._failed = False
        self._shortcut: Shortcut | None = None
        self._readable: asyncio.Future[None] | None = None
        self._writable: asyncio.Future[None] | None = None
        self.complete = True  # the whole response has arrived
        self.uploading = False
        self.received = False  # set by any bytes from the upstream; whoever watches for silence clears it

    @property
    def reusable(self) -> bool:
        finished = self.complete and not self._pieces and not self.uploading
        return finished and self._keep_alive and not self.transport.is_closing()

    def request(self, head: bytes, body: bytes, more: bool, *, chunked: bool, wants_body: bool) -> None:
        """Sends the head and the start of the body. `upload` sends the rest."""
        self._headers, self._status, self._unread_size = [], 0, 0
        self._chunked_upload, self._wants_body = chunked, wants_body
        self.complete = self._keep_alive = False
        self._write(head, body, more)

    async def upload(self, chunk: bytes, more: bool) -> None:
        """Waits while the upstream reads slowly. One that has answered and closed is not an error."""
        self._write(b"", chunk, more)
        if more and self._writable:
            await asyncio.shield(self._writable)

    async def response(self) -> tuple[int, Headers]:
        while not self._status:
            await self._wait()
        dropped = _HOP_BY_HOP_AND_LENGTH if self._status in (204, 304) else HOP_BY_HOP
        return self._status, end_to_end(self._headers, dropped)

    async def read(self, open_shortcut: OpenShortcut | None = None) -> bytes:
        """The next part of the body, which is the last if `complete` is then true.

        While it waits, chunks take the shortcut if there is one, and those are not returned.
        """
        while not self._pieces and not self.complete:
            self._make_room()
            shortcut = self._shortcut = open_shortcut() if open_shortcut else None
            try:
                await self._wait()
            finally:
                self._shortcut = None
                if shortcut:
                    shortcut.flush()
        self._make_room()
        chunk = b"".join(self._pieces)
        self._pieces.clear()
        return chunk

    def abort(self) -> None:
        self._shortcut = None
        self.transport.abort()

    def _write(self, head: bytes, body: bytes, more: bool) -> None:
        self.uploading = more
        if self._chunked_upload:
            body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + (b"" if more else b"0\r\n\r\n")
        if not self.transport.is_closing():
            self.transport.write(head + body)

    def _make_room(self) -> None:
        if self._unread_size > READ_BUFFER and not self.transport.is_closing():
            self.transport.resume_reading()
        self._unread_size = 0

    def _wait(self) -> asyncio.Future[None]:
        if self._failed:
            raise BadResponse
        self._readable = self._loop.create_future()
        return self._readable

    def _wake(self) -> None:
        self._shortcut = None
        if self._readable and not self._readable.done():
            self._readable.set_result(None)

    # The event loop calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.received = True
        try:
            if self.complete:
                raise BadResponse
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade, BadResponse):
            self._failed = True
            self.abort()
        pieces, shortcut = self._pieces, self._shortcut
        if shortcut and not self.complete and (not pieces or shortcut.write(b"".join(pieces))):
            pieces.clear()
            return
        self._unread_size += len(data)
        if not self._status:
            if self._unread_size > MAX_HEAD:
                self.abort()
        elif self._unread_size > READ_BUFFER and not self.complete and not self._failed:
            self.transport.pause_reading()
        self._wake()

    def pause_writing(self) -> None:
        self._writable = self._loop.create_future()

    def resume_writing(self) -> None:
        if self._writable:
            self._writable.set_result(None)
            self._writable = None

    def connection_lost(self, exc: Exception | None) -> None:
        if self._status and self._ends_with_connection and exc is None and not self._failed:
            self.complete = True
        self._failed = True
        del self._parser  # it points back here
        self.resume_writing()
        self._wake()
        self._on_lost(self)

    # The parser calls these, and `on_body`.

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._status:  # else it is a trailer
            self._headers.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if self._status or not 100 <= status <= 599:
            raise BadResponse
        if status < 200:
            self._headers = []
            return
        named = dict(self._headers)
        chunked = named.get(b"transfer-encoding", b"").lower().endswith(b"chunked")
        self._status, self._ends_with_connection = status, not chunked and b"content-length" not in named
        # After a HEAD the parser still expects the body, so `_keep_alive` stays false.
        self.complete = not self._wants_body

    def on_message_complete(self) -> None:
        if self._status:
            self.complete, self._keep_alive = True, self._parser.should_keep_alive()
