"""Batches of buckets on their way from any replica to the roll-ups, and from there to the drift detector."""

from typing import Any

from sqlalchemy import Boolean, Column, Double, Index, LargeBinary, Table, Text, false, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.locks import unlocked
from llmguard.store.tables import Serial, metadata, upsert

# The most to take in one transaction, since other writers wait while the batches are read.
MAX_BATCHES = 100
MAX_BYTES = 2 * 2**20

# A row outlives its body, so that a replica which never learnt of its own commit cannot send the same
# scores again.
buckets = Table(
    "drift_buckets",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("time", Double, nullable=False, index=True),
    Column("body", LargeBinary),
    Column("rolled_up", Boolean, nullable=False, server_default=false()),
)
_waiting = buckets.c.body.is_not(None)
Index("ix_drift_buckets_waiting", buckets.c.seq, sqlite_where=_waiting, postgresql_where=_waiting)


async def put(connection: AsyncConnection, batch_id: str, time: float, body: bytes) -> None:
    await connection.execute(
        upsert(connection, buckets).on_conflict_do_nothing(), {"id": batch_id, "time": time, "body": body}
    )


async def any_for_rollups(connection: AsyncConnection) -> bool:
    return await _any_waiting(connection, rolled_up=False)


async def any_for_drift(connection: AsyncConnection) -> bool:
    return await _any_waiting(connection, rolled_up=True)


async def _any_waiting(connection: AsyncConnection, rolled_up: bool) -> bool:
    first = select(buckets.c.seq).where(_waiting, buckets.c.rolled_up == rolled_up).limit(1)
    return await connection.scalar(first) is not None


async def take_for_rollups(connection: AsyncConnection) -> list[bytes]:
    """The oldest that are not in the roll-ups yet. The caller must hold the roll-ups' lock."""
    return await _take(connection, rolled_up=False, change={"rolled_up": True})


async def take_for_drift(connection: AsyncConnection) -> list[bytes]:
    """The oldest that the roll-ups have. The caller must hold the drift lock."""
    return await _take(connection, rolled_up=True, change={"body": None})


async def _take(connection: AsyncConnection, rolled_up: bool, change: dict[str, Any]) -> list[bytes]:
    sizes = select(buckets.c.seq, func.length(buckets.c.body)).order_by(buckets.c.seq).limit(MAX_BATCHES)
    numbers, room = [], MAX_BYTES
    for seq, size in await connection.execute(sizes.where(_waiting, buckets.c.rolled_up == rolled_up)):
        if room > 0:
            numbers.append(seq)
            room -= size
    taken = buckets.c.seq.in_(numbers)
    bodies = await connection.scalars(select(buckets.c.body).where(taken).order_by(buckets.c.seq))
    await connection.execute(buckets.update().where(taken).values(change))
    return list(bodies)


async def prune(connection: AsyncConnection, taken_before: float, waiting_before: float) -> int:
    """Returns how many were deleted unread, because no worker was running."""
    taken = unlocked(buckets.c.seq, ~_waiting, buckets.c.time < taken_before)
    await connection.execute(buckets.delete().where(buckets.c.seq.in_(taken)))
    unread = unlocked(buckets.c.seq, buckets.c.time < waiting_before)
    return (await connection.execute(buckets.delete().where(buckets.c.seq.in_(unread)))).rowcount
