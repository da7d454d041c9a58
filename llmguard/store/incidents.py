"""Incidents: the alarms of one app that share a cause or a start."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct
from sqlalchemy import Column, ColumnElement, Double, Table, Text, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.stats.sequential import divergence
from llmguard.store import alarms, state
from llmguard.store.alarms import Alarm, Ending
from llmguard.store.tables import metadata

Announced = Literal["nothing", "firing", "resolved"]


class Incident(Struct, kw_only=True):
    """It is open while any of its alarms is up. A `mix` note is filed as one that was never open."""

    id: str
    app: str
    time: float  # when its first alarm was raised
    alarms: list[Alarm]  # those that are up come first, and then the strongest
    announced: Announced = "nothing"  # what its latest message said
    lead: str = ""  # the alarm that its messages are about: the strongest when the first was written

    @property
    def strongest(self) -> Alarm:
        return self.alarms[0]

    @property
    def is_note(self) -> bool:
        return self.strongest.kind == "mix"

    @property
    def since(self) -> float:
        return min(alarm.since for alarm in self.alarms)

    @property
    def ended(self) -> float | None:
        ends = [alarm.ended for alarm in self.alarms if alarm.ended is not None]
        return max(ends) if len(ends) == len(self.alarms) else None

    @property
    def ending(self) -> Ending | None:
        return next(alarm.ending for alarm in self.alarms if alarm.ended == self.ended)

    @property
    def cause(self) -> dict[str, str]:
        """The suspects of the strongest alarm that has any."""
        return next((alarm.cause for alarm in self.alarms if alarm.cause), {})


incidents = Table(
    "incidents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("app", Text, nullable=False),
    Column("time", Double, nullable=False, index=True),
    Column("announced", Text, nullable=False, index=True),
    Column("lead", Text, nullable=False),
)

_members = alarms.alarms.c
_decode = msgspec.json.Decoder(Alarm).decode


def _rank(alarm: Alarm) -> tuple[bool, float]:
    """An alarm is as strong as the evidence of its fall. That puts rates and means on one scale."""
    before, after = (min(max(1 - level, 0.001), 0.999) for level in (alarm.before, alarm.after))
    return alarm.ended is not None, -alarm.count * divergence(after, before)


async def add(connection: AsyncConnection, incident_id: str, first: Alarm) -> None:
    announced = "resolved" if first.kind == "mix" else "nothing"
    row = {"id": incident_id, "app": first.app, "time": first.time, "announced": announced, "lead": ""}
    await connection.execute(incidents.insert().values(row))
    await join(connection, incident_id, first)


async def join(connection: AsyncConnection, incident_id: str, alarm: Alarm) -> None:
    await connection.execute(
        alarms.alarms.update().where(_members.id == alarm.id).values(incident=incident_id)
    )


async def save_announced(connection: AsyncConnection, incident: Incident) -> None:
    same = incidents.update().where(incidents.c.id == incident.id)
    await connection.execute(same.values(announced=incident.announced, lead=incident.lead))


async def _find(
    connection: AsyncConnection, *where: ColumnElement[bool], limit: int | None = None
) -> list[Incident]:
    """Newest first."""
    page = select(incidents).where(*where).order_by(incidents.c.time.desc(), incidents.c.id.desc())
    chosen = page.limit(limit).subquery()
    rows = select(chosen, _members.body).join(alarms.alarms, _members.incident == chosen.c.id)
    found: dict[str, Incident] = {}
    for row in await connection.execute(rows.order_by(chosen.c.time.desc(), chosen.c.id.desc(), _members.id)):
        if row.id not in found:
            found[row.id] = Incident(
                id=row.id, app=row.app, time=row.time, alarms=[], announced=row.announced, lead=row.lead
            )
        found[row.id].alarms.append(_decode(row.body))
    for incident in found.values():
        incident.alarms.sort(key=_rank)
    return list(found.values())


def _with_alarm(*where: ColumnElement[bool]) -> ColumnElement[bool]:
    return incidents.c.id.in_(select(_members.incident).where(*where))


async def get(connection: AsyncConnection, any_id: str) -> Incident | None:
    """By its own id, or by that of one of its alarms."""
    found = await _find(connection, (incidents.c.id == any_id) | _with_alarm(_members.id == any_id))
    return next(iter(found), None)


async def active(connection: AsyncConnection) -> list[Incident]:
    return await _find(connection, _with_alarm(_members.ended.is_(None)))


async def unresolved(connection: AsyncConnection) -> list[Incident]:
    """Those with a message still to come."""
    return await _find(connection, incidents.c.announced.in_(("nothing", "firing")))


async def since(connection: AsyncConnection, start: float) -> list[Incident]:
    """Those that were open at any time from `start` on."""
    return await _find(connection, _with_alarm(_members.ended.is_(None) | (_members.ended >= start)))


async def recent(
    connection: AsyncConnection,
    limit: int | None,
    apps: Sequence[str] | None = None,
    before: Incident | None = None,
) -> list[Incident]:
    where: list[ColumnElement[bool]] = [] if apps is None else [incidents.c.app.in_(apps)]
    if before:
        where.append(tuple_(incidents.c.time, incidents.c.id) < (before.time, before.id))
    return await _find(connection, *where, limit=limit)


async def apps(connection: AsyncConnection) -> Sequence[str]:
    return (await connection.scalars(select(incidents.c.app).distinct().order_by(incidents.c.app))).all()


async def accept(connection: AsyncConnection, any_id: str, by: str = "") -> list[Alarm]:
    """Ends an incident's alarms that are up, or the one alarm that has this id, and returns them."""
    await state.lock(connection, alarms.LOCK)
    named = select(_members.id).where((_members.incident == any_id) | (_members.id == any_id))
    ids = (await connection.scalars(named)).all()
    return [alarm for alarm_id in ids if (alarm := await alarms.accept(connection, alarm_id, by))]
