"""What the stages of a running llmguard share, and the hooks through which each one takes part."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config import Settings
from llmguard.exchange import Exchange
from llmguard.score import Score
from llmguard.store import Store, exchanges
from llmguard.telemetry.metrics import Metrics

log = logging.getLogger("llmguard")


class Stage:
    """One job in the life of an exchange. A stage overrides the hooks that it needs.

    Coroutines run on the background loop, which owns the store and the admin port and never serves traffic.
    """

    def __init__(self, runtime: "Runtime") -> None:
        self.runtime = runtime

    def observe(self, batch: Sequence[Exchange]) -> None:
        """Sees all traffic, checked but not redacted, just after it was answered.

        Every request pays for this, so it does no I/O. Calls never overlap, but they come from the
        proxy's thread as well as the background loop: lock whatever the coroutines also touch.
        """

    def signal(self, exchange: Exchange, score: Score) -> None:
        """Sees a user's reaction to an exchange that need not be stored. Any thread, no I/O."""

    async def stored(self, connection: AsyncConnection, batch: Sequence[Exchange]) -> None:
        """Sees redacted exchanges in the transaction that stores them, which may yet be rolled back."""

    async def scored(
        self, connection: AsyncConnection, exchange: Exchange, scores: Sequence[Score], weight: float | None
    ) -> None:
        """Sees a stored exchange's later scores in the transaction that adds them."""

    async def run(self) -> None:
        """Background work, until cancelled. Work that one replica can do for all obeys `settings.worker`."""

    async def close(self) -> None:
        """Writes out what is still in memory, after traffic and `run` have stopped."""


StageT = TypeVar("StageT", bound=Stage)


class Runtime:
    def __init__(self, settings: Settings, store: Store, metrics: Metrics | None = None) -> None:
        self.settings = settings
        self.store = store
        self.metrics = metrics or Metrics()
        self.stages: list[Stage] = []
        # Queues an exchange, not yet redacted, for the store. Safe from any thread.
        self.keep: Callable[[Exchange], None] = lambda _exchange: self.metrics.drop("no_recorder")
        # Writes what `keep` was given, now.
        self.flush: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)
        # Shows the stages every exchange answered so far, rather than when the next batch is full.
        self.settle: Callable[[], None] = lambda: None
        self.ready = False  # whether this process should be sent traffic

    def stage(self, kind: type[StageT]) -> StageT:
        return next(stage for stage in self.stages if isinstance(stage, kind))

    def signal(self, exchange: Exchange, score: Score) -> None:
        for stage in self.stages:
            stage.signal(exchange, score)

    async def add_exchanges(self, connection: AsyncConnection, batch: Sequence[Exchange]) -> None:
        """Store redacted exchanges and tell every stage."""
        if added := await exchanges.add(connection, batch):
            for stage in self.stages:
                await stage.stored(connection, added)

    async def add_scores(
        self, connection: AsyncConnection, exchange: Exchange, scores: Sequence[Score], weight: float | None
    ) -> None:
        """Add scores to a stored exchange and tell every stage.

        `weight` is the number of exchanges that this one stands for; None keeps it out of every estimate.
        """
        await exchanges.put_scores(connection, exchange, scores, weight)
        for stage in self.stages:
            await stage.scored(connection, exchange, scores, weight)

    async def every(self, seconds: float, task: str, step: Callable[[], Awaitable[object]]) -> None:
        """Run `step` now and after each pause, for ever. A failure is counted, and stops nothing."""
        self.metrics.expect_faults(task)
        failing = False
        while True:
            try:
                await step()
            except Exception as error:
                self.metrics.fault(task, error, log_it=not failing)
                failing = True
            else:
                if failing:
                    log.info("recovered", extra={"task": task})
                failing = False
            await asyncio.sleep(seconds)
