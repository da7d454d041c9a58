"""What the judge has spent in each UTC day, over all replicas and restarts."""

from msgspec import structs
from sqlalchemy import Column, Double, Integer, Table, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.llm.spend import Spend
from llmguard.periods import DAY
from llmguard.store.tables import metadata, upsert

spend = Table(
    "judge_spend",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("calls", Integer, nullable=False),
    Column("dollars", Double, nullable=False),
    Column("unpriced_calls", Integer, nullable=False),
    Column("estimated", Double, nullable=False),
)

_COLUMNS = (spend.c.dollars, spend.c.calls, spend.c.unpriced_calls, spend.c.estimated)  # in Spend's order


def day_of(time: float) -> int:
    return int(time // DAY)


def _values(total: Spend) -> dict[str, float]:
    return {column.name: value for column, value in zip(_COLUMNS, structs.astuple(total), strict=True)}


async def spent(connection: AsyncConnection, now: float) -> Spend:
    today = select(*_COLUMNS).where(spend.c.day == day_of(now))
    return Spend(*(await connection.execute(today)).first() or ())


async def lock(connection: AsyncConnection, day: int) -> Spend:
    """The day's spend, which no other replica can change until this transaction ends."""
    insert = upsert(connection, spend).values(day=day, **_values(Spend()))
    locking = insert.on_conflict_do_update(index_elements=["day"], set_={"day": day})
    return Spend(*(await connection.execute(locking.returning(*_COLUMNS))).one())


async def put(connection: AsyncConnection, day: int, total: Spend) -> None:
    await connection.execute(spend.update().where(spend.c.day == day), _values(total))
