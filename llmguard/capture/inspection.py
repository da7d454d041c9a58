"""Follows one attempt at one generation through the proxy, ingests it, and applies the rules' decision."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from time import perf_counter

from llmguard.capture.enforcement import (
    ENFORCEMENT_FAILED,
    FAILED_PART_WAY,
    NO_MEMORY,
    blocked_reply,
    holds_unchecked_text,
)
from llmguard.capture.ingest import Ingest
from llmguard.capture.memory import MemoryBudget
from llmguard.capture.reading import RequestCopy, ResponseCopy
from llmguard.capture.response_strings import response_strings
from llmguard.capture.versions import Versions
from llmguard.checks import Block, Checker
from llmguard.checks.remainder import ResponseString
from llmguard.exchange import Exchange, Outcome
from llmguard.formats import FormatError, WireFormat
from llmguard.telemetry.metrics import Metrics
from llmguard_proxy.codings import Unreadable
from llmguard_proxy.headers import Headers
from llmguard_proxy.observer import Ending, Flow, Retry
from llmguard_proxy.reply import ERROR_HEADER, Reply

STREAM_TYPES = (b"text/event-stream", b"application/x-ndjson")
ANSWER_BYTES = 16 * 2**10  # reserved for the answer before an enforced request is forwarded
MOST_ON_LOOP = 512 * 2**10  # a larger request is read and checked on the worker thread


@dataclass(frozen=True, slots=True)
class InspectionContext:
    """What all inspections share."""

    ingest: Ingest
    versions: Versions
    checker: Checker
    metrics: Metrics
    budget: MemoryBudget
    inspect_limit: int
    # One thread, because a request takes memory beyond the budget while it is parsed.
    worker: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "llmguard-large"))


class Inspection:
    """Implements the tap's `Watch`. While it is `busy`, only the worker thread touches the exchange."""

    busy: asyncio.Future[None] | None = None
    _ending: asyncio.Future[Reply | Retry | None] | None = None

    def __init__(
        self,
        context: InspectionContext,
        wire: WireFormat,
        exchange: Exchange,
        encoding: bytes,
        attempt: int = 1,
    ) -> None:
        self.headers: Headers = [(b"x-llmguard-id", exchange.id.encode())]
        self.holds_request = context.checker.can_enforce
        self._context = context
        self._wire = wire
        self._exchange = exchange
        self._attempt = attempt
        self._began = perf_counter()
        self._request = RequestCopy(context.budget, context.inspect_limit, encoding)
        self._response = ResponseCopy(context.budget, context.inspect_limit)
        self._request_complete = self._request_read = self._enforcing = self._holding = False
        self._reading = False  # true while there is a successful response that can still be read
        self._decision: Reply | Retry | None = None
        exchange.status = 0

    def request(self, chunk: bytes, more: bool) -> None:
        if self._exchange.outcome == "uninspected":
            return
        try:
            self._request.add(chunk)
        except Unreadable as error:
            self._drop_request(error)
            return
        if not more:
            self._request_complete = True
            # Read it once it is on its way, while the upstream works.
            if self._request.size > MOST_ON_LOOP and not self._request_read:
                self._request_read = True
                self.busy = asyncio.create_task(self._read_large_request())
            else:
                asyncio.get_running_loop().call_soon(self._read_request)

    def admit(self) -> Reply | None:
        """Refuses a request whose answer could not be checked for lack of memory, before it is paid for."""
        self._read_request()
        if self._enforcing and self._exchange.outcome != "uninspected":
            try:
                self._response.reserve(min(ANSWER_BYTES, self._context.budget.kept_for_answers))
            except Unreadable as error:
                self._drop_request(error)
        if self._exchange.detail != "memory" or not self._context.checker.decide(
            self._exchange, self._attempt
        ):
            return None
        self._exchange.status = NO_MEMORY.status
        return NO_MEMORY

    def start(self, status: int, headers: Headers) -> Flow:
        self._read_request()
        exchange, named = self._exchange, dict(headers)
        exchange.status = status
        self._response.encoding = named.get(b"content-encoding", b"")
        if not 200 <= status < 300:
            self._conclude("upstream_error", named.get(ERROR_HEADER, b"status")[:32].decode("latin-1"))
            self._holding = self._enforcing and self._context.checker.guards_leaks(exchange)
            return Flow.HOLD if self._holding else Flow.PASS
        streamed = exchange.stream or named.get(b"content-type", b"").startswith(STREAM_TYPES)
        if exchange.outcome != "uninspected":
            try:
                self._response.start(self._wire.reader(exchange) if streamed else None)
                self._reading = True
            except Unreadable as error:
                self._give_up(error)
        self._holding = self._enforcing or (self._reading and not streamed)
        return Flow.HOLD if self._holding else Flow.PASS

    def hold(self, chunk: bytes) -> Flow | Reply:
        try:
            self._response.hold(chunk)
        except Unreadable as error:
            self._give_up(error)
        self.passed(chunk)
        if self._reading or self._exchange.outcome == "upstream_error":
            return Flow.HOLD
        self._holding = False
        decision = self._context.checker.decide(self._exchange, self._attempt)
        return self._block(decision) if isinstance(decision, Block) else Flow.PASS

    def passed(self, chunk: bytes) -> int:
        if self._reading:
            try:
                return self._response.add(chunk)
            except Exception as error:
                self._give_up(error)
        elif not self._holding and self._response.held:  # the tap has now sent what it held
            self._response.release()
        return 0

    def end(self, ending: Ending) -> Reply | Retry | asyncio.Future[Reply | Retry | None] | None:
        exchange, response = self._exchange, self._response
        exchange.latency = perf_counter() - self._began
        if response.first_token_at:
            exchange.first_token = response.first_token_at - self._began
        if self.busy:
            self._ending = asyncio.create_task(self._end_large(self.busy, ending))
            return self._ending
        self._read_request()
        self._read_response(ending)
        return self._ingest(ending)

    def close(self) -> None:
        if self.busy and not (work := self._ending or self.busy).done():
            work.add_done_callback(lambda _: self.close())
            return
        self._request.release()
        self._response.release()

    async def _end_large(self, reading: asyncio.Future[None], ending: Ending) -> Reply | Retry | None:
        await reading
        self._read_response(ending)
        return await asyncio.wrap_future(self._context.worker.submit(self._ingest, ending))

    def _ingest(self, ending: Ending) -> Reply | Retry | None:
        exchange, size = self._exchange, self._request.size + self._response.size
        if not self._holding or ending == "left":
            self._context.ingest(exchange, size)
            return None
        self._decision = ENFORCEMENT_FAILED if self._enforcing else None  # stands if `_decide` raises
        self._context.ingest(exchange, size, lambda _: self._decide(ending))
        return self._decision

    def _conclude(self, outcome: Outcome, detail: str) -> None:
        self._exchange.outcome, self._exchange.detail = outcome, detail
        self._reading = False
        self._response.stop_reading()

    def _give_up(self, error: Exception, detail: str = "bad_response") -> None:
        if isinstance(error, Unreadable):
            detail = str(error)
        elif not isinstance(error, FormatError):
            detail = "internal_error"
            self._context.metrics.fault("inspection", error)
        self._conclude("uninspected", detail)

    def _drop_request(self, error: Exception) -> None:
        self._give_up(error, "bad_request")
        self._request.release()
        self.holds_request = False
        exchange = self._exchange
        exchange.messages, exchange.tools, exchange.schema, exchange.parameters = [], (), None, {}

    def _read_request(self) -> None:
        if self._request_read:
            return
        self._request_read = True
        try:
            if self._request_complete:
                self._request.reserve_parsed(self._parse_request(), keep_bytes=self._enforcing)
                return
            if self._exchange.outcome != "uninspected":
                self._drop_request(Unreadable("bad_request"))
        except Exception as error:
            self._drop_request(error)
        self._identify()

    async def _read_large_request(self) -> None:
        try:
            size = await asyncio.wrap_future(self._context.worker.submit(self._parse_request))
            self._request.reserve_parsed(size, keep_bytes=self._enforcing)
        except Exception as error:
            self._drop_request(error)
            self._identify()

    def _parse_request(self) -> int:
        """Returns the memory that the parsed request takes."""
        body = self._request.body()
        self._wire.read_request(self._exchange, body)
        self._identify()  # now, since a rule may be for one app only
        return self._request.parsed_size(self._exchange, len(body))

    def _identify(self) -> None:
        self._context.versions.identify(self._exchange)
        self._enforcing = self._context.checker.enforces(self._exchange)

    def _read_response(self, ending: Ending) -> None:
        exchange, reader = self._exchange, self._response.reader
        if self._reading:
            try:
                self._response.finish(self._wire, exchange)
                if reader is None:
                    return
            except Exception as error:
                self._give_up(error)
        # The sync openai SDK, for one, hangs up as soon as it has the final event.
        if ending == "complete" or (reader and reader.finished) or exchange.outcome == "upstream_error":
            return
        if ending == "left":
            self._conclude("cancelled", "")
        elif exchange.generated and reader:
            exchange.outcome = "broken"
        elif exchange.detail in ("", "bad_response", "bad_request"):
            self._conclude("upstream_error", "aborted")

    def _decide(self, ending: Ending) -> None:
        checker, exchange = self._context.checker, self._exchange
        decision = None
        if self._enforcing:
            if checker.guards_leaks(exchange):
                checker.check_remainder(exchange, self._strings())
            decision = checker.decide(exchange, self._attempt)
        if failed := exchange.failed_checks:
            self.headers.append((b"x-llmguard-failed", ",".join(failed).encode("ascii", "backslashreplace")))
        if decision is None:
            unchecked = self._enforcing and holds_unchecked_text(exchange, ending)
            self._decision = FAILED_PART_WAY if unchecked else None
        else:
            self._decision = self._block(decision) if isinstance(decision, Block) else self._retry()

    def _strings(self) -> list[ResponseString] | None:
        try:
            return response_strings(self._response.held_body(), self._request.body())
        except Unreadable:
            return None

    def _block(self, block: Block) -> Reply:
        if self._exchange.detail == "memory":  # no rule found anything, and the same request may pass later
            return NO_MEMORY
        self._exchange.enforced = "blocked"
        return blocked_reply(self._wire, self._exchange, block)

    def _retry(self) -> Retry:
        """The next attempt takes the id that the client sees, and this one is recorded under another."""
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
        watch = Inspection(self._context, self._wire, again, self._request.encoding, self._attempt + 1)
        return Retry(b"".join(self._request.chunks), watch)
