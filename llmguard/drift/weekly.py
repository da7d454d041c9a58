"""Finds the days that are harder every week, such as weekends, whichever days and time zone those are."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median, median_low
from typing import NamedTuple

from msgspec import Struct

from llmguard.config.drift import DriftSettings
from llmguard.drift.baseline import Baseline, Totals, clamped
from llmguard.stats.sequential import divergence

DAY_PARTS = 12
WEEK_PARTS = 7 * DAY_PARTS
LENGTHS = (1, 2, 3, 5)  # in days. Whole days, so that a daily cycle cancels out.
MIN_LOSS = 10  # in the whole history, before a search is worth its time
MIN_EVIDENCE = 5.0  # nats
MIN_RISE, MAX_RISE = 0.25, 10  # in smallest rises. Any more is an outage, however regular.
MIN_TRAFFIC = 0.2  # of the busiest week's, for a week to have a say
MAX_EXTENSION = DAY_PARTS // 2


class History(NamedTuple):
    """Scores and losses by part of the day."""

    first: int  # the number of the oldest part, counted from the epoch
    totals: Sequence[Totals]  # oldest first

    def between(self, start: int, end: int) -> Totals:
        return _added(self.totals[max(start - self.first, 0) : max(end - self.first, 0)])

    def every_week(self, part: int) -> Totals:
        return _added(self.totals[(part - self.first) % WEEK_PARTS :: WEEK_PARTS])


class HardDays(Struct, gc=False):
    start: int  # a part of the week
    parts: int
    ratio: float  # of their mean loss to that of the other days
    other_days: float  # the mean loss of the other days, lately

    def covers(self, part: int) -> bool:
        return (part - self.start) % WEEK_PARTS < self.parts

    def discount(self, part: int, history: History, baseline: Baseline, settings: DriftSettings) -> float:
        """What to multiply this part's losses by, so that what is usual for it matches the baseline."""
        if not self.covers(part):
            return 1.0
        elapsed = (part - self.start) % WEEK_PARTS
        count, loss = history.between(part - elapsed - DAY_PARTS, part - elapsed)
        usual, mean = self.ratio * max(self.other_days, loss / count if count else 0), baseline.mean
        # Where most of the week is hard, the baseline is usually close to those days already.
        if self.parts > WEEK_PARTS * 0.6 and usual < mean + baseline.smallest_rise(mean, settings) / 2:
            return 1.0
        return min(max(mean / usual, 1 / self.ratio), 1.0)


class _Week(NamedTuple):
    scores: float  # the effective number, which the smaller side of the comparison limits
    ratio: float
    other_days: float


def find_hard_days(history: History, baseline: Baseline, settings: DriftSettings) -> HardDays | None:
    """The stretch of the week with the most evidence of being worse than the days around it."""
    end = history.first + len(history.totals)
    if len(history.totals) <= WEEK_PARTS or _added(history.totals)[1] < MIN_LOSS:
        return None
    days = {
        start: history.between(start, start + DAY_PARTS) for start in range(history.first - DAY_PARTS, end)
    }
    candidates = []
    for length in LENGTHS:
        parts = length * DAY_PARTS
        for start in range(history.first - parts, history.first - parts + WEEK_PARTS):
            weeks = list(_weeks(days, range(start, end - parts + 1, WEEK_PARTS), length))
            busiest = max((week.scores for week in weeks), default=0)
            weeks = [week for week in weeks if week.scores >= MIN_TRAFFIC * busiest]
            if len(weeks) < 2:
                continue
            # The lower median needs most weeks to agree, so one bad weekend teaches nothing.
            ratio, level = median_low(week.ratio for week in weeks), weeks[-1].other_days
            rise = (ratio - 1) * level / baseline.smallest_rise(level, settings)
            if rise >= MIN_RISE:
                evidence = sum(week.scores for week in weeks) * divergence(ratio * level, level)
                candidates.append((evidence, rise, HardDays(start % WEEK_PARTS, parts, ratio, level)))
    for evidence, rise, candidate in sorted(candidates, key=lambda found: -found[0]):
        if evidence / baseline.spread < MIN_EVIDENCE:
            break
        if hard := _fitted(candidate, history):
            return hard if rise <= MAX_RISE else None
    return None


def _weeks(days: dict[int, Totals], starts: Iterable[int], length: int) -> Iterator[_Week]:
    """Compares each stretch with the days on both sides, so that a trend or a lasting fall is no pattern."""
    for start in starts:
        around = [days.get(start + n * DAY_PARTS, (0.0, 0.0)) for n in range(length - 7, 7)]
        count, loss = _added(around[7 - length : 7])
        others = [day for day in around[: 7 - length] + around[7:] if day[0]]
        if len(others) >= 4:  # an incident on another day must not hide the pattern
            others = sorted(others, key=lambda day: day[1] / day[0])[1:-1]
        if count and others:
            level = _mean(others)
            yield _Week(1 / (1 / count + 1 / _added(others)[0]), loss / count / level, level)


def _fitted(hard: HardDays, history: History) -> HardDays | None:
    """With its ends moved out to cover every hard hour, or None if only a few of its hours are hard."""
    week = [history.every_week(hard.start + n) for n in range(WEEK_PARTS)]
    ratios = {}  # of each part to the same hours of the other days
    for n, (count, loss) in enumerate(week):
        same_hours = week[hard.parts + n % DAY_PARTS :: DAY_PARTS]
        if count and _added(same_hours)[0]:
            ratios[n] = loss / count / _mean(same_hours)
    inside = [ratio for n, ratio in ratios.items() if n < hard.parts]
    if inside and median(inside) < (1 + hard.ratio) / 2:
        return None

    def extension(parts: range) -> int:
        """One part more than looks hard, since local midnight can fall inside a part."""
        raised = 1 + (hard.ratio - 1) / 3
        return 1 + next((n for n, part in enumerate(parts) if ratios.get(part, 0) < raised), len(parts))

    before = extension(range(WEEK_PARTS - 1, WEEK_PARTS - 1 - MAX_EXTENSION, -1))
    after = extension(range(hard.parts, hard.parts + MAX_EXTENSION))
    return HardDays(hard.start - before, hard.parts + before + after, hard.ratio, hard.other_days)


def _added(totals: Sequence[Totals]) -> Totals:
    return sum(count for count, _ in totals), sum(loss for _, loss in totals)


def _mean(totals: Sequence[Totals]) -> float:
    count, loss = _added(totals)
    return clamped(loss / count)
