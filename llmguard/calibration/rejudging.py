"""Judges the frozen set again. A round lives in the store, so any worker can carry it on after a restart or
on the next day's budget."""

import time

import msgspec
from msgspec import Struct, field
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.calibration.judge_shift import LEAST_MEMBERS, Round, compare
from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.judge import Judge
from llmguard.periods import DAY
from llmguard.store import Store, calibration, exchanges, reviews, state
from llmguard.store.budget import DailyBudget

STATE = "rejudging"
REPEATS = 2
LEASE_SECONDS = 600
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


async def _fill(connection: AsyncConnection, size: int) -> None:
    """Members never leave. Free places go to the latest audited exchanges, as they were scored."""
    members = {member.exchange_id for member in await calibration.members(connection)}
    audited = dict.fromkeys(label.exchange_id for label in reversed(await reviews.audit_labels(connection)))
    wanted = [exchange_id for exchange_id in audited if exchange_id not in members]
    found = await exchanges.get_many(connection, wanted[: max(size - len(members), 0)])
    joining = {exchange.id: exchange.scores for exchange in found.values() if exchange.messages}
    if (count := len(members) + len(joining)) < LEAST_MEMBERS:
        raise TooFewLabels(
            f"the frozen set takes {LEAST_MEMBERS} audited exchanges with their text, and there are {count}; "
            "score more with `llmguard review`"
        )
    await calibration.freeze(connection, joining)


async def request(store: Store, settings: Settings) -> None:
    """Ask for a round, unless one is under way."""
    async with store.write() as connection:
        await _start(connection, await _lock(connection), settings)


async def _start(connection: AsyncConnection, rejudging: Rejudging, settings: Settings) -> None:
    if not rejudging.running:
        await _fill(connection, settings.calibration.frozen_size)
        await calibration.start_round(connection)
        rejudging.running = True
        await state.put(connection, STATE, rejudging)


async def start_when_due(store: Store, settings: Settings, now: float) -> None:
    """The first round comes one period after there were enough labels to freeze a set."""
    if not (period := settings.calibration.rejudge_days * DAY):
        return
    async with store.write() as connection:
        rejudging = await _lock(connection)
        if rejudging.since is None and not rejudging.running:
            await _fill(connection, settings.calibration.frozen_size)
            await state.put(connection, STATE, Rejudging(since=now))
        elif rejudging.since is not None and now >= rejudging.since + period:
            await _start(connection, rejudging, settings)


async def carry_on(store: Store, settings: Settings, *, retries: int, start: bool = False) -> None:
    """Work on the round under way until no exchange is free. A spent budget raises JudgeUnavailable."""
    async with Judge(settings, meter=DailyBudget(store, settings.judge), retries=retries) as judge:
        if start:
            await request(store, settings)
        while exchange_id := await _take(store, judge.name):
            try:
                async with store.read() as connection:
                    exchange = await exchanges.get(connection, exchange_id)
                if exchange:
                    again = [(await judge.score(exchange, fresh=True)).scores for _ in range(REPEATS)]
                    async with store.write() as connection:
                        await calibration.record(connection, exchange_id, again)
            except LlmguardError:
                # Free at once, but behind the others.
                async with store.write() as connection:
                    await calibration.lease(connection, exchange_id, time.time())
                raise


async def _take(store: Store, judge: str) -> str | None:
    """The next exchange to judge. Whoever finds that none is left closes the round."""
    async with store.write() as connection:
        rejudging, now = await _lock(connection), time.time()
        if not rejudging.running:
            return None
        if exchange_id := await calibration.next_free(connection, now):
            await calibration.lease(connection, exchange_id, now + LEASE_SECONDS)
        elif not await calibration.remaining(connection):
            members = await calibration.members(connection)
            done = compare(members, await reviews.audit_labels(connection), judge, now)
            # A change is reported once. Otherwise the baseline stays, so that a slow creep adds up.
            if done.changed or done.reconfigured:
                for member in members:
                    if scores := next(filter(None, member.again), None):
                        await calibration.rebase(connection, member.exchange_id, scores)
            await state.put(connection, STATE, Rejudging(now, False, [done, *rejudging.rounds][:KEPT_ROUNDS]))
        return exchange_id
