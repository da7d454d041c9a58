"""Our own encoding of OTLP gives what the SDK's does."""

import pytest
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from llmguard.score import Score
from llmguard.telemetry.protobuf_exporter import ProtobufExporter
from llmguard.telemetry.sdk_exporter import SdkExporter
from llmguard.telemetry.spans import Evaluations, Span
from tests.support.otlp import Receiver

ORIGIN = Resource({"service.name": "llmguard"}), InstrumentationScope("llmguard", "1")
SCORES = [
    Score("refusal", "check", "scored", 0.0, False, "it declines"),
    Score("accuracy", "judge", "failed", None, None, None),
]
EVENTS = Evaluations(2**127, 7, 10**18, {"llmguard.id": "a"}, SCORES)


@pytest.mark.parametrize(("parent_id", "is_call"), [(None, True), (9, True), (9, False)])
def test_spans_are_the_same(parent_id, is_call):
    attributes = {
        "text": "é",
        "flag": False,
        "count": 0,
        "share": 0.5,
        "names": ["a", "b"],
        "error.type": "500",
    }
    ids = {"trace_id": 2**127, "span_id": 7, "parent_id": parent_id}
    span = Span(name="chat", **ids, is_call=is_call, start=1, end=2, attributes=attributes, events=EVENTS)
    with Receiver() as receiver:
        for kind in (SdkExporter, ProtobufExporter):
            assert kind(OTLPSpanExporter(f"{receiver.url}/v1/traces"), *ORIGIN).send_spans([span])
    theirs, ours = receiver.spans
    assert (ours, receiver.resources[1]) == (theirs, receiver.resources[0])


def test_events_are_the_same():
    with Receiver() as receiver:
        for kind in (SdkExporter, ProtobufExporter):
            assert kind(OTLPLogExporter(f"{receiver.url}/v1/logs"), *ORIGIN).send_events([EVENTS])
    assert len(receiver.records) == 4
    assert receiver.records[2:] == receiver.records[:2]


def test_spans_of_every_length_are_the_same():
    lengths = [*range(300), *range(16_200, 16_400), 2**21]  # around where a length takes another byte
    same = {"name": "chat", "trace_id": 1, "span_id": 7, "parent_id": None, "is_call": True, "events": None}
    spans = [Span(**same, start=1, end=2, attributes={"error.type": "a" * length}) for length in lengths]
    with Receiver() as receiver:
        for kind in (SdkExporter, ProtobufExporter):
            assert kind(OTLPSpanExporter(f"{receiver.url}/v1/traces"), *ORIGIN).send_spans(spans)
    assert len(receiver.spans) == 2 * len(spans)
    assert receiver.spans[len(spans) :] == receiver.spans[: len(spans)]
