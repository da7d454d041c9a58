"""The drift detector's saved state, and the webhook messages that it has yet to send."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Column, Double, Integer, LargeBinary, Row, Table, Text, func, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.tables import Serial, metadata, upsert

KEY = ("source", "signal", "version", "app")

baselines = Table(
    "drift_baselines",
    metadata,
    *(Column(name, Text, primary_key=True) for name in KEY),
    Column("brief", Text),  # a snapshot of what `status` and the metrics show
    Column("body", LargeBinary, nullable=False),
)

notices = Table(
    "drift_notices",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("time", Double, nullable=False),
    Column("due", Double, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("body", Text, nullable=False),
)


async def load_baselines(connection: AsyncConnection) -> Sequence[bytes]:
    return (await connection.scalars(select(baselines.c.body))).all()


async def snapshots(connection: AsyncConnection) -> Sequence[str]:
    found = select(baselines.c.brief).where(baselines.c.brief.is_not(None)).order_by(*baselines.primary_key)
    return (await connection.scalars(found)).all()


async def save_baselines(
    connection: AsyncConnection, saved: Iterable[tuple[tuple[str, ...], str | None, bytes]]
) -> None:
    insert = upsert(connection, baselines)
    replacing = insert.on_conflict_do_update(
        index_elements=KEY, set_={"brief": insert.excluded.brief, "body": insert.excluded.body}
    )
    if rows := [dict(zip(KEY, key, strict=True), brief=brief, body=body) for key, brief, body in saved]:
        await connection.execute(replacing, rows)


async def delete_baselines(connection: AsyncConnection, keys: Sequence[tuple[str, ...]]) -> None:
    if keys:
        await connection.execute(baselines.delete().where(tuple_(*baselines.primary_key).in_(keys)))


async def add_notice(connection: AsyncConnection, time: float, body: str) -> None:
    await connection.execute(notices.insert().values(time=time, due=time, attempts=0, body=body))


async def next_notice(connection: AsyncConnection, now: float) -> Row[Any] | None:
    """The oldest, if it is due. None overtakes it, so an alarm's end never arrives before its start."""
    oldest = select(func.min(notices.c.seq)).scalar_subquery()
    return (
        await connection.execute(select(notices).where(notices.c.seq == oldest, notices.c.due <= now))
    ).first()


async def claim_notice(connection: AsyncConnection, notice: Row[Any], until: float) -> bool:
    """False if another replica was first."""
    same = notices.update().where(
        notices.c.seq == notice.seq, notices.c.due == notice.due, notices.c.attempts == notice.attempts
    )
    return bool((await connection.execute(same.values(due=until, attempts=notice.attempts + 1))).rowcount)


async def finish_notice(connection: AsyncConnection, notice: Row[Any], retry_at: float | None) -> None:
    change = notices.delete() if retry_at is None else notices.update().values(due=retry_at)
    await connection.execute(change.where(notices.c.seq == notice.seq))
