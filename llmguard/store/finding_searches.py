"""When the store is searched for findings, and what a search reads."""

from collections.abc import AsyncIterator
from typing import NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import BigInteger, case, exists, func, literal, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.store import state
from llmguard.store.exchanges import exchanges, matching, scores
from llmguard.store.walk import Condition, unindexed

SCHEDULE = "findings_schedule"
CONVERSATIONS_AT_ONCE = 100
# Multiplying by the golden ratio spreads consecutive numbers evenly over the places.
_PLACES, _GOLDEN = 2**31, 1_327_217_885


class Schedule(Struct, frozen=True):
    """What the workers tell each other about their searches."""

    began: float = 0.0  # the latest turn, whether or not there was anything new to search
    until: float = 0.0  # no worker starts one before this
    searched: float = 0.0  # when the latest search that succeeded began
    contents: str = ""  # the store's `fingerprint` then
    fault: str = ""  # why the latest search failed


class Drawn(NamedTuple):
    exchange: Exchange
    share: float  # the chance that it had of being read
    judge_weight: float | None  # how many exchanges its verdict stands for


async def draw(connection: AsyncConnection, app: str, since: float, most: int) -> AsyncIterator[Drawn]:
    """All of an app's exchanges, or about `most` of them in whole conversations."""
    period = [exchanges.c.app == app, exchanges.c.time >= since]
    shares = await _drawn_conversations(connection, period, most)
    ids = list(shares)
    for start in range(0, len(ids), CONVERSATIONS_AT_ONCE):
        page = exchanges.c.conversation.in_(ids[start : start + CONVERSATIONS_AT_ONCE]) & unindexed(period)
        judged = select(scores.c.exchange_id, func.coalesce(func.min(scores.c.weight), 0)).join(exchanges)
        judged = judged.where(page, scores.c.source == "judge").group_by(scores.c.exchange_id)
        weights = {row[0]: row[1] for row in await connection.execute(judged)}
        for exchange in sorted(
            (await matching(connection, page)).values(), key=lambda one: (one.time, one.id)
        ):
            yield Drawn(exchange, shares[exchange.conversation], weights.get(exchange.id))


async def _drawn_conversations(
    connection: AsyncConnection, period: list[Condition], most: int
) -> dict[str, float]:
    """Each with its chance. Those with a failed score get half the places, and more if the rest leave some.

    The draw follows from the order of storing, so the next search reads much the same ones.
    """
    has_failed = exists().where(scores.c.exchange_id == exchanges.c.id, scores.c.passed.is_(False))
    summary = (
        func.min(exchanges.c.seq).label("first"),
        func.count().label("calls"),
        func.max(case((has_failed, 1), else_=0)).label("failed"),
    )
    each = select(exchanges.c.conversation, *summary).where(*period).group_by(exchanges.c.conversation)
    row = each.subquery().c
    sizes = await connection.execute(select(row.failed, func.sum(row.calls)).group_by(row.failed))
    calls = {failed: int(size) for failed, size in sizes}
    shares = {
        failed: min(max(most / 2, most - calls.get(1 - failed, 0)) / calls.get(failed, 1), 1)
        for failed in (0, 1)
    }
    place = row.first * literal(_GOLDEN, BigInteger) % literal(_PLACES, BigInteger)
    is_drawn = place < case((row.failed == 1, shares[1] * _PLACES), else_=shares[0] * _PLACES)
    drawn = await connection.execute(select(row.conversation, row.failed).where(is_drawn).order_by(row.first))
    return {conversation: shares[failed] for conversation, failed in drawn}


async def fingerprint(connection: AsyncConnection) -> str:
    """Changes when exchanges or scores are added, and is empty for a store without any."""
    latest = await connection.scalar(select(func.max(exchanges.c.seq)))
    return f"{latest} {await connection.scalar(select(func.count()).select_from(scores))}" if latest else ""


async def schedule(connection: AsyncConnection) -> Schedule:
    return msgspec.convert(await state.get(connection, SCHEDULE) or {}, Schedule)
