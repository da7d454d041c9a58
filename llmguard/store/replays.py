"""Finished replays, and the exchanges that one can draw."""

from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

from sqlalchemy import Column, Double, ForeignKey, Integer, Table, Text, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.store.assignments import hidden_from
from llmguard.store.exchanges import PAGE, exchanges, get_many
from llmguard.store.filters import ExchangeFilter
from llmguard.store.tables import metadata

replays = Table(
    "replays",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("body", Text, nullable=False),  # the figures as JSON, with none of users' text
)

replay_cases = Table(
    "replay_cases",
    metadata,
    Column("replay_id", ForeignKey("replays.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("exchange_id", ForeignKey("exchanges.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("body", Text, nullable=False),  # the candidate's answer and both sides' scores, redacted
)


class Drawable(NamedTuple):
    id: str
    time: float
    probability: float | None


async def drawable(connection: AsyncConnection, wanted: ExchangeFilter) -> list[Drawable]:
    query = select(exchanges.c.id, exchanges.c.time, exchanges.c.probability)
    rows = await connection.execute(query.where(*wanted.conditions(connection.dialect.name)))
    return [Drawable(*row) for row in rows]


async def add(
    connection: AsyncConnection, replay_id: str, time: float, body: str, cases: Mapping[str, str]
) -> None:
    """`cases` are by exchange id. Those whose exchange has been deleted meanwhile are dropped."""
    await connection.execute(replays.insert().values(id=replay_id, time=time, body=body))
    for position, (exchange_id, text) in enumerate(cases.items()):
        if await connection.scalar(select(exchanges.c.id).where(exchanges.c.id == exchange_id)):
            row = {"replay_id": replay_id, "position": position, "exchange_id": exchange_id, "body": text}
            await connection.execute(replay_cases.insert(), row)


async def newest(connection: AsyncConnection, limit: int, offset: int) -> list[str]:
    query = select(replays.c.body).order_by(replays.c.time.desc()).limit(limit).offset(offset)
    return list(await connection.scalars(query))


async def get(connection: AsyncConnection, replay_id: str) -> str | None:
    body: str | None = await connection.scalar(select(replays.c.body).where(replays.c.id == replay_id))
    return body


async def hidden_cases(connection: AsyncConnection, replay_id: str, reviewer: str) -> set[str]:
    """The exchanges whose scores this reviewer must not see."""
    query = select(replay_cases.c.exchange_id).where(replay_cases.c.replay_id == replay_id)
    return set(await connection.scalars(query.where(hidden_from(reviewer, replay_cases.c.exchange_id))))


async def cases_of(connection: AsyncConnection, replay_id: str) -> AsyncIterator[tuple[Exchange, str]]:
    query = (
        select(replay_cases).where(replay_cases.c.replay_id == replay_id).order_by(replay_cases.c.position)
    )
    for page in (await connection.execute(query)).partitions(PAGE):
        found = await get_many(connection, [row.exchange_id for row in page])
        for row in page:
            if row.exchange_id in found:
                yield found[row.exchange_id], row.body
