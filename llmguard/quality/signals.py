"""Each signal's level now, over time and by version, from the roll-ups and in the units that people see."""

import math
import time
from collections.abc import Iterable, Sequence

from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.calibration import self_tests
from llmguard.periods import DAY, HOUR, MINUTE
from llmguard.score import to_points
from llmguard.stats import estimate
from llmguard.stats.estimate import Estimate, Sums
from llmguard.store import rollups
from llmguard.store.alarms import IMPLICIT_FEEDBACK, Alarm
from llmguard.store.rollups import Wanted

STEPS = (MINUTE, 5 * MINUTE, HOUR, 3 * HOUR, DAY, 3 * DAY)
MOST_POINTS = 60
MOST_VERSIONS = 12
MIN_HEADLINE_SCORES = 20
ENOUGH = {"score": 200, "positive": 200, "failing": 1_000}  # scores, for a level that stands for now


class Signal(Struct):
    """One version of a check, criterion or kind of feedback. Versions are never pooled."""

    source: str
    name: str
    version: str
    # What is estimated: a mean on `scale`, the share of feedback that is positive, or the share that fails.
    measure: str
    scale: tuple[int, int]
    level: Estimate  # over the whole period
    latest: Estimate  # over the last steps, as few as hold enough scores
    latest_since: int
    points: list[tuple[int, Estimate]]  # by the start of each step
    unreliable: str | None = None  # why, if the judge misses most planted faults on this criterion


class Version(Struct):
    app: str
    model: str
    prompt: str
    answers: int
    levels: list[Estimate | None]  # one for each signal, in their order

    def is_suspect_of(self, alarm: Alarm) -> bool:
        names = {"model": self.model, "prompt": self.prompt}
        return alarm.app == self.app and bool(alarm.cause) and alarm.cause.items() <= names.items()

    def has_any(self, places: list[int]) -> bool:
        return any(self.levels[place] for place in places)


class Quality(Struct):
    since: float
    step: int
    signals: list[Signal]  # the newest version of each comes before its older ones
    versions: list[Version]  # the busiest, and those that an alarm names
    versions_left_out: int

    @property
    def failing(self) -> list[Signal]:
        """The signals with any failure, by the number of answers that failed: one of one is not the most."""
        found = [signal for signal in self.signals if signal.measure == "failing" and signal.level.mean]
        return sorted(found, key=lambda signal: signal.level.mean * signal.level.count, reverse=True)

    @property
    def most_failed_check(self) -> Signal | None:
        """Among those that have scored enough answers for a rate to mean something."""
        checks = (signal for signal in self.failing if signal.source == "check")
        return next((check for check in checks if check.level.count >= MIN_HEADLINE_SCORES), None)

    def places(self, signals: list[Signal]) -> list[int]:
        """Where each of these signals is in a version's `levels`."""
        return [self.signals.index(signal) for signal in signals]


def measure_of(source: str, name: str) -> str:
    if source == "user" and name not in IMPLICIT_FEEDBACK:
        return "positive"
    return "score" if source == "judge" else "failing"


def level_of(measure: str, sums: Sums) -> Estimate:
    if measure == "failing":
        effective = sums.w**2 / sums.ww
        found = estimate.wilson(effective * min(sums.failed / sums.w, 1), effective)
    else:
        found = sums.estimate()
    assert found is not None  # a roll-up is never empty
    scale = sums.scale if measure == "score" else None
    mean, least, most = (to_points(value, scale) for value in (found.mean, found.low, found.high))
    return Estimate(mean, least, most, sums.count, found.effective)


def _added(parts: Iterable[Sums]) -> Sums:
    total = Sums()
    for part in parts:
        total.merge(part)
    return total


def _signal(key: tuple[str, ...], line: list[tuple[int, Sums]], step: int) -> Signal:
    source, name, version = key
    measure, total = measure_of(source, name), _added(sums for _, sums in line)
    steps: dict[int, Sums] = {}
    for start, sums in line:
        steps.setdefault(start - start % step, Sums()).merge(sums)
    points = [(start, level_of(measure, sums)) for start, sums in steps.items()]
    scale = total.scale if measure == "score" and total.scale else (0, 1)
    latest = Sums()
    for start in reversed(steps):
        latest.merge(steps[start])
        if latest.count >= ENOUGH[measure]:
            break
    return Signal(
        source,
        name,
        version,
        measure,
        scale,
        level_of(measure, total),
        level_of(measure, latest),
        start,
        points,
    )


async def _signals(connection: AsyncConnection, since: float, app: Wanted) -> tuple[int, list[Signal]]:
    period = time.time() - since
    step = next((step for step in STEPS if period <= step * (MOST_POINTS + 1)), STEPS[-1])
    span = max(span for span in (MINUTE, HOUR, DAY) if span <= step)
    lines = await rollups.over_time(connection, since, points=math.ceil(period / span) + 1, app=app)
    ordered = sorted(lines, key=lambda key: (key[:2], -lines[key][-1][0], -lines[key][0][0]))
    signals, marks = [_signal(key, lines[key], step) for key in ordered], await self_tests.marks(connection)
    for signal in signals:
        signal.unreliable = marks.of_series(signal.name, signal.version)
    return step, signals


async def _versions(
    connection: AsyncConnection, since: float, app: Wanted, signals: list[Signal]
) -> list[Version]:
    by: list[rollups.Field] = ["app", "model", "prompt", "source", "signal", "version"]
    slices: dict[tuple[str, ...], dict[tuple[str, ...], Sums]] = {}
    for key, sums in (await rollups.totals(connection, since, by=by, app=app)).items():
        slices.setdefault(key[:3], {})[key[3:]] = sums
    versions = []
    for key, totals in slices.items():
        found = [totals.get((signal.source, signal.name, signal.version)) for signal in signals]
        levels = [level_of(s.measure, sums) if sums else None for s, sums in zip(signals, found, strict=True)]
        answers = round(max(sums.w for sums in totals.values()))
        versions.append(Version(key[0], key[1], key[2], answers, levels))
    return versions


def _shown(versions: list[Version], alarms: Sequence[Alarm], most: int | None) -> list[Version]:
    busiest = sorted(versions, key=lambda version: version.answers, reverse=True)[:most]
    return [v for v in versions if v in busiest or any(map(v.is_suspect_of, alarms))]


async def read(
    connection: AsyncConnection,
    since: float,
    app: Wanted,
    alarms: Sequence[Alarm] = (),
    most_versions: int | None = MOST_VERSIONS,
) -> Quality:
    """A store that is younger than the period is shown from its first score on, in finer steps."""
    step, signals = await _signals(connection, since, app)
    while signals and (first := min(signal.points[0][0] for signal in signals)) > since + step:
        since = first
        step, signals = await _signals(connection, since, app)
    since = min((signal.points[0][0] for signal in signals), default=since)
    versions = await _versions(connection, since, app, signals)
    shown = _shown(versions, alarms, most_versions)
    return Quality(since, step, signals, shown, len(versions) - len(shown))
