"""What the detector knows of each signal, for `status`, the console and the metrics."""

import time
from math import exp, expm1
from typing import Literal

import msgspec
from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config import Settings
from llmguard.config.drift import DriftSettings
from llmguard.drift.detector import false_alarms_per_second
from llmguard.drift.stream import Key, Stream
from llmguard.drift.track import HIGHEST_NULL, LEARNING_SCORES, LOWEST_NULL, Track
from llmguard.periods import DAY, MINUTE
from llmguard.stats.sequential import scores_to_win
from llmguard.store import alarms, drift


class Brief(Struct):
    """The little of a stream that is read outside the detector."""

    key: Key
    track: Track
    scale: tuple[int, int] | None
    per_day: float
    seen: float


class Watched(Struct):
    source: str
    signal: str
    app: str
    state: Literal["learning", "watching", "alarm"]
    learnt: float  # from 0 to 1
    baseline: float
    detectable: float | None  # the highest mean that today's traffic would reveal as a fall within a day
    summary: str


_decode_brief = msgspec.json.Decoder(Brief).decode


def encode_brief(stream: Stream) -> str:
    age = max(stream.seen - stream.born, MINUTE)
    per_day = stream.daily / -expm1(-age / DAY)
    return msgspec.json.encode(
        Brief(stream.key, stream.whole.heir(), stream.scale, per_day, stream.seen)
    ).decode()


async def latest_briefs(connection: AsyncConnection) -> dict[tuple[str, str, str], Brief]:
    """By source, signal and app, in the version that was last seen."""
    briefs = sorted(map(_decode_brief, await drift.briefs(connection)), key=lambda brief: brief.seen)
    return {(brief.key[0], brief.key[1], brief.key[3]): brief for brief in briefs}


async def read(connection: AsyncConnection, settings: Settings) -> list[Watched]:
    briefs = await latest_briefs(connection)
    up = {(alarm.source, alarm.signal, alarm.app): alarm for alarm in await alarms.active(connection)}
    watched = []
    for key, brief in sorted(briefs.items(), key=lambda item: item[0]):
        learnt, baseline = min(brief.track.count / LEARNING_SCORES, 1), 1 - brief.track.baseline
        if alarm := up.get(key):
            watched.append(Watched(*key, "alarm", learnt, baseline, None, alarm.change))
        elif learnt < 1:
            progress = f"learning its baseline: {int(brief.track.count)} of {LEARNING_SCORES} scores"
            watched.append(Watched(*key, "learning", learnt, baseline, None, progress))
        else:
            detectable = _detectable(brief, len(briefs), settings.drift)
            watched.append(Watched(*key, "watching", 1, baseline, detectable, _outlook(brief, detectable)))
    return watched


def _detectable(brief: Brief, streams: int, settings: DriftSettings) -> float | None:
    track = brief.track
    per_day = brief.per_day * exp(-max(time.time() - brief.seen, 0) / DAY)
    if per_day < 1:
        return None
    null = min(max(track.baseline, LOWEST_NULL), HIGHEST_NULL)
    allowance = false_alarms_per_second(settings, streams) * DAY / per_day
    # A comparison of two samples is only as sharp as the smaller allows, and the baseline is one of them.
    scores = 1 / (1 / per_day + 1 / max(track.count, per_day))
    rise = track.smallest_rise(null, settings)
    while null + rise < 1:
        if scores_to_win(null + rise, null, track.spread, allowance) <= scores:
            return 1 - null - rise
        rise *= 1.1
    return None


def _outlook(brief: Brief, detectable: float | None) -> str:
    baseline = 1 - brief.track.baseline
    if brief.scale is None and not brief.track.graded:
        now, change = f"fails {1 - baseline:.1%}", f"a rise to {1 - (detectable or 0):.1%}"
    else:
        low, high = brief.scale or (0, 1)
        now = f"averages {low + baseline * (high - low):.2f} of {high}"
        change = f"a fall to {low + (detectable or 0) * (high - low):.2f}"
    if detectable is None:
        return f"{now}; too few scores to show any change within a day"
    return f"{now}; {change} would show within a day"
