"""Drift alarms, past and present."""

import time
from hashlib import blake2s
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from sqlalchemy import Column, ColumnElement, Double, Table, Text, exists, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store import exchanges, feedback, state
from llmguard.store.tables import metadata, upsert

LOCK = "drift"  # the state that whoever changes an alarm locks first

Ending = Literal[
    "recovered",
    "accepted",  # someone made the new level the baseline
    "retired",  # the check, rubric or judge changed, or the app's traffic stopped for good
]


def new_id(key: tuple[str, ...], time: float) -> str:
    """The same for the same history, so that backtests can be compared."""
    return blake2s(repr((key, time)).encode(), digest_size=4).hexdigest()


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
    after: float  # kept up to date while the alarm is up
    count: int  # scores behind `after`
    graded: bool = False  # whether scores take values between 0 and 1
    scale: tuple[int, int] | None = None
    cause: dict[str, str] = field(default_factory=dict)  # `model` and `prompt`, where one stands out
    ended: float | None = None
    ending: Ending | None = None

    @property
    def change(self) -> str:
        """From what to what, in the terms in which people see this signal."""
        if self.scale is None and not self.graded:
            if self.source == "user" and not self.of_conduct:
                return f"positive ratings fell from {self.before:.1%} to {self.after:.1%}"
            what = "the rate" if self.of_conduct else "failures"
            return f"{what} rose from {1 - self.before:.1%} to {1 - self.after:.1%}"
        low, high = self.scale or (0, 1)
        before, after = (low + mean * (high - low) for mean in (self.before, self.after))
        return f"the mean fell from {before:.2f} to {after:.2f} of {high}"

    @property
    def summary(self) -> str:
        if self.kind == "mix":
            return f"{self.signal}: {self.change} overall as the harder app {self.app} grew; no app got worse"
        suspects = " and ".join(f"{name} {value}" for name, value in self.cause.items())
        return f"{self.signal} in {self.app}: {self.change}" + (f" with {suspects}" if suspects else "")

    @property
    def timeline(self) -> str:
        moments = {"since": self.since, "raised": self.time, self.ending: self.ended}
        return ", ".join(
            f"{what} {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(when))}"
            for what, when in moments.items()
            if what
        )

    @property
    def of_conduct(self) -> bool:
        """Whether the signal is something that users did, which is counted but is no exchange's score."""
        return self.source == "user" and self.signal != feedback.NAME

    def exported(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self) | {"summary": self.summary}

    @property
    def path(self) -> str:
        """Where the console shows the alarm and its worst examples."""
        return f"/alarms/{self.id}"


alarms = Table(
    "alarms",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("ended", Double, index=True),
    Column("body", Text, nullable=False),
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


async def accept(connection: AsyncConnection, alarm_id: str) -> Alarm | None:
    """Ends an alarm that is up. The detector then learns that signal's baseline afresh."""
    await state.lock(connection, LOCK)
    alarm = await get(connection, alarm_id)
    if alarm is None or alarm.ended is not None:
        return None
    alarm.ended, alarm.ending = time.time(), "accepted"
    await put(connection, alarm)
    return alarm


async def worst_examples(connection: AsyncConnection, alarm: Alarm, limit: int = 5) -> list[str]:
    """The ids of the stored exchanges that scored lowest in the alarm's slice since the change.

    For users' conduct they are the latest that failed in any way.
    """
    stored, scores = exchanges.exchanges.c, exchanges.scores.c
    in_slice = (
        select(stored.id)
        .where(stored.app == alarm.app, *(stored[name] == value for name, value in alarm.cause.items()))
        .where(stored.time >= alarm.since, stored.time <= (alarm.ended or alarm.time + 3_600))
    )
    if alarm.of_conduct:
        worst = in_slice.where(exists().where(scores.exchange_id == stored.id, scores.passed.is_(False)))
    else:
        low = (scores.source == alarm.source, scores.name == alarm.signal, scores.value < alarm.before)
        worst = in_slice.join(exchanges.scores).where(*low).order_by(scores.value)
    return list(await connection.scalars(worst.order_by(stored.time.desc()).limit(limit)))
