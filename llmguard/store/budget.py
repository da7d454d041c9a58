"""What the judge has spent in each UTC day, over all replicas and restarts."""

from msgspec import structs
from sqlalchemy import Column, Double, Integer, Table, Text, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.llm.spend import Spend
from llmguard.periods import DAY
from llmguard.store.tables import metadata, upsert

_AMOUNTS = ("dollars", "calls", "unpriced_calls", "estimated")  # in Spend's order


def _spend_table(name: str, *more_keys: Column[str]) -> Table:
    return Table(
        name,
        metadata,
        Column("day", Integer, primary_key=True, autoincrement=False),
        *more_keys,
        Column("calls", Integer, nullable=False),
        Column("dollars", Double, nullable=False),
        Column("unpriced_calls", Integer, nullable=False),
        Column("estimated", Double, nullable=False),
    )


spend = _spend_table("judge_spend")
scorer_spend = _spend_table("scorer_spend", Column("scorer", Text, primary_key=True))


def day_of(time: float) -> int:
    return int(time // DAY)


def _values(total: Spend) -> dict[str, float]:
    return dict(zip(_AMOUNTS, structs.astuple(total), strict=True))


async def spent(connection: AsyncConnection, now: float) -> Spend:
    today = select(*spend.c[_AMOUNTS]).where(spend.c.day == day_of(now))
    return Spend(*(await connection.execute(today)).first() or ())


async def lock(connection: AsyncConnection, day: int) -> Spend:
    """The day's spend, which no other replica can change until this transaction ends."""
    insert = upsert(connection, spend).values(day=day, **_values(Spend()))
    locking = insert.on_conflict_do_update(index_elements=["day"], set_={"day": day})
    return Spend(*(await connection.execute(locking.returning(*spend.c[_AMOUNTS]))).one())


async def put(connection: AsyncConnection, day: int, total: Spend) -> None:
    await connection.execute(spend.update().where(spend.c.day == day), _values(total))


async def by_scorer(connection: AsyncConnection, day: int) -> dict[str, Spend]:
    """Each scorer's part of the day's spend."""
    rows = select(scorer_spend.c.scorer, *scorer_spend.c[_AMOUNTS]).where(scorer_spend.c.day == day)
    return {scorer: Spend(*amounts) for scorer, *amounts in await connection.execute(rows)}


async def put_scorer(connection: AsyncConnection, day: int, scorer: str, total: Spend) -> None:
    """The caller holds the day's `lock`."""
    insert = upsert(connection, scorer_spend).values(day=day, scorer=scorer, **_values(total))
    await connection.execute(
        insert.on_conflict_do_update(index_elements=["day", "scorer"], set_=_values(total))
    )
