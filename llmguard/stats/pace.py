"""Spreads a daily number of picks over traffic that is not known in advance.

Each probability depends only on what came before, so weighting a pick by its inverse is unbiased.
It is the higher of two rates:

- The fraction that would have given the daily number yesterday. Picks spend credit, as in a token bucket.
  With no credit left, the rate is capped at `window / recent traffic`, so picks grow only with the
  logarithm of a flood. Recent traffic is measured over hours and over minutes, and the lower is used, so
  that the rate recovers soon after a spike.
- A minimum for each slice, which matters while a slice is rare or new.
"""

import math
from typing import NamedTuple, Self

from msgspec import Struct, field

from llmguard.periods import DAY, HOUR

MEMORY = DAY / 10  # seconds in which "recent" traffic fades to 1/e
SHORT = 0.1  # the short memory, as a part of the long one
SPARE = 0.9  # with the credit this near its cap, everything is picked, or the credit would go unused
SPIKE_HOURS = 3  # the busiest hours of a day do not set its even fraction
FLOORS = 0.25  # of the window, for all slices' floors together
FULL_FLOORS = 5  # more slices than this share the floors
MAX_SLICES = 200
OTHER_SLICES = ""


class Allowance(NamedTuple):
    per_day: float
    burst: float
    per_second: float
    window: float  # picks in one MEMORY, when there is no credit

    @classmethod
    def steady(cls, per_day: float) -> Self:
        """A whole day's picks may come at once."""
        return cls(per_day, per_day, per_day / DAY, per_day * MEMORY / DAY)

    @classmethod
    def capped(cls, per_day: float, left: float, now: float) -> Self:
        """For a hard limit that renews at 00:00 UTC: each period gets only a part of what is `left`."""
        if left < 1:
            return cls(per_day, 0, 0, 0)
        per_second = min(per_day / DAY, left / (DAY - now % DAY + HOUR))
        return cls(
            per_day, max(min(per_day / 4, left / 2), 1), per_second, min(per_second * MEMORY, left / 3)
        )


class History(Struct, frozen=True):
    """Past traffic and picks. Replicas share one through the store."""

    time: float = 0.0
    credit: float = 1e18
    recent: dict[str, float] = field(default_factory=dict)  # by slice
    latest: float = 0.0  # all slices, in the short memory
    hours: list[float] = field(default_factory=lambda: [0.0] * 24)  # the present one last

    def at(self, now: float, allowance: Allowance) -> "History":
        now = max(now, self.time)
        fade = math.exp((self.time - now) / MEMORY)
        recent = {name: seen * fade for name, seen in self.recent.items() if seen * fade > 0.1}
        credit = max(self.credit, -2 * allowance.window) + (now - self.time) * allowance.per_second
        passed = min(int(now // HOUR - self.time // HOUR), 24)
        hours = self.hours[passed:] + [0.0] * passed
        return History(now, min(credit, allowance.burst), recent, self.latest * fade ** (1 / SHORT), hours)


class Pace:
    """Gives probabilities for a few seconds, and then adds what it saw to a history."""

    def __init__(self, history: History, allowance: Allowance, now: float) -> None:
        self.history = history = history.at(now, allowance)
        self.offered = 0.0
        self._credit = history.credit
        self._recent = dict(history.recent)
        self._earlier = sum(history.recent.values())
        self._latest = history.latest
        self._spare = SPARE * allowance.burst
        self._window = allowance.window
        usual_peak = sorted(history.hours)[-1 - SPIKE_HOURS]
        daily = sum(min(hour, usual_peak) for hour in history.hours)
        self._even = min(allowance.per_day / daily, 1.0) if daily else 1.0
        self._share_floors()

    def offer(self, name: str, size: float = 1.0) -> float:
        """The probability with which to pick the next item, which stands for `size` in slice `name`."""
        # Every request comes through here, so comparisons stand in for the slower min and max.
        recent = self._recent
        if name not in recent:
            name = name if len(recent) < MAX_SLICES else OTHER_SLICES
            recent.setdefault(name, 0.0)
            self._share_floors()
        recent[name] = seen = recent[name] + size
        self.offered = offered = self.offered + size
        credit, chance = self._credit, self._even
        if credit < 1:
            long, short = self._earlier + offered, (self._latest + offered) / SHORT
            held = self._window / (long if long < short else short)
            chance = held if held < chance else chance
        elif credit > self._spare:
            chance = 1.0
        floor = self._floor / seen
        chance = (floor if floor > chance else chance) * size
        if chance > 1:
            chance = 1.0
        self._credit -= chance
        return chance

    def added_to(self, history: History) -> History:
        recent = dict(history.recent)
        for name, seen in self._recent.items():
            if new := seen - self.history.recent.get(name, 0.0):
                place = name if name in recent or len(recent) < MAX_SLICES else OTHER_SLICES
                recent[place] = recent.get(place, 0.0) + new
        credit = history.credit - (self.history.credit - self._credit)
        hours = [*history.hours[:-1], history.hours[-1] + self.offered]
        return History(history.time, credit, recent, history.latest + self.offered, hours)

    def _share_floors(self) -> None:
        self._floor = self._window * FLOORS / max(len(self._recent), FULL_FLOORS)
