"""A baseline, and the sequential test of whether quality has fallen below it.

docs/methods/drift.md describes the method.
"""

from collections.abc import Sequence
from math import sqrt
from operator import add

from msgspec import Struct, field

from llmguard.config.drift import DriftSettings
from llmguard.periods import HOUR
from llmguard.stats.sequential import LEVELS, Bets, spread_of, total_loss, with_mean

LEARNING_SCORES = 200
# The bounds of the mean loss that a test assumes (its null hypothesis).
LOWEST_NULL = 0.001  # a rarer failure is treated as this common
HIGHEST_NULL = 0.99
LONG_MEMORY = 20_000  # scores past which a baseline may forget
BLOCK_PRECISION = 8  # a block is long enough for the smallest rise to be this many standard errors

Totals = tuple[float, float]  # scores, and the sum of their losses


def clamped(mean: float) -> float:
    return min(max(mean, LOWEST_NULL), HIGHEST_NULL)


class Baseline(Struct, gc=False):
    """Works in losses: a score's loss is 1 minus its value.

    The baseline is the mean of all scores so far, the latest included. So the error in a young baseline
    works against an alarm as much as for one, and it needs no long training period.
    """

    count: float = 0.0
    loss: float = 0.0
    levels: list[float] = field(default_factory=lambda: [0.0] * len(LEVELS))
    ceiling: float = 1.0  # the mean never rises above this, so a slow decline cannot become the baseline
    tolerated: float = 0.0  # a level that was found to be worse, but by too little to report
    bets: Bets = field(default_factory=Bets)
    block: Totals = (0.0, 0.0)  # where the present block of scores began
    block_time: float = 0.0
    block_size: float = 0.0

    @property
    def totals(self) -> Totals:
        return self.count, self.loss

    @property
    def mean(self) -> float:
        return self.mean_at(self.totals)

    def mean_at(self, totals: Totals) -> float:
        return min(totals[1] / totals[0], self.ceiling) if totals[0] else 0.0

    @property
    def graded(self) -> bool:
        return any(self.levels[1:-1])

    @property
    def spread(self) -> float:
        return spread_of(self.levels)

    def smallest_rise(self, baseline: float, settings: DriftSettings) -> float:
        """The smallest rise in mean loss that is worth an alarm."""
        if self.graded:
            rise = settings.smallest_score_drop / 4
        else:
            rise = settings.smallest_failure_rise * max(baseline, LOWEST_NULL)
        return min(rise, (1 - min(baseline, HIGHEST_NULL)) / 2)

    def excused(self, lift: float, settings: DriftSettings) -> float:
        """The rise in loss that is usual at this time of day, given as `lift` smallest rises."""
        return lift and lift * self.smallest_rise(self.mean, settings)

    def step(
        self, levels: Sequence[float], now: float, allowance: float, lift: float, settings: DriftSettings
    ) -> bool:
        """Adds the scores, and says whether quality fell. `allowance` is its share of the false alarms."""
        ready = self.count >= LEARNING_SCORES
        count, loss = sum(levels), total_loss(levels)
        self.count += count
        self.loss += loss
        if loss:
            self.levels = list(map(add, self.levels, levels))
        else:
            self.levels[0] += count
        if not (ready and allowance):
            self.block, self.block_time = self.totals, now
            return False
        # What Jeffreys' prior would predict halfway through these scores.
        learnt = (self.loss - loss + (loss if loss > 1 else 1) / 2) / (self.count - count / 2)
        excused = self.excused(lift, settings)
        null = min(max(min(learnt, self.ceiling), self.tolerated, LOWEST_NULL) + excused, HIGHEST_NULL)
        if not 0.995 * null < self.bets.null < 1.01 * null:
            # The worst score is never priced as impossible, or one of them would be an alarm.
            seen = [*self.levels[:-1], max(self.levels[-1], LOWEST_NULL * self.count)]
            smallest = self.smallest_rise(null, settings)
            self.bets.aim(with_mean(seen, null), smallest)
            self.block_size = self.spread * null * (1 - null) * (BLOCK_PRECISION / smallest) ** 2
        if self.bets.play(count, loss, allowance):
            return True
        return self.count - self.block[0] >= self.block_size and self._close_block(now, excused, settings)

    def learn(self, levels: Sequence[float], now: float) -> None:
        """Adds the scores without testing them, and starts the test afresh."""
        self.count += sum(levels)
        self.loss += total_loss(levels)
        self.levels = list(map(add, self.levels, levels))
        self.bets, self.block, self.block_time = Bets(), self.totals, now

    def _close_block(self, now: float, excused: float, settings: DriftSettings) -> bool:
        """Says whether a long block of scores is worse than the baseline by a rise that matters.

        If it is worse by less, the bets must beat that level from now on, or its noise would keep winning.
        """
        mean = (self.loss - self.block[1]) / (self.count - self.block[0]) - excused
        baseline = self.mean
        smallest = self.smallest_rise(baseline + excused, settings)
        # Heavy traffic would detect trivial changes, so it gets a margin. That costs it only minutes.
        margin = smallest / 2 if now - self.block_time < 2 * HOUR else 0
        self.tolerated = min(max(mean, baseline + margin), baseline + 0.75 * smallest, HIGHEST_NULL)
        self.block, self.block_time = self.totals, now
        return mean >= max(baseline, LOWEST_NULL) + smallest

    def anchor(self) -> None:
        """Lowers the ceiling to the mean plus its margin of error, which is narrow once blocks are tested."""
        if self.count >= LEARNING_SCORES:
            error = sqrt(self.spread * (self.loss + 3) * max(1 - self.loss / self.count, 0))
            errors = 1 if self.count >= self.block_size > 0 else 2.5
            self.ceiling = min(self.ceiling, (self.loss + 3 + errors * error) / self.count)

    def age(self) -> None:
        """Lets a lasting improvement become the baseline."""
        if self.count > LONG_MEMORY:
            self.rewind((self.count / 2, self.loss / 2))

    def rewind(self, totals: Totals) -> None:
        """Forgets the scores since `totals`, and the bets on them."""
        count, loss = totals
        shares = with_mean(self.levels, loss / count) if count else [0.0] * len(LEVELS)
        self.count, self.loss, self.levels, self.bets = count, loss, [s * count for s in shares], Bets()
        self.block = totals

    def copy_baseline(self) -> "Baseline":
        """The same baseline with a fresh test."""
        return Baseline(
            self.count, self.loss, self.levels.copy(), self.ceiling, self.tolerated, block=self.totals
        )
