"""Counts all traffic, and notes for `llmguard status` what we could not see."""

import re
from collections import Counter
from collections.abc import Sequence

from llmguard.exchange import Exchange
from llmguard.runtime import Runtime, Stage
from llmguard.store import state
from llmguard.telemetry.labels import LabelSet
from llmguard.telemetry.traffic import TrafficMetrics

SAVE_SECONDS = 2
MAX_NOTED = 50
UNINSPECTED_PATHS = "uninspected_paths"
STREAMS_WITHOUT_USAGE = "streams_without_usage"
SPANS_WITHOUT_TEXT = "spans_without_text"
REJECTED_SIGNATURES = "rejected_signatures"

_ROUTE_WORD = re.compile(r"(v\d\w{0,6}|[A-Za-z_]{1,24})?")


def route(path: str) -> str:
    """The path with every segment that could be an id, a key or a name masked."""
    return "/".join([part if _ROUTE_WORD.fullmatch(part) else "*" for part in path.split("/", 9)[:9]])


class Traffic(Stage):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._metrics = TrafficMetrics(runtime.metrics.labels)
        runtime.metrics.registry.register(self._metrics)
        self._routes = LabelSet(MAX_NOTED)
        self._notes: dict[str, Counter[str]] = {
            name: Counter()
            for name in (UNINSPECTED_PATHS, STREAMS_WITHOUT_USAGE, SPANS_WITHOUT_TEXT, REJECTED_SIGNATURES)
        }
        self._saved: dict[str, Counter[str]] = {name: Counter() for name in self._notes}

    def passed_unread(self, reason: str, path: str | None = None) -> None:
        self._metrics.add_uninspected(reason)
        if path is not None:
            self._notes[UNINSPECTED_PATHS][self._routes.admit(route(path))] += 1

    def note(self, name: str, case: str) -> None:
        """Counts a case, which must be one of a bounded set, under one of this module's names."""
        self._notes[name][case] += 1

    def observe(self, batch: Sequence[Exchange]) -> None:
        self._metrics.add(batch)
        for exchange in batch:
            if exchange.stream and exchange.output_tokens is None and exchange.outcome == "answered":
                self._notes[STREAMS_WITHOUT_USAGE][self.runtime.metrics.labels.app.known(exchange.app)] += 1

    async def run(self) -> None:
        await self.runtime.every(SAVE_SECONDS, "traffic_notes", self.close)

    async def close(self) -> None:
        for name, notes in self._notes.items():
            so_far = notes.copy()
            if new := so_far - self._saved[name]:
                async with self.runtime.store.write() as connection:
                    total = Counter(await state.lock(connection, name, {})) + new
                    await state.put(connection, name, dict(total.most_common(MAX_NOTED)))
                self._saved[name] = so_far
