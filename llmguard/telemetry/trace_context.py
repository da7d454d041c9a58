"""W3C trace context, and what waits to be exported under one. Needs no OpenTelemetry package."""

import re
from typing import Self

from msgspec import Struct

from llmguard.exchange import Exchange

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})")


class TraceContext(Struct, frozen=True, gc=False):
    trace_id: int
    span_id: int
    sampled: bool

    @classmethod
    def parse(cls, traceparent: str) -> Self | None:
        found = _TRACEPARENT.match(traceparent)
        return cls(int(found[1], 16), int(found[2], 16), bool(int(found[3], 16) & 1)) if found else None

    def traceparent(self) -> str:
        return f"00-{self.trace_id:032x}-{self.span_id:016x}-{self.sampled:02x}"


class Finished(Struct, gc=False):
    """An exchange with the scores that are new, and the span that they belong to."""

    exchange: Exchange
    context: TraceContext
    time: float
    parent_id: int | None = None  # the caller's span
    late: bool = False  # the span itself was sent before
