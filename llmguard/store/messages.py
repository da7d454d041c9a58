"""The messages and tools that the calls of a conversation repeat, stored once under a digest."""

import base64
import hashlib
from collections.abc import Collection, Iterable, Mapping

import msgspec
from sqlalchemy import Column, Table, Text, bindparam, delete, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange, Message, Tool
from llmguard.store.tables import metadata, upsert

messages = Table(
    "messages",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("digest", Text, primary_key=True),  # of the body, which is redacted
    Column("body", Text, nullable=False),  # a Message as JSON, or a list of Tools
)

Key = tuple[str, str]  # conversation, digest
Part = Message | tuple[Tool, ...]

_decode = msgspec.json.Decoder(Part).decode


def split(exchange: Exchange, bodies: dict[Key, bytes]) -> str:
    """Adds the exchange's messages and tools to `bodies`, and gives the digests from which to join them."""
    digests = []
    for part in [*exchange.messages, exchange.tools] if exchange.tools else exchange.messages:
        body = msgspec.json.encode(part)
        digests.append(base64.b64encode(hashlib.sha256(body).digest()[:9]).decode())
        bodies[exchange.conversation, digests[-1]] = body
    return " ".join(digests)


def join(exchange: Exchange, digests: str, parts: Mapping[Key, Part]) -> bool:
    """Gives the exchange its messages and tools back, and says whether all were there."""
    found = [parts.get((exchange.conversation, digest)) for digest in digests.split()]
    exchange.messages = [part for part in found if isinstance(part, Message)]
    exchange.tools = next((part for part in found if isinstance(part, tuple)), ())
    return all(found)


async def _keys(connection: AsyncConnection, conversations: Collection[str]) -> set[Key]:
    query = select(*messages.primary_key).where(messages.c.conversation.in_(conversations))
    return {(conversation, digest) for conversation, digest in await connection.execute(query)}


async def add(connection: AsyncConnection, bodies: Mapping[Key, bytes]) -> None:
    if bodies and (new := bodies.keys() - await _keys(connection, {key[0] for key in bodies})):
        rows = [{"conversation": key[0], "digest": key[1], "body": bodies[key].decode()} for key in new]
        await connection.execute(upsert(connection, messages).on_conflict_do_nothing(), rows)


async def of(connection: AsyncConnection, conversations: Collection[str]) -> dict[Key, Part]:
    if not conversations:
        return {}
    rows = await connection.execute(select(messages).where(messages.c.conversation.in_(conversations)))
    return {(conversation, digest): _decode(body) for conversation, digest, body in rows}


async def keep_only(connection: AsyncConnection, conversations: Collection[str], used: Iterable[Key]) -> None:
    if unused := (await _keys(connection, conversations)).difference(used):
        named = (messages.c.conversation == bindparam("of"), messages.c.digest == bindparam("named"))
        await connection.execute(delete(messages).where(*named), [{"of": c, "named": d} for c, d in unused])
