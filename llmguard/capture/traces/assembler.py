"""Holds each model call until the rest of its trace has had time to arrive, then makes one exchange of it."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from llmguard.capture.traces import content, spans
from llmguard.capture.traces.otlp import Event, Span
from llmguard.capture.traces.sightings import RecentCalls, Reports, Sighting, outline, sighting
from llmguard.exchange import CUT_ANSWER, Exchange
from llmguard.formats import FormatError

LONGEST_WAIT = 4  # times the usual wait, for a call whose trace goes on or lacks its root
REMEMBER_SECONDS = 600  # how long a quiet trace is kept for calls that come later still
MOST_ANCESTORS = 64
MOST_PASSAGES = 100
CLOCK_SLACK = 0.005
TRACE_BYTES, STEP_BYTES, CALL_BYTES = 800, 200, 2000  # what each takes besides its text

# What one instrumentation may know of a call when another does not.
_FILLED_IN = (
    *("provider", "requested_model", "model", "response_id", "stream", "tools", "wants_json", "schema"),
    *("parameters", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("reasoning_tokens", "first_token", "session", "user", "context", "prompt"),
)


class _Step(Struct, gc=False):
    """What any span passes down to the calls below it."""

    parent_id: int
    session: str
    user: str
    schema: Any


class _Trace(Struct, gc=False):
    changed: float
    size: int = TRACE_BYTES
    steps: dict[int, _Step] = {}
    events: dict[int, list[Event]] = {}  # by span
    retrievals: list[tuple[float, list[str]]] = []  # when each ended, and what it found
    calls: dict[int, Reports] = {}  # by span
    inner_calls: dict[int, Reports] = {}  # by the parent span

    def ancestry(self, span_id: int) -> Iterator[_Step]:
        """The span, and its ancestors as far as they have arrived."""
        for _ in range(MOST_ANCESTORS):
            if (step := self.steps.get(span_id)) is None:
                return
            yield step
            span_id = step.parent_id


class _Copy(Struct, gc=False):
    """One instrumentation's span of a call."""

    exchange: Exchange
    trace: _Trace
    span_id: int
    finish_reasons: list[str]
    convention: spans.Convention
    arrived: float
    size: int


class Call(NamedTuple):
    exchange: Exchange
    size: int
    sightings: list[Sighting]
    content_setting: str


class Assembler:
    """Not safe across threads. Its methods take the time, since a file's spans all arrive at once."""

    def __init__(self, wait_seconds: float, max_bytes: float) -> None:
        self._wait = wait_seconds
        self._max_bytes = max_bytes
        self._traces = OrderedDict[int, _Trace]()  # the quietest first
        self._waiting: dict[Reports, list[_Copy]] = {}  # the oldest first
        self._recent = RecentCalls()
        self._trace_bytes = self._call_bytes = 0
        self._events_in_request = Counter[tuple[int, str, float]]()
        self.counts = Counter[str]()  # of spans, by what became of them

    @property
    def full(self) -> bool:
        return self._trace_bytes + self._call_bytes >= self._max_bytes

    def begin_request(self) -> None:
        self._events_in_request.clear()

    def add(self, record: Span | Event, now: float) -> bool:
        """False for a record that cannot be used. One that has nothing to do with a model is not that."""
        if isinstance(record, Event) and record.name not in content.CONTENT_EVENTS:
            return True
        try:
            if not (record.trace_id and record.span_id):
                raise FormatError("the record lacks its ids")
            if isinstance(record, Event):
                self._add_log_event(record, now)
            else:
                self.counts[self._add_span(record, now)] += 1
        except FormatError:
            self.counts["rejected"] += 1
            return False
        return True

    def add_counted(self, sightings: Iterable[Sighting]) -> None:
        """Notes calls that the proxy or another process has counted, so that their spans are not."""
        for new in sightings:
            reports = self._recent.with_span(new.span)
            (reports or self._recent.add(new, self._recent.match(new))).counted = True

    def due(self, now: float) -> list[Reports]:
        """The calls to `take`, in the order in which they began. With little room left, they go early."""
        excess = self._call_bytes - self._max_bytes / 2
        due = []
        for reports, copies in self._waiting.items():
            waited = now - copies[0].arrived
            if excess <= 0 and waited < self._wait:
                break
            if (
                excess > 0
                or waited >= LONGEST_WAIT * self._wait
                or all(self._settled(c, now) for c in copies)
            ):
                due.append(reports)
                excess -= sum([copy.size for copy in copies])
        self._forget(now)
        return sorted(due, key=lambda reports: reports.sightings[0].start)

    def take(self, reports: Reports) -> Call | None:
        """None if the call was counted elsewhere while it waited."""
        copies = self._waiting.pop(reports)
        size = sum([copy.size for copy in copies])
        self._call_bytes -= size
        if reports.counted:
            self.counts["repeat"] += 1
            return None
        reports.counted = True
        for copy in copies:
            _complete(copy)
        # An SDK's own span never has text, so the setting to name is that of any other.
        convention = max([copy.convention for copy in copies], key=lambda one: one is not spans.GENAI)
        return Call(_merged(copies), size, reports.sightings, convention.content_setting)

    def _settled(self, copy: _Copy, now: float) -> bool:
        trace = copy.trace
        return now - trace.changed >= self._wait and any(
            not s.parent_id for s in trace.ancestry(copy.span_id)
        )

    def _forget(self, now: float) -> None:
        while self._traces:
            oldest = next(iter(self._traces.values()))
            if self._trace_bytes <= self._max_bytes / 4 and now - oldest.changed < REMEMBER_SECONDS:
                return
            self._trace_bytes -= self._traces.popitem(last=False)[1].size

    def _trace(self, trace_id: int, now: float, more_bytes: int) -> _Trace:
        if trace := self._traces.get(trace_id):
            self._traces.move_to_end(trace_id)
        else:
            trace = self._traces[trace_id] = _Trace(now)
            self._trace_bytes += trace.size
        trace.changed = now
        trace.size += more_bytes
        self._trace_bytes += more_bytes
        return trace

    def _add_log_event(self, event: Event, now: float) -> None:
        """An event has no id. It was resent if its span already has as many of its name and time."""
        key = (event.span_id, event.name, event.time)
        self._events_in_request[key] += 1
        size = STEP_BYTES + len(str(event.body)) + _text_size(event.attributes)
        events = self._trace(event.trace_id, now, 2 * size).events.setdefault(event.span_id, [])
        if (
            sum([old.time == event.time and old.name == event.name for old in events])
            < self._events_in_request[key]
        ):
            events.append(event)

    def _add_span(self, span: Span, now: float) -> str:
        if (trace := self._traces.get(span.trace_id)) and span.span_id in trace.steps:
            return "repeat"
        convention = spans.convention_of(span)
        exchange = spans.read_call(span, convention) if convention else None
        step = _Step(span.parent_id, *spans.session_and_user(span.attributes), None)
        found = []
        if exchange is None:
            step.schema, found = spans.answer_schema(span.attributes), spans.passages(span)
        size = STEP_BYTES + len(step.session) + len(step.user) + sum(map(len, found))
        trace = self._trace(span.trace_id, now, size + (len(str(step.schema)) * 4 if step.schema else 0))
        trace.steps[span.span_id] = step
        if found:
            trace.retrievals.append((span.end, found))
        if exchange is None or convention is None:
            return "other"
        if events := [event for event in span.events if event.name in content.CONTENT_EVENTS]:
            content.read_events(exchange, events)
        size = CALL_BYTES + _text_size(span.attributes) + sum([_text_size(e.attributes) for e in events])
        copy = _Copy(
            exchange, trace, span.span_id, spans.finish_reasons(span.attributes), convention, now, size
        )
        return self._add_copy(copy, span)

    def _add_copy(self, copy: _Copy, span: Span) -> str:
        new = sighting(span.scope, outline(copy.exchange), copy.exchange.id)
        if self._recent.with_span(new.span):
            return "repeat"
        known = _nested_call(copy.trace, span, new) or self._recent.match(new)
        reports = copy.trace.calls[span.span_id] = self._recent.add(new, known)
        if span.parent_id:
            copy.trace.inner_calls[span.parent_id] = reports
        if not reports.counted:
            self._waiting.setdefault(reports, []).append(copy)
            self._call_bytes += copy.size
        return "repeat" if known else "call"


def _text_size(attributes: dict[str, Any]) -> int:
    return sum([len(value if type(value) is str else str(value)) for value in attributes.values()])


def _nested_call(trace: _Trace, span: Span, new: Sighting) -> Reports | None:
    """A model span directly inside another is the same call, unless they disagree about it."""
    for reports in (trace.calls.get(span.parent_id), trace.inner_calls.get(span.span_id)):
        if reports and all(new.is_same_call(old) for old in reports.sightings):
            return reports
    return None


def _complete(copy: _Copy) -> None:
    """Adds what the rest of the trace says about the call."""
    exchange, trace = copy.exchange, copy.trace
    if events := trace.events.pop(copy.span_id, None):
        content.read_events(exchange, events)
    spans.conclude(exchange, copy.finish_reasons)
    steps = list(trace.ancestry(copy.span_id))
    exchange.session = next((step.session for step in steps if step.session), "")
    exchange.user = next((step.user for step in steps if step.user), exchange.user)
    if exchange.wants_json and exchange.schema is None and len(steps) > 1:
        exchange.schema = steps[1].schema  # the Vercel AI SDK notes it on the outer span
    if trace.retrievals:
        earlier = sorted(one for one in trace.retrievals if one[0] <= exchange.time + CLOCK_SLACK)
        found = dict.fromkeys(passage for _, passages in earlier for passage in passages)
        exchange.context += tuple(found)[-MOST_PASSAGES:]


def _merged(copies: list[_Copy]) -> Exchange:
    """The fullest copy, under the ids of the outermost span of the largest trace, which is the app's own."""
    if len(copies) == 1:
        return copies[0].exchange
    main = max(copies, key=lambda copy: (len(copy.trace.steps), -copy.exchange.time)).exchange
    best, *others = sorted([copy.exchange for copy in copies], key=_fullness, reverse=True)
    for other in others:
        for name in _FILLED_IN:
            if not getattr(best, name) and (value := getattr(other, name)):
                setattr(best, name, value)
    best.id, best.traceparent, best.app = main.id, main.traceparent, main.app
    return best


def _fullness(exchange: Exchange) -> tuple[bool, ...]:
    whole = CUT_ANSWER not in exchange.unseen
    return exchange.outcome != "uninspected", whole, bool(exchange.messages), bool(exchange.format)
