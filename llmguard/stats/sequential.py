"""Evidence that a mean has risen, valid however often it is looked at.

Everything here is about losses: numbers from 0 to 1 in which higher is worse. A bet multiplies its wealth by
`1 + stake * (loss - null)`, which cannot grow on average while the mean loss is at most `null`, whatever the
losses' distribution. Adding fresh wealth at every step gives the Shiryaev-Roberts statistic: with no change,
the expected number of times that it reaches 1 is at most the total of the wealth added.
"""

from collections.abc import Sequence
from math import exp, log, log1p

from msgspec import Struct, field

LEVELS = (0.0, 0.25, 0.5, 0.75, 1.0)
RISES = (1, 2.5, 6, 16, 40)  # what each bet expects, as a multiple of the smallest rise that matters


def add_loss(levels: list[float], loss: float, weight: float) -> None:
    """Shares the weight between the two nearest levels. That keeps the mean and only weakens a bet."""
    below, part = divmod(loss * 4, 1)
    levels[int(below)] += weight * (1 - part)
    if part:
        levels[int(below) + 1] += weight * part


def total_loss(levels: Sequence[float]) -> float:
    return 0.25 * levels[1] + 0.5 * levels[2] + 0.75 * levels[3] + levels[4]


def divergence(mean: float, null: float) -> float:
    """The evidence, in nats, that each pass-or-fail score gives for a failure rate of `mean` over `null`."""
    mean, null = (min(max(rate, 1e-9), 1 - 1e-9) for rate in (mean, null))
    return mean * log(mean / null) + (1 - mean) * log((1 - mean) / (1 - null))


class Bets(Struct, gc=False):
    """A mixture of bets, from a slight rise to a collapse."""

    null: float = 0.0
    gains: list[list[float]] = field(default_factory=list)  # for each bet, its log return at each level
    wealth: list[float] = field(default_factory=lambda: [0.0] * len(RISES))

    def aim(self, null: float, smallest: float, spread: float) -> None:
        """`spread` is the losses' variance as a share of the most that their mean allows."""
        self.null = null
        # The share of its wealth that a bet forfeits to a perfect score: near Kelly's, and never all.
        risks = [min(1 - exp(-rise * smallest / (1 - null) / spread), 0.9) for rise in RISES]
        self.gains = [[log1p(risk * (level / null - 1)) for level in LEVELS] for risk in risks]

    def play(self, levels: Sequence[float], allowance: float) -> bool:
        """Settles the bets on a count of scores at each level, and says whether their wealth has reached 1.

        A score may count for less than one, which is as safe as staking less on it. `allowance` is this
        step's share of the false alarms.
        """
        fresh = allowance / len(RISES)
        a, b, c, d, e = levels
        self.wealth = [
            (wealth + fresh) * exp(gain if (gain := a * v + b * w + c * x + d * y + e * z) < 99 else 99)
            for wealth, (v, w, x, y, z) in zip(self.wealth, self.gains, strict=True)
        ]
        return sum(self.wealth) >= 1


def scores_to_win(mean: float, null: float, spread: float, allowance: float) -> float:
    """About how many scores the bets need once the mean loss is `mean`, given each score's allowance."""
    growth = divergence(mean, null) / spread
    return max(log(len(RISES) * min(growth, 1) / allowance), 1) / growth
