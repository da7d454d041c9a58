"""What the processes that call the judge tell each other through the store."""

import secrets

import msgspec
from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.judge import Judge
from llmguard.judge.marks import adopt_mark
from llmguard.llm.spend import Spend
from llmguard.store import state

MARK = "judge_mark"
UNSUPPORTED = "judge_refusals"
HEARTBEAT = "judge_report"
UNCOUNTED_SPEND = "judge_uncounted_spend"
HEARTBEAT_SECONDS = 10


class Heartbeat(Struct, frozen=True):
    """A worker's state. Others need it, since the judge may be set up only in that worker's flags."""

    model: str
    call_limit: int | None
    dollar_limit: float | None
    fault: str | None = None
    probability: float = 1.0
    time: float = 0.0

    def is_fresh(self, now: float) -> bool:
        return now - self.time < 3 * HEARTBEAT_SECONDS


async def last_heartbeat(connection: AsyncConnection) -> Heartbeat | None:
    found = await state.get(connection, HEARTBEAT)
    return msgspec.convert(found, Heartbeat) if found else None


async def join(connection: AsyncConnection, judge: Judge | None = None) -> None:
    """Adopts the mark on every process's judge calls, and what the judge's endpoints are known to reject."""
    await state.lock(connection, MARK, secrets.token_hex(16))
    await follow(connection, judge)


async def follow(connection: AsyncConnection, judge: Judge | None) -> None:
    """As `join`, for a command that writes nothing."""
    if mark := await state.get(connection, MARK):
        adopt_mark(str(mark))
    known = await state.get(connection, UNSUPPORTED) or {}
    for model in judge.models if judge else ():
        model.unsupported.update(known.get(model.label, ()))


async def leave_spend(connection: AsyncConnection, judge: str, spend: Spend) -> None:
    """A command has no metrics of its own, so it leaves its spend for a worker to count."""
    left = await _lock_spend(connection)
    await state.put(connection, UNCOUNTED_SPEND, left | {judge: left.get(judge, Spend()) + spend})


async def any_spend_left(connection: AsyncConnection) -> bool:
    return bool(await state.get(connection, UNCOUNTED_SPEND))


async def take_spend(connection: AsyncConnection) -> dict[str, Spend]:
    """What commands have left, by judge. Only one caller gets it."""
    left = await _lock_spend(connection)
    await state.put(connection, UNCOUNTED_SPEND, {})
    return left


async def _lock_spend(connection: AsyncConnection) -> dict[str, Spend]:
    return msgspec.convert(await state.lock(connection, UNCOUNTED_SPEND, {}), dict[str, Spend])
