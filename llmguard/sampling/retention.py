"""Deletes old exchanges, by age and by the size of the store."""

import asyncio
import math
import time

from prometheus_client import Counter, Gauge

from llmguard.data_folder import discard_replay_journals
from llmguard.periods import DAY
from llmguard.runtime import Runtime, Stage, log
from llmguard.store import erasures, link_log, placeholders, retention, state

PERIOD_SECONDS = 30
LEASE = "retention"  # the name of the shared state that says until when another worker is pruning


class Retention(Stage):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._settings = runtime.settings.retention
        self._was_over_limit = False
        registry = runtime.metrics.registry
        self._size = Gauge("llmguard_store_bytes", "The size of the store's data.", registry=registry)
        pruned = Counter(
            "llmguard_pruned", "Exchanges that retention deleted, by reason.", ["reason"], registry=registry
        )
        self._by_age, self._by_size = pruned.labels("age"), pruned.labels("size")

    def describe(self) -> str:
        if not self.runtime.settings.worker:
            return "left to a worker"
        days, size = self._settings.days, self._settings.max_size.human_readable(decimal=True, separator=" ")
        return (
            f"deletes exchanges after {days:g} day{'s' * (days != 1)}, or the oldest sooner past "
            f"{size.replace('.0 ', ' ')}; keeps human labels and golden cases"
        )

    async def run(self) -> None:
        if self.runtime.settings.worker:
            await self.runtime.every(PERIOD_SECONDS, "retention", self.prune_if_due)

    async def prune_if_due(self) -> None:
        """One worker prunes for all: two that each saw the same excess would delete it twice."""
        async with self.runtime.store.write() as connection:
            lease = await state.lock(connection, LEASE, {"until": 0, "size": 0})
            if time.time() < lease["until"]:
                self._size.set(lease["size"])
                return
            await state.put(connection, LEASE, lease | {"until": time.time() + PERIOD_SECONDS})
        await self.prune()

    async def prune(self) -> None:
        cutoff, limit = time.time() - self._settings.days * DAY, self._settings.max_size
        while True:
            started = time.monotonic()
            if not (pruned := await self._batch(cutoff)).rows:
                break
            self._by_age.inc(pruned.rows)
            # Deleting by age is not urgent, so other writers get three quarters of the time.
            await asyncio.sleep(min(3 * (time.monotonic() - started), 1))
        async with self.runtime.store.write() as connection:
            await erasures.forget(connection, cutoff)
            await link_log.prune(connection, cutoff)
            await placeholders.forget(connection, time.time() - DAY)  # no call is linked after a longer pause
        discard_replay_journals(self.runtime.settings.data_dir, before=cutoff)

        started = time.monotonic()
        size = await self._measure()
        pause = 20 * (time.monotonic() - started)  # measuring can scan the store, so do it less when slow
        while size > limit and await self._free(size - limit):
            size = await self._measure()
        if size > limit and not self._was_over_limit:
            log.warning(
                "the store is past retention.max_size with nothing left to delete", extra={"bytes": size}
            )
        self._was_over_limit = size > limit
        self._size.set(size)

        shrinking = True
        while shrinking:
            async with self.runtime.store.write() as connection:
                shrinking = await retention.shrink(connection)
                await state.put(connection, LEASE, {"until": time.time() + pause, "size": size})
            await asyncio.sleep(retention.REST_SECONDS)

    async def _measure(self) -> int:
        async with self.runtime.store.read() as connection:
            return await retention.size(connection, self._settings.max_size)

    async def _free(self, excess: int) -> bool:
        """False if nothing could go."""
        freed = rows = 0
        while freed < excess and (pruned := await self._batch(math.inf, excess - freed)).rows:
            self._by_size.inc(pruned.rows)
            freed, rows = freed + pruned.size, rows + pruned.rows
        return rows > 0

    async def _batch(self, before: float, enough: int = retention.BATCH_BYTES) -> retention.Pruned:
        async with self.runtime.store.write() as connection:
            lease = await state.lock(connection, LEASE, {"size": 0})
            await state.put(connection, LEASE, lease | {"until": time.time() + PERIOD_SECONDS})
        pruned = await retention.prune(self.runtime.store, before, enough)
        await asyncio.sleep(retention.REST_SECONDS)
        return pruned
