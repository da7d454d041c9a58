"""A summary of each stored conversation, by which to list and filter them."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import Column, Double, Integer, Table, Text, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.conversation import Conversation
from llmguard.exchange import Exchange
from llmguard.store.tables import metadata, replacing

conversations = Table(
    "conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("app", Text, nullable=False),  # of its first call
    Column("started", Double, nullable=False, index=True),
    Column("ended", Double, nullable=False, index=True),
    Column("calls", Integer, nullable=False),
    Column("cost", Double),
    Column("probability", Double),
    Column("tools", Text, nullable=False),  # those that it called, with a line break on both sides of each
)


async def ends(connection: AsyncConnection, ids: Collection[str]) -> dict[str, float]:
    """When each of these conversations that is stored had its last answer."""
    rows = await connection.execute(
        select(*conversations.c["id", "ended"]).where(conversations.c.id.in_(ids))
    )
    return {row.id: row.ended for row in rows}


async def include(connection: AsyncConnection, added: Iterable[Exchange]) -> list[str]:
    """Adds new exchanges to their summaries, and gives those of the conversations that have several calls."""
    groups: dict[str, list[Exchange]] = {}
    for exchange in sorted(added, key=lambda exchange: exchange.time):
        groups.setdefault(exchange.conversation, []).append(exchange)
    if not groups:
        return []
    rows = {name: _summary(name, group) for name, group in groups.items()}
    for old in await connection.execute(select(conversations).where(conversations.c.id.in_(rows))):
        new = rows[old.id]
        costs = [cost for cost in (old.cost, new["cost"]) if cost is not None]
        rows[old.id] = new | {
            "app": old.app if old.started <= new["started"] else new["app"],
            "started": min(old.started, new["started"]),
            "ended": max(old.ended, new["ended"]),
            "calls": old.calls + new["calls"],
            "cost": sum(costs) if costs else None,
            "probability": max(old.probability or 0, new["probability"] or 0) or None,
            "tools": _lines((old.tools + new["tools"]).split("\n")),
        }
    await connection.execute(replacing(connection, conversations), list(rows.values()))
    return [name for name, row in rows.items() if row["calls"] > 1]


def _summary(name: str, exchanges: Sequence[Exchange]) -> dict[str, Any]:
    conversation = Conversation(name, list(exchanges))
    fields = ("id", "app", "started", "ended", "cost", "probability")
    tools = _lines(call.name for exchange in exchanges for call in exchange.tool_calls)
    return {field: getattr(conversation, field) for field in fields} | {
        "calls": len(exchanges),
        "tools": tools,
    }


def _lines(names: Iterable[str]) -> str:
    return "".join(f"\n{name}" for name in sorted(set(names)) if name) + "\n"
