"""The judge's queue.

Every stored exchange starts `new`, since the process that stores it may know nothing of the judge.
A worker deletes it or makes it `queued`, and it ends `done` or `failed`. A lease is a token and a
later `due`, so the job of a dead worker simply falls due again.
"""

import secrets
from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    bindparam,
    func,
    select,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.score import Score
from llmguard.store.exchanges import score_from, scores
from llmguard.store.locks import unlocked
from llmguard.store.tables import metadata

jobs = Table(
    "judge_jobs",
    metadata,
    Column("exchange_id", ForeignKey("exchanges.id", ondelete="CASCADE"), primary_key=True),
    Column("state", Text, nullable=False),
    Column("time", Double, nullable=False),  # when it joined the queue
    Column("due", Double, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("lease", Text),
    Column("weight", Double),  # NULL keeps its scores out of every estimate
    Column("outline", Text, nullable=False),  # the Exchange as JSON, with only what rates and floors need
    Column("input", Text, index=True),  # a hash of what the judge was asked, once it has answered
    Index(None, "state", "time"),
)

_decode = msgspec.json.Decoder(Exchange).decode


class Candidate(NamedTuple):
    outline: Exchange
    weight: float | None


class Job(NamedTuple):
    exchange_id: str
    lease: str
    attempts: int  # this one included
    weight: float | None


class Ending(NamedTuple):
    job: Job
    failed: bool
    input: str | None  # given if its scores may serve for the same input again


class Backlog(NamedTuple):
    waiting: int
    oldest: float | None
    failed: int


def _unlocked(*conditions: ColumnElement[bool]) -> Any:
    return unlocked(jobs.c.exchange_id, *conditions)


async def propose(connection: AsyncConnection, candidates: Sequence[Candidate], now: float) -> None:
    rows = [
        {"exchange_id": outline.id, "weight": weight, "outline": msgspec.json.encode(outline).decode()}
        for outline, weight in candidates
    ]
    await connection.execute(jobs.insert().values(state="new", time=now, due=now, attempts=0), rows)


async def pending(connection: AsyncConnection, now: float) -> tuple[bool, bool]:
    """Whether any job is new, and whether any is due."""
    new = select(jobs.c.state).where(jobs.c.state == "new").exists()
    due = select(jobs.c.state).where(jobs.c.state == "queued", jobs.c.due <= now).exists()
    any_new, any_due = (await connection.execute(select(new, due))).one()
    return bool(any_new), bool(any_due)


async def candidates(connection: AsyncConnection, limit: int) -> list[Candidate]:
    new = _unlocked(jobs.c.state == "new").add_columns(jobs.c.outline, jobs.c.weight)
    rows = await connection.execute(new.order_by(jobs.c.time).limit(limit))
    return [Candidate(_decode(row.outline), row.weight) for row in rows]


async def admit(
    connection: AsyncConnection, weights: Mapping[str, float | None], rest: Collection[str]
) -> None:
    """Queues the candidates that have an entry in `weights`, and forgets the rest."""
    if weights:
        queue = jobs.update().where(jobs.c.exchange_id == bindparam("id")).values(state="queued", outline="")
        await connection.execute(queue, [{"id": id, "weight": weight} for id, weight in weights.items()])
    if rest:
        await connection.execute(jobs.delete().where(jobs.c.exchange_id.in_(rest)))


async def lease(
    connection: AsyncConnection, count: int, now: float, until: float, *, at_random: bool = False
) -> list[Job]:
    due = _unlocked(jobs.c.state == "queued", jobs.c.due <= now)
    ids = (
        await connection.scalars(due.order_by(func.random() if at_random else jobs.c.time).limit(count))
    ).all()
    if not ids:
        return []
    taken = jobs.update().where(jobs.c.exchange_id.in_(ids))
    taken = taken.values(lease=secrets.token_hex(8), due=until, attempts=jobs.c.attempts + 1)
    return [Job(*row) for row in await connection.execute(taken.returning(*jobs.c[Job._fields]))]


async def renew(connection: AsyncConnection, held: Collection[Job], until: float) -> None:
    ours = _unlocked(
        jobs.c.exchange_id.in_([job.exchange_id for job in held]),
        jobs.c.lease.in_({job.lease for job in held}),
    )
    await connection.execute(jobs.update().where(jobs.c.exchange_id.in_(ours)).values(due=until))


async def release(connection: AsyncConnection, job: Job, due: float, *, counts: bool) -> None:
    attempts = job.attempts if counts else job.attempts - 1
    held = jobs.update().where(jobs.c.exchange_id == job.exchange_id, jobs.c.lease == job.lease)
    await connection.execute(held.values(lease=None, due=due, attempts=attempts))


async def _lock(connection: AsyncConnection, leased: Collection[Job]) -> list[bool]:
    """Whether each is still the caller's. Callers who wait for the same jobs lock them in the same order."""
    ids = [job.exchange_id for job in leased]
    leases = select(jobs.c.exchange_id, jobs.c.lease).where(jobs.c.exchange_id.in_(ids))
    held = set(map(tuple, await connection.execute(leases.order_by(jobs.c.exchange_id).with_for_update())))
    return [(job.exchange_id, job.lease) in held for job in leased]


async def hand_back(connection: AsyncConnection, held: Sequence[Job], now: float) -> None:
    for job in compress(held, await _lock(connection, held)):
        await release(connection, job, now, counts=False)


async def finish(connection: AsyncConnection, endings: Sequence[Ending]) -> list[bool]:
    """False for a job that is no longer the caller's, who must then write no score."""
    ours = await _lock(connection, [ending.job for ending in endings])
    rows = [
        {"id": job.exchange_id, "state": "failed" if failed else "done", "input": input, "lease": None}
        for job, failed, input in compress(endings, ours)
    ]
    if rows:
        await connection.execute(jobs.update().where(jobs.c.exchange_id == bindparam("id")), rows)
    return ours


async def earlier_scores(connection: AsyncConnection, inputs: Sequence[str]) -> list[list[Score]]:
    """What the judge said before of each input, if anything."""
    twins = select(func.min(jobs.c.exchange_id)).where(jobs.c.input.in_(inputs)).group_by(jobs.c.input)
    said = select(jobs.c.input, scores).join(scores, scores.c.exchange_id == jobs.c.exchange_id)
    found: dict[str, list[Score]] = {input: [] for input in inputs}
    for row in await connection.execute(
        said.where(jobs.c.exchange_id.in_(twins), scores.c.source == "judge")
    ):
        found[row.input].append(score_from(row))
    return [found[input] for input in inputs]


async def forget_new(connection: AsyncConnection, before: float, limit: int) -> int:
    old = _unlocked(jobs.c.state == "new", jobs.c.time < before).limit(limit)
    return (await connection.execute(jobs.delete().where(jobs.c.exchange_id.in_(old)))).rowcount


async def fail_queued(connection: AsyncConnection, before: float, now: float) -> int:
    old = _unlocked(jobs.c.state == "queued", jobs.c.time < before, jobs.c.due <= now)
    failing = jobs.update().where(jobs.c.exchange_id.in_(old)).values(state="failed", lease=None)
    return (await connection.execute(failing)).rowcount


async def retry_failed(connection: AsyncConnection, now: float) -> int:
    again = jobs.update().where(jobs.c.exchange_id.in_(_unlocked(jobs.c.state == "failed")))
    return (await connection.execute(again.values(state="queued", time=now, due=now, attempts=0))).rowcount


async def count_queued(connection: AsyncConnection) -> int:
    return await connection.scalar(select(func.count()).where(jobs.c.state == "queued")) or 0


async def backlog(connection: AsyncConnection) -> Backlog:
    waiting = select(func.count(), func.min(jobs.c.time)).where(jobs.c.state.in_(["new", "queued"]))
    count, oldest = (await connection.execute(waiting)).one()
    failed = await connection.scalar(select(func.count()).where(jobs.c.state == "failed"))
    return Backlog(count, oldest, failed or 0)


async def last_failure(connection: AsyncConnection) -> str | None:
    """The reason given for the newest failed score."""
    newest = select(jobs.c.exchange_id).where(jobs.c.state == "failed").order_by(jobs.c.time.desc()).limit(1)
    failed = select(scores.c.reason).where(scores.c.exchange_id == newest.scalar_subquery())
    failed = failed.where(scores.c.source == "judge", scores.c.status == "failed")
    reason: str | None = await connection.scalar(failed.order_by(func.length(scores.c.reason)).limit(1))
    return reason
