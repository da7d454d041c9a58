"""When the store is searched for findings, and what a search reads beside the exchanges."""

import msgspec
from msgspec import Struct
from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store import state
from llmguard.store.exchanges import exchanges, scores

SCHEDULE = "findings_schedule"


class Schedule(Struct, frozen=True):
    """What the workers tell each other about their searches."""

    began: float = 0.0  # the latest turn, whether or not there was anything new to search
    until: float = 0.0  # no worker starts one before this
    searched: float = 0.0  # when the latest search that succeeded began
    contents: str = ""  # the store's `fingerprint` then
    fault: str = ""  # why the latest search failed


async def judge_weights(connection: AsyncConnection, app: str, since: float) -> dict[str, float]:
    """For each judged exchange, how many its verdict stands for."""
    query = select(scores.c.exchange_id, func.coalesce(func.min(scores.c.weight), 0)).join(exchanges)
    query = query.where(scores.c.source == "judge", exchanges.c.app == app, exchanges.c.time >= since)
    return {row[0]: row[1] for row in await connection.execute(query.group_by(scores.c.exchange_id))}


async def fingerprint(connection: AsyncConnection) -> str:
    """Changes when exchanges or scores are added, and is empty for a store without any."""
    latest = await connection.scalar(select(func.max(exchanges.c.seq)))
    return f"{latest} {await connection.scalar(select(func.count()).select_from(scores))}" if latest else ""


async def schedule(connection: AsyncConnection) -> Schedule:
    return msgspec.convert(await state.get(connection, SCHEDULE) or {}, Schedule)
