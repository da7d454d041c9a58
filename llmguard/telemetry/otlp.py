"""Sends spans and events through OpenTelemetry's exporters. Imported only when one is configured.

The SDK's tracer is not used: a span's ids are chosen earlier, so that the store can keep them, and a host
app's own providers stay untouched.
"""

from collections.abc import Sequence
from importlib.metadata import entry_points, version
from random import getrandbits
from typing import Any

from msgspec.structs import replace
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from llmguard.config.opentelemetry import OtelSettings, Signal
from llmguard.errors import LlmguardError, Unavailable
from llmguard.telemetry import genai
from llmguard.telemetry.protobuf_exporter import ProtobufExporter
from llmguard.telemetry.sdk_exporter import SdkExporter
from llmguard.telemetry.spans import Evaluations, Exporter, Span
from llmguard.telemetry.trace_context import Finished

_GRPC_ADVICE = (
    "the grpc protocol needs the package opentelemetry-exporter-otlp-proto-grpc; install it, or set"
    " OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf and use the collector's HTTP port, usually 4318"
)
_LOGS_ADVICE = (
    "the OpenTelemetry collector did not take our events, which are log records; for one that takes only"
    " traces, set OTEL_LOGS_EXPORTER=none"
)


class Exporters:
    def __init__(self, settings: OtelSettings) -> None:
        self._settings = settings
        named = SERVICE_NAME in OTELResourceDetector().detect().attributes
        resource = Resource.create({} if named else {SERVICE_NAME: "llmguard"})
        scope = InstrumentationScope("llmguard", version("llmguard"))

        def exporter(signal: Signal, name: str) -> Exporter:
            kind = ProtobufExporter if name == "otlp_proto_http" else SdkExporter
            return kind(_load(signal, name), resource, scope)

        self._traces = [exporter("traces", name) for name in settings.exporters("traces")]
        self._logs = [exporter("logs", name) for name in settings.exporters("logs")]

    def send(self, batch: Sequence[Finished]) -> None:
        """Blocks while the exporters try. Raises Unavailable if one gives up."""
        spans: list[Span] = []
        records: list[Evaluations] = []
        for item in batch:
            events = self._evaluations(item)
            if events and self._logs:
                records.append(events)
                events = None
            if self._traces and not item.late:
                spans.append(self._call_span(item, events))
            elif events:
                spans.append(_late_span(events))
        spans_arrived = [exporter.send_spans(spans) for exporter in self._traces if spans]
        events_arrived = [exporter.send_events(records) for exporter in self._logs if records]
        if not all(spans_arrived):
            raise Unavailable("the OpenTelemetry collector did not take our spans")
        if not all(events_arrived):
            raise Unavailable(_LOGS_ADVICE)

    def _evaluations(self, item: Finished) -> Evaluations | None:
        if not (scores := item.exchange.scores):
            return None
        if not self._settings.text_in_events:
            scores = [replace(score, reason=None) if score.reason else score for score in scores]
        subject = genai.evaluation_subject(item.exchange)
        return Evaluations(item.context.trace_id, item.context.span_id, int(item.time * 1e9), subject, scores)

    def _call_span(self, item: Finished, events: Evaluations | None) -> Span:
        attributes = genai.span_attributes(item.exchange)
        if self._settings.text_in_spans:
            attributes |= genai.message_attributes(item.exchange)
        return Span(
            name=genai.span_name(item.exchange),
            trace_id=item.context.trace_id,
            span_id=item.context.span_id,
            parent_id=item.parent_id,
            is_call=True,
            start=int(item.exchange.time * 1e9),
            end=int(item.time * 1e9),
            attributes=attributes,
            events=events,
        )


def _late_span(events: Evaluations) -> Span:
    """A span that has ended takes no more events, so a child of it carries them."""
    return Span(
        name="evaluation",
        trace_id=events.trace_id,
        span_id=getrandbits(64) or 1,
        parent_id=events.span_id,
        is_call=False,
        start=events.time,
        end=events.time,
        attributes={},
        events=events,
    )


def _load(signal: Signal, name: str) -> Any:
    for found in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        return found.load()()
    if name == "otlp_proto_grpc":
        raise LlmguardError(_GRPC_ADVICE)
    raise LlmguardError(f"OTEL_{signal.upper()}_EXPORTER names {name!r}, and no such exporter is installed")
