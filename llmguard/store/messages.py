"""What the calls of a conversation repeat, above all their messages, stored once under a digest."""

import base64
import hashlib
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from typing import Any

import msgspec
from sqlalchemy import Column, Table, Text, bindparam, delete, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange, Message, Tool
from llmguard.score import Score
from llmguard.store.tables import metadata, upsert

messages = Table(
    "messages",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("digest", Text, primary_key=True),  # of the body, which is redacted
    Column("body", Text, nullable=False),  # JSON: a Message, or one of an exchange's SHARED_FIELDS
)

Key = tuple[str, str]  # conversation, digest

# An exchange's digests are those of these fields, in this order, and then those of its messages.
SHARED_FIELDS: dict[str, msgspec.json.Decoder[Any]] = {
    "tools": msgspec.json.Decoder(tuple[Tool, ...]),
    "scores": msgspec.json.Decoder(list[Score]),
    "redactions": msgspec.json.Decoder(dict[str, dict[str, Any]]),
}
_MESSAGE = msgspec.json.Decoder(Message)


def split(exchange: Exchange, bodies: dict[Key, bytes]) -> tuple[Exchange, str]:
    """Moves what can be shared to `bodies`. Gives what is left, and the digests by which to join them."""
    digests = []
    for part in (*(getattr(exchange, name) for name in SHARED_FIELDS), *exchange.messages):
        body = msgspec.json.encode(part)
        digests.append(base64.b64encode(hashlib.sha256(body).digest()[:9]).decode())
        bodies[exchange.conversation, digests[-1]] = body
    rest = msgspec.structs.replace(exchange, messages=[], tools=(), scores=[], redactions={})
    return rest, " ".join(digests)


class Shared:
    """The rows of some conversations. Each is decoded once, so exchanges share their Message objects."""

    def __init__(self, bodies: Mapping[Key, str]) -> None:
        self._bodies = bodies
        self._decoded: dict[tuple[object, str], Any] = {}

    def join(self, exchange: Exchange, digests: str) -> bool:
        """Gives the exchange its parts back, and says whether all were there."""
        bodies = [self._bodies.get((exchange.conversation, digest)) for digest in digests.split()]
        for (name, decoder), body in zip(SHARED_FIELDS.items(), bodies, strict=False):
            if body:
                setattr(exchange, name, copy(self._decode(decoder, body)))
        exchange.messages = [self._decode(_MESSAGE, body) for body in bodies[len(SHARED_FIELDS) :] if body]
        return all(bodies)

    def _decode(self, decoder: msgspec.json.Decoder[Any], body: str) -> Any:
        if (decoder, body) not in self._decoded:
            self._decoded[decoder, body] = decoder.decode(body)
        return self._decoded[decoder, body]


async def _keys(connection: AsyncConnection, conversations: Collection[str]) -> set[Key]:
    query = select(*messages.primary_key).where(messages.c.conversation.in_(conversations))
    return {(row[0], row[1]) for row in await connection.execute(query)}


async def add(connection: AsyncConnection, bodies: Mapping[Key, bytes]) -> None:
    if bodies and (new := bodies.keys() - await _keys(connection, {key[0] for key in bodies})):
        rows = [{"conversation": key[0], "digest": key[1], "body": bodies[key].decode()} for key in new]
        await connection.execute(upsert(connection, messages).on_conflict_do_nothing(), rows)


async def of(connection: AsyncConnection, conversations: Collection[str]) -> Shared:
    if not conversations:
        return Shared({})
    rows = await connection.execute(select(messages).where(messages.c.conversation.in_(conversations)))
    return Shared({(conversation, digest): body for conversation, digest, body in rows})


async def keep_only(connection: AsyncConnection, conversations: Collection[str], used: Iterable[Key]) -> None:
    if unused := (await _keys(connection, conversations)).difference(used):
        named = (messages.c.conversation == bindparam("of"), messages.c.digest == bindparam("named"))
        await connection.execute(delete(messages).where(*named), [{"of": c, "named": d} for c, d in unused])
