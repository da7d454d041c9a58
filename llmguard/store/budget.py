"""What the judge has spent in each UTC day, over all replicas and restarts."""

import operator
import time
from typing import NamedTuple

from sqlalchemy import Column, Double, Integer, Table, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config.judge import JudgeSettings
from llmguard.judge import BudgetSpent, Settle
from llmguard.stats.pace import DAY
from llmguard.store.batching import Batcher
from llmguard.store.database import Store
from llmguard.store.tables import metadata, upsert

spend = Table(
    "judge_spend",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("calls", Integer, nullable=False),
    Column("dollars", Double, nullable=False),
    # Calls whose cost is unknown, as yet or for good, and the estimate that the budget is charged for them.
    Column("unpriced_calls", Integer, nullable=False),
    Column("estimated", Double, nullable=False),
)


class Spend(NamedTuple):
    calls: int = 0
    dollars: float = 0.0
    unpriced_calls: int = 0
    estimated: float = 0.0

    def share_of(self, call_limit: int | None, dollar_limit: float | None) -> float:
        """Of whichever limit is nearer."""
        return max(
            self.calls / call_limit if call_limit else 0,
            (self.dollars + self.estimated) / dollar_limit if dollar_limit else 0,
        )


async def spent(connection: AsyncConnection, now: float) -> Spend:
    today = select(*spend.c[Spend._fields]).where(spend.c.day == int(now // DAY))
    return Spend(*(await connection.execute(today)).first() or ())


async def _lock(connection: AsyncConnection, day: int) -> Spend:
    """The day's spend, which no other replica can change until this transaction ends."""
    insert = upsert(connection, spend).values(day=day, **Spend()._asdict())
    locking = insert.on_conflict_do_update(index_elements=["day"], set_={"day": day})
    return Spend(*(await connection.execute(locking.returning(*spend.c[Spend._fields]))).one())


class DailyBudget:
    """A `Judge`'s meter. A call is on record before it is made, so that a crash cannot lose it."""

    def __init__(self, store: Store, settings: JudgeSettings) -> None:
        self._store = store
        self._limits = settings.call_limit, settings.daily_dollars
        self._ledger = Batcher(self._record)

    async def reserve(self, dollars: float | None) -> Settle:
        day, estimate = int(time.time() // DAY), dollars or 0.0
        if not await self._ledger.submit((day, Spend(1, 0.0, 1, estimate))):
            raise BudgetSpent

        async def settle(cost: float | None) -> None:
            if cost is not None:
                await self._ledger.submit((day, Spend(0, cost, -1, -estimate)))

        return settle

    async def _record(self, entries: list[tuple[int, Spend]]) -> list[bool]:
        """Adds each entry to its day, but for new calls that would pass a limit."""
        accepted = []
        async with self._store.write() as connection:
            totals = {day: await _lock(connection, day) for day in sorted({day for day, _ in entries})}
            for day, more in entries:
                total = Spend._make(map(operator.add, totals[day], more))
                accepted.append(not more.calls or total.share_of(*self._limits) <= 1)
                if accepted[-1]:
                    totals[day] = total
            for day, total in totals.items():
                await connection.execute(spend.update().where(spend.c.day == day), total._asdict())
        return accepted
