"""Digests of the calls that have been counted, so that a second report of one is not. They hold no text."""

from collections.abc import Collection

from sqlalchemy import BigInteger, Column, Double, LargeBinary, Table, Text, delete, func, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.exchanges import exchanges
from llmguard.store.locks import unlocked
from llmguard.store.tables import metadata, upsert

# Batches of the last few minutes, which processes share while any of them receives spans.
sightings = Table(
    "sightings",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

# Every row that was ever imported. Its exchange may be long gone, while its scores stay in the roll-ups.
imported = Table("imported", metadata, Column("digest", BigInteger, primary_key=True, autoincrement=False))


async def put(connection: AsyncConnection, batch_id: str, time: float, body: bytes) -> None:
    await connection.execute(insert(sightings).values(id=batch_id, time=time, body=body))


async def ids(connection: AsyncConnection, since: float) -> list[str]:
    recent = select(sightings.c.id).where(sightings.c.time >= since).order_by(sightings.c.time)
    return list(await connection.scalars(recent))


async def get(connection: AsyncConnection, batch_id: str) -> bytes | None:
    body: bytes | None = await connection.scalar(select(sightings.c.body).where(sightings.c.id == batch_id))
    return body


async def prune(connection: AsyncConnection, before: float) -> None:
    old = unlocked(sightings.c.id, sightings.c.time < before)
    await connection.execute(delete(sightings).where(sightings.c.id.in_(old)))


async def imported_among(connection: AsyncConnection, digests: Collection[int]) -> set[int]:
    return set(
        await connection.scalars(select(imported.c.digest).where(imported.c.digest.in_(list(digests))))
    )


async def add_imported(connection: AsyncConnection, digests: Collection[int]) -> None:
    await connection.execute(
        upsert(connection, imported).on_conflict_do_nothing(), [{"digest": one} for one in sorted(digests)]
    )


async def stored_among(connection: AsyncConnection, exchange_ids: Collection[str]) -> set[str]:
    return set(await connection.scalars(select(exchanges.c.id).where(exchanges.c.id.in_(list(exchange_ids)))))


async def count_stored(connection: AsyncConnection) -> int:
    return await connection.scalar(select(func.count()).select_from(exchanges)) or 0
