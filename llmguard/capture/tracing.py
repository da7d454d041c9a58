"""Gives each exchange an OpenTelemetry span and each score an event, if OTEL_* variables ask for it."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import privacy
from llmguard.config.opentelemetry import OtelSettings, load_otel_settings
from llmguard.errors import LlmguardError
from llmguard.exchange import Choice, Exchange
from llmguard.runtime import Runtime, Stage, log
from llmguard.score import Score
from llmguard.telemetry.trace_context import Finished, TraceContext

BACKLOG_BYTES = 16 * 2**20
BATCH_BYTES = 2**20
CLOSE_SECONDS = 1.0  # the stages after this one need the rest of the time to stop

_decode = msgspec.json.Decoder(Finished).decode


class _Queued(NamedTuple):
    encoded: bytes  # so that its size is known and small
    scores: list[Score]  # kept apart, because most are objects that all exchanges share
    size: int

    def decoded(self) -> Finished:
        item = _decode(self.encoded)
        item.exchange.scores = self.scores
        return item


class Tracing(Stage):
    """Exporters block, so they get a thread of their own, behind a bounded queue."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._on = False
        self._random = Random()
        self._backlog: deque[_Queued] = deque()
        self._backlog_bytes = self._sending = 0
        self._changed = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._export, name="llmguard-otel", daemon=True)
        for reason in ("otel_backlog", "otel_export"):
            runtime.metrics.drop(reason, 0)
        try:
            self._configure(load_otel_settings())
        except LlmguardError as error:
            self._turn_off(error)

    def _configure(self, otel: OtelSettings) -> None:
        self._otel = otel
        self._threshold = otel.sample_ratio * 2**64
        self._follows_parent = otel.traces_sampler.startswith("parentbased")
        self._has_spans = bool(otel.exporters("traces"))
        self._has_text = otel.text_in_spans or otel.text_in_events
        self._on = self._has_spans or bool(otel.exporters("logs"))

    def describe(self) -> str:
        return f"OpenTelemetry, {'with' if self._has_text else 'without'} text" if self._on else "off"

    def observe(self, batch: Sequence[Exchange]) -> None:
        for exchange in batch if self._on else ():
            caller = TraceContext.parse(exchange.traceparent)
            end = exchange.time + (exchange.latency or 0)
            if caller and exchange.source == "trace":  # the call has a span already
                self._enqueue_scores(exchange, exchange.scores, caller, end)
                continue
            context = self._child_of(caller) if self._has_spans or caller is None else caller
            exchange.traceparent = context.traceparent()
            if context.sampled:
                self._enqueue(Finished(exchange, context, end, caller.span_id if caller else None))

    async def scored(
        self, connection: AsyncConnection, exchange: Exchange, scores: Sequence[Score], weight: float | None
    ) -> None:
        if self._on and (context := TraceContext.parse(exchange.traceparent)) and context.sampled:
            self._enqueue_scores(exchange, scores, context, time.time())

    async def run(self) -> None:
        if self._on:
            self._thread.start()

    async def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        if self._thread.is_alive():
            await asyncio.to_thread(self._thread.join, CLOSE_SECONDS)
        if lost := len(self._backlog) + self._sending:
            self.runtime.metrics.drop("otel_export", lost)
            log.warning("telemetry was not exported before shutdown", extra={"count": lost})

    def _child_of(self, caller: TraceContext | None) -> TraceContext:
        trace_id = caller.trace_id if caller else self._random.getrandbits(128) or 1
        # The SDKs' own rule, so that services with one ratio keep the same traces.
        sampled = caller.sampled if caller and self._follows_parent else trace_id % 2**64 < self._threshold
        return TraceContext(trace_id, self._random.getrandbits(64) or 1, sampled)

    def _enqueue_scores(
        self, exchange: Exchange, scores: Sequence[Score], context: TraceContext, when: float
    ) -> None:
        if scores:
            subject = Exchange(id=exchange.id, response_id=exchange.response_id, scores=list(scores))
            self._enqueue(Finished(subject, context, when, late=True))

    def _enqueue(self, item: Finished) -> None:
        if len(self._backlog) >= self._otel.bsp_max_queue_size or self._backlog_bytes >= BACKLOG_BYTES:
            self.runtime.metrics.drop("otel_backlog")
            return
        scores = [
            score for score in item.exchange.scores if score.status != "skipped"
        ]  # those have no result
        exchange = item.exchange = replace(item.exchange, scores=[])
        if not self._has_text:
            exchange.messages, exchange.tools, exchange.schema, exchange.context = [], (), None, ()
            exchange.choices = [Choice(finish=choice.finish) for choice in exchange.choices]
        encoded = msgspec.json.encode(item)
        size = len(encoded) + sum([len(score.reason) for score in scores if score.reason])
        with self._changed:
            self._backlog.append(_Queued(encoded, scores, size))
            self._backlog_bytes += size
            if self._batch_is_due():
                self._changed.notify()

    def _batch_is_due(self) -> bool:
        full = (
            len(self._backlog) >= self._otel.bsp_max_export_batch_size or self._backlog_bytes >= BATCH_BYTES
        )
        return full or self._closing

    def _next_batch(self) -> list[_Queued]:
        batch: list[_Queued] = []
        size = 0
        with self._changed:
            self._changed.wait_for(self._batch_is_due, self._otel.bsp_schedule_delay / 1000)
            while self._backlog and len(batch) < self._otel.bsp_max_export_batch_size and size < BATCH_BYTES:
                batch.append(self._backlog.popleft())
                size += batch[-1].size
            self._backlog_bytes -= size
            self._sending = len(batch)
        return batch

    def _export(self) -> None:
        try:
            from llmguard.telemetry.otlp import Exporters

            exporters = Exporters(self._otel)
        except Exception as error:
            self._turn_off(error)
            return
        failing = False
        while self._backlog or not self._closing:
            if batch := self._next_batch():
                try:
                    exporters.send([self._redacted(queued.decoded()) for queued in batch])
                    failing = False
                except Exception as error:
                    self.runtime.metrics.drop("otel_export", len(batch))
                    self.runtime.metrics.fault("otel", error, log_it=not failing)
                    failing = True
                self._sending = 0

    def _redacted(self, item: Finished) -> Finished:
        if self._has_text and self.runtime.settings.redact:
            item.exchange = privacy.redact(item.exchange)
        return item

    def _turn_off(self, error: Exception) -> None:
        """These variables are often set for a whole cluster, and are no reason to refuse traffic."""
        self._on = False
        self._backlog.clear()
        self.runtime.metrics.fault("otel", error)
