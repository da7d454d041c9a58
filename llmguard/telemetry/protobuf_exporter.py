"""Encodes OTLP for the usual exporter, over HTTP, at a fraction of what the SDK's encoder costs.

Joining two encoded protobuf messages merges them. So the parts that repeat, such as a check that passed or a
model's name, are encoded once, and a request is made by joining parts.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, LogRecord, ResourceLogs, ScopeLogs
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from llmguard.score import Score
from llmguard.telemetry import genai
from llmguard.telemetry.spans import Evaluations, Span

_SAMPLED = 1
_CACHED = 1024
_LONGEST_CACHED = 256
_UNIQUE = frozenset({"llmguard.id", "gen_ai.response.id"})

# Field numbers. A request, a resource and a scope number theirs alike for spans and for logs.
_RESOURCES, _SCOPES, _ITEMS = 1, ResourceLogs.SCOPE_LOGS_FIELD_NUMBER, ScopeLogs.LOG_RECORDS_FIELD_NUMBER
_RESOURCE_ATTRIBUTES = resource_pb2.Resource.ATTRIBUTES_FIELD_NUMBER
_SPAN_ATTRIBUTES, _SPAN_EVENTS = trace_pb2.Span.ATTRIBUTES_FIELD_NUMBER, trace_pb2.Span.EVENTS_FIELD_NUMBER
_EVENT_ATTRIBUTES = trace_pb2.Span.Event.ATTRIBUTES_FIELD_NUMBER
_RECORD_ATTRIBUTES = LogRecord.ATTRIBUTES_FIELD_NUMBER


class ProtobufExporter:
    def __init__(self, exporter: Any, resource: Resource, scope: InstrumentationScope) -> None:
        # The SDK's exporter has read the endpoint, headers, TLS and compression, and its client retries.
        self._client = exporter._client
        by_resource, by_scope = ResourceLogs(schema_url=resource.schema_url), ScopeLogs()
        by_resource.resource.MergeFromString(_attributes(_RESOURCE_ATTRIBUTES, resource.attributes))
        by_scope.scope.name, by_scope.scope.version = scope.name, scope.version or ""
        self._resource, self._scope = by_resource.SerializeToString(), by_scope.SerializeToString()

    def send_spans(self, spans: Sequence[Span]) -> bool:
        return self._send([_field(_ITEMS, _span(span)) for span in spans])

    def send_events(self, events: Sequence[Evaluations]) -> bool:
        records: list[bytes] = []
        for group in events:
            shared = _shared_part(group)
            records += [_field(_ITEMS, shared + _record_part(score)) for score in group.scores]
        return self._send(records)

    def _send(self, items: list[bytes]) -> bool:
        by_scope = _field(_SCOPES, b"".join([self._scope, *items]))
        return bool(self._client.export(_field(_RESOURCES, self._resource + by_scope)).success)


def _field(number: int, message: bytes) -> bytes:
    """An encoded message as a field of another. The library would decode it and encode it again."""
    return _field_header(number, len(message)) + message


@lru_cache(_CACHED)
def _field_header(number: int, length: int) -> bytes:
    header = [number << 3 | 2]  # one byte holds any number below 16
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length])


def _span(span: Span) -> bytes:
    message = trace_pb2.Span()
    message.name = span.name
    message.trace_id, message.span_id = span.trace_id.to_bytes(16), span.span_id.to_bytes(8)
    message.start_time_unix_nano, message.end_time_unix_nano = span.start, span.end
    message.kind = message.SPAN_KIND_CLIENT if span.is_call else message.SPAN_KIND_INTERNAL
    message.flags = trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
    if span.parent_id:
        message.parent_span_id = span.parent_id.to_bytes(8)
        message.flags |= trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK if span.is_call else 0
    if span.failed:
        message.status.code = trace_pb2.Status.STATUS_CODE_ERROR
    parts = [message.SerializeToString(), _attributes(_SPAN_ATTRIBUTES, span.attributes)]
    if span.events:
        first = trace_pb2.Span.Event(name=genai.EVALUATION_EVENT, time_unix_nano=span.end)
        shared = first.SerializeToString() + _attributes(_EVENT_ATTRIBUTES, span.events.subject)
        parts += [_field(_SPAN_EVENTS, shared + _event_part(score)) for score in span.events.scores]
    return b"".join(parts)


def _shared_part(group: Evaluations) -> bytes:
    record = LogRecord()
    record.time_unix_nano = record.observed_time_unix_nano = group.time
    record.trace_id, record.span_id = group.trace_id.to_bytes(16), group.span_id.to_bytes(8)
    return _with_attributes(record, group.subject)


@lru_cache(_CACHED)
def _record_part(score: Score) -> bytes:
    attributes = genai.evaluation(score)
    record = LogRecord(
        severity_number=SEVERITY_NUMBER_INFO, event_name=genai.EVALUATION_EVENT, flags=_SAMPLED
    )
    record.body.string_value = genai.evaluation_line(attributes)
    return _with_attributes(record, attributes)


@lru_cache(_CACHED)
def _event_part(score: Score) -> bytes:
    return _attributes(_EVENT_ATTRIBUTES, genai.evaluation(score))


def _with_attributes(record: LogRecord, attributes: Mapping[str, Any]) -> bytes:
    encoded: bytes = record.SerializeToString()
    return encoded + _attributes(_RECORD_ATTRIBUTES, attributes)


def _attributes(number: int, attributes: Mapping[str, Any]) -> bytes:
    parts = []
    for key, value in attributes.items():
        is_label = isinstance(value, str) and len(value) <= _LONGEST_CACHED and key not in _UNIQUE
        parts.append((_label if is_label else _attribute)(number, key, value))
    return b"".join(parts)


def _attribute(number: int, key: str, value: object) -> bytes:
    pair = KeyValue()
    pair.key = key
    _set(pair.value, value)
    return _field(number, pair.SerializeToString())


_label = lru_cache(_CACHED)(_attribute)


def _set(target: AnyValue, value: object) -> None:
    if isinstance(value, str):
        target.string_value = value
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and abs(value) < 2**63:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, list | tuple):
        for item in value:
            _set(target.array_value.values.add(), item)
    else:  # a client can send anything as a parameter
        target.string_value = str(value)
