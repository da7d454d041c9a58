"""One baseline, and the bets that quality has fallen below it."""

from collections.abc import Sequence
from math import sqrt

from msgspec import Struct, field

from llmguard.config.drift import DriftSettings
from llmguard.stats.sequential import Bets, total_loss

LEARNING_SCORES = 200
LOWEST_NULL = 0.001  # a rarer failure is treated as this common, so that one in a million is not a baseline
HIGHEST_NULL = 0.99
LONG_MEMORY = 20_000  # scores past which a baseline may forget

Totals = tuple[float, float]  # scores, and the sum of their losses


class Track(Struct, gc=False):
    """In losses, which are 1 less the score.

    The baseline is the mean of all scores so far, the latest included. So the error in a young baseline
    works against an alarm rather than for one, and it needs no long training period.
    """

    count: float = 0.0
    loss: float = 0.0
    between: float = 0.0  # the sum of loss * (1 - loss), which is 0 while every score is a pass or a fail
    ceiling: float = 1.0  # the lowest upper bound ever set on the baseline: a slow slide stops here
    tolerated: float = 0.0  # a level that was found to be worse, but by too little to report
    bets: Bets = field(default_factory=Bets)

    @property
    def totals(self) -> Totals:
        return self.count, self.loss

    @property
    def baseline(self) -> float:
        return self.baseline_at(self.totals)

    def baseline_at(self, totals: Totals) -> float:
        return min(totals[1] / totals[0], self.ceiling) if totals[0] else 0.0

    @property
    def spread(self) -> float:
        """The variance, as a share of what pass-or-fail scores with this mean would have."""
        if not self.between:
            return 1.0
        return max(1 - self.between / (self.loss * (1 - self.loss / self.count)), 0.1)

    def smallest_rise(self, baseline: float, settings: DriftSettings) -> float:
        if self.between:
            rise = settings.smallest_score_drop / 4
        else:
            rise = settings.smallest_failure_rise * max(baseline, LOWEST_NULL)
        return min(rise, (1 - min(baseline, HIGHEST_NULL)) / 2)

    def step(self, levels: Sequence[float], allowance: float, settings: DriftSettings) -> bool:
        """Learns from the scores and, given an allowance, says whether they show that quality fell."""
        ready = self.count >= LEARNING_SCORES
        self.count += sum(levels)
        self.loss += total_loss(levels)
        self.between += 0.1875 * (levels[1] + levels[3]) + 0.25 * levels[2]
        if not (ready and allowance):
            return False
        null = max(
            min((self.loss + 0.5) / self.count, self.ceiling, HIGHEST_NULL), self.tolerated, LOWEST_NULL
        )
        if not 0.995 * null < self.bets.null < 1.01 * null:
            self.bets.aim(null, self.smallest_rise(null, settings), self.spread)
        return self.bets.play(levels, allowance)

    def anchor(self) -> None:
        if self.count >= LEARNING_SCORES:
            error = sqrt(self.spread * (self.loss + 3) * max(1 - self.loss / self.count, 0))
            self.ceiling = min(self.ceiling, (self.loss + 3 + 3 * error) / self.count)

    def age(self) -> None:
        """Lets a lasting improvement become the baseline."""
        self.tolerated = (self.tolerated + self.baseline) / 2 if self.tolerated > self.baseline else 0.0
        if self.count > LONG_MEMORY:
            self.count, self.loss, self.between = self.count / 2, self.loss / 2, self.between / 2

    def rewind(self, totals: Totals) -> None:
        """Forgets the scores since `totals`, and the bets on them."""
        self.between *= totals[1] / self.loss if self.loss else 0
        self.count, self.loss = totals
        self.bets = Bets()

    def heir(self) -> "Track":
        return Track(self.count, self.loss, self.between, self.ceiling, self.tolerated)
