"""The live detector, run over a file of past scores."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from math import inf
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from llmguard import datasets
from llmguard.config.drift import DriftSettings
from llmguard.drift.detector import Detector
from llmguard.errors import LlmguardError
from llmguard.periods import HOUR
from llmguard.quality.buckets import BucketBuilder, ScoreGroup
from llmguard.score import Score, from_points, scale_width
from llmguard.store.alarms import Alarm
from llmguard.text import folded

FIELDS = {
    "time": ("timestamp", "ts", "created_at", "datetime", "date"),
    "signal": ("check", "criterion", "metric", "name"),
    "value": ("score",),
    "session": ("session_id",),
    "app": (),
    "model": (),
    "prompt": ("prompt_version",),
    "weight": (),
    "version": (),
}

Observation = tuple[float, ScoreGroup, int | None]  # time, score, session


class Backtest(NamedTuple):
    scores: int
    alarms: list[Alarm]
    learning: list[str]  # signals that had too few scores to be watched


@lru_cache(maxsize=4_096)
def group_of(
    signal: str,
    value: float,
    app: str = "",
    model: str = "",
    prompt: str = "",
    weight: float = 1.0,
    version: str = "",
    scale: tuple[int, int] | None = None,
) -> ScoreGroup:
    score = Score(signal, "check", "scored", value, None, None, version, scale=scale)
    return ScoreGroup(app or "default", model, prompt, (score,), weight)


def read_history(path: Path, mapping: Mapping[str, str], scale: tuple[int, int] | None) -> list[Observation]:
    """The scores in time order. A row with no value was not scored, and is left out."""
    low, high = scale or (0, 1)
    history: list[Observation] = []
    spellings = Counter[str]()
    for row in datasets.read_rows(path, FIELDS, mapping, required=["time", "signal", "value"]):
        if (value := row.number("value")) is None:
            continue
        time, label, weight = row.time("time"), row.label, row.number("weight")
        if time is None or not (signal := label("signal")):
            raise row.error(f"`{'time' if time is None else 'signal'}` is empty")
        if not low <= value <= high:
            raise row.error(
                f"`value` {value:g} is not from {low} to {high}; give the scale, as in --scale 1 5"
            )
        if weight is None:
            weight = 1.0
        elif not 1e-12 <= weight <= 1e12:
            raise row.error(
                f"`weight` {weight:g} must be from 1e-12 to 1e12: the answers that a score stands for"
            )
        value, app, session = from_points(value, scale), label("app"), label("session")
        group = group_of(signal, value, app, label("model"), label("prompt"), weight, label("version"), scale)
        history.append((time, group, hash((_plain(signal), app, session)) if session else None))
        spellings[signal] += 1
    if not history:
        raise LlmguardError(f"{path} has no scores")
    history.sort(key=itemgetter(0))
    return _in_usual_spelling(history, spellings)


@lru_cache(maxsize=4_096)
def _plain(signal: str) -> str:
    return folded(signal).rstrip(".:")


def _in_usual_spelling(history: list[Observation], spellings: Counter[str]) -> list[Observation]:
    usual = {_plain(signal): signal for signal, _ in reversed(spellings.most_common())}
    if len(usual) == len(spellings):
        return history

    @cache
    def respelt(group: ScoreGroup) -> ScoreGroup:
        (score,) = group.scores
        return replace(group, scores=(replace(score, name=usual[_plain(score.name)]),))

    return [(time, respelt(group), session) for time, group, session in history]


def replay(history: Iterable[Observation], settings: DriftSettings) -> Backtest:
    builder, detector = BucketBuilder(settings.bucket_seconds), Detector(settings)
    alarms: dict[str, Alarm] = {}
    graded: set[str] = set()  # these are treated as the judge's criteria are
    scores, retire_at = 0, 0.0

    def record(found: list[Alarm]) -> None:
        alarms.update((alarm.id, alarm) for alarm in found)

    def detect() -> None:
        bucket = builder.closed.pop()
        record(detector.count_sessions(bucket.start))
        record(detector.feed(bucket))

    for time, group, session in history:
        score = group.scores[0]
        if score.value not in (0, 1) or scale_width(score.scale) > 1:
            graded.add(score.name)
        if session is not None and score.name in graded:
            builder.add_to_session(time, group, session)
        else:
            builder.add(time, group, session)
        scores += 1
        if builder.closed:
            detect()
            if time >= retire_at:
                retire_at = time + HOUR
                record(detector.retire(time))
    builder.close(inf)
    if builder.closed:
        detect()
    record(detector.count_sessions(inf))
    record(list(detector.alarms_up().values()))
    young = [key for key, monitor in detector.monitors.items() if monitor.learning]
    return Backtest(scores, list(alarms.values()), [f"{signal} in {app}" for _, signal, _, app in young])
