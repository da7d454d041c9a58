"""Decides which incident a new alarm belongs to."""

from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.periods import MINUTE
from llmguard.store import alarms, findings, incidents
from llmguard.store.alarms import Alarm
from llmguard.store.incidents import Incident
from llmguard.text import digest

SAME_START = 2 * MINUTE
RECENT_INCIDENTS = 50  # of the app, among which an accepted one is looked for


def related(one: Alarm, other: Alarm) -> bool:
    """Whether two alarms of an app share a cause or a start."""
    if one.cause.items() & other.cause.items():
        return True
    # A start is known only about as well as the time that it took to notice. Different suspects are
    # evidence of different faults, so they get no such leeway.
    leeway = 0 if one.cause and other.cause else max(one.time - one.since, other.time - other.since)
    return abs(one.since - other.since) <= SAME_START + leeway


async def place(connection: AsyncConnection, alarm: Alarm) -> None:
    """Adds an alarm that was just raised and stored to its incident, or opens one for it."""
    if alarm.kind == "quality":
        await findings.request_search(connection)
        for incident in await _candidates(connection, alarm):
            accepted = _already_accepted(incident, alarm)
            if accepted or incident.announced != "resolved":
                await incidents.join(connection, incident.id, alarm)
                if accepted:
                    # The incident keeps its end, or each such alarm would widen the window for the next.
                    last = max(incident.alarms, key=lambda other: other.ended or 0)
                    ending = {name: getattr(last, name) for name in ("ended", "ending", "accepted_by")}
                    await alarms.put(connection, replace(alarm, **ending))
                return
    await incidents.add(connection, digest("incident", alarm.id)[:8], alarm)


async def _candidates(connection: AsyncConnection, alarm: Alarm) -> list[Incident]:
    found = await incidents.unresolved(connection)
    found += await incidents.recent(connection, RECENT_INCIDENTS, [alarm.app])
    return [
        incident
        for incident in found
        if incident.app == alarm.app and any(related(alarm, other) for other in incident.alarms)
    ]


def _already_accepted(incident: Incident, alarm: Alarm) -> bool:
    """A slow signal may notice a change only after someone has accepted that change."""
    signals = {(other.source, other.signal) for other in incident.alarms}
    return (
        incident.ending == "accepted"
        and alarm.since < (incident.ended or 0)
        and (alarm.source, alarm.signal) not in signals
    )
