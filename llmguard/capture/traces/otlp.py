"""The spans and log events in an OTLP request, whether it is protobuf or JSON."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct, field

from llmguard.formats.parsing import FormatError, Parser, Wire

Attributes = dict[str, Any]

_STATUS_ERROR = (2, "STATUS_CODE_ERROR")
_TRACE_ID_BYTES, _SPAN_ID_BYTES = 16, 8


class Event(Struct, gc=False):
    """A log record, or an event of a span."""

    trace_id: int
    span_id: int
    name: str
    time: float
    attributes: Attributes
    body: Any = None


class Span(Struct, gc=False):
    """An id is 0 if it is absent or invalid."""

    trace_id: int
    span_id: int
    parent_id: int
    name: str
    start: float
    end: float
    attributes: Attributes
    events: list[Event]
    error: str | None  # the status message of a span that failed
    dropped_attributes: int
    scope: str  # the instrumentation's name
    resource: Attributes


# OTLP's JSON, under the names that its protobuf classes have, so that one walk reads both.
class _Json(Wire, rename="camel"):
    pass


class _Value(_Json):
    string_value: str | None = None
    int_value: int | str | None = None
    double_value: float | str | None = None
    bool_value: bool | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None


class _Pair(_Json):
    key: str = ""
    value: _Value | None = None


class _Array(_Json):
    values: list[_Value] = field(default_factory=list)


class _Pairs(_Json):
    values: list[_Pair] = field(default_factory=list)


class _Named(_Json):
    name: str = ""
    time_unix_nano: int | str = 0
    attributes: list[_Pair] = field(default_factory=list)


class _Status(_Json):
    code: int | str = 0
    message: str = ""


class _Record(_Named):
    """A span or a log record."""

    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""
    start_time_unix_nano: int | str = 0
    end_time_unix_nano: int | str = 0
    dropped_attributes_count: int = 0
    events: list[_Named] = field(default_factory=list)
    status: _Status = field(default_factory=_Status)
    observed_time_unix_nano: int | str = 0
    event_name: str = ""
    body: _Value | None = None


class _Scoped(_Json):
    scope: _Named = field(default_factory=_Named)
    spans: list[_Record] = field(default_factory=list)
    log_records: list[_Record] = field(default_factory=list)


class _Group(_Json):
    resource: _Named = field(default_factory=_Named)
    scope_spans: list[_Scoped] = field(default_factory=list)
    scope_logs: list[_Scoped] = field(default_factory=list)


class _Request(_Json):
    resource_spans: list[_Group] = field(default_factory=list)
    resource_logs: list[_Group] = field(default_factory=list)


_REQUEST = Parser(_Request)


def _integer(value: int | str) -> int:
    """JSON holds 64-bit numbers as text."""
    try:
        return int(value) % 2**64
    except ValueError:
        return 0


def _json_value(value: _Value | None) -> Any:
    if value is None:
        return None
    if value.string_value is not None:
        return value.string_value
    if value.int_value is not None:
        return _integer(value.int_value)
    if value.array_value:
        return [_json_value(item) for item in value.array_value.values]
    if value.kvlist_value:
        return {pair.key: _json_value(pair.value) for pair in value.kvlist_value.values}
    return value.bool_value if value.double_value is None else value.double_value


def _json_id(text: str, size: int) -> int:
    try:
        return _binary_id(bytes.fromhex(text), size)
    except ValueError:
        return 0


def _protobuf_value(value: Any) -> Any:
    if text := value.string_value:
        return text.replace("\0", "\ufffd")
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_protobuf_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key.replace("\0", ""): _protobuf_value(pair.value) for pair in value.kvlist_value.values}
    return None if kind is None or kind == "bytes_value" else getattr(value, kind)


def _binary_id(data: bytes, size: int) -> int:
    return int.from_bytes(data) if len(data) == size else 0


class _Encoding(NamedTuple):
    value: Callable[[Any], Any]
    id: Callable[[Any, int], int]

    def attributes(self, holder: Any) -> Attributes:
        value = self.value
        return {pair.key: value(pair.value) for pair in holder.attributes}

    def ids(self, record: Any) -> tuple[int, int]:
        return self.id(record.trace_id, _TRACE_ID_BYTES), self.id(record.span_id, _SPAN_ID_BYTES)


_JSON, _PROTOBUF = _Encoding(_json_value, _json_id), _Encoding(_protobuf_value, _binary_id)


def read_json(body: bytes) -> Iterator[Span | Event]:
    """Raises FormatError at once. The records are then made one at a time."""
    request = _REQUEST.parse(body)
    return _records(_JSON, request.resource_spans, request.resource_logs)


def read_protobuf(body: bytes, signal: str) -> Iterator[Span | Event]:
    """The same for a request to the endpoint of `traces` or of `logs`."""
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        if signal == "logs":
            return _records(_PROTOBUF, (), LogsData.FromString(body).resource_logs)
        return _records(_PROTOBUF, TracesData.FromString(body).resource_spans, ())
    except DecodeError:
        raise FormatError(f"the body is not OTLP {signal} in protobuf") from None


def _records(encoding: _Encoding, resource_spans: Any, resource_logs: Any) -> Iterator[Span | Event]:
    for group in resource_spans:
        resource = encoding.attributes(group.resource)
        for scoped in group.scope_spans:
            scope = scoped.scope.name
            for span in scoped.spans:
                yield _span(encoding, span, scope, resource)
    for group in resource_logs:
        for scoped in group.scope_logs:
            for record in scoped.log_records:
                attributes = encoding.attributes(record)
                name = record.event_name or str(attributes.get("event.name", ""))
                time = _integer(record.time_unix_nano) or _integer(record.observed_time_unix_nano)
                yield Event(*encoding.ids(record), name, time / 1e9, attributes, encoding.value(record.body))


def _span(encoding: _Encoding, span: Any, scope: str, resource: Attributes) -> Span:
    ids, status = encoding.ids(span), span.status
    events = [
        Event(*ids, event.name, _integer(event.time_unix_nano) / 1e9, encoding.attributes(event))
        for event in span.events
    ]
    return Span(
        *ids,
        encoding.id(span.parent_span_id, _SPAN_ID_BYTES),
        span.name,
        _integer(span.start_time_unix_nano) / 1e9,
        _integer(span.end_time_unix_nano) / 1e9,
        encoding.attributes(span),
        events,
        status.message if status.code in _STATUS_ERROR else None,
        span.dropped_attributes_count,
        scope,
        resource,
    )
