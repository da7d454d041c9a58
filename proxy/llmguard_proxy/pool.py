"""The connections to one upstream, and the head of each request that is sent on them."""

import ssl
from time import monotonic

from starlette.types import Scope

from llmguard_proxy.connection import Connection
from llmguard_proxy.connector import Connector
from llmguard_proxy.idle_limit import IdleLimit
from llmguard_proxy.upstreams import Upstream

# A connection that is too old to use stays open until then, to show how long the upstream allows.
MAX_IDLE_SECONDS = 60


class Pool:
    def __init__(self, upstream: Upstream, tls: ssl.SSLContext, connect_timeout: float) -> None:
        self._upstream = upstream
        self._connector = Connector(upstream, tls, connect_timeout)
        self._limit = IdleLimit()
        self._idle_since: dict[Connection, float] = {}  # oldest first
        self._host_lines = b"host: %b\r\n" % (upstream.origin.host_port_subcomponent or "").encode()
        self._target_start = b""
        if upstream.proxy and upstream.origin.scheme == "http":
            self._target_start = str(upstream.origin).encode()
            self._host_lines += upstream.proxy_headers

    async def send(self, scope: Scope, body: bytes, more: bool) -> Connection:
        """Sends the head and the start of the body. The caller must `release` the connection."""
        headers = self._upstream.headers(scope)
        chunked = bool(body or more) and b"content-length" not in dict(headers)
        if chunked:
            headers.append((b"transfer-encoding", b"chunked"))
        head = b"%b %b%b HTTP/1.1\r\n%b%b\r\n" % (
            scope["method"].encode(),
            self._target_start,
            self._upstream.target(scope),
            self._host_lines,
            b"".join([b"%b: %b\r\n" % header for header in headers]),
        )
        connection = self._take_idle() or await self._connector.connect(self._lost)
        connection.request(head, body, more, chunked=chunked, wants_body=scope["method"] != "HEAD")
        return connection

    def release(self, connection: Connection) -> None:
        """An unfinished exchange takes its connection with it, which tells the upstream to stop."""
        if connection.reusable:
            self._idle_since[connection] = monotonic()
        else:
            connection.abort()

    def sweep(self) -> None:
        now = monotonic()
        while self._idle_since:
            oldest, since = next(iter(self._idle_since.items()))
            self._limit.survived(now - since)
            if now - since < MAX_IDLE_SECONDS:
                break
            del self._idle_since[oldest]
            oldest.transport.close()

    def close(self) -> None:
        while self._idle_since:
            self._idle_since.popitem()[0].abort()

    def _take_idle(self) -> Connection | None:
        if self._idle_since:
            newest, since = self._idle_since.popitem()
            now = monotonic()
            if now - since < self._limit.seconds(now) and newest.reusable:
                return newest
            self._idle_since[newest] = since
        return None

    def _lost(self, connection: Connection) -> None:
        if (since := self._idle_since.pop(connection, None)) is not None:
            now = monotonic()
            self._limit.closed_by_upstream(now - since, now)
