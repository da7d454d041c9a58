"""Starts and ends the rounds in which the frozen set is judged again. A round is a job for each member."""

import time

import msgspec
from msgspec import Struct, field
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.calibration.judge_shift import MIN_MEMBERS, Round, compare
from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.periods import DAY
from llmguard.store import Store, calibration, exchanges, jobs, reviews, state
from llmguard.store.jobs import Candidate, JobKey

STATE = "rejudging"
SCORER = "rejudge"
KEPT_ROUNDS = 12


class TooFewLabels(LlmguardError):
    pass


class Rejudging(Struct):
    since: float | None = None  # when the set was frozen, or last judged
    running: bool = False
    rounds: list[Round] = field(default_factory=list)  # the newest first


async def read(connection: AsyncConnection) -> Rejudging:
    return msgspec.convert(await state.get(connection, STATE) or {}, Rejudging)


async def _lock(connection: AsyncConnection) -> Rejudging:
    return msgspec.convert(await state.lock(connection, STATE, {}), Rejudging)


async def _freeze_more(connection: AsyncConnection, size: int) -> None:
    """Members never leave. Free places go to the latest audited exchanges, as they were scored."""
    members = {member.exchange_id for member in await calibration.members(connection)}
    audited = dict.fromkeys(label.exchange_id for label in reversed(await reviews.audit_labels(connection)))
    wanted = [exchange_id for exchange_id in audited if exchange_id not in members]
    found = await exchanges.get_many(connection, wanted[: max(size - len(members), 0)])
    joining = {exchange.id: exchange.scores for exchange in found.values() if exchange.messages}
    if (count := len(members) + len(joining)) < MIN_MEMBERS:
        raise TooFewLabels(
            f"the frozen set takes {MIN_MEMBERS} audited exchanges with their text, and there are {count}; "
            "score more with `llmguard review`"
        )
    await calibration.freeze(connection, joining)


async def request(store: Store, settings: Settings) -> None:
    """Ask for a round, unless one is under way."""
    async with store.write() as connection:
        await _start(connection, await _lock(connection), settings)


async def _start(connection: AsyncConnection, rejudging: Rejudging, settings: Settings) -> None:
    if not rejudging.running:
        await _freeze_more(connection, settings.calibration.frozen_size)
        members = await calibration.start_round(connection)
        work = [Candidate(JobKey(member, SCORER), Exchange(id=member)) for member in members]
        await jobs.schedule(connection, work, time.time())
        rejudging.running = True
        await state.put(connection, STATE, rejudging)


async def start_when_due(store: Store, settings: Settings, now: float) -> None:
    """The first round comes one period after there were enough labels to freeze a set."""
    if not (period := settings.calibration.rejudge_days * DAY):
        return
    async with store.write() as connection:
        rejudging = await _lock(connection)
        if rejudging.since is None and not rejudging.running:
            await _freeze_more(connection, settings.calibration.frozen_size)
            await state.put(connection, STATE, Rejudging(since=now))
        elif rejudging.since is not None and now >= rejudging.since + period:
            await _start(connection, rejudging, settings)


async def finish_if_done(store: Store, settings: Settings) -> bool:
    """Ends the round under way if every member has been judged, and says whether this call did."""
    if not await store.poll(_is_done):
        return False
    async with store.write() as connection:
        rejudging, now = await _lock(connection), time.time()
        if not await _is_done(connection):
            return False
        members = await calibration.members(connection)
        judges = (score.judge for member in members for score in member.again)
        labels = await reviews.audit_labels(connection)
        done = compare(members, labels, next(judges, settings.judge.model or ""), now)
        # A change is reported once. Otherwise the baseline stays, so that small changes add up.
        if done.changed or done.reconfigured:
            for member in members:
                if first_repeat := {score.name: score for score in reversed(member.again)}:
                    await calibration.set_baseline(connection, member.exchange_id, [*first_repeat.values()])
        await state.put(connection, STATE, Rejudging(now, False, [done, *rejudging.rounds][:KEPT_ROUNDS]))
    return True


async def _is_done(connection: AsyncConnection) -> bool:
    return (await read(connection)).running and not await calibration.remaining(connection)
