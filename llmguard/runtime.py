"""What the stages of a running llmguard share, and the hooks through which each one takes part."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config import Settings
from llmguard.exchange import Exchange
from llmguard.score import Score
from llmguard.store import Store, exchanges
from llmguard.store.errors import is_outage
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

    async def reload(self) -> None:
        """Takes up new `runtime.settings`. Only those in `config.changes.RELOADABLE` can have changed."""

    async def run(self) -> None:
        """Background work, until cancelled. Work that one replica can do for all obeys `settings.worker`."""

    async def close(self) -> None:
        """Writes out what is still in memory, after traffic and `run` have stopped."""


class Runtime:
    """The settings, store and metrics, and the calls that notify every stage. See `service/pipeline.py`.

    A stage that raises in a hook is counted as a fault. The exchange and other stages are unaffected.
    """

    def __init__(self, settings: Settings, store: Store, metrics: Metrics | None = None) -> None:
        self.settings = settings
        self.store = store
        self.metrics = metrics or Metrics()
        self.stages: list[Stage] = []
        self.ready = False  # whether this process should be sent traffic
        self.metrics.drop("internal_error", 0)

    def observe(self, batch: Sequence[Exchange]) -> None:
        for stage in self.stages:
            try:
                stage.observe(batch)
            except Exception as error:
                self.metrics.fault(type(stage).__name__, error)
                self.metrics.drop("internal_error", len(batch))

    def signal(self, exchange: Exchange, score: Score) -> None:
        for stage in self.stages:
            try:
                stage.signal(exchange, score)
            except Exception as error:
                self.metrics.fault(type(stage).__name__, error)

    async def add_exchanges(self, connection: AsyncConnection, batch: Sequence[Exchange]) -> None:
        """Store redacted exchanges and tell every stage."""
        added = await exchanges.add(connection, batch)
        for stage in self._overriding("stored") if added else ():
            if not await self._try(stage, connection, partial(stage.stored, connection, added)):
                # One exchange may be the cause, and the others should still reach this stage.
                for exchange in added if len(added) > 1 else ():
                    await self._try(stage, connection, partial(stage.stored, connection, [exchange]))

    async def add_scores(
        self, connection: AsyncConnection, exchange: Exchange, scores: Sequence[Score], weight: float | None
    ) -> None:
        """Add scores to a stored exchange and tell every stage.

        `weight` is the number of exchanges that this one stands for; None keeps it out of every estimate.
        """
        await exchanges.put_scores(connection, exchange, scores, weight)
        for stage in self._overriding("scored"):
            await self._try(stage, connection, partial(stage.scored, connection, exchange, scores, weight))

    def _overriding(self, hook: str) -> list[Stage]:
        """A savepoint takes two round trips, which a stage without the hook need not pay."""
        return [stage for stage in self.stages if getattr(type(stage), hook) is not getattr(Stage, hook)]

    async def _try(
        self, stage: Stage, connection: AsyncConnection, hook: Callable[[], Awaitable[None]]
    ) -> bool:
        """Runs a hook, and undoes only its own writes if it raises.

        A failure of the database itself is raised, so that the caller repeats the whole transaction later.
        """
        savepoint = await connection.begin_nested()
        try:
            await hook()
        except Exception as error:
            if isinstance(error, DBAPIError) and is_outage(error):
                raise
            await savepoint.rollback()
            self.metrics.fault(type(stage).__name__, error)
            return False
        await savepoint.commit()
        return True

    async def every(
        self, seconds: float | Callable[[], float], task: str, step: Callable[[], Awaitable[object]]
    ) -> None:
        """Run `step` now and then on each beat, for ever. A failure is counted, and stops nothing."""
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
            await asyncio.sleep(_until_beat(seconds() if callable(seconds) else seconds))


def _until_beat(period: float) -> float:
    """Tasks keep one beat, because waking this thread costs more than most steps do."""
    now, beat = asyncio.get_running_loop().time(), min(period, 1)
    return round((now + period) / beat) * beat - now
