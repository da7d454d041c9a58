"""Drift alarms, past and present."""

import time
from typing import Literal

import msgspec
from msgspec import Struct, field
from sqlalchemy import Column, ColumnElement, Double, Table, Text, exists, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store import exchanges, state
from llmguard.store.tables import metadata, upsert
from llmguard.store.walk import unindexed

LOCK = "drift"  # the state that whoever changes an alarm locks first
IMPLICIT_FEEDBACK = ("regeneration", "abandonment")
SEARCHED_FOR_EXAMPLES = 3_000

Ending = Literal[
    "recovered",
    "accepted",  # someone made the new level the baseline
    "retired",  # the check, rubric or judge changed, or the app's traffic stopped for good
]


class Alarm(Struct, kw_only=True):
    """A `quality` alarm is up until it has `ended`. A `mix` alarm is a note: it ends as it is raised."""

    id: str
    kind: Literal["quality", "mix"]
    source: str
    signal: str
    version: str
    app: str  # for `mix`, the harder app that grew
    time: float  # when it was raised
    since: float  # when the change most likely began
    before: float  # the mean, from 0 to 1
    after: float  # the mean of every score in its slice from `since` until now, or until it ended
    count: int  # scores behind `after`
    graded: bool = False  # whether scores take values between 0 and 1
    scale: tuple[int, int] | None = None
    cause: dict[str, str] = field(default_factory=dict)  # `model` and `prompt`, where one stands out
    suspect_left: float | None = None  # when the model or prompt in `cause` was last seen, if it has gone
    latest: float | None = None  # the mean of the latest scores, if they suggest a recovery
    latest_count: int = 0
    ended: float | None = None
    ending: Ending | None = None
    accepted_by: str = ""

    @property
    def is_implicit_feedback(self) -> bool:
        """Whether the signal is something that users did, such as regenerating, rather than a rating."""
        return self.source == "user" and self.signal in IMPLICIT_FEEDBACK


alarms = Table(
    "alarms",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("ended", Double, index=True),
    Column("body", Text, nullable=False),
    Column("incident", Text, index=True),
)

_decode = msgspec.json.Decoder(Alarm).decode


async def put(connection: AsyncConnection, alarm: Alarm) -> None:
    row = {"time": alarm.time, "ended": alarm.ended, "body": msgspec.json.encode(alarm).decode()}
    insert = upsert(connection, alarms).values(id=alarm.id, **row)
    await connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=row))


async def _find(
    connection: AsyncConnection, *where: ColumnElement[bool], limit: int | None = None
) -> list[Alarm]:
    newest = select(alarms.c.body).where(*where).order_by(alarms.c.time.desc(), alarms.c.id).limit(limit)
    return [_decode(body) for body in await connection.scalars(newest)]


async def get(connection: AsyncConnection, alarm_id: str) -> Alarm | None:
    return next(iter(await _find(connection, alarms.c.id == alarm_id)), None)


async def active(connection: AsyncConnection) -> list[Alarm]:
    """The alarms that are up, newest first."""
    return await _find(connection, alarms.c.ended.is_(None))


async def recent(connection: AsyncConnection, limit: int = 50) -> list[Alarm]:
    """Alarms of either kind, up or ended, newest first."""
    return await _find(connection, limit=limit)


async def accept(connection: AsyncConnection, alarm_id: str, by: str = "") -> Alarm | None:
    """Ends an alarm that is up. The detector then learns that signal's baseline afresh."""
    await state.lock(connection, LOCK)
    alarm = await get(connection, alarm_id)
    if alarm is None or alarm.ended is not None:
        return None
    alarm.ended, alarm.ending, alarm.accepted_by = time.time(), "accepted", by
    await put(connection, alarm)
    return alarm


async def worst_examples(connection: AsyncConnection, alarm: Alarm, limit: int = 5) -> list[str]:
    """The ids of those that scored lowest, among the latest stored in the alarm's slice since the change.

    Implicit feedback is no exchange's score, so for that they are the latest that failed in any way.
    """
    stored, scores = exchanges.exchanges.c, exchanges.scores.c
    suspected = unindexed([stored[name] == value for name, value in alarm.cause.items()])
    latest = (
        select(stored.id, stored.time)
        .where(stored.app == alarm.app, suspected)
        .where(stored.time >= alarm.since, stored.time <= (alarm.ended or alarm.time + 3_600))
        .order_by(stored.time.desc())
        .limit(SEARCHED_FOR_EXAMPLES)
        .subquery()
        .c
    )
    worst, own = select(latest.id), scores.exchange_id == latest.id
    if alarm.is_implicit_feedback:
        worst = worst.where(exists().where(own, scores.passed.is_(False)))
    else:
        low = [scores.source == alarm.source, scores.name == alarm.signal, scores.value < alarm.before]
        worst = worst.where(own, unindexed(low)).order_by(scores.value)
    return list(await connection.scalars(worst.order_by(latest.time.desc()).limit(limit)))
