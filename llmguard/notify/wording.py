"""A drift alarm as people and programs read it: in the console, the terminal and the webhook."""

from typing import Any

import msgspec

from llmguard import display
from llmguard.score import to_points
from llmguard.store.alarms import Alarm


def change(alarm: Alarm) -> str:
    """From what to what, in the terms in which people see this signal."""
    before, after = _level(alarm, alarm.before), _level(alarm, alarm.after)
    if _is_mean(alarm):
        return f"the mean fell from {before} to {after} of {to_points(1, alarm.scale):g}"
    if _is_rating(alarm):
        return f"positive ratings fell from {before} to {after}"
    return f"{'the rate' if alarm.is_implicit_feedback else 'failures'} rose from {before} to {after}"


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


def timeline(alarm: Alarm) -> str:
    moments = {"since": alarm.since, "raised": alarm.time, alarm.ending: alarm.ended}
    return ", ".join(f"{event} {display.when(time)}" for event, time in moments.items() if event and time)


def as_json(alarm: Alarm) -> dict[str, Any]:
    """The levels are on the alarm's `scale` where it has one, and otherwise from 0 to 1."""
    levels = {"before": alarm.before, "after": alarm.after, "latest": alarm.latest}
    points = {name: to_points(level, alarm.scale) for name, level in levels.items() if level is not None}
    return msgspec.structs.asdict(alarm) | points | {"summary": summary(alarm)}


def path(alarm: Alarm) -> str:
    """Where the console shows the alarm and its worst examples."""
    return f"/alarms/{alarm.id}"


def _is_mean(alarm: Alarm) -> bool:
    return alarm.scale is not None or alarm.graded


def _is_rating(alarm: Alarm) -> bool:
    return alarm.source == "user" and not alarm.is_implicit_feedback


def _level(alarm: Alarm, value: float) -> str:
    if _is_mean(alarm):
        return display.number(to_points(value, alarm.scale), 2)
    return display.percent(value if _is_rating(alarm) else 1 - value, 1)


def _suspects(alarm: Alarm) -> str:
    return " and ".join(f"{kind} {name}" for kind, name in alarm.cause.items())
