"""The geometry of the charts. Positions are percentages, so that one drawing fits any width."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from llmguard.periods import DAY, HOUR, MINUTE
from llmguard.quality.signals import Signal
from llmguard.stats.estimate import Estimate
from llmguard.store.alarms import Alarm

TIME_TICKS = [
    *(n * MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * HOUR for n in (1, 3, 6, 12)),
    *(n * DAY for n in (1, 2, 7, 14, 30)),
]


class Axis(NamedTuple):
    low: float
    high: float
    step: float

    def at(self, value: float) -> float:
        return round(min(max(100 * (value - self.low) / (self.high - self.low), 0), 100), 2)

    @property
    def ticks(self) -> list[float]:
        first, last = math.ceil(self.low / self.step - 1e-9), math.floor(self.high / self.step + 1e-9)
        return [round(n * self.step, 9) for n in range(first, last + 1)]


class Dot(NamedTuple):
    x: float
    y: float
    top: float
    bottom: float
    start: int
    level: Estimate


class Chart(NamedTuple):
    values: Axis
    times: Axis
    runs: list[list[Dot]]  # a step with no scores breaks the line

    @property
    def time_labels(self) -> Iterator[tuple[float, str]]:
        for tick in self.times.ticks:
            moment = datetime.fromtimestamp(tick, UTC)
            yield self.times.at(tick), f"{moment:%H:%M}" if tick % DAY else f"{moment:%b} {moment.day}"


def value_axis(signal: Signal, levels: Sequence[Estimate], ticks: int = 4, outliers: int = 0) -> Axis:
    """Holds every mean, and every interval but the widest `outliers`, which would flatten the rest."""
    narrow = sorted(levels, key=lambda level: level.low - level.high)[outliers:]
    held = [*(level.mean for level in levels), *(end for level in narrow for end in (level.low, level.high))]
    low, high = min(held), max(held)
    low = 0 if signal.measure == "failing" else low
    rough = max(high - low, 1e-6) / ticks
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    bottom = max(math.floor(low / step) * step, signal.scale[0])
    return Axis(bottom, max(min(math.ceil(high / step) * step, signal.scale[1]), bottom + 1e-6), step)


def shortened(name: str, length: int) -> str:
    """For a label. It keeps both ends, since names often differ only in their last characters."""
    start = length // 3
    return name if len(name) <= length else f"{name[:start]}…{name[start + 1 - length :]}"


def shaded(signal: Signal, alarms: Iterable[Alarm], times: Axis) -> list[tuple[float, float]]:
    """The stretches in which the signal had any alarm up. They never overlap, so the shade stays light."""
    own = (a for a in alarms if (a.kind, a.source, a.signal) == ("quality", signal.source, signal.name))
    stretches: list[tuple[float, float]] = []
    for start, end in sorted((times.at(alarm.since), times.at(alarm.ended or times.high)) for alarm in own):
        if stretches and start <= stretches[-1][1]:
            stretches[-1] = stretches[-1][0], max(stretches[-1][1], end)
        else:
            stretches.append((start, end))
    return stretches


def over_time(signal: Signal, since: float, until: float, step: int, ticks: int) -> Chart:
    levels = [level for _, level in signal.points]
    values = value_axis(signal, levels, ticks=4 if ticks > 4 else 3, outliers=(len(levels) + 6) // 10)
    until = (until // step + 1) * step
    times = Axis(since, until, next((t for t in TIME_TICKS if until - since <= t * ticks), TIME_TICKS[-1]))
    runs: list[list[Dot]] = []
    for start, level in signal.points:
        if not runs or start > runs[-1][-1].start + step:
            runs.append([])
        y, top, bottom = (round(100 - values.at(value), 2) for value in (level.mean, level.high, level.low))
        runs[-1].append(Dot(times.at(start + step / 2), y, top, bottom, start, level))
    return Chart(values, times, runs)
