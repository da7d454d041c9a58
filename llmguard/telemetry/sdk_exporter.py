"""Hands spans and events to any OpenTelemetry exporter, as the SDK's own objects."""

from collections.abc import Sequence
from typing import Any

from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from llmguard.telemetry import genai
from llmguard.telemetry.spans import Evaluations, Span

_SAMPLED = TraceFlags(TraceFlags.SAMPLED)


class _OneResource(Resource):
    """The exporters hash the resource of every record, and the SDK's hash writes it out as JSON each time."""

    __hash__ = object.__hash__


class SdkExporter:
    def __init__(self, exporter: Any, resource: Resource, scope: InstrumentationScope) -> None:
        self._exporter = exporter
        self._resource = _OneResource(resource.attributes, resource.schema_url)
        self._scope = scope

    def send_spans(self, spans: Sequence[Span]) -> bool:
        return self._export([self._span(span) for span in spans])

    def send_events(self, events: Sequence[Evaluations]) -> bool:
        return self._export([self._record(group, one) for group in events for one in _attributes(group)])

    def _export(self, items: Sequence[object]) -> bool:
        return bool(self._exporter.export(items).name == "SUCCESS")

    def _span(self, span: Span) -> ReadableSpan:
        events = _attributes(span.events) if span.events else []
        return ReadableSpan(
            span.name,
            SpanContext(span.trace_id, span.span_id, False, _SAMPLED),
            SpanContext(span.trace_id, span.parent_id, span.is_call, _SAMPLED) if span.parent_id else None,
            self._resource,
            span.attributes,
            [Event(genai.EVALUATION_EVENT, attributes, span.end) for attributes in events],
            kind=SpanKind.CLIENT if span.is_call else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR if span.failed else StatusCode.UNSET),
            start_time=span.start,
            end_time=span.end,
            instrumentation_scope=self._scope,
        )

    def _record(self, group: Evaluations, attributes: genai.Attributes) -> ReadableLogRecord:
        record = LogRecord(
            timestamp=group.time,
            observed_timestamp=group.time,
            severity_number=SeverityNumber.INFO,
            event_name=genai.EVALUATION_EVENT,
            body=genai.evaluation_line(attributes),
            attributes=attributes,
        )
        record.trace_id, record.span_id, record.trace_flags = group.trace_id, group.span_id, _SAMPLED
        return ReadableLogRecord(record, self._resource, self._scope)


def _attributes(group: Evaluations) -> list[genai.Attributes]:
    return [group.subject | genai.evaluation(score) for score in group.scores]
