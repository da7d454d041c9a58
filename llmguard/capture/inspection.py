"""Follows one generation: reads its request and response, runs the checks, and applies their verdict."""

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Any

import msgspec

from llmguard.capture.blocking import FAILED_PART_WAY, blocked_reply, holds_unchecked_text
from llmguard.capture.ingest import Ingest
from llmguard.checks import Block, Checker
from llmguard.exchange import Exchange, Outcome
from llmguard.formats import FormatError, Reader, WireFormat
from llmguard.runtime import Runtime
from llmguard_proxy.codings import Decoder, Unreadable
from llmguard_proxy.headers import Headers
from llmguard_proxy.observer import Ending, Flow, Retry
from llmguard_proxy.reply import ERROR_HEADER, Reply

# Parsing events in batches costs far less than one at a time, and keeps a stream's copy this small.
FEED_BYTES = 8 * 2**10
LARGE_REQUEST = 256 * 2**10
STREAM_TYPES = (b"text/event-stream", b"application/x-ndjson")


class Inspector:
    """What all inspections share."""

    def __init__(
        self,
        runtime: Runtime,
        checker: Checker,
        identify: Callable[[Exchange], None],
        ingest: Ingest,
    ) -> None:
        self.metrics = runtime.metrics
        self.checker = checker
        self.identify = identify
        self.ingest = ingest
        self.limit = int(runtime.settings.proxy.inspect_limit)
        self.room = int(runtime.settings.proxy.buffer_limit)  # bytes that copies in flight may still take


class Inspection:
    def __init__(
        self, inspector: Inspector, wire: WireFormat, exchange: Exchange, encoding: bytes, attempt: int = 1
    ) -> None:
        self.headers: Headers = [(b"x-llmguard-id", exchange.id.encode())]
        self._inspector = inspector
        self._wire = wire
        self._exchange = exchange
        self._attempt = attempt
        self._began = perf_counter()
        self._request_encoding = encoding
        self._request: list[bytes] = []
        self._request_complete = self._request_read = self._enforcing = self._holding = False
        self._reading = False  # true while there is a successful response that can still be read
        self._reader: Reader[Any] | None = None  # for streams
        self._decoder: Decoder | None = None
        self._unfed: list[bytes] = []
        self._request_size = self._response_size = self._reserved = self._feed_at = 0
        exchange.status = 0

    def request(self, chunk: bytes, more: bool) -> None:
        self._request_size += len(chunk)
        if self._exchange.outcome == "uninspected" or not self._reserve(chunk, self._request_size):
            return
        self._request.append(chunk)
        if not more:
            self._request_complete = True
            # Read it once it is on its way, while the upstream works.
            asyncio.get_running_loop().call_soon(self._read_request)

    def start(self, status: int, headers: Headers) -> Flow:
        self._read_request()
        exchange = self._exchange
        exchange.status = status
        named = dict(headers)
        if not 200 <= status < 300:
            self._conclude("upstream_error", named.get(ERROR_HEADER, b"status")[:32].decode("latin-1"))
            return Flow.PASS
        self._reading = exchange.outcome != "uninspected"
        if self._reading and (encoding := named.get(b"content-encoding")):
            try:
                self._decoder = Decoder(encoding, self._inspector.limit)
            except Unreadable as error:
                self._give_up(error)
        if exchange.stream or named.get(b"content-type", b"").startswith(STREAM_TYPES):
            self._reader = self._wire.reader(exchange)
        self._holding = self._enforcing or (self._reading and self._reader is None)
        return Flow.HOLD if self._holding else Flow.PASS

    def hold(self, chunk: bytes) -> Flow | Reply:
        if self._reading and self._reserve(chunk, self._response_size + len(chunk)):
            self.passed(chunk)
        if self._reading:
            return Flow.HOLD
        self._holding = False
        verdict = self._inspector.checker.decide(self._exchange, self._attempt) if self._enforcing else None
        return self._block(verdict) if isinstance(verdict, Block) else Flow.PASS

    def passed(self, chunk: bytes) -> None:
        if self._reading:
            self._unfed.append(chunk)
            self._response_size += len(chunk)
            if self._response_size > self._feed_at and self._reader:
                self._feed(self._reader)

    def end(self, ending: Ending) -> Reply | Retry | None:
        self._exchange.latency = perf_counter() - self._began
        self._read_request()
        self._read_response(ending)
        decision: Reply | Retry | None = None

        def enforce(_exchange: Exchange) -> None:
            nonlocal decision
            decision = self._verdict(ending)

        size = self._request_size + self._response_size
        self._inspector.ingest(self._exchange, size, enforce if self._holding and ending != "left" else None)
        return decision

    def close(self) -> None:
        self._inspector.room += self._reserved
        self._reserved = 0
        self._request = []

    def _reserve(self, chunk: bytes, total: int) -> bool:
        if total > self._inspector.limit:
            self._conclude("uninspected", "too_large")
        elif len(chunk) > self._inspector.room:
            self._conclude("uninspected", "memory")
        else:
            self._inspector.room -= len(chunk)
            self._reserved += len(chunk)
            return True
        return False

    def _conclude(self, outcome: Outcome, detail: str) -> None:
        self._exchange.outcome, self._exchange.detail = outcome, detail
        self._reading = False
        self._unfed = []
        if not self._holding:  # else the tap still has what it held
            self.close()

    def _give_up(self, error: Exception, unreadable: str = "bad_response") -> None:
        if isinstance(error, Unreadable):
            unreadable = str(error)
        elif not isinstance(error, FormatError):
            unreadable = "internal_error"
            self._inspector.metrics.fault("inspection", error)
        self._conclude("uninspected", unreadable)

    def _read_request(self) -> None:
        if self._request_read:
            return
        self._request_read = True
        inspector, exchange = self._inspector, self._exchange
        body = b""
        try:
            if self._request_complete:
                body = b"".join(self._request)
                if self._request_encoding:
                    body = Decoder(self._request_encoding, inspector.limit).decode(body)
                self._wire.read_request(exchange, body)
            elif exchange.outcome != "uninspected":
                self._conclude("uninspected", "bad_request")
            inspector.identify(exchange)
        except Exception as error:
            self._give_up(error, "bad_request")
        self._enforcing = inspector.checker.enforces(exchange)
        if not self._enforcing:  # else a retry may need the body
            self._request = []
        if len(body) > LARGE_REQUEST and self._reserved:
            self._reserve_parsed(len(body))

    def _reserve_parsed(self, size: int) -> None:
        """The request's text stays in memory until the answer ends, decompressed. Its images do not."""
        if self._exchange.unseen:
            size = len(msgspec.json.encode(self._exchange))
        if self._request:
            size += self._request_size
        self._inspector.room += self._reserved - size
        self._reserved = size

    def _take_unfed(self) -> bytes:
        if self._response_size > self._inspector.limit:
            raise Unreadable("too_large")
        data, self._unfed = b"".join(self._unfed), []
        return self._decoder.decode(data) if self._decoder else data

    def _feed(self, reader: Reader[Any]) -> None:
        try:
            reader.feed(self._take_unfed())
        except Exception as error:
            self._give_up(error)
            return
        if reader.started:
            self._feed_at = self._response_size + FEED_BYTES
            if self._exchange.first_token is None:
                self._exchange.first_token = perf_counter() - self._began

    def _read_response(self, ending: Ending) -> None:
        exchange, reader = self._exchange, self._reader
        if self._reading:
            try:
                if reader:
                    reader.feed(self._take_unfed())
                    # The sync openai SDK, for one, hangs up as soon as it has the final event.
                    ending = "complete" if reader.finished else ending
                    reader.close()
                else:
                    self._wire.read_response(exchange, self._take_unfed())
                    return
            except Exception as error:
                self._give_up(error)
        if ending == "complete" or exchange.outcome == "upstream_error":
            return
        if ending == "left":
            self._conclude("cancelled", "")
        elif exchange.generated and reader:
            exchange.outcome = "broken"
        elif exchange.detail in ("", "bad_response", "bad_request"):
            self._conclude("upstream_error", "aborted")

    def _verdict(self, ending: Ending) -> Reply | Retry | None:
        exchange = self._exchange
        enforcing = self._enforcing and exchange.detail != "no_generation"
        verdict = self._inspector.checker.decide(exchange, self._attempt) if enforcing else None
        if failed := exchange.failed_checks:
            self.headers.append((b"x-llmguard-failed", ",".join(failed).encode("ascii", "backslashreplace")))
        if verdict is None:
            return FAILED_PART_WAY if enforcing and holds_unchecked_text(exchange, ending) else None
        return self._block(verdict) if isinstance(verdict, Block) else self._retry()

    def _block(self, block: Block) -> Reply:
        self._exchange.enforced = "blocked"
        return blocked_reply(self._wire, self._exchange, block)

    def _retry(self) -> Retry:
        """The id that the client sees goes to the next attempt, and this one is recorded apart."""
        dropped = self._exchange
        again = Exchange(
            id=dropped.id,
            time=dropped.time + (dropped.latency or 0),
            format=dropped.format,
            path=dropped.path,
            app=dropped.app,
            prompt=dropped.prompt,
            session=dropped.session,
            user=dropped.user,
            tags=dropped.tags,
            traceparent=dropped.traceparent,
        )
        dropped.id, dropped.enforced = f"{dropped.id}-{self._attempt}", "retried"
        watch = Inspection(self._inspector, self._wire, again, self._request_encoding, self._attempt + 1)
        return Retry(b"".join(self._request), watch)
