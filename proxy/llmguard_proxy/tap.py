"""ASGI middleware that shows each exchange to an observer, which can pass, hold or replace the response."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from llmguard_proxy.headers import Headers
from llmguard_proxy.observer import Blind, Ending, Flow, Observer, Retry, Watch
from llmguard_proxy.reply import Reply
from llmguard_proxy.shortcut import SHORTCUT, OpenShortcut, Shortcut

UPLOAD_STALLED = Reply.error(408, "request_timeout", "the rest of the request did not arrive")


class Tap:
    def __init__(self, app: ASGIApp, observer: Observer, idle_timeout: float = 600) -> None:
        """`idle_timeout` is how long a client may stay silent while its request is held."""
        self._idle_timeout = idle_timeout
        self._app = app
        self._observer = observer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watch = None
        if scope["type"] != "lifespan":
            try:
                watch = self._observer.watch(scope)
            except Exception as error:
                self._observer.failed(error)
        if watch is None:
            await self._app(scope, receive, send)
            return
        attempt = _Attempt(self._observer, watch, receive, send)
        while retry := await attempt.run(self._app, scope, self._idle_timeout):
            attempt = _Attempt(self._observer, retry.watch, receive, send, retry.body)


_BLIND = Blind([])  # stands in for a watch that has raised or ended


class _Attempt:
    __slots__ = (
        "_discarding",
        "_early",
        "_held",
        "_left",
        "_observer",
        "_open_shortcut",
        "_receive",
        "_replay",
        "_retry",
        "_send",
        "_watch",
    )
    _open_shortcut: OpenShortcut

    def __init__(
        self, observer: Observer, watch: Watch, receive: Receive, send: Send, replay: bytes | None = None
    ) -> None:
        self._observer = observer
        self._watch = watch
        self._receive = receive
        self._send = send
        self._replay = replay
        self._early: list[Message] = []  # read before the app was called, last first
        self._held: list[Message] = []
        self._left = False
        self._discarding = False
        self._retry: Retry | None = None

    async def run(self, app: ASGIApp, scope: Scope, idle_timeout: float) -> Retry | None:
        try:
            if self._watch.holds_request and not await self._admit(idle_timeout):
                return None
            # A copy, because routers write into the scope and a retry must start afresh.
            scope = dict(scope)
            if SHORTCUT in scope:
                self._open_shortcut, scope[SHORTCUT] = scope[SHORTCUT], self.open_shortcut
            await app(scope, self.receive, self.send)
        except asyncio.CancelledError:
            self._left = True
            raise
        finally:
            if self._watch is not _BLIND:
                await self._end("left" if self._left else "aborted")
        return self._retry

    async def _admit(self, idle_timeout: float) -> bool:
        """Reads the request, and answers it if the watch refuses it. Returns whether to call the app."""
        early: list[Message] = []
        more = True
        try:
            while more and self._watch.holds_request:
                early.append(await self._receive_within(idle_timeout))
                more = early[-1].get("more_body", False)
            if self._watch.busy:
                await asyncio.shield(self._watch.busy)
            refusal = None if self._left else self._refusal()
            if refusal is None:
                self._early = early[::-1]
                return not self._left
            early.clear()
            while more:  # a client reads no response until it has sent everything
                more = (await self._receive_within(idle_timeout)).get("more_body", False)
        except TimeoutError:
            self._left, refusal = True, UPLOAD_STALLED
        await self._replace(refusal, self._watch.headers)
        return False

    async def _receive_within(self, seconds: float) -> Message:
        async with asyncio.timeout(seconds):
            return await self.receive()

    def _refusal(self) -> Reply | None:
        try:
            return self._watch.admit()
        except Exception as error:
            self._fail(error)
            return None

    async def receive(self) -> Message:
        if self._early:
            return self._early.pop()
        if self._replay is None:
            message = await self._receive()
        else:
            message, self._replay = {"type": "http.request", "body": self._replay}, None
        if message["type"] == "http.request":
            try:
                self._watch.request(message.get("body", b""), message.get("more_body", False))
            except Exception as error:
                self._fail(error)
        else:
            self._left = True
        return message

    async def send(self, message: Message) -> None:
        if self._discarding:
            return
        if message["type"] == "http.response.start":
            await self._start(message)
        elif self._held:
            await self._hold(message)
        else:
            try:
                await self._send(message)
            except OSError:  # how newer servers say that the client has gone
                self._left = True
                raise
            self._passed(message.get("body", b""))
            if not message.get("more_body"):
                await self._end("complete")

    def open_shortcut(self) -> Shortcut | None:
        shortcut = None if self._held or self._discarding else self._open_shortcut()
        if shortcut:
            shortcut.listener = self._passed
        return shortcut

    def _passed(self, chunk: bytes) -> int:
        try:
            return self._watch.passed(chunk)
        except Exception as error:
            self._fail(error)
            return 0

    async def _start(self, message: Message) -> None:
        if self._watch.busy:
            await asyncio.shield(self._watch.busy)
        message["headers"] = list(message.get("headers", ()))
        self._held.append(message)
        try:
            if self._watch.start(message["status"], message["headers"]) is Flow.HOLD:
                return
        except Exception as error:
            self._fail(error)
        await self._release(self._watch.headers)

    async def _hold(self, message: Message) -> None:
        self._held.append(message)
        try:
            decision = self._watch.hold(message.get("body", b""))
        except Exception as error:
            self._fail(error)
            decision = Flow.PASS
        if isinstance(decision, Reply):
            await self._replace(decision, self._watch.headers)
        elif decision is Flow.PASS:
            await self._release(self._watch.headers)
        if self._discarding or not message.get("more_body"):
            await self._end("complete")

    async def _end(self, ending: Ending) -> None:
        watch, self._watch = self._watch, _BLIND
        try:
            decision = watch.end(ending)
        except Exception as error:
            self._fail(error)
            decision = None
        try:
            if decision is not None and isinstance(decision, asyncio.Future):
                decision = await self._wait_for(decision)
            if not self._held or ending == "left":
                return
            if decision is None:
                await self._release(watch.headers)
            elif isinstance(decision, Reply):
                await self._replace(decision, watch.headers)
            else:
                self._discarding, self._retry = True, decision
        finally:
            watch.close()

    async def _wait_for(self, decision: asyncio.Future[Reply | Retry | None]) -> Reply | Retry | None:
        try:
            return await asyncio.shield(decision)
        except asyncio.CancelledError:
            await asyncio.wait([decision])  # so that a server which drains its requests waits for it too
            raise
        except Exception as error:
            self._fail(error)
            return None

    async def _release(self, added: Headers) -> None:
        held, self._held = self._held, []
        held[0]["headers"] += added
        for message in held:
            await self._send(message)

    async def _replace(self, reply: Reply, added: Headers) -> None:
        self._discarding, self._held = True, []
        await Reply(reply.status, reply.headers + added, reply.body).send(self._send)

    def _fail(self, error: Exception) -> None:
        self._watch.close()
        self._watch = _BLIND
        self._observer.failed(error)
