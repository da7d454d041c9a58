"""Opens connections to one upstream, directly or through an outbound proxy."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from time import monotonic
from typing import Any

from aiohappyeyeballs import start_connection

from llmguard_proxy.connection import Connection
from llmguard_proxy.upstreams import Upstream

DNS_SECONDS = 10
NEXT_ADDRESS_SECONDS = 0.25
PROBE_SECONDS = 15  # TCP's own probes stop a NAT from forgetting a connection that is silent
_KEEPIDLE = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE")  # noqa: B009 (macOS)


class Unreachable(OSError):
    """No connection could be made. Its cause says why."""


class ProxyFailed(OSError):
    """The outbound proxy could not be reached, or refused the tunnel."""


class Connector:
    def __init__(self, upstream: Upstream, tls: ssl.SSLContext, timeout: float) -> None:
        self._upstream = upstream
        self._first_hop = upstream.proxy or upstream.origin
        self._tls = tls
        self._timeout = timeout
        self._lookup: asyncio.Future[Any] | None = None
        self._lookup_expires = 0.0

    async def connect(self, on_lost: Callable[[Connection], None]) -> Connection:
        async with asyncio.timeout(self._timeout):
            try:
                connection = await self._open(on_lost)
            except OSError as error:
                raise (ProxyFailed if self._upstream.proxy else Unreachable) from error
            if self._upstream.proxy and self._upstream.origin.scheme == "https":
                return await self._tunnel(connection, on_lost)
            return connection

    async def _open(self, on_lost: Callable[[Connection], None]) -> Connection:
        opened = await start_connection(await self._addresses(), happy_eyeballs_delay=NEXT_ADDRESS_SECONDS)
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        opened.setsockopt(socket.IPPROTO_TCP, _KEEPIDLE, PROBE_SECONDS)
        secure = self._first_hop.scheme == "https"
        _, connection = await asyncio.get_running_loop().create_connection(
            lambda: Connection(on_lost),
            sock=opened,
            ssl=self._tls if secure else None,
            server_hostname=_server_name(self._first_hop.raw_host) if secure else None,
        )
        return connection

    async def _addresses(self) -> Any:
        """A burst of new connections shares one look-up."""
        if self._lookup is None or monotonic() > self._lookup_expires:
            host, port = self._first_hop.raw_host, self._first_hop.port
            lookup = asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
            self._lookup, self._lookup_expires = asyncio.ensure_future(lookup), monotonic() + DNS_SECONDS
        try:
            return await asyncio.shield(self._lookup)
        except OSError:
            self._lookup = None
            raise

    async def _tunnel(self, to_proxy: Connection, on_lost: Callable[[Connection], None]) -> Connection:
        origin = self._upstream.origin
        target = f"{origin.host_subcomponent}:{origin.port}".encode()
        head = b"CONNECT %b HTTP/1.1\r\nhost: %b\r\n%b\r\n" % (target, target, self._upstream.proxy_headers)
        try:
            to_proxy.request(head, b"", False, chunked=False, wants_body=False)
            if (await to_proxy.response())[0] != 200:
                raise ProxyFailed
            connection = Connection(on_lost)
            transport = await asyncio.get_running_loop().start_tls(
                to_proxy.transport, connection, self._tls, server_hostname=_server_name(origin.raw_host)
            )
        except BaseException:
            to_proxy.abort()
            raise
        assert transport
        connection.connection_made(transport)
        return connection


def _server_name(host: str | None) -> str:
    """A certificate never has the final dot of a fully qualified name."""
    return (host or "").rstrip(".")
