"""Model and prompt versions: when each first appeared, and the templates by which prompts are known."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Column, Double, Table, Text, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.tables import metadata, upsert


class Version(NamedTuple):
    kind: str  # model or prompt
    app: str
    name: str
    time: float  # of its first appearance


versions = Table(
    "versions",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("app", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("time", Double, nullable=False, index=True),
)

templates = Table(
    "prompt_templates",
    metadata,
    Column("name", Text, primary_key=True),
    Column("body", Text, nullable=False),  # hashes, and no text
)


async def add(connection: AsyncConnection, seen: Iterable[Version]) -> None:
    insert = upsert(connection, versions)
    earliest = insert.on_conflict_do_update(
        index_elements=list(versions.primary_key),
        set_={"time": insert.excluded.time},
        where=insert.excluded.time < versions.c.time,
    )
    if rows := [version._asdict() for version in seen]:
        await connection.execute(earliest, rows)


async def recent(connection: AsyncConnection, limit: int = 200) -> list[Version]:
    """Newest first."""
    newest = select(versions).order_by(versions.c.time.desc(), *versions.primary_key).limit(limit)
    return [Version(*row) for row in await connection.execute(newest)]


async def load_templates(connection: AsyncConnection) -> Sequence[str]:
    return (await connection.scalars(select(templates.c.body))).all()


async def save_templates(
    connection: AsyncConnection, changed: Mapping[str, str], kept: Iterable[str]
) -> None:
    await connection.execute(templates.delete().where(templates.c.name.not_in(kept)))
    insert = upsert(connection, templates)
    replacing = insert.on_conflict_do_update(index_elements=["name"], set_={"body": insert.excluded.body})
    if changed:
        await connection.execute(replacing, [{"name": name, "body": body} for name, body in changed.items()])
