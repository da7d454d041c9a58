"""Counts the calls, cost and duration of every conversation, stored or not, once it has gone quiet."""

import time

from llmguard.conversations.linker import Linker
from llmguard.runtime import Runtime, Stage
from llmguard.telemetry.conversations import ConversationMetrics

LOOKS = 10  # in one period of quiet


class ConversationTotals(Stage):
    def __init__(self, runtime: Runtime, linker: Linker) -> None:
        super().__init__(runtime)
        self._linker = linker
        self._metrics = ConversationMetrics(runtime.metrics.registry)
        self._quiet = runtime.settings.conversations.quiet_seconds

    async def run(self) -> None:
        await self.runtime.every(max(self._quiet / LOOKS, 0.1), "conversation_totals", self.count)

    async def count(self) -> None:
        metrics = self._metrics
        for finished in self._linker.finished(time.time() - self._quiet):
            app = self.runtime.metrics.labels.app.admit(finished.app)
            metrics.calls.labels(app).observe(finished.calls)
            metrics.duration.labels(app).observe(finished.ended - finished.started)
            if finished.cost is not None:
                metrics.cost.labels(app).observe(finished.cost)
