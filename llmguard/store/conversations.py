"""Reads stored conversations."""

from collections.abc import AsyncIterator, Collection, Sequence

from sqlalchemy import ColumnElement, exists, func, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.conversation import Conversation
from llmguard.exchange import Exchange
from llmguard.store import exchanges
from llmguard.store.conversation_rows import conversations

__all__ = ["conversations", "get", "get_many", "judged_siblings", "scan", "scan_with"]

PAGE = 20


async def get_many(connection: AsyncConnection, ids: Collection[str]) -> dict[str, Conversation]:
    """The conversations that exist, with all their exchanges and scores, by id."""
    found = await exchanges.matching(connection, exchanges.exchanges.c.conversation.in_(ids))
    groups: dict[str, list[Exchange]] = {}
    for exchange in found.values():
        groups.setdefault(exchange.conversation, []).append(exchange)
    return {name: Conversation(name, in_order(group)) for name, group in groups.items()}


def in_order(calls: Sequence[Exchange]) -> list[Exchange]:
    """By time, but never a call before the one that it continues, since replicas' clocks differ."""
    waiting = {exchange.id: exchange for exchange in sorted(calls, key=lambda e: (e.time, len(e.messages)))}
    ordered: list[Exchange] = []
    for name in list(waiting):
        lineage = []
        while exchange := waiting.pop(name, None):
            lineage.append(exchange)
            name = exchange.parent
        ordered += reversed(lineage)
    return ordered


async def get(connection: AsyncConnection, conversation_id: str) -> Conversation | None:
    return (await get_many(connection, [conversation_id])).get(conversation_id)


async def scan(connection: AsyncConnection, *conditions: ColumnElement[bool]) -> AsyncIterator[Conversation]:
    """Every conversation that meets the conditions, in the order in which they began."""
    order = conversations.c["started", "id"]
    query = page = select(*order).where(*conditions).order_by(*order).limit(PAGE)
    while rows := (await connection.execute(page)).all():
        found = await get_many(connection, [row.id for row in rows])
        for row in rows:
            if row.id in found:
                yield found[row.id]
        page = query.where(tuple_(*order) > tuple_(*rows[-1]))


def scan_with(connection: AsyncConnection, *conditions: ColumnElement[bool]) -> AsyncIterator[Conversation]:
    """Every conversation that has an exchange which meets the conditions."""
    its_own = exchanges.exchanges.c.conversation == conversations.c.id
    return scan(connection, exists().where(its_own, *conditions))


async def judged_siblings(connection: AsyncConnection, exchange: Exchange) -> dict[str, int]:
    """By criterion, how many other calls of its conversation have a judge's score that enters estimates."""
    calls, scores = exchanges.exchanges.c, exchanges.scores.c
    others = select(calls.id).where(calls.conversation == exchange.conversation, calls.id != exchange.id)
    counted = (scores.source == "judge", scores.value.is_not(None), scores.weight.is_not(None))
    query = select(scores.name, func.count().label("calls")).where(scores.exchange_id.in_(others), *counted)
    return {row.name: row.calls for row in await connection.execute(query.group_by(scores.name))}
