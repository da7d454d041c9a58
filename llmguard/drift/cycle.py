"""How much worse than its baseline a signal usually is at this time of day, and on this day of the week."""

from math import sqrt
from statistics import median, median_low
from typing import NamedTuple

from msgspec import Struct, field

from llmguard.config.drift import DriftSettings
from llmguard.drift.baseline import LEARNING_SCORES, Baseline, Totals, clamped
from llmguard.drift.weekly import DAY_PARTS, HardDays, History, find_hard_days
from llmguard.periods import DAY

DAYS = 7  # that the daily shape is learnt from
PARTS_KEPT = 26 * DAY_PARTS  # three weekends, with the days around them
ERRORS = 2.5  # standard errors in an estimate's margin
WIDEST_SWING = 1.2  # smallest rises either side of the middle: any more is a fall, however often it recurs


class Day(NamedTuple):
    """The 24 hours that began at this time on an earlier day, so that part 0 matches the present."""

    ago: int  # in parts
    middle: float  # the median of its parts' mean losses
    parts: dict[int, tuple[float, float]]  # each one's scores, and its mean loss less the middle


class Shape(NamedTuple):
    excess: dict[int, float]  # of each part over the middle, on most days
    peak: float  # the worst part's excess is surely this high,
    trough: float  # and the best part's this low

    @property
    def swing(self) -> float:
        return max(self.peak, (self.peak - self.trough) / 2)


class Cycle(Struct, gc=False):
    """Learns from all scores, since those that come while an alarm is up are the peak that it must learn.

    Each day is measured from its own middle, so a fall that lasts is no part of the shape.
    """

    part: int = 0  # the present one, counted from the epoch
    totals: list[Totals] = field(default_factory=list)  # of each part, from the present one back
    age: int = 0  # parts since the baseline began
    ceiling: float = 1.0  # the days' middle never rises above this, as with a baseline
    lift: float = 0.0  # what is usual now, in smallest rises above the baseline
    hard_days: HardDays | None = None
    discount: float = 1.0  # what losses are multiplied by now, which is less than 1 on the hard days

    def step(
        self, count: float, loss: float, now: float, baseline: Baseline, settings: DriftSettings
    ) -> None:
        part = int(now * DAY_PARTS // DAY)
        if not self.totals:
            self.part, self.totals = part, [(0.0, 0.0)]
        elif part > self.part:
            passed = min(part - self.part, PARTS_KEPT)
            self.totals = ([(0.0, 0.0)] * passed + self.totals)[:PARTS_KEPT]
            search = self._search_is_due(part)
            self.part, self.age = part, self.age + passed
            self.discount = self._weekly_discount(search, baseline, settings)
            self.lift = self._daily_lift(baseline, settings)
        self.totals[0] = self.totals[0][0] + count, self.totals[0][1] + loss

    def relearn(self) -> None:
        """Keeps the daily and weekly shapes. Otherwise, accepting each alarm would stop all learning."""
        self.age, self.ceiling, self.lift, self.discount = 0, 1.0, 0.0, 1.0

    def _search_is_due(self, part: int) -> bool:
        """Daily, but not during the hard days: on a Sunday, Saturday alone would have the most evidence."""
        new_day, hard = part // DAY_PARTS > self.part // DAY_PARTS, self.hard_days
        return new_day if hard is None else not hard.covers(part) and (new_day or hard.covers(self.part))

    def _weekly_discount(self, search: bool, baseline: Baseline, settings: DriftSettings) -> float:
        if baseline.count < LEARNING_SCORES:
            return 1.0
        history = History(self.part - len(self.totals) + 1, self.totals[:0:-1])
        if search:
            self.hard_days = find_hard_days(history, baseline, settings)
        return self.hard_days.discount(self.part, history, baseline, settings) if self.hard_days else 1.0

    def _daily_lift(self, baseline: Baseline, settings: DriftSettings) -> float:
        # Two hours of light traffic say little, so each part is pooled with its neighbours.
        days, spread, mean = self._days(width=3), baseline.spread, clamped(baseline.mean)
        middle = self._anchor([day for day in days if day.ago <= self.age], mean, spread)
        shape = _shape(days, spread)
        if 0 not in shape.excess or shape.peak <= shape.trough:
            return 0.0
        # Wide pools make a short, deep fall look mild, but it has no trough to match its peak.
        narrow = _shape(self._days(width=2), spread).excess.values()
        asymmetry = max(narrow, default=0) + min(narrow, default=0)
        smallest_usual = baseline.smallest_rise(median(day.middle for day in days), settings)
        if asymmetry > smallest_usual or shape.swing > WIDEST_SWING * smallest_usual:
            return 0.0
        # A baseline that missed some hours, as under the first days' alarms, is off by up to the swing.
        smallest, excess = baseline.smallest_rise(middle, settings), shape.excess
        bias = max(min(max(excess.values()), -min(excess.values()), smallest), 0)
        usual = min(max(middle - mean, -bias), bias) + min(excess[0], smallest)
        return max(usual, 0) / baseline.smallest_rise(mean, settings)

    def _days(self, width: int) -> list[Day]:
        days = []
        for ago in range(DAY_PARTS, min(len(self.totals), DAYS * DAY_PARTS + 1), DAY_PARTS):
            means = {}
            for part in range(DAY_PARTS):
                near = self.totals[ago - part - 1 :][:width]
                if (count := sum(count for count, _ in near)) >= 1:
                    means[part] = count, sum(loss for _, loss in near) / count
            if means:
                middle = median(mean for _, mean in means.values())
                parts = {part: (count, mean - middle) for part, (count, mean) in means.items()}
                days.append(Day(ago, middle, parts))
        return days

    def _anchor(self, days: list[Day], baseline: float, spread: float) -> float:
        """The days' middle, which like a baseline can worsen only within its margin of error."""
        if not days:
            return baseline
        middle = median(day.middle for day in days)
        scores = sum(count for day in days for count, _ in day.parts.values()) / 3  # each is in three pools
        self.ceiling = min(self.ceiling, middle + 3 / scores + _margin(middle, spread, scores))
        return min(middle, self.ceiling)


def _shape(days: list[Day], spread: float) -> Shape:
    """The lower median needs most days to agree, so one bad afternoon teaches nothing."""
    excess, lows, highs = {}, [], []
    for part in range(DAY_PARTS):
        seen = [day.parts[part] for day in days if part in day.parts]
        if len(seen) > 1:
            excess[part] = median_low(own for _, own in seen)
            scores = len(seen) * median(count for count, _ in seen)
            margin = _margin(median(day.middle for day in days), spread, scores)
            lows.append(excess[part] - margin)
            highs.append(excess[part] + margin)
    return Shape(excess, max(lows, default=0), min(highs, default=0))


def _margin(mean: float, spread: float, scores: float) -> float:
    mean = clamped(mean)
    return ERRORS * sqrt(spread * mean * (1 - mean) / scores)
