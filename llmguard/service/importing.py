"""`llmguard import`: past traffic through the pipeline, with all of it stored and nobody told."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b

from llmguard.config import Settings
from llmguard.datasets import RowError
from llmguard.drift.watch import DriftWatch
from llmguard.exchange import Exchange
from llmguard.periods import DAY
from llmguard.quality.aggregator import Aggregator
from llmguard.quality.rollup_writer import RollupWriter
from llmguard.runtime import Runtime, Stage
from llmguard.score import Score
from llmguard.service.pipeline import Pipeline
from llmguard.store import retention, sightings

BATCH_ROWS = 1000
BATCH_CHARS = 4 * 2**20


@dataclass
class Imported:
    added: int = 0
    known: int = 0  # were imported, or stored, before
    unanswered: int = 0  # errors, and spans with no text
    bad: int = 0
    refused: int = 0  # erased earlier, or unfit for the store
    undated: int = 0
    too_old: int = 0  # for `retention.days`
    too_many: int = 0  # for `retention.max_size`; an estimate
    first: float = math.inf
    last: float = -math.inf


class _KeepAll(Stage):
    """Stands in for the sampler. An export's rows keep the chances and the verdicts that they came with."""

    def __init__(self, runtime: Runtime, keep: Callable[[Exchange], None]) -> None:
        super().__init__(runtime)
        self._keep = keep
        self.given: dict[str, tuple[float | None, list[Score]]] = {}

    def observe(self, batch: Sequence[Exchange]) -> None:
        for exchange in batch:
            exchange.probability, scores = self.given[exchange.id]
            exchange.scores = [score for score in scores if score.source == "check"] or exchange.scores
            self._keep(exchange)


class Importer:
    def __init__(self, settings: Settings) -> None:
        self._pipeline = pipeline = Pipeline(settings.model_copy(update={"worker": True, "sample_rate": 1.0}))
        self._runtime = pipeline.runtime
        self._keep_all = _KeepAll(self._runtime, pipeline.recorder.keep)
        # No stage that spends money, exports anything or tells anyone.
        self._summing = [one for one in self._runtime.stages if isinstance(one, Aggregator | RollupWriter)]
        drift = [one for one in self._runtime.stages if isinstance(one, DriftWatch)]
        storing = [pipeline.versions, pipeline.batcher, pipeline.linker, self._keep_all, pipeline.recorder]
        self._runtime.stages = [*storing, *self._summing, *drift]
        self._result = Imported()
        self._began = time.time()

    async def run(self, rows: Iterable[Exchange | RowError], report: Callable[[RowError], None]) -> Imported:
        async with self._runtime.store:
            await self._pipeline.versions.sync()
            for batch in self._batches(rows, report):
                if new := await self._without_known(batch):
                    await self._add(new)
            if self._result.added:
                for stage in self._runtime.stages:
                    await stage.close()
                await self._estimate_excess()
        return self._result

    def _batches(
        self, rows: Iterable[Exchange | RowError], report: Callable[[RowError], None]
    ) -> Iterator[list[Exchange]]:
        batch: list[Exchange] = []
        size = 0
        for row in rows:
            if isinstance(row, RowError):
                self._result.bad += 1
                report(row)
            elif not row.generated:
                self._result.unanswered += 1
            else:
                batch.append(row)
                size += sum(map(len, [row.answer, *row.context, *[one.content for one in row.messages]]))
                if len(batch) >= BATCH_ROWS or size >= BATCH_CHARS:
                    yield batch
                    batch, size = [], 0
        yield batch

    async def _without_known(self, batch: list[Exchange]) -> dict[int, Exchange]:
        by_digest = {_digest(exchange.id): exchange for exchange in batch}
        async with self._runtime.store.read() as connection:
            imported = await sightings.imported_among(connection, by_digest)
            stored = await sightings.stored_among(connection, [exchange.id for exchange in batch])
        new = {key: one for key, one in by_digest.items() if key not in imported and one.id not in stored}
        self._result.known += len(batch) - len(new)
        return new

    async def _add(self, new: dict[int, Exchange]) -> None:
        runtime, result = self._runtime, self._result
        given = self._keep_all.given = {one.id: (one.probability, one.scores) for one in new.values()}
        for exchange in new.values():
            if not exchange.time:
                result.undated += 1
                exchange.time = self._began + result.undated * 1e-6  # keeps the file's order
        for exchange in sorted(new.values(), key=lambda one: one.time):
            exchange.source, exchange.past, exchange.scores = "import", True, []
            self._pipeline.ingest(exchange)
        await self._pipeline.flush()
        for stage in self._summing:
            await stage.close()
        async with runtime.store.write() as connection:
            await sightings.add_imported(connection, new)
            stored = await sightings.stored_among(connection, given)
            added = [exchange for exchange in new.values() if exchange.id in stored]
            for exchange in added:
                if later := [score for score in given[exchange.id][1] if score.source != "check"]:
                    weight = 1 / exchange.probability if exchange.probability else None
                    await runtime.add_scores(connection, exchange, later, weight)
        times, cutoff = (
            [exchange.time for exchange in added],
            time.time() - runtime.settings.retention.days * DAY,
        )
        result.added += len(added)
        result.refused += len(new) - len(added)
        result.too_old += sum([one < cutoff for one in times])
        result.first, result.last = min([result.first, *times]), max([result.last, *times])

    async def _estimate_excess(self) -> None:
        limit = self._runtime.settings.retention.max_size
        async with self._runtime.store.read() as connection:
            if (size := await retention.size(connection, limit)) > limit:
                excess = math.ceil(await sightings.count_stored(connection) * (1 - limit / size))
                self._result.too_many = max(excess - self._result.too_old, 0)


def _digest(exchange_id: str) -> int:
    return int.from_bytes(blake2b(exchange_id.encode(), digest_size=8).digest(), signed=True)
