"""False alarms and delays of the drift detector on simulated histories whose truth is known.

python -m bench.drift [--runs N] [--seed N]
"""

import argparse
import math
import random
import statistics
from collections.abc import Callable, Iterator

from llmguard.config.drift import DriftSettings
from llmguard.drift.backtest import Observation, entry_of, replay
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
            yield time, entry_of(f"check{n}", float(rng.random() >= rate)), None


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
            yield time, entry_of("relevance", level / 4, weight=1 / chance if weighted else 1.0), None


def moody_sessions(rng: random.Random, days: float) -> Iterator[Observation]:
    """Conversations of up to eight turns, in which every turn fails if one does."""
    for session, (time, _) in enumerate(arrivals(rng, days, lambda _: 0.03)):
        entry = entry_of("check0", float(rng.random() >= FAILS))
        for turn in range(rng.randint(1, 8)):
            yield time + turn * 1e-3, entry, session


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

# Quality does fall in these, by as much as matters, but only for a part of each day.
SWINGING: dict[str, tuple[float, Scenario]] = {
    "failures swing by half each day": (5, lambda rng, days: checks(rng, days, daily(FAILS, 0.5))),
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    rng, runs = random.Random(arguments.seed), range(arguments.runs)
    for name, (days, scenario) in (QUIET | SWINGING).items():
        raised, months = sum(len(alarms_in(scenario(rng, days))) for _ in runs), days * len(runs) / 30
        print(f"{name:40} {raised} alarms in {months:.1f} months", flush=True)
    for name, (day, history) in CHANGED.items():
        change = START + day * DAY
        times = ([alarm.time for alarm in alarms_in(history(rng)) if alarm.time >= change] for _ in runs)
        delays = [min(found, default=math.inf) - change for found in times]
        found = sum(map(math.isfinite, delays))
        print(
            f"{name:40} found in {found} of {len(runs)}, median {statistics.median(delays):,.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
