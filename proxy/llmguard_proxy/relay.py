"""An ASGI app that forwards every request to an upstream, unchanged and unbuffered."""

import asyncio
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from starlette.types import Receive, Scope, Send

from llmguard_proxy import failures
from llmguard_proxy.connection import Connection
from llmguard_proxy.pool import Pool
from llmguard_proxy.reply import Reply
from llmguard_proxy.shortcut import SHORTCUT
from llmguard_proxy.upstreams import NO_ROUTE, Upstreams
from llmguard_proxy.websocket import relay_websocket

SWEEP_SECONDS = 0.2
OVERLOADED = Reply.error(503, "overloaded", "too many requests are in flight; see proxy.max_connections")


@dataclass(slots=True)
class Capacity:
    """A limit on the requests in flight. Processes that share it each count in a slot of shared memory."""

    limit: int
    counts: "list[int] | memoryview[int]" = field(default_factory=lambda: [0])
    slot: int = 0


class Relay:
    """Use it in an `async with` block, on the loop that serves it."""

    def __init__(
        self,
        upstreams: Mapping[str, str],
        *,
        tls: ssl.SSLContext,
        connect_timeout: float,
        idle_timeout: float,
        capacity: Capacity,
    ) -> None:
        self._upstreams = Upstreams(upstreams)
        self._tls = tls
        self._connect_timeout = connect_timeout
        self._idle_timeout = idle_timeout
        self._capacity = capacity
        self._in_flight: set[_Forwarding] = set()

    async def __aenter__(self) -> Self:
        self._pools = {each: Pool(each, self._tls, self._connect_timeout) for each in self._upstreams.all}
        self._sweeper = asyncio.create_task(self._sweep_for_ever())
        return self

    async def __aexit__(self, *_error: object) -> None:
        self._sweeper.cancel()
        for pool in self._pools.values():
            pool.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        upstream, capacity = self._upstreams.choose(scope["raw_path"]), self._capacity
        if upstream is None or sum(capacity.counts) >= capacity.limit:
            kind = "http" if scope["type"] == "http" else "websocket.http"
            await (OVERLOADED if upstream else NO_ROUTE).send(send, kind)
            return
        capacity.counts[capacity.slot] += 1
        try:
            if scope["type"] == "websocket":
                await relay_websocket(upstream, self._tls, self._connect_timeout, scope, receive, send)
            else:
                await _Forwarding(receive).run(self._pools[upstream], self._in_flight, scope, send)
        finally:
            capacity.counts[capacity.slot] -= 1

    async def _sweep_for_ever(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            self.sweep()

    def sweep(self) -> None:
        """Watches for disconnects and silence. One timer for all is cheaper than a task for each request."""
        for forwarding in self._in_flight:
            forwarding.sweep(self._idle_timeout)
        for pool in self._pools.values():
            pool.sweep()


class _Forwarding:
    __slots__ = ("_connection", "_listener", "_quiet_sweeps", "_receive", "_stopped", "_task")

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._task = asyncio.current_task()
        self._connection: Connection | None = None
        self._listener: asyncio.Task[None] | None = None
        self._stopped: Literal["left", "idle"] | None = None
        self._quiet_sweeps = 0

    async def run(self, pool: Pool, in_flight: set[Self], scope: Scope, send: Send) -> None:
        """Leaving a response unfinished makes the server drop the connection, as the upstream did."""
        message = await self._receive()
        if message["type"] != "http.request":
            return
        started = False
        failure = None
        try:
            more_body = message.get("more_body", False)
            if not more_body:  # else the listener must not take the body before there is a connection
                in_flight.add(self)
            connection = self._connection = await pool.send(scope, message.get("body", b""), more_body)
            del message
            if more_body:
                in_flight.add(self)
                self.listen()
            status, headers = await connection.response()
            started = True
            await send({"type": "http.response.start", "status": status, "headers": headers})
            while True:
                if not connection.complete:
                    self.listen()
                chunk = await connection.read(scope.get(SHORTCUT))
                if connection.complete:
                    break
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                self._quiet_sweeps = 0
            self._connection = None
            pool.release(connection)
            # Still in flight: this may release a whole held response to a client that does not read.
            await send({"type": "http.response.body", "body": chunk})
        except asyncio.CancelledError:
            if not self._stopped or (self._task and self._task.uncancel()):
                raise
            failure = failures.TIMED_OUT if self._stopped == "idle" else None
        except OSError as error:
            failure = failures.explain(error)
        finally:
            in_flight.discard(self)
            if self._listener:
                self._listener.cancel()
                self._listener = None  # its traceback points back here, and would keep the exchange in memory
            if self._connection:
                pool.release(self._connection)
        if failure and not started:
            await failure.send(send)

    def sweep(self, idle_timeout: float) -> None:
        self.listen()
        if self._connection and self._connection.received:
            self._connection.received, self._quiet_sweeps = False, 0
        if self._quiet_sweeps * SWEEP_SECONDS >= idle_timeout:
            self.stop("idle")
        self._quiet_sweeps += 1

    def listen(self) -> None:
        if self._listener is None:
            self._listener = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        """Uploads the rest of the request, then waits for the client to leave: `send` never says so."""
        while (message := await self._receive())["type"] == "http.request":
            self._quiet_sweeps = 0
            if self._connection and self._connection.uploading:
                await self._connection.upload(message.get("body", b""), message.get("more_body", False))
        self.stop("left")

    def stop(self, why: Literal["left", "idle"]) -> None:
        if self._task and not self._stopped:
            self._stopped = why
            self._task.cancel()
