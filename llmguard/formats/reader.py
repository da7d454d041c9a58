"""The base of every format's response reader. A whole body is read as a stream of one event."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from llmguard.exchange import Choice, Exchange, Stop, ToolCall
from llmguard.formats import event_stream
from llmguard.formats.framing import DONE, Document, Framer, JsonObjects, ServerSentEvents
from llmguard.formats.parsing import MAX_OBJECTS, REJECTED, FormatError, Parser, clean, has_more_than, has_nul
from llmguard.formats.parts import note_unseen, tool_call
from llmguard.formats.stops import ABORT_REASONS, PENDING_REASONS, stop_of

EventT = TypeVar("EventT")

_PADDING = b" \t\r\n\xef\xbb\xbf"  # blank space and the bytes of a byte order mark
_SSE_STARTS = (b"d", b"e", b"i", b"r", b":")  # data, event, id, retry, a comment


class CallDraft(Struct, gc=False, eq=False):
    name: str
    id: str
    arguments: list[str]
    free_text: bool = False
    namespace: str = ""

    def call(self) -> ToolCall:
        call = tool_call(self.name, "".join(self.arguments).replace("\0", "\ufffd"), self.id, self.free_text)
        call.namespace = self.namespace
        return call


class Draft(Struct, gc=False):
    """A choice while its fragments arrive."""

    text: list[str] = []
    reasoning: list[str] = []
    refusal: list[str] = []
    calls: list[CallDraft] = []
    attachments: tuple[str, ...] = ()
    finish: str | None = None
    stop: Stop | None = None  # where `finish` does not tell
    transcript: list[str] = []
    final_answer: str | None = None

    def end(self, reason: str) -> None:
        """Some servers follow a reason that reports a fault with a plain "stop", which must not hide it."""
        if (
            self.finish is None
            or stop_of(reason) != "complete"
            or stop_of(self.finish) in ("complete", "unknown")
        ):
            self.finish = reason

    def attach(self, kind: str) -> None:
        if kind not in self.attachments:
            self.attachments += (kind,)

    def choice(self) -> Choice:
        refusal = "".join(self.refusal)
        return Choice(
            "".join(self.text),
            "".join(self.reasoning),
            refusal,
            tuple(map(CallDraft.call, self.calls)) if self.calls else (),
            self.attachments,
            self.finish,
            "refused" if refusal else self.stop or stop_of(self.finish),
            "".join(self.transcript),
            self.final_answer,
        )


class Reader(Generic[EventT]):
    """Reads one 2xx response into its exchange. A format fills `drafts` from events in `add_events`."""

    parser: ClassVar[Parser[Any]]
    objects: ClassVar[type[Framer]] = Document  # frames a body that starts with a brace

    failed = False  # the body reported an error
    aborted = False  # a choice reported an error
    ended = False  # the body said that it is complete
    whole = False  # the body is one document
    _framer: Framer | None = None
    _events = 0
    _needs_cleaning = False
    _error: FormatError | None = None

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.drafts: dict[int, Draft] = {}
        self._citations: list[str | None] = []

    def add_events(self, events: list[EventT]) -> None:
        """Add events to the drafts and the exchange. An event of this format opens at least one draft."""
        raise NotImplementedError

    def finalize(self) -> None:
        """Complete the drafts after the last event."""

    def fragments(self) -> Iterator[list[str]]:
        """Each list to which events add a token at a time."""
        for draft in self.drafts.values():
            yield from (
                draft.text,
                draft.reasoning,
                draft.transcript,
                *[call.arguments for call in draft.calls[-1:]],
            )

    def draft(self, index: int = 0) -> Draft:
        return self.drafts.get(index) or self.drafts.setdefault(index, Draft())

    def cite(self, urls: list[str | None]) -> None:
        """Note URLs that the provider attached."""
        self._citations += urls

    def used_server_tool(self) -> None:
        note_unseen(self.exchange, "server_tool")

    @property
    def started(self) -> bool:
        """Whether the first token has arrived, be it of the answer, the reasoning or a tool call."""
        return any(
            d.text or d.reasoning or d.refusal or d.calls or d.attachments for d in self.drafts.values()
        )

    @property
    def finished(self) -> bool:
        """Whether the generation is over. Token counts may still follow."""
        drafts = self.drafts.values()
        return self.ended or self.failed or (bool(drafts) and all(draft.finish for draft in drafts))

    def feed(self, data: bytes) -> None:
        """Read the next piece of the body. Whatever is wrong with it is raised by `close`."""
        if self._framer is None:
            data = data.lstrip(_PADDING)
            if not data:
                return
            self._framer = self._choose_framer(data[:1])
        try:
            if self._error is None and (payloads := self._framer.feed(data)):
                self._read(payloads)
                self._compact()
        except FormatError as error:
            self._error = error.with_traceback(None)

    def close(self) -> None:
        if self._error and not self.failed:
            raise self._error
        if isinstance(self._framer, Document):
            self._read_document(*self._framer.rest())
        elif self._framer:
            for payload in self._framer.rest():
                try:
                    self._read_one(payload)
                except FormatError:
                    break  # cut in the middle of an event
        self._complete_exchange()

    def read(self, body: bytes) -> None:
        """`feed` and `close` in one step."""
        if body[:1] == b"{" and self.objects is Document:
            self._read_document(body)
            self._complete_exchange()
        else:
            self.feed(body)
            self.close()

    def _compact(self) -> None:
        """Joins fragments, which take ten times the memory as separate strings. The bounds keep it linear."""
        for pieces in islice(self.fragments(), 16):
            if len(pieces) > 8 and len(pieces) * 256 > len(pieces[0]):
                pieces[:] = ["".join(pieces)]

    def _choose_framer(self, first: bytes) -> Framer:
        if first == b"{":
            return self.objects()
        if first == b"[":
            return JsonObjects()
        if first in event_stream.FIRST_BYTES:
            return event_stream.EventStream()
        return ServerSentEvents() if first in _SSE_STARTS else Document()

    def _read_document(self, body: bytes) -> None:
        if len(body) > MAX_OBJECTS and has_more_than(body, MAX_OBJECTS, b"{["):
            raise FormatError("the response holds too many objects")
        self.whole = True
        self.add_events([self.parser.parse(body)])
        if not (self.drafts or self.failed):
            raise FormatError("the response holds no generation")

    def _read(self, payloads: list[bytes]) -> None:
        done = payloads[-1] == DONE
        lines = b"\n".join(payloads[:-1] if done else payloads)
        try:
            events = self.parser.strict_lines(lines)
        except REJECTED:
            events = None
        if events is None or len(events) + done != len(payloads):
            for payload in payloads:
                self._read_one(payload)
        else:
            self._needs_cleaning = self._needs_cleaning or has_nul(lines)
            self._events += len(events)
            self.add_events(events)
            self.ended = self.ended or done

    def _read_one(self, payload: bytes) -> None:
        payload = payload.strip()
        if payload == DONE:
            self.ended = True
        elif payload[:1] == b"{":  # anything else is a keep-alive
            try:
                event = self.parser.strict(payload)
                self._needs_cleaning = self._needs_cleaning or has_nul(payload)
            except REJECTED:
                event = self.parser.lenient(payload)
                self._needs_cleaning = True
            self._events += 1
            self.add_events([event])

    def _complete_exchange(self) -> None:
        exchange, drafts = self.exchange, self.drafts
        self.finalize()
        if len(drafts) == 1:
            exchange.choices = [draft.choice() for draft in drafts.values()]
        else:
            exchange.choices = [drafts[index].choice() for index in sorted(drafts)] or [Choice()]
        if self._citations:
            exchange.citations = tuple(dict.fromkeys(filter(None, self._citations)))
        if self._needs_cleaning:
            for field in ("choices", "citations", "model", "response_id", "billed"):
                setattr(exchange, field, clean(getattr(exchange, field)))
        finish = exchange.choices[0].finish
        aborted = self.aborted or finish in ABORT_REASONS
        if self.failed or (aborted and not self.started):
            exchange.outcome, exchange.detail = "upstream_error", "error_in_body"
        elif aborted:
            exchange.outcome, exchange.detail = "broken", "aborted"
        elif not (self.whole or self.finished):
            if not drafts and (self._events > 1 or not exchange.stream):
                raise FormatError("the response holds no generation")
            exchange.outcome, exchange.detail = "broken", "no_final_event"
        elif finish in PENDING_REASONS:
            exchange.detail = "pending"
