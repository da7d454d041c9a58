"""Encodes OTLP for the usual exporter, over HTTP, at a fraction of what the SDK's encoder costs.

Joining two encoded protobuf messages merges them. So the parts that repeat, such as a check that passed, are
encoded once, and a record is made by joining parts.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, LogRecord
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from llmguard.score import Score
from llmguard.telemetry import genai
from llmguard.telemetry.spans import Evaluations, Span

_SAMPLED = 1
_CACHED = 1024


class ProtobufExporter:
    def __init__(self, exporter: Any, resource: Resource, scope: InstrumentationScope) -> None:
        # The SDK's exporter has read the endpoint, headers, TLS and compression, and its client retries.
        self._client = exporter._client
        self._resource = resource
        self._scope = scope

    def send_spans(self, spans: Sequence[Span]) -> bool:
        request = ExportTraceServiceRequest()
        by_resource = request.resource_spans.add()
        by_scope = by_resource.scope_spans.add()
        for span in spans:
            _fill_span(by_scope.spans.add(), span)
        return self._send(request, by_resource, by_scope)

    def send_events(self, events: Sequence[Evaluations]) -> bool:
        request = ExportLogsServiceRequest()
        by_resource = request.resource_logs.add()
        by_scope = by_resource.scope_logs.add()
        add = by_scope.log_records.add
        for group in events:
            shared = _shared_part(group)
            for score in group.scores:
                add().MergeFromString(shared + _record_part(score))
        return self._send(request, by_resource, by_scope)

    def _send(self, request: Any, by_resource: Any, by_scope: Any) -> bool:
        by_resource.schema_url = self._resource.schema_url
        _add_attributes(by_resource.resource, self._resource.attributes)
        by_scope.scope.name, by_scope.scope.version = self._scope.name, self._scope.version
        return bool(self._client.export(request.SerializeToString()).success)


def _fill_span(message: trace_pb2.Span, span: Span) -> None:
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
    _add_attributes(message, span.attributes)
    if span.events:
        first = trace_pb2.Span.Event(name=genai.EVALUATION_EVENT, time_unix_nano=span.end)
        shared = _with_attributes(first, span.events.subject)
        for score in span.events.scores:
            message.events.add().MergeFromString(shared + _event_part(score))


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
    return _with_attributes(trace_pb2.Span.Event(), genai.evaluation(score))


def _with_attributes(message: Any, attributes: Mapping[str, Any]) -> bytes:
    _add_attributes(message, attributes)
    encoded: bytes = message.SerializeToString()
    return encoded


def _add_attributes(message: Any, attributes: Mapping[str, Any]) -> None:
    add = message.attributes.add
    for key, value in attributes.items():
        pair = add()
        pair.key = key
        _set(pair.value, value)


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
