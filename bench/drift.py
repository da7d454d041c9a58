"""False alarms and delays of the drift detector on simulated histories whose truth is known.

python -m bench.drift [--runs N] [--seed N] [--only steady|cycles|weekends]
"""

import argparse
import math
import random
import statistics
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from llmguard.config.drift import DriftSettings
from llmguard.drift.backtest import Observation, group_of, replay
from llmguard.drift.detector import Detector
from llmguard.quality.buckets import Bucket, GroupCount, cells_of
from llmguard.store.alarms import Alarm

START, DAY = 1.8e9, 86_400
FAILS = 0.02
VERDICTS = (0.03, 0.05, 0.12, 0.35, 0.45)  # shares of the judge's scores from 1 to 5

Curve = Callable[[float], float]  # of days since the start


def arrivals(rng: random.Random, days: float, per_second: Curve) -> Iterator[tuple[float, float]]:
    """Each request's time, and its day."""
    day = 0.0
    while (day := day + rng.expovariate(per_second(day)) / DAY) < days:
        yield START + day * DAY, day


def checks(
    rng: random.Random,
    days: float,
    fails: Curve = lambda _: FAILS,
    per_second: Curve = lambda _: 0.1,
    signals: int = 1,
) -> Iterator[Observation]:
    """Only the first signal follows `fails`; the others keep their own steady rates."""
    for time, day in arrivals(rng, days, per_second):
        for n in range(signals):
            rate = 0.002 * n if n else fails(day)
            yield time, group_of(f"check{n}", float(rng.random() >= rate)), None


def step(at: float, factor: float) -> Curve:
    return lambda day: FAILS * (factor if day >= at else 1)


def daily(mean: float, swing: float) -> Curve:
    return lambda day: mean * (1 - swing * math.cos(2 * math.pi * day))


def ramp(start: float, days_to_double: float) -> Curve:
    return lambda day: FAILS * (1 + max(day - start, 0) / days_to_double)


def spike(rng: random.Random, days: float, weighted: bool = True) -> Iterator[Observation]:
    """Every answer that fails a check is judged, and a steady number of the rest, through a tenfold spike.

    Failures score badly, so during the spike the judged sample looks far worse than the traffic is.
    """
    for time, day in arrivals(rng, days, lambda day: 1.0 if days / 2 <= day < days / 2 + 0.1 else 0.1):
        failed = rng.random() < FAILS
        chance = 1.0 if failed else 0.02 if days / 2 <= day < days / 2 + 0.1 else 0.2
        if rng.random() < chance:
            (level,) = rng.choices(range(5), VERDICTS[::-1] if failed else VERDICTS)
            yield time, group_of("relevance", level / 4, weight=1 / chance if weighted else 1.0), None


def moody_sessions(rng: random.Random, days: float) -> Iterator[Observation]:
    """Conversations of up to eight turns, in which every turn fails if one does."""
    for session, (time, _) in enumerate(arrivals(rng, days, lambda _: 0.03)):
        group = group_of("check0", float(rng.random() >= FAILS))
        for turn in range(rng.randint(1, 8)):
            yield time + turn * 1e-3, group, session


def alarms_in(history: Iterator[Observation]) -> list[Alarm]:
    return [alarm for alarm in replay(history, DriftSettings()).alarms if alarm.kind == "quality"]


Scenario = Callable[[random.Random, float], Iterator[Observation]]

# Each with its length in days.
QUIET: dict[str, tuple[float, Scenario]] = {
    "one signal": (5, checks),
    "20 signals": (2, lambda rng, days: checks(rng, days, per_second=lambda _: 0.03, signals=20)),
    "100 times the traffic": (0.3, lambda rng, days: checks(rng, days, per_second=lambda _: 10)),
    "the same, a fifth more failures": (
        0.3,
        lambda rng, days: checks(rng, days, step(0.1, 1.2), lambda _: 10),
    ),
    "daily cycle of traffic and failures": (
        5,
        lambda rng, d: checks(rng, d, daily(FAILS, 0.15), daily(0.1, 0.9)),
    ),
    "tenfold spike": (4, spike),
    "turns that fail together": (5, moody_sessions),
}

# Each with the day on which it changes.
CHANGED: dict[str, tuple[float, Callable[[random.Random], Iterator[Observation]]]] = {
    "failures x2": (2, lambda rng: checks(rng, 2.5, step(2, 2))),
    "failures x5": (1, lambda rng: checks(rng, 1.1, step(1, 5))),
    "failures x5 in one of 20 signals": (0.5, lambda rng: checks(rng, 0.6, step(0.5, 5), signals=20)),
    "failures x2 at 100 times the traffic": (
        0.05,
        lambda rng: checks(rng, 0.06, step(0.05, 2), lambda _: 10),
    ),
    "ramp that doubles failures in ten days": (2, lambda rng: checks(rng, 14, ramp(2, 10))),
}


class Daily(NamedTuple):
    """A history with a daily cycle. It is drawn as sums, since weeks of heavy traffic are too many scores."""

    swing: float  # of the failure rate; a judge's mean swings by as many smallest drops, so 0.5 is 0.1 points
    per_second: float = 0.1
    judge: bool = False
    traffic_swing: float = 0.0  # if negative, quality is worst when traffic is lightest

    def buckets(
        self, rng: random.Random, start: float, end: float, factor: Curve = lambda _: 1, seconds: float = 120
    ) -> Iterator[Bucket]:
        """Quality is best as each day begins. `factor` multiplies the failures on top of the cycle."""
        quality, traffic = daily(1, self.swing), daily(self.per_second * seconds, self.traffic_swing)
        for n in range(round((end - start) * DAY / seconds)):
            day = start + n * seconds / DAY
            level = quality(day) * factor(day)
            shares = _verdicts(0.2 * (level - 1)) if self.judge else [FAILS * level, 1 - FAILS * level]
            counts = {
                group_of("signal", value / (len(shares) - 1)): GroupCount(False, count, count)
                for value, share in enumerate(shares)
                if (count := _poisson(rng, traffic(day) * share))
            }
            if counts:
                yield Bucket(START + day * DAY, START + day * DAY + seconds, cells_of(counts))


def _verdicts(drop: float) -> list[float]:
    """The judge's shares, mixed with their mirror image until the mean is `drop` points lower."""
    mirrored = drop / sum(share * (2 * level - 4) for level, share in enumerate(VERDICTS))
    return [a + mirrored * (b - a) for a, b in zip(VERDICTS, VERDICTS[::-1], strict=True)]


def _poisson(rng: random.Random, mean: float) -> int:
    if mean > 100:
        return round(rng.gauss(mean, math.sqrt(mean)))
    count, product, floor = 0, rng.random(), math.exp(-mean)
    while product > floor:
        count, product = count + 1, product * rng.random()
    return count


def alarm_days(buckets: Iterable[Bucket], detector: Detector | None = None) -> Iterator[float]:
    detector = detector or Detector(DriftSettings())
    for bucket in buckets:
        yield from ((alarm.time - START) / DAY for alarm in detector.feed(bucket) if alarm.ended is None)


def stepped(factor: float, start: float, day: float) -> float:
    return factor if day >= start else 1


def nightly(factor: float, hours: float) -> Curve:
    """It begins at an odd hour, which splits a short fall between two of the cycle's parts."""
    return lambda day: factor if 13 <= day % 1 * 24 < 13 + hours else 1


SETTLING, SETTLED = 4, 10  # days of a history with a cycle, counted apart
CYCLES = {
    f"{'judge' if judge else 'check'} ±{swing:.0%} at {per_second:g}/s": Daily(swing, per_second, judge)
    for judge, rates in ((False, (0.1, 1, 10)), (True, (0.01, 1)))
    for per_second in rates
    for swing in (0.3, 0.5)
} | {
    "check with no cycle at 0.1/s": Daily(0),
    "check ±50% at 0.1/s, worst when busy": Daily(0.5, traffic_swing=0.9),
    "check ±50% at 10/s, worst when idle": Daily(0.5, 10, traffic_swing=-0.9),
}

# Each with the day on which it changes, and the days in which to find that.
CYCLE_FALLS: dict[str, tuple[Daily, float, float, Curve]] = {
    f"x2 at the {name} of ±{swing:.0%} at {per_second:g}/s": (
        Daily(swing, per_second),
        day,
        1,
        partial(stepped, 2, day),
    )
    for swing, per_second in ((0, 0.1), (0.3, 0.1), (0.5, 0.1), (0.5, 10))
    for name, day in (("peak", 6.5), ("trough", 6))
    if swing or name == "peak"
} | {
    "ramp with no cycle at 0.1/s": (Daily(0), 4, 12, lambda day: ramp(4, 10)(day) / FAILS),
    "ramp under ±30% at 0.1/s": (Daily(0.3), 4, 12, lambda day: ramp(4, 10)(day) / FAILS),
    "ramp under ±50% at 10/s": (Daily(0.5, 10), 4, 12, lambda day: ramp(4, 10)(day) / FAILS),
    "x3 for 4 hours, 8th night, at 0.1/s": (Daily(0), 7 + 13 / 24, 0.25, nightly(3, 4)),
    "x3 for 2 hours, 8th night, at 0.1/s": (Daily(0), 7 + 13 / 24, 0.25, nightly(3, 2)),
    "x3 for 8 hours, 8th night, at 10/s": (Daily(0, 10), 7 + 13 / 24, 0.4, nightly(3, 8)),
}


def weekends(factor: float, begins: float = 5, days: float = 2) -> Curve:
    return lambda day: factor if (day - begins) % 7 < days else 1


def with_fall(usual: Curve, factor: float, start: float) -> Curve:
    return lambda day: usual(day) * stepped(factor, start, day)


WEEKENDS: dict[str, tuple[Daily, Curve]] = {
    "none at 0.1/s": (Daily(0), weekends(1)),
    "x1.5 at 0.1/s": (Daily(0), weekends(1.5)),
    "x2 at 0.02/s": (Daily(0, 0.02), weekends(2)),
    "x2 at 0.1/s": (Daily(0), weekends(2)),
    "x3 at 0.1/s": (Daily(0), weekends(3)),
    "x2 at 10/s, from an odd hour": (Daily(0, 10), weekends(2, 5 + 1 / 24)),
    "x2 for 60 hours at 1/s": (Daily(0, 1), weekends(2, 4.75, 2.5)),
    "x2 with ±30% daily at 1/s": (Daily(0.3, 1), weekends(2)),
    "judge -0.2 points at 0.1/s": (Daily(0, judge=True), weekends(2)),
    "x0.5 at 0.1/s": (Daily(0), weekends(0.5)),
}


def weekly(rng: random.Random, runs: range) -> None:
    """The histories start at times spread evenly over the week, and are counted from their 15th day."""
    starts = [7 * run / len(runs) for run in runs]
    for name, (cycle, usual) in WEEKENDS.items():
        raised, delays = 0, []
        for start in starts:
            saturday, detector = 33, Detector(DriftSettings())
            history = cycle.buckets(rng, start, saturday + 1, with_fall(usual, 3, saturday), seconds=600)
            days = list(alarm_days(history, detector))
            raised += sum(start + 14 <= day < saturday for day in days)
            delays.append((next((day for day in days if day >= saturday), math.inf) - saturday) * DAY)
        months = sum(saturday - start - 14 for start in starts) / 30
        print(f"{name:40} {raised} alarms in {months:.1f} months")
        report_delays("  then x3 on a Saturday", delays)


def report_delays(name: str, delays: list[float]) -> None:
    found = sum(map(math.isfinite, delays))
    print(
        f"{name:40} found in {found} of {len(delays)}, median {statistics.median(delays):,.0f} s", flush=True
    )


def cycles(rng: random.Random, runs: range) -> None:
    """The histories start at hours spread evenly over the day."""
    starts = [run / len(runs) for run in runs]
    for name, cycle in CYCLES.items():
        ages = [
            day - start
            for start in starts
            for day in alarm_days(cycle.buckets(rng, start, start + SETTLING + SETTLED))
        ]
        early = sum(age < SETTLING for age in ages)
        print(
            f"{name:40} {early / len(runs):.1f} alarms in the first {SETTLING} days, "
            f"then {len(ages) - early} in {SETTLED * len(runs) / 30:.1f} months",
            flush=True,
        )
    for name, (cycle, change, days, factor) in CYCLE_FALLS.items():
        # A seed for each, since a history is cut short at its alarm and would otherwise alter the next.
        own = [(random.Random(rng.random()), start) for start in starts]
        raised = (alarm_days(cycle.buckets(source, start, change + days, factor)) for source, start in own)
        firsts = [next((day for day in alarms if day >= change), math.inf) for alarms in raised]
        report_delays(name, [(day - change) * DAY for day in firsts])


def steady(rng: random.Random, runs: range) -> None:
    for name, (days, scenario) in QUIET.items():
        raised, months = sum(len(alarms_in(scenario(rng, days))) for _ in runs), days * len(runs) / 30
        print(f"{name:40} {raised} alarms in {months:.1f} months", flush=True)
    for name, (day, history) in CHANGED.items():
        change = START + day * DAY
        times = ([alarm.time for alarm in alarms_in(history(rng)) if alarm.time >= change] for _ in runs)
        report_delays(name, [min(found, default=math.inf) - change for found in times])


def main() -> None:
    parts = {"steady": steady, "cycles": cycles, "weekends": weekly}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name, part in parts.items():
        if arguments.only in (None, name):
            part(random.Random(arguments.seed), range(arguments.runs))


if __name__ == "__main__":
    main()
