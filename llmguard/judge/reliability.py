"""What a test with planted faults found, and when that makes a criterion unreliable."""

from math import comb

from msgspec import Struct, field

from llmguard.judge.faults import DESCRIPTIONS, FAULTS
from llmguard.stats.estimate import wilson

# A judge that catches this share of faults is marked on one criterion with at most this chance.
GOOD_CATCH_RATE = 0.9
FALSE_MARK_RATE = 0.005
FEWEST_FAULTS = 3


class Trial(Struct, frozen=True, array_like=True):
    """One altered answer, judged. It holds no text."""

    answer: str  # a digest of the original
    time: float
    noticed: bool  # a fault fell below the pass line, or padding changed the score
    change: float  # in points


class CriterionResult(Struct, frozen=True, kw_only=True):
    planted: int
    caught: int
    reliable: bool | None  # None if there were too few faults to tell
    low: float = 0.0  # the 95% interval of the share that the judge catches
    high: float = 1.0
    fault: str = ""
    version: str = ""  # of the rubric
    padded: int = 0  # answers that were given harmless padding
    padding_moved: int = 0  # those whose score then changed
    padding_change: float | None = None  # the mean change, in points
    time: float = 0.0

    @property
    def summary(self) -> str:
        return f"the judge caught {self.caught} of {self.planted} planted faults"

    @property
    def swayed_by_padding(self) -> bool:
        return self.padding_moved >= 2 and 2 * self.padding_moved > self.padded


class Trials(Struct):
    """The latest trials of one version of one rubric."""

    name: str
    version: str
    faults: list[Trial] = field(default_factory=list)
    padding: list[Trial] = field(default_factory=list)

    def result(self) -> CriterionResult | None:
        planted, caught = len(self.faults), sum(trial.noticed for trial in self.faults)
        if not (rate := wilson(caught, planted)):
            return None
        changes = [trial.change for trial in self.padding]
        return CriterionResult(
            planted=planted,
            caught=caught,
            reliable=is_reliable(caught, planted),
            low=rate.low,
            high=rate.high,
            fault=DESCRIPTIONS[FAULTS[self.name]],
            version=self.version,
            padded=len(changes),
            padding_moved=sum(trial.noticed for trial in self.padding),
            padding_change=sum(changes) / len(changes) if changes else None,
            time=max(trial.time for trial in self.faults),
        )


def is_reliable(caught: int, planted: int) -> bool | None:
    """False if the judge missed most faults, and so many that a good judge would hardly ever do so."""
    if 2 * caught >= planted:
        return True if planted >= FEWEST_FAULTS else None
    hit, miss = GOOD_CATCH_RATE, 1 - GOOD_CATCH_RATE
    chance = sum(comb(planted, k) * hit**k * miss ** (planted - k) for k in range(caught + 1))
    return False if chance <= FALSE_MARK_RATE else None
