"""The outbox: a row for each message and target, until the target has accepted it."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Column, Double, Integer, Row, Table, Text, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.tables import Serial, metadata

notices = Table(
    "drift_notices",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("time", Double, nullable=False),
    Column("due", Double, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("body", Text, nullable=False),  # the incident as it stood
    Column("target", Text, nullable=False, server_default="webhook"),  # never its URL, which is a secret
)


async def add(connection: AsyncConnection, target: str, time: float, body: str) -> None:
    await connection.execute(
        notices.insert().values(target=target, time=time, due=time, attempts=0, body=body)
    )


async def next_due(connection: AsyncConnection, target: str, now: float) -> Row[Any] | None:
    """The target's oldest, if it is due. None overtakes it, so an end never arrives before its start."""
    oldest = select(func.min(notices.c.seq)).where(notices.c.target == target).scalar_subquery()
    return (
        await connection.execute(select(notices).where(notices.c.seq == oldest, notices.c.due <= now))
    ).first()


async def claim(connection: AsyncConnection, notice: Row[Any], until: float) -> bool:
    """False if another replica was first."""
    same = notices.update().where(
        notices.c.seq == notice.seq, notices.c.due == notice.due, notices.c.attempts == notice.attempts
    )
    return bool((await connection.execute(same.values(due=until, attempts=notice.attempts + 1))).rowcount)


async def finish(connection: AsyncConnection, notice: Row[Any], retry_at: float | None) -> None:
    change = notices.delete() if retry_at is None else notices.update().values(due=retry_at)
    await connection.execute(change.where(notices.c.seq == notice.seq))


async def abandon(connection: AsyncConnection, kept_targets: Collection[str], before: float) -> int:
    """Deletes the old messages of targets that have left the settings, and says how many there were."""
    orphans = notices.delete().where(notices.c.target.not_in(kept_targets), notices.c.time < before)
    return (await connection.execute(orphans)).rowcount
