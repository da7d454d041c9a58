"""The drift detector's saved state."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Column, LargeBinary, Table, Text, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.tables import metadata, upsert

KEY = ("source", "signal", "version", "app")

baselines = Table(
    "drift_baselines",
    metadata,
    *(Column(name, Text, primary_key=True) for name in KEY),
    Column("brief", Text),  # a snapshot of what `status` and the metrics show
    Column("body", LargeBinary, nullable=False),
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
