"""The vectors that an embedding model gave for stored requests, so that each is paid for once."""

from collections.abc import Mapping

from sqlalchemy import Column, ForeignKey, LargeBinary, Table, Text, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.exchanges import exchanges
from llmguard.store.tables import metadata, upsert

embeddings = Table(
    "embeddings",
    metadata,
    Column("exchange_id", ForeignKey("exchanges.id", ondelete="CASCADE"), primary_key=True),
    Column("key", Text, nullable=False, index=True),  # a hash of the model's name and the text
    Column("vector", LargeBinary, nullable=False),
)


async def get_many(connection: AsyncConnection, keys: list[str]) -> dict[str, bytes]:
    query = select(embeddings.c.key, embeddings.c.vector).where(embeddings.c.key.in_(keys))
    return {row.key: row.vector for row in await connection.execute(query)}


async def put(connection: AsyncConnection, given: Mapping[str, tuple[str, bytes]]) -> None:
    """Takes a key and a vector for each exchange's id, and skips any exchange that has been deleted."""
    stored = await connection.scalars(select(exchanges.c.id).where(exchanges.c.id.in_(given)))
    rows = [{"exchange_id": name, "key": given[name][0], "vector": given[name][1]} for name in sorted(stored)]
    if rows:
        insert = upsert(connection, embeddings)
        latest = {"key": insert.excluded.key, "vector": insert.excluded.vector}
        await connection.execute(
            insert.on_conflict_do_update(index_elements=["exchange_id"], set_=latest), rows
        )
