"""aiohttp's connection pool, with more care for the ways in which an upstream's connection ends."""

import asyncio
import ssl
from functools import partial
from time import monotonic

from aiohttp import ClientPayloadError, TCPConnector
from aiohttp.client_proto import ResponseHandler

# A POST that meets the upstream's close of an idle connection cannot be sent again, so we must close first.
KEEP_ALIVE_SECONDS = 4  # uvicorn, and so vLLM, closes at 5 s
SHORTEST_TIMEOUT = 0.5  # a close that comes sooner after a response is not an idle timeout
MARGIN = 0.75  # we close at this share of the time after which the upstream did
REMEMBERED_SECONDS = 600  # a restart looks like a timeout, and must not cost handshakes for ever


class Connector(TCPConnector):
    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, ssl=tls)
        self._factory = partial(Handler, self)  # type: ignore[assignment]
        self._reset_timer: asyncio.TimerHandle | None = None

    def closed_by_upstream(self, idle_seconds: float) -> None:
        if idle_seconds >= SHORTEST_TIMEOUT:
            self._keepalive_timeout = min(KEEP_ALIVE_SECONDS, idle_seconds * MARGIN)
            if self._reset_timer:
                self._reset_timer.cancel()
            self._reset_timer = self._loop.call_later(REMEMBERED_SECONDS, self._reset_keepalive)

    def _reset_keepalive(self) -> None:
        self._keepalive_timeout = KEEP_ALIVE_SECONDS


class Handler(ResponseHandler):
    def __init__(self, connector: Connector) -> None:
        super().__init__(connector._loop)
        self._connector = connector
        self.idle_since: float | None = None

    def connection_lost(self, exc: BaseException | None) -> None:
        if self.idle_since is not None and self.transport is not None:  # our own close clears the transport
            self._connector.closed_by_upstream(monotonic() - self.idle_since)
        # aiohttp leaves a body with bad framing waiting for ever, and takes a reset for the proper end of
        # one that has no length.
        if (exc or self.exception()) and self._payload is not None and not self._payload.is_eof():
            self._payload.set_exception(ClientPayloadError())
        super().connection_lost(exc)
