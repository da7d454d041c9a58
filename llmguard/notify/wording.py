"""Alarms and incidents as people and programs read them: in the console, the terminal and messages."""

from typing import Any

import msgspec

from llmguard import display
from llmguard.score import to_points
from llmguard.store import feedback
from llmguard.store.alarms import Alarm
from llmguard.store.incidents import Incident

_ENDINGS = {
    "recovered": "it has recovered",
    "accepted": "someone accepted the new level",
    "retired": "the signal is no longer scored",
}


def change(alarm: Alarm) -> str:
    """From what to what, in the terms in which people see this signal."""
    before, after = _level(alarm, alarm.before), _level(alarm, alarm.after)
    if _is_mean(alarm):
        return f"the mean fell from {before} to {after} of {to_points(1, alarm.scale):g}"
    if _is_rating(alarm):
        what = "positive ratings" if alarm.signal == feedback.NAME else "successes"
        return f"{what} fell from {before} to {after}"
    what = "the rate" if alarm.is_implicit_feedback else "errors" if _is_tool(alarm) else "failures"
    return f"{what} rose from {before} to {after}"


def progress(alarm: Alarm) -> str:
    """The signs of recovery, as clauses to add to a sentence. It is empty if there are none."""
    text = ""
    if alarm.suspect_left is not None:
        text += f"; {_suspects(alarm)} {'have' if len(alarm.cause) > 1 else 'has'} left the traffic"
    if alarm.latest is not None:
        text += f"; the latest {alarm.latest_count:,} scores are at {_level(alarm, alarm.latest)}"
    return text


def summary(alarm: Alarm) -> str:
    if alarm.kind == "mix":
        return f"{alarm.signal}: {change(alarm)} overall as the harder app {alarm.app} grew; no app got worse"
    suspects = f" with {_suspects(alarm)}" if alarm.cause else ""
    return f"{alarm.signal} in {alarm.app}: {change(alarm)}{suspects}{progress(alarm)}"


def timeline(of: Alarm | Incident) -> str:
    moments = {"since": of.since, "raised": of.time, of.ending: of.ended}
    return ", ".join(f"{event} {display.when(time)}" for event, time in moments.items() if event and time)


def as_json(alarm: Alarm) -> dict[str, Any]:
    """The levels are on the alarm's `scale` where it has one, and otherwise from 0 to 1."""
    levels = {"before": alarm.before, "after": alarm.after, "latest": alarm.latest}
    points = {name: to_points(level, alarm.scale) for name, level in levels.items() if level is not None}
    return msgspec.structs.asdict(alarm) | points | {"summary": summary(alarm)}


def path(alarm: Alarm) -> str:
    """Where the console shows the alarm and its worst examples."""
    return f"/alarms/{alarm.id}"


def headline(incident: Incident) -> str:
    """One sentence: where, how bad, the likely cause, and what to do."""
    alarm = incident.strongest
    if incident.is_note:
        return f"{summary(alarm)}."
    more = display.count(len(incident.alarms) - 1, "more signal")
    fall = f"{alarm.signal}: {change(alarm)}" + (f", and {more} fell" if incident.alarms[1:] else "")
    suspects = f" with {_suspects(incident)}" if incident.cause else ""
    return f"{incident.app} got worse{suspects} ({fall}); {_next_step(incident)}."


def advice(incident: Incident) -> str:
    step = _next_step(incident)
    return f"{step[0].upper()}{step[1:]}."


def incident_json(incident: Incident) -> dict[str, Any]:
    fields = ("id", "app", "since", "time", "ended", "ending", "cause")
    return {name: getattr(incident, name) for name in fields} | {
        "kind": incident.strongest.kind,
        "headline": headline(incident),
        "alarms": [as_json(alarm) for alarm in incident.alarms],
    }


def incident_path(incident: Incident) -> str:
    return f"/incidents/{incident.id}"


def _next_step(incident: Incident) -> str:
    if incident.ending:
        return _ENDINGS[incident.ending]
    blamed = [alarm for alarm in incident.alarms if alarm.cause and alarm.ended is None]
    if blamed and all(alarm.suspect_left is not None for alarm in blamed):
        return "the suspect has left the traffic, so wait for the scores to confirm the recovery"
    if incident.cause:
        return f"go back to the previous {' and '.join(incident.cause)}, or accept the change if it was meant"
    if _is_tool(incident.strongest):
        return "check the service behind that tool"
    return "no model or prompt explains it, so check what changed in its data, tools or users' requests"


def _is_mean(alarm: Alarm) -> bool:
    return alarm.scale is not None or alarm.graded


def _is_tool(alarm: Alarm) -> bool:
    return alarm.source == "check" and alarm.signal.startswith("tool:")


def _is_rating(alarm: Alarm) -> bool:
    return alarm.source == "user" and not alarm.is_implicit_feedback


def _level(alarm: Alarm, value: float) -> str:
    if _is_mean(alarm):
        return display.number(to_points(value, alarm.scale), 2)
    return display.percent(value if _is_rating(alarm) else 1 - value, 1)


def _suspects(of: Alarm | Incident) -> str:
    return " and ".join(f"{kind} {name}" for kind, name in of.cause.items())
