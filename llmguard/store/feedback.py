"""Users' feedback: the inbox in which it waits for its exchange, and what has been attached."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct, structs
from sqlalchemy import Boolean, Column, Double, Index, Table, Text, delete, func, insert, or_, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.conversation import TASK_SUCCESS
from llmguard.exchange import Exchange
from llmguard.store.exchanges import exchanges, get, scores
from llmguard.store.locks import Lock, hold
from llmguard.store.search import score_names
from llmguard.store.tables import Serial, metadata
from llmguard.store.walk import plan_for_short_queries, unindexed

NAME = "feedback"  # of the Score

inbox = Table(
    "feedback_inbox",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("target", Text, nullable=False),  # our id or the provider's, or an unknown name's pseudonym
    Column("time", Double, nullable=False),  # of its arrival
    Column("value", Double),
    Column("comment", Text),
    Column("waiting", Boolean, nullable=False, default=True),  # False: no replica had the exchange
    Column("name", Text, nullable=False, server_default=NAME),  # of the Score
    Index(None, "waiting", "time"),
)


class Entry(Struct, frozen=True):
    target: str
    time: float
    value: float | None
    comment: str | None
    name: str = NAME


_entry = inbox.c[Entry.__struct_fields__]
_waiting = inbox.c.waiting == True  # noqa: E712 (SQLite uses an index for `=` but not for IS)
_unmatched = inbox.c.waiting == False  # noqa: E712


def _stored_id(target: Any) -> Any:
    """The latest exchange with this id, since some servers use a response id again."""
    named = or_(exchanges.c.id == target, exchanges.c.response_id == target)
    return select(exchanges.c.id).where(named).order_by(exchanges.c.time.desc()).limit(1)


async def exchange_of(connection: AsyncConnection, target: str) -> Exchange | None:
    """By our id or the provider's."""
    found = await connection.scalar(_stored_id(target))
    return await get(connection, found) if found else None


async def add(connection: AsyncConnection, entry: Entry) -> None:
    await connection.execute(insert(inbox), structs.asdict(entry))


async def waiting(connection: AsyncConnection) -> list[tuple[int, str, str | None]]:
    """Each waiting entry's number and target, and its exchange's id if that is stored, the oldest first."""
    query = select(inbox.c.seq, inbox.c.target, _stored_id(inbox.c.target).scalar_subquery()).where(_waiting)
    return sorted((seq, target, found) for seq, target, found in await connection.execute(query))


async def stored_among(connection: AsyncConnection, names: Collection[str]) -> set[str]:
    """Those that are a stored exchange's id, ours or the provider's."""
    columns = exchanges.c["id", "response_id"]
    return {name for c in columns for name in await connection.scalars(select(c).where(c.in_(names)))}


async def retarget(connection: AsyncConnection, ids: dict[str, str]) -> None:
    """Gives the entries that wait under each pseudonym the id that it turned out to mean."""
    await hold(connection, Lock.FEEDBACK_INBOX)
    for hashed, target in ids.items():
        await connection.execute(
            update(inbox).where(_waiting, inbox.c.target == hashed).values(target=target)
        )


async def take(connection: AsyncConnection, numbers: Collection[int]) -> dict[int, Entry]:
    """Remove entries and return those that no other replica took first, the oldest first."""
    await hold(connection, Lock.FEEDBACK_INBOX)
    taking = delete(inbox).where(inbox.c.seq.in_(numbers), _waiting).returning(inbox.c.seq, *_entry)
    return {seq: Entry(*rest) for seq, *rest in sorted(await connection.execute(taking))}


async def give_up(connection: AsyncConnection, before: float) -> list[Entry]:
    """Stop looking for the exchanges of old entries. Each is returned once, to one replica."""
    await hold(connection, Lock.FEEDBACK_INBOX)
    lost = (_waiting, inbox.c.time < before, ~_stored_id(inbox.c.target).correlate(inbox).exists())
    rows = await connection.execute(update(inbox).where(*lost).values(waiting=False).returning(*_entry))
    return [Entry(*row) for row in rows]


async def unmatched(connection: AsyncConnection, limit: int) -> list[Entry]:
    query = select(*_entry).where(_unmatched).order_by(inbox.c.time.desc()).limit(limit)
    return [Entry(*row) for row in await connection.execute(query)]


async def prune(connection: AsyncConnection, before: float, keep: int) -> None:
    """Delete unmatched entries that are too old, and all but the newest `keep`."""
    await hold(connection, Lock.FEEDBACK_INBOX)
    beyond = select(inbox.c.time).where(_unmatched).order_by(inbox.c.time.desc()).offset(keep).limit(1)
    limit = max(before, await connection.scalar(beyond) or before)
    await connection.execute(delete(inbox).where(_unmatched, inbox.c.time <= limit))


async def erase(connection: AsyncConnection, ids: Collection[str] = (), before: float | None = None) -> None:
    """Delete feedback that has no exchange, and so is not reached by erasing one."""
    await hold(connection, Lock.FEEDBACK_INBOX)
    await connection.execute(delete(inbox).where(or_(inbox.c.target.in_(ids), inbox.c.time < (before or 0))))


async def judge_scores(
    connection: AsyncConnection, since: float, most_ratings: int, most_outcomes: int
) -> list[tuple[str, str, str, str, bool, float, int]]:
    """How often the judge gave each score to what users liked lately, and to what they did not:
    the rating's name, criterion, rubric version, judge model, liked, score, count.

    A rating of an answer meets that answer's scores, and a named outcome its conversation's `task_success`.
    """
    await plan_for_short_queries(connection)
    names = (await connection.scalars(score_names("user"))).all()
    found: list[Any] = []
    for name in names:
        rated = (
            select(*scores.c["exchange_id", "name", "passed"])
            .where(scores.c.source == "user", scores.c.name == name)
            .where(scores.c.status == "scored", scores.c.time >= since)
            .order_by(scores.c.time.desc())
            .limit(most_ratings if name == NAME else most_outcomes // len({*names} - {NAME}))
            .subquery()
        )
        judged = [scores.c.source == "judge", scores.c.status == "scored"]
        if name == NAME:
            pairs = rated.join(scores, scores.c.exchange_id == rated.c.exchange_id)
        else:
            call = exchanges.alias()
            pairs = rated.join(call, call.c.id == rated.c.exchange_id)
            pairs = pairs.join(exchanges, exchanges.c.conversation == call.c.conversation).join(
                scores, scores.c.exchange_id == exchanges.c.id
            )
            judged.append(scores.c.name == TASK_SUCCESS)
        group = (rated.c.name, *scores.c["name", "version", "judge"], rated.c.passed, scores.c.value)
        query = select(*group, func.count()).select_from(pairs).where(unindexed(judged)).group_by(*group)
        found += map(tuple, await connection.execute(query))
    return found
