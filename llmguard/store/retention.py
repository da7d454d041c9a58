"""Measuring the store, and deleting its oldest exchanges a few at a time."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, case, exists, func, select, text
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.conversation_rows import conversations
from llmguard.store.database import Store
from llmguard.store.exchanges import exchanges, remove, scores
from llmguard.store.messages import messages
from llmguard.store.tables import metadata

BATCH_ROWS = 200
BATCH_BYTES = 4 * 2**20
BATCH_PAGES = 1000
REST_SECONDS = 0.02  # between batches, for the writers in other processes
ROW_OVERHEAD = 1000  # about what an exchange's other columns, index entries and scores take

_labelled = exists().where(scores.c.exchange_id == exchanges.c.id, scores.c.source == "human")


class Pruned(NamedTuple):
    rows: int
    size: int  # by how much `size` fell


def _row_size(connection: AsyncConnection) -> ColumnElement[int]:
    """With an equal share of its conversation's messages."""
    size = func.length if connection.dialect.name == "sqlite" else func.pg_column_size
    shared = select(func.sum(size(messages.c.body))).where(
        messages.c.conversation == exchanges.c.conversation
    )
    calls = select(conversations.c.calls).where(conversations.c.id == exchanges.c.conversation)
    share = size(exchanges.c.digests) + shared.scalar_subquery() // calls.scalar_subquery()
    own = size(exchanges.c.body) + ROW_OVERHEAD
    return own + case((exchanges.c.digests != "", func.coalesce(share, 0)), else_=0)


async def _sqlite_size(connection: AsyncConnection) -> int:
    pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return int(
        await connection.scalar(text(f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}"))
    )


async def size(connection: AsyncConnection, limit: int) -> int:
    """The bytes in use. PostgreSQL's files do not shrink, so past `limit` its live rows are added up."""
    if connection.dialect.name == "sqlite":
        return await _sqlite_size(connection)
    files = "SELECT sum(pg_total_relation_size(to_regclass(name))) FROM unnest(CAST(:names AS text[])) name"
    on_disk = int(await connection.scalar(text(files), {"names": list(metadata.tables)}))
    if on_disk <= limit:
        return on_disk
    return min(on_disk, int(await connection.scalar(select(func.sum(_row_size(connection)))) or 0))


async def prune(store: Store, before: float, enough: int = BATCH_BYTES) -> Pruned:
    """Delete one batch of the oldest unlabelled exchanges from before a time, stopping at `enough` bytes."""
    # Alone, or a label could arrive for an exchange that is about to go.
    async with store.write(alone=True) as connection:
        oldest = select(exchanges.c.id, _row_size(connection)).where(exchanges.c.time < before, ~_labelled)
        oldest = oldest.order_by(exchanges.c.time).limit(BATCH_ROWS)
        ids, freed = [], 0
        for exchange_id, row_size in await connection.execute(oldest):
            if freed < min(enough, BATCH_BYTES):
                ids.append(exchange_id)
                freed += int(row_size)
        sqlite = connection.dialect.name == "sqlite"
        size_before = await _sqlite_size(connection) if sqlite else 0
        deleted = await remove(connection, ids)
        return Pruned(len(deleted), size_before - await _sqlite_size(connection) if sqlite else freed)


async def shrink(connection: AsyncConnection) -> bool:
    """Give a batch of SQLite's free pages back to the disk. False once there is none to give."""
    if connection.dialect.name != "sqlite":
        return False
    free_pages = text("PRAGMA freelist_count")
    if before := await connection.scalar(free_pages):
        # Python's driver takes one step of a statement that returns no columns, and a step is one page.
        await connection.exec_driver_sql("PRAGMA incremental_vacuum(1)", [()] * min(before, BATCH_PAGES))
    return bool(await connection.scalar(free_pages) < before)
