"""What the judge has spent in each UTC day, over all replicas and restarts."""

import time
from typing import NamedTuple

from sqlalchemy import Column, Double, Integer, Table, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config.judge import JudgeSettings
from llmguard.judge import BudgetSpent, Settle
from llmguard.stats.pace import DAY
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


async def _add(connection: AsyncConnection, day: int, more: Spend) -> Spend:
    """Returns the new total, which no other replica can change until this transaction ends."""
    insert = upsert(connection, spend).values(day=day, **more._asdict())
    adding = insert.on_conflict_do_update(
        index_elements=["day"], set_={name: spend.c[name] + insert.excluded[name] for name in Spend._fields}
    )
    return Spend(*(await connection.execute(adding.returning(*spend.c[Spend._fields]))).one())


class DailyBudget:
    """A `Judge`'s meter. A call is on record before it is made, so that a crash cannot lose it."""

    def __init__(self, store: Store, settings: JudgeSettings) -> None:
        self._store = store
        self._settings = settings

    async def reserve(self, dollars: float | None) -> Settle:
        day, estimate = int(time.time() // DAY), dollars or 0.0
        async with self._store.write() as connection:
            total = await _add(connection, day, Spend(1, 0.0, 1, estimate))
            if total.share_of(self._settings.call_limit, self._settings.daily_dollars) > 1:
                raise BudgetSpent  # and roll back

        async def settle(cost: float | None) -> None:
            if cost is not None:
                async with self._store.write() as connection:
                    await _add(connection, day, Spend(0, cost, -1, -estimate))

        return settle
