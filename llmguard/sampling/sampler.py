"""Picks the exchanges to store, and records the chance that each one had."""

import random
import threading
import time
from collections.abc import Callable, Sequence

import msgspec

from llmguard.config.sampling import rate_for
from llmguard.exchange import Exchange
from llmguard.runtime import Runtime, Stage
from llmguard.stats.pace import Allowance, History, Pace
from llmguard.store import state

SHARE_SECONDS = 2
HISTORIES = "sampling_histories"


def slice_of(exchange: Exchange) -> str:
    return f"{exchange.app}\n{exchange.model[:200]}\n{exchange.prompt}"


class Sampler(Stage):
    def __init__(self, runtime: Runtime, keep: Callable[[Exchange], None]) -> None:
        super().__init__(runtime)
        self.keep = keep
        self.random = random.Random()
        sampling = runtime.settings.sampling
        # One pace for all traffic, and one for the failures that are stored on top of it.
        self._allowances = [Allowance.steady(sampling.per_day), Allowance.steady(sampling.failures_per_day)]
        self._paces = [Pace(History(), allowance, 0) for allowance in self._allowances]
        self._lock = threading.Lock()
        self._has_shared = False

    def observe(self, batch: Sequence[Exchange]) -> None:
        fixed, rates = self.runtime.settings.sample_rate, self.runtime.settings.sampling.rates
        draw, keep = self.random.random, self.keep
        with self._lock:
            traffic, failures = self._paces
            for exchange in batch:
                if not exchange.generated:
                    continue
                chance = rate_for(exchange, rates, fixed) if rates else fixed
                if chance is None:
                    chance = traffic.offer(slice_of(exchange))
                if chance < 1 and (failed := exchange.failed_checks):
                    chance = max(chance, failures.offer(f"{slice_of(exchange)}\n{failed[0]}"))
                if draw() < chance:
                    exchange.probability = chance
                    keep(exchange)

    async def run(self) -> None:
        await self.runtime.every(SHARE_SECONDS, "sampling", self._step)

    async def close(self) -> None:
        await self._share_counts()

    async def _share_counts(self) -> None:
        """Adds this process's counts to those of other replicas and earlier runs."""
        if self._has_shared and not any(pace.offered for pace in self._paces):
            return
        async with self.runtime.store.write() as connection:
            stored = await state.lock(connection, HISTORIES, [History(), History()])
            await state.put(
                connection, HISTORIES, self.advance(time.time(), msgspec.convert(stored, list[History]))
            )
        self._has_shared = True

    def advance(self, now: float, shared: Sequence[History] | None = None) -> list[History]:
        """Starts a new period, based on the `shared` histories, or else on this process's own."""
        with self._lock:
            histories = shared or [pace.history for pace in self._paces]
            self._paces = [
                Pace(pace.added_to(history.at(now, allowance)), allowance, now)
                for pace, history, allowance in zip(self._paces, histories, self._allowances, strict=True)
            ]
            return [pace.history for pace in self._paces]

    async def _step(self) -> None:
        before = self._paces
        try:
            await self._share_counts()
        finally:
            if self._paces is before:  # idle, or the store is down
                self.advance(time.time())
