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


class Draw(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A conversation draws one number. A call is stored if that is below the chance at its time.

    The chances only rise, and never depend on the number, so each is the call's true probability.
    """

    luck: float
    chance: float  # of being in the sample
    failure_chance: float  # of being stored for a failed check

    @property
    def has_failure(self) -> bool:
        """Whether it is stored for a failure."""
        return self.luck < self.failure_chance

    def raised_to(self, other: "Draw") -> "Draw":
        return Draw(self.luck, max(self.chance, other.chance), max(self.failure_chance, other.failure_chance))


class Sampler(Stage):
    def __init__(self, runtime: Runtime, keep: Callable[[Exchange], None]) -> None:
        super().__init__(runtime)
        self.keep = keep
        self.random = random.Random()
        self._paces = [Pace(History(), allowance, 0) for allowance in self._allowances]
        self._lock = threading.Lock()
        self._has_shared = False

    @property
    def _allowances(self) -> list[Allowance]:
        """One for all traffic, and one for the failures that are stored on top of it."""
        sampling = self.runtime.settings.sampling
        return [Allowance.steady(sampling.per_day), Allowance.steady(sampling.failures_per_day)]

    def draw(self, exchange: Exchange, so_far: Draw | None = None) -> Draw:
        """Gives the exchange its `probability` if it is to be stored. `so_far` is its conversation's draw."""
        settings = self.runtime.settings
        rule = rate_for(exchange, settings.sampling.rates, None) if settings.sampling.rates else None
        rate = settings.sample_rate if rule is None else rule
        with self._lock:
            traffic, failures = self._paces
            # Later calls are offered too, since the daily number counts calls.
            offered = traffic.offer(slice_of(exchange)) if rate is None else rate
            if so_far:
                luck, chance, failure_chance = (
                    so_far.luck,
                    max(so_far.chance, rate or 0),
                    so_far.failure_chance,
                )
            else:
                luck, chance, failure_chance = self.random.random(), offered, 0.0
            sample_chance = 0.0 if rule == 0 else chance
            if sample_chance < 1 and (failed := exchange.failed_checks):
                failure_chance = max(failure_chance, failures.offer(f"{slice_of(exchange)}\n{failed[0]}"))
        probability = sample_chance if sample_chance > failure_chance else failure_chance
        exchange.probability = probability if luck < probability else None
        return Draw(luck, chance, failure_chance)

    def observe(self, batch: Sequence[Exchange]) -> None:
        for exchange in batch:
            if not exchange.generated:
                continue
            if not exchange.conversation:  # or else the linker has had it drawn
                self.draw(exchange)
            if exchange.probability is not None:
                self.keep(exchange)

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
