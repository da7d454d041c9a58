"""Sends spans and events through OpenTelemetry's exporters. Imported only when one is configured.

The SDK's tracer is not used: a span's ids are chosen earlier, so that the store can keep them, and a host
app's own providers stay untouched.
"""

from collections.abc import Sequence
from importlib.metadata import entry_points, version
from random import getrandbits
from typing import Any

from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from llmguard.config.opentelemetry import OtelSettings, Signal
from llmguard.errors import LlmguardError, Unavailable
from llmguard.telemetry import genai
from llmguard.telemetry.trace_context import Finished, TraceContext

_GRPC_ADVICE = (
    "the grpc protocol needs the package opentelemetry-exporter-otlp-proto-grpc; install it, or set"
    " OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf and use the collector's HTTP port, usually 4318"
)
_LOGS_ADVICE = (
    "the OpenTelemetry collector did not take our events, which are log records; for one that takes only"
    " traces, set OTEL_LOGS_EXPORTER=none"
)
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)


class _OneResource(Resource):
    """The exporters hash the resource of every record, and the SDK's hash writes it out as JSON each time."""

    __hash__ = object.__hash__


class Exporters:
    def __init__(self, settings: OtelSettings) -> None:
        self._settings = settings
        self._traces = [_load("traces", name) for name in settings.exporters("traces")]
        self._logs = [_load("logs", name) for name in settings.exporters("logs")]
        named = SERVICE_NAME in OTELResourceDetector().detect().attributes
        resource = Resource.create({} if named else {SERVICE_NAME: "llmguard"})
        self._resource = _OneResource(resource.attributes, resource.schema_url)
        self._scope = InstrumentationScope("llmguard", version("llmguard"))

    def send(self, batch: Sequence[Finished]) -> None:
        """Blocks while the exporters try. Raises Unavailable if one gives up."""
        spans: list[ReadableSpan] = []
        records: list[ReadableLogRecord] = []
        for item in batch:
            time = int(item.time * 1e9)
            results = genai.evaluations(item.exchange, with_text=self._settings.text_in_events)
            if self._logs:
                records += [self._record(item.context, time, result) for result in results]
                results = []
            if self._traces and (results or not item.late):
                events = [Event(genai.EVALUATION_EVENT, result, time) for result in results]
                spans.append(
                    self._late_span(item, time, events) if item.late else self._span(item, time, events)
                )
        spans_arrived, events_arrived = _export(self._traces, spans), _export(self._logs, records)
        if not spans_arrived:
            raise Unavailable("the OpenTelemetry collector did not take our spans")
        if not events_arrived:
            raise Unavailable(_LOGS_ADVICE)

    def _record(self, context: TraceContext, time: int, attributes: genai.Attributes) -> ReadableLogRecord:
        record = LogRecord(
            timestamp=time,
            observed_timestamp=time,
            severity_number=SeverityNumber.INFO,
            event_name=genai.EVALUATION_EVENT,
            body=genai.evaluation_line(attributes),
            attributes=attributes,
        )
        record.trace_id, record.span_id, record.trace_flags = context.trace_id, context.span_id, _SAMPLED
        return ReadableLogRecord(record, self._resource, self._scope)

    def _span(self, item: Finished, end: int, events: list[Event]) -> ReadableSpan:
        exchange, context = item.exchange, item.context
        attributes = genai.span_attributes(exchange)
        if self._settings.text_in_spans:
            attributes |= genai.message_attributes(exchange)
        return ReadableSpan(
            genai.span_name(exchange),
            _span_context(context.trace_id, context.span_id),
            _span_context(context.trace_id, item.parent_id, remote=True) if item.parent_id else None,
            self._resource,
            attributes,
            events,
            kind=SpanKind.CLIENT,
            status=Status(StatusCode.ERROR if "error.type" in attributes else StatusCode.UNSET),
            start_time=int(exchange.time * 1e9),
            end_time=end,
            instrumentation_scope=self._scope,
        )

    def _late_span(self, item: Finished, time: int, events: list[Event]) -> ReadableSpan:
        """A span that has ended takes no more events, so a child of it carries them."""
        return ReadableSpan(
            "evaluation",
            _span_context(item.context.trace_id, getrandbits(64) or 1),
            _span_context(item.context.trace_id, item.context.span_id),
            self._resource,
            events=events,
            start_time=time,
            end_time=time,
            instrumentation_scope=self._scope,
        )


def _span_context(trace_id: int, span_id: int, *, remote: bool = False) -> SpanContext:
    return SpanContext(trace_id, span_id, remote, _SAMPLED)


def _load(signal: Signal, name: str) -> Any:
    for found in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        return found.load()()
    if name == "otlp_proto_grpc":
        raise LlmguardError(_GRPC_ADVICE)
    raise LlmguardError(f"OTEL_{signal.upper()}_EXPORTER names {name!r}, and no such exporter is installed")


def _export(exporters: list[Any], items: Sequence[object]) -> bool:
    results = [exporter.export(items) for exporter in exporters if items]
    return all(result.name == "SUCCESS" for result in results)
