"""The placeholders that each recent conversation has given out, so that any replica can go on with them."""

import time
from collections.abc import Collection, Mapping

import msgspec
from sqlalchemy import Column, Double, Table, Text, delete, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.locks import unlocked
from llmguard.store.tables import metadata, replacing

placeholders = Table(
    "conversation_placeholders",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("body", Text, nullable=False),
)

Given = dict[str, int]  # by placeholder, a checksum that is too short to tell its value from

_decode = msgspec.json.Decoder(Given).decode


async def get_many(connection: AsyncConnection, conversations: Collection[str]) -> dict[str, Given]:
    if not conversations:
        return {}
    query = select(placeholders).where(placeholders.c.conversation.in_(conversations))
    return {row.conversation: _decode(row.body) for row in await connection.execute(query)}


async def put(connection: AsyncConnection, given: Mapping[str, Given]) -> None:
    """The caller holds the conversations' locks."""
    if given:
        now = time.time()
        rows = [
            {"conversation": name, "time": now, "body": msgspec.json.encode(g).decode()}
            for name, g in given.items()
        ]
        await connection.execute(replacing(connection, placeholders), rows)


async def erase(connection: AsyncConnection, conversations: Collection[str]) -> None:
    await connection.execute(delete(placeholders).where(placeholders.c.conversation.in_(conversations)))


async def forget(connection: AsyncConnection, before: float) -> None:
    old = unlocked(placeholders.c.conversation, placeholders.c.time < before)
    await connection.execute(delete(placeholders).where(placeholders.c.conversation.in_(old)))
