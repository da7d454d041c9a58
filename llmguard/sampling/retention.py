"""Deletes old exchanges, by age and by the size of the store."""

import asyncio
import math
import time

from prometheus_client import Counter, Gauge

from llmguard.runtime import Runtime, Stage, log
from llmguard.store import erasures, retention, state

PERIOD_SECONDS = 30
TURN = "retention"


class Retention(Stage):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._settings = runtime.settings.retention
        self._stuck = False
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
            await self.runtime.every(PERIOD_SECONDS, "retention", self.take_turn)

    async def take_turn(self) -> None:
        """One worker prunes for all: two that each saw the same excess would delete it twice."""
        async with self.runtime.store.write() as connection:
            turn = await state.lock(connection, TURN, {"until": 0, "size": 0})
            if time.time() < turn["until"]:
                self._size.set(turn["size"])
                return
            await state.put(connection, TURN, turn | {"until": time.time() + PERIOD_SECONDS})
        await self.prune()

    async def prune(self) -> None:
        cutoff, limit = time.time() - self._settings.days * 86_400, self._settings.max_size
        while True:
            started = time.monotonic()
            if not (pruned := await self._batch(cutoff)).rows:
                break
            self._by_age.inc(pruned.rows)
            await asyncio.sleep(min(3 * (time.monotonic() - started), 1))  # unlike size, age is in no hurry
        async with self.runtime.store.write() as connection:
            await erasures.forget(connection, cutoff)

        started = time.monotonic()
        size = await self._measure()
        pause = 20 * (time.monotonic() - started)  # measuring a large PostgreSQL store is a scan
        while size > limit and await self._free(size - limit):
            size = await self._measure()
        if size > limit and not self._stuck:
            log.warning(
                "the store is past retention.max_size with nothing left to delete", extra={"bytes": size}
            )
        self._stuck = size > limit
        self._size.set(size)

        shrinking = True
        while shrinking:
            async with self.runtime.store.write() as connection:
                shrinking = await retention.shrink(connection)
                await state.put(connection, TURN, {"until": time.time() + pause, "size": size})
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
            turn = await state.lock(connection, TURN, {"size": 0})
            await state.put(connection, TURN, turn | {"until": time.time() + PERIOD_SECONDS})
        pruned = await retention.prune(self.runtime.store, before, enough)
        await asyncio.sleep(retention.REST_SECONDS)
        return pruned
