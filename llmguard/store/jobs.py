"""The job queue. A job asks one scorer, at one version, to score one subject.

A job is `queued`, and ends `done` or `failed`. One that its scorer may turn down starts earlier, as `new`.
A lease is a token and a later `due`, so the job of a dead worker simply falls due again.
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
    Row,
    Table,
    Text,
    bindparam,
    exists,
    func,
    select,
    tuple_,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.score import Score
from llmguard.store.exchanges import exchanges, score_from, scores
from llmguard.store.locks import unlocked
from llmguard.store.tables import metadata, replacing

jobs = Table(
    "scoring_jobs",
    metadata,
    Column("subject", Text, primary_key=True),  # the id of what is scored
    Column("scorer", Text, primary_key=True),
    Column("version", Text, primary_key=True),  # empty for whichever is in force when the job runs
    # The exchange that the scorer is given. Deleting it deletes the job.
    Column("exchange_id", ForeignKey("exchanges.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("state", Text, nullable=False),
    Column("time", Double, nullable=False),  # when it was first due
    Column("due", Double, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("lease", Text),
    Column("weight", Double),  # NULL keeps its scores out of every estimate
    Column("outline", Text, nullable=False),  # while it is new, the fields of the Exchange that rates need
    Column("input", Text, index=True),  # a hash of what the scorer was asked, if its scores can be reused
    Index(None, "scorer", "state", "time"),
)

_KEY = tuple(jobs.primary_key)
_HAS_KEY = [column == bindparam(f"key_{column.name}") for column in _KEY]
_decode = msgspec.json.Decoder(Exchange).decode


class JobKey(NamedTuple):
    subject: str
    scorer: str
    version: str = ""


class Candidate(NamedTuple):
    """A job that is yet to be queued."""

    key: JobKey
    outline: Exchange  # only its `id` is required
    weight: float | None = None


class Job(NamedTuple):
    key: JobKey
    exchange_id: str
    lease: str
    attempts: int  # this one included
    weight: float | None


class Completion(NamedTuple):
    job: Job
    failed: bool = False
    input: str | None = None


class Backlog(NamedTuple):
    waiting: int
    oldest: float | None
    failed: int


def _in_state(scorers: Collection[str], *states: str) -> ColumnElement[bool]:
    return jobs.c.scorer.in_(scorers) & jobs.c.state.in_(states)


def _unlocked(*conditions: ColumnElement[bool]) -> Any:
    return unlocked(jobs.c.subject, *conditions).add_columns(jobs.c.scorer, jobs.c.version)


def _key_of(row: Row[*tuple[Any, ...]]) -> JobKey:
    return JobKey(row.subject, row.scorer, row.version)


def _by_key(key: JobKey, **values: object) -> dict[str, object]:
    """The parameters of a statement that selects by `_HAS_KEY`."""
    return {f"key_{name}": value for name, value in key._asdict().items()} | values


async def _update(connection: AsyncConnection, rows: Sequence[Mapping[str, object]]) -> None:
    if rows:
        await connection.execute(jobs.update().where(*_HAS_KEY), rows)


async def _lock(connection: AsyncConnection, keys: Collection[JobKey]) -> dict[JobKey, str | None]:
    """The lease of each job. Callers who wait for the same jobs lock them in the same order."""
    wanted = select(*_KEY, jobs.c.lease).where(
        jobs.c.subject.in_({key.subject for key in keys}), jobs.c.scorer.in_({key.scorer for key in keys})
    )
    rows = await connection.execute(wanted.order_by(*_KEY).with_for_update())
    return {_key_of(row): row.lease for row in rows}


async def _still_held(connection: AsyncConnection, leased: Sequence[Job]) -> list[bool]:
    leases = await _lock(connection, [job.key for job in leased])
    return [leases.get(job.key) == job.lease for job in leased]


async def schedule(
    connection: AsyncConnection, candidates: Sequence[Candidate], due: float, *, new: bool = False
) -> None:
    """Queues jobs, or with `new` leaves that to their scorer.

    Each replaces any job with the same key. A worker that holds that job then cannot complete it.
    """
    fresh = {"state": "new" if new else "queued", "time": due, "due": due, "attempts": 0}
    rows = [
        key._asdict()
        | fresh
        | {"exchange_id": outline.id, "weight": weight}
        | {"outline": msgspec.json.encode(outline).decode() if new else ""}
        for key, outline, weight in sorted(candidates, key=lambda candidate: candidate.key)
    ]
    if rows:
        if connection.dialect.name == "postgresql":  # SQLite has one writer
            await _lock(connection, [candidate.key for candidate in candidates])
        await connection.execute(replacing(connection, jobs), rows)


async def schedule_existing(connection: AsyncConnection, candidates: Sequence[Candidate], due: float) -> None:
    """Leaves out the candidates whose exchange has been deleted since they were chosen."""
    ids = select(exchanges.c.id).where(exchanges.c.id.in_([candidate.outline.id for candidate in candidates]))
    stored = set(await connection.scalars(ids))
    await schedule(connection, [candidate for candidate in candidates if candidate.outline.id in stored], due)


async def cancel(connection: AsyncConnection, key: JobKey) -> None:
    """A worker that holds the job then cannot complete it."""
    await connection.execute(jobs.delete().where(*_HAS_KEY), _by_key(key))


async def delete_all(connection: AsyncConnection, scorer: str) -> None:
    await connection.execute(jobs.delete().where(tuple_(*_KEY).in_(_unlocked(jobs.c.scorer == scorer))))


async def any_due(
    connection: AsyncConnection, scorers: Collection[str], now: float
) -> tuple[list[str], bool]:
    """The scorers that have a new job due, and whether any queued job is due."""
    queued = exists().where(_in_state(scorers, "queued"), jobs.c.due <= now)
    new = (exists().where(_in_state([scorer], "new"), jobs.c.due <= now) for scorer in scorers)
    any_queued, *has_new = (await connection.execute(select(queued, *new))).one()
    return list(compress(scorers, has_new)), bool(any_queued)


async def candidates(connection: AsyncConnection, scorer: str, now: float, limit: int) -> list[Candidate]:
    """The oldest new jobs that are due, locked for `admit`."""
    new = _unlocked(_in_state([scorer], "new"), jobs.c.due <= now).add_columns(jobs.c.outline, jobs.c.weight)
    rows = await connection.execute(new.order_by(jobs.c.time).limit(limit))
    return [Candidate(_key_of(row), _decode(row.outline), row.weight) for row in rows]


async def admit(
    connection: AsyncConnection, offered: Sequence[Candidate], weights: Mapping[JobKey, float | None]
) -> None:
    """Queues the candidates that have an entry in `weights`, and deletes the others."""
    await _update(
        connection, [_by_key(key, state="queued", outline="", weight=w) for key, w in weights.items()]
    )
    if others := [_by_key(key) for key, _, _ in offered if key not in weights]:
        await connection.execute(jobs.delete().where(*_HAS_KEY), others)


async def lease(
    connection: AsyncConnection,
    scorers: Collection[str],
    count: int,
    now: float,
    until: float,
    *,
    at_random: bool = False,
) -> list[Job]:
    due = _unlocked(_in_state(scorers, "queued"), jobs.c.due <= now)
    due = due.add_columns(jobs.c.exchange_id, jobs.c.attempts, jobs.c.weight)
    rows = await connection.execute(due.order_by(func.random() if at_random else jobs.c.time).limit(count))
    leased = [Job(_key_of(r), r.exchange_id, secrets.token_hex(8), r.attempts + 1, r.weight) for r in rows]
    await _update(
        connection, [_by_key(job.key, lease=job.lease, due=until, attempts=job.attempts) for job in leased]
    )
    return leased


async def renew(connection: AsyncConnection, held: Collection[Job], until: float) -> None:
    ours = _unlocked(
        jobs.c.subject.in_([job.key.subject for job in held]), jobs.c.lease.in_([job.lease for job in held])
    )
    await connection.execute(jobs.update().where(tuple_(*_KEY).in_(ours)).values(due=until))


async def release(connection: AsyncConnection, held: Sequence[Job], due: float, *, counts: bool) -> None:
    """Gives jobs back. Unless it `counts`, this attempt is not held against them."""
    ours = compress(held, await _still_held(connection, held))
    await _update(
        connection,
        [_by_key(job.key, lease=None, due=due, attempts=job.attempts - (not counts)) for job in ours],
    )


async def complete(connection: AsyncConnection, completions: Sequence[Completion]) -> list[bool]:
    """False for a job that is no longer the caller's, who must then write no score."""
    ours = await _still_held(connection, [completion.job for completion in completions])
    rows = [
        _by_key(job.key, state="failed" if failed else "done", input=input, lease=None)
        for job, failed, input in compress(completions, ours)
    ]
    await _update(connection, rows)
    return ours


async def earlier_scores(
    connection: AsyncConnection, inputs: Sequence[str], names: Collection[str]
) -> list[list[Score]]:
    """The judge's scores with these names of an earlier exchange with each input, if there is one."""
    earlier = select(jobs.c.input, func.min(jobs.c.exchange_id).label("exchange_id"))
    first = earlier.where(jobs.c.input.in_(inputs)).group_by(jobs.c.input).subquery()
    given = select(first.c.input, scores).join(scores, scores.c.exchange_id == first.c.exchange_id)
    found: dict[str, list[Score]] = {input: [] for input in inputs}
    for row in await connection.execute(given.where(scores.c.source == "judge", scores.c.name.in_(names))):
        found[row.input].append(score_from(row))
    return [found[input] for input in inputs]


async def delete_new(connection: AsyncConnection, scorer: str, before: float, limit: int) -> int:
    old = _unlocked(_in_state([scorer], "new"), jobs.c.time < before).limit(limit)
    return (await connection.execute(jobs.delete().where(tuple_(*_KEY).in_(old)))).rowcount


async def fail_queued(connection: AsyncConnection, scorer: str, before: float, now: float) -> int:
    old = _unlocked(_in_state([scorer], "queued"), jobs.c.time < before, jobs.c.due <= now)
    failing = jobs.update().where(tuple_(*_KEY).in_(old)).values(state="failed", lease=None)
    return (await connection.execute(failing)).rowcount


async def retry_failed(connection: AsyncConnection, now: float) -> int:
    again = jobs.update().where(tuple_(*_KEY).in_(_unlocked(jobs.c.state == "failed")))
    return (await connection.execute(again.values(state="queued", time=now, due=now, attempts=0))).rowcount


async def count(connection: AsyncConnection, scorers: Collection[str], *states: str) -> int:
    return await connection.scalar(select(func.count()).where(_in_state(scorers, *states))) or 0


async def backlog(connection: AsyncConnection, scorer: str) -> Backlog:
    waiting = select(func.count(), func.min(jobs.c.time)).where(_in_state([scorer], "new", "queued"))
    size, oldest = (await connection.execute(waiting)).one()
    return Backlog(size, oldest, await count(connection, [scorer], "failed"))


async def last_failure(connection: AsyncConnection, scorer: str) -> str | None:
    """The reason given for the newest failed score."""
    newest = select(jobs.c.exchange_id).where(_in_state([scorer], "failed")).order_by(jobs.c.time.desc())
    failed = select(scores.c.reason).where(scores.c.exchange_id == newest.limit(1).scalar_subquery())
    failed = failed.where(scores.c.source == "judge", scores.c.status == "failed")
    reason: str | None = await connection.scalar(failed.order_by(func.length(scores.c.reason)).limit(1))
    return reason
