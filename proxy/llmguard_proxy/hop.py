"""One request and its response on a pooled aiohttp connection.

The rest of llmguard uses httpx, but a bare relay takes 4 to 13 times more CPU on it than on aiohttp.

This sits below `ClientSession`. A proxy must not have what the session adds (default headers, cookies,
redirects, replays, re-encoded header values), and the session costs more than the rest of the hop. That layer
is not a stable interface, so aiohttp is pinned to one minor version.
"""

import asyncio
import ssl
from time import monotonic

from aiohttp import ClientRequest, ClientTimeout, StreamReader
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, StreamWriter
from starlette.types import Scope

from llmguard_proxy.connections import Connector, Handler
from llmguard_proxy.headers import HOP_BY_HOP, Headers, end_to_end
from llmguard_proxy.upstreams import Upstream, basic_auth

READ_BUFFER = 2**16
MAX_HEADER = 2**16

_HOP_BY_HOP_AND_LENGTH = HOP_BY_HOP | {b"content-length"}


class Pool:
    """The connections to one upstream."""

    def __init__(self, upstream: Upstream, tls: ssl.SSLContext, connect_timeout: float) -> None:
        self._upstream = upstream
        self._connector = Connector(tls)
        self._timeout = ClientTimeout(connect=connect_timeout)
        self._destination = ClientRequest("GET", upstream.origin, proxy=upstream.proxy)
        self._host_lines = b"host: %b\r\n" % self._destination.headers["host"].encode()
        self._target_start = b""
        if upstream.proxy and upstream.origin.scheme == "http":
            self._target_start = str(upstream.origin).encode()
            if credentials := basic_auth(upstream.proxy):
                self._host_lines += b"proxy-authorization: %b\r\n" % credentials

    async def send(self, scope: Scope, body: bytes, more_body: bool) -> "Hop":
        """Sends the head and the start of the body. `Hop.upload` sends the rest."""
        headers = self._upstream.headers(scope)
        chunked = bool(body or more_body) and b"content-length" not in dict(headers)
        if chunked:
            headers.append((b"transfer-encoding", b"chunked"))
        head = b"%b %b%b HTTP/1.1\r\n%b%b\r\n" % (
            scope["method"].encode(),
            self._target_start,
            self._upstream.target(scope),
            self._host_lines,
            b"".join([b"%b: %b\r\n" % header for header in headers]),
        )
        connection = await self._connector.connect(self._destination, [], self._timeout)
        hop = Hop(connection, scope["method"], chunked)
        if chunked:
            body = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
            body += b"" if more_body else b"0\r\n\r\n"
        hop.write(head + body, more_body)
        return hop

    async def close(self) -> None:
        await self._connector.close()


class Hop:
    __slots__ = ("_chunked", "_connection", "_protocol", "uploading")

    def __init__(self, connection: Connection, method: str, chunked: bool) -> None:
        protocol = connection.protocol
        assert isinstance(protocol, Handler)
        protocol.idle_since = None
        self._connection = connection
        self._protocol = protocol
        self._chunked = chunked
        self._protocol.set_response_params(
            skip_payload=method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            read_bufsize=READ_BUFFER,
            max_field_size=MAX_HEADER,
        )

    def write(self, data: bytes, more: bool) -> None:
        self.uploading = more
        if self._protocol.transport is not None:
            self._protocol.transport.write(data)

    async def upload(self, chunk: bytes, more: bool) -> None:
        """Waits while the upstream reads slowly."""
        writer = StreamWriter(self._protocol, asyncio.get_running_loop())
        if self._chunked:
            writer.enable_chunking()
        await writer.write(chunk, drain=False)
        await (writer.drain() if more else writer.write_eof())
        self.uploading = more

    async def response(self) -> tuple[int, Headers, StreamReader]:
        head, body = await self._protocol.read()
        while head.code < 200:
            head, body = await self._protocol.read()
        if head.code > 599:  # not HTTP, and the server could not send it
            raise HttpProcessingError
        dropped = _HOP_BY_HOP_AND_LENGTH if head.chunked or head.code in (204, 304) else HOP_BY_HOP
        return head.code, end_to_end(head.raw_headers, dropped), body

    def end(self, complete: bool) -> None:
        """An unfinished exchange takes its connection with it, which tells the upstream to stop."""
        if complete and not self.uploading:
            self._protocol.idle_since = monotonic()
            self._connection.release()
        else:
            self._protocol.abort()
            self._connection.close()
