"""The scores of whole conversations. Each is kept on the call that was the latest when it was given."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import delete, or_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.score import Score
from llmguard.store.conversation_rows import conversations
from llmguard.store.exchanges import exchanges, scores


class Ending(NamedTuple):
    """How far a stored conversation has got."""

    exchange_id: str  # of its latest call
    probability: float | None


async def endings(
    connection: AsyncConnection, ids: Collection[str], fewest_calls: int = 1
) -> dict[str, Ending]:
    calls = select(exchanges.c.id).where(exchanges.c.conversation == conversations.c.id)
    latest = calls.order_by(exchanges.c.time.desc(), exchanges.c.seq.desc()).limit(1).scalar_subquery()
    query = select(conversations.c.id, latest, conversations.c.probability)
    rows = await connection.execute(
        query.where(conversations.c.id.in_(ids), conversations.c.calls >= fewest_calls)
    )
    return {conversation: Ending(*rest) for conversation, *rest in rows}


async def latest_call(connection: AsyncConnection, named: str, session: str = "") -> str | None:
    """In the latest conversation that has this id, or a call with this id or response id, or this session."""
    column = exchanges.c
    matches = or_(column.conversation == named, column.id == named, column.response_id == named)
    matches = matches | (column.session == session) if session else matches
    found = select(column.conversation).where(matches).order_by(column.time.desc()).limit(1)
    conversation = await connection.scalar(found)
    ending = conversation and (await endings(connection, [conversation])).get(conversation)
    return ending.exchange_id if ending else None


class Placed(NamedTuple):
    conversation: str
    exchange_id: str
    weight: float | None


async def placed(
    connection: AsyncConnection, ids: Collection[str], source: str, names: Collection[str]
) -> list[Placed]:
    """Where these conversations have such scores."""
    query = select(exchanges.c.conversation, exchanges.c.id, scores.c.weight).join_from(exchanges, scores)
    query = query.where(
        exchanges.c.conversation.in_(ids), scores.c.source == source, scores.c.name.in_(names)
    )
    return [Placed(*row) for row in await connection.execute(query)]


async def remove(connection: AsyncConnection, exchange_id: str, score: Score) -> None:
    same = scores.c.exchange_id == exchange_id, scores.c.source == score.source, scores.c.name == score.name
    await connection.execute(delete(scores).where(*same))
