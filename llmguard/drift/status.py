"""What the detector knows of each signal, for `status`, the console and the metrics."""

import time
from math import exp, expm1
from typing import Literal

import msgspec
from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import display
from llmguard.config import Settings
from llmguard.config.drift import DriftSettings
from llmguard.drift.baseline import HIGHEST_NULL, LEARNING_SCORES, LOWEST_NULL, Baseline
from llmguard.drift.detector import false_alarms_per_second
from llmguard.drift.monitor import Key, Monitor
from llmguard.drift.variants import STORED_NAMES
from llmguard.notify import wording
from llmguard.periods import DAY, MINUTE
from llmguard.score import to_points
from llmguard.stats.sequential import scores_to_win
from llmguard.store import alarms, drift


class Snapshot(Struct, rename=STORED_NAMES):
    """The part of a monitor that is read outside the detector."""

    key: Key
    baseline: Baseline
    scale: tuple[int, int] | None
    per_day: float
    seen: float


class SignalStatus(Struct):
    source: str
    signal: str
    app: str
    state: Literal["learning", "watching", "alarm"]
    learnt: float  # from 0 to 1
    baseline: float
    detectable: float | None  # the highest mean that today's traffic would reveal as a fall within a day
    summary: str


_decode_snapshot = msgspec.json.Decoder(Snapshot).decode


def encode_snapshot(monitor: Monitor) -> str:
    age = max(monitor.seen - monitor.first_seen, MINUTE)
    per_day = monitor.daily / -expm1(-age / DAY)
    return msgspec.json.encode(
        Snapshot(monitor.key, monitor.whole.copy_baseline(), monitor.scale, per_day, monitor.seen)
    ).decode()


async def latest_snapshots(connection: AsyncConnection) -> dict[tuple[str, str, str], Snapshot]:
    """By source, signal and app, in the version that was last seen."""
    snapshots = sorted(
        map(_decode_snapshot, await drift.snapshots(connection)), key=lambda snapshot: snapshot.seen
    )
    return {(snapshot.key[0], snapshot.key[1], snapshot.key[3]): snapshot for snapshot in snapshots}


async def read(connection: AsyncConnection, settings: Settings) -> list[SignalStatus]:
    snapshots = await latest_snapshots(connection)
    up = {(alarm.source, alarm.signal, alarm.app): alarm for alarm in await alarms.active(connection)}
    watched = []
    for key, snapshot in sorted(snapshots.items(), key=lambda item: item[0]):
        learnt, level = min(snapshot.baseline.count / LEARNING_SCORES, 1), 1 - snapshot.baseline.mean
        if alarm := up.get(key):
            watched.append(
                SignalStatus(
                    *key, "alarm", learnt, level, None, wording.change(alarm) + wording.progress(alarm)
                )
            )
        elif learnt < 1:
            progress = f"learning its baseline: {int(snapshot.baseline.count)} of {LEARNING_SCORES} scores"
            watched.append(SignalStatus(*key, "learning", learnt, level, None, progress))
        else:
            detectable = _detectable(snapshot, len(snapshots), settings.drift)
            watched.append(
                SignalStatus(*key, "watching", 1, level, detectable, _outlook(snapshot, detectable))
            )
    return watched


def _detectable(snapshot: Snapshot, monitors: int, settings: DriftSettings) -> float | None:
    baseline = snapshot.baseline
    per_day = snapshot.per_day * exp(-max(time.time() - snapshot.seen, 0) / DAY)
    if per_day < 1:
        return None
    null = min(max(baseline.mean, LOWEST_NULL), HIGHEST_NULL)
    allowance = false_alarms_per_second(settings, monitors) * DAY / per_day
    # A comparison of two samples is only as sharp as the smaller allows, and the baseline is one of them.
    scores = 1 / (1 / per_day + 1 / max(baseline.count, per_day))
    rise = baseline.smallest_rise(null, settings)
    while null + rise < 1:
        if scores_to_win(null + rise, null, baseline.spread, allowance) <= scores:
            return 1 - null - rise
        rise *= 1.1
    return None


def _outlook(snapshot: Snapshot, detectable: float | None) -> str:
    level, scale = 1 - snapshot.baseline.mean, snapshot.scale
    if scale is None and not snapshot.baseline.graded:
        now = f"fails {display.percent(1 - level, 1)}"
        change = f"a rise to {display.percent(1 - (detectable or 0), 1)}"
    else:
        now = f"averages {display.number(to_points(level, scale), 2)} of {to_points(1, scale):g}"
        change = f"a fall to {display.number(to_points(detectable or 0, scale), 2)}"
    if detectable is None:
        return f"{now}; too few scores to show any change within a day"
    return f"{now}; {change} would show within a day"
