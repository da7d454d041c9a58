"""Spans and events that are ready to export, whichever way they are then encoded."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from llmguard.score import Score
from llmguard.telemetry.genai import Attributes


class Evaluations(Struct, gc=False):
    """An event for each score, under one span."""

    trace_id: int
    span_id: int
    time: int  # nanoseconds
    subject: Attributes  # what all of these events have in common
    scores: list[Score]


class Span(Struct, kw_only=True, gc=False):
    name: str
    trace_id: int
    span_id: int
    parent_id: int | None
    is_call: bool  # a call to a model, under the app's span; else a child that only carries events
    start: int
    end: int
    attributes: Attributes
    events: Evaluations | None

    @property
    def failed(self) -> bool:
        return "error.type" in self.attributes


class Exporter(Protocol):
    """It is made for one of the two signals. Each method blocks, and returns whether the batch arrived."""

    def send_spans(self, spans: Sequence[Span]) -> bool: ...

    def send_events(self, events: Sequence[Evaluations]) -> bool: ...
