"""Evidence that a mean has risen, valid however often it is looked at.

Everything here is about losses: numbers from 0 to 1 in which higher is worse. A bet multiplies its wealth by
`exp(tilt * loss - price)`, at a price that keeps it from growing on average while losses follow the baseline.
Adding fresh wealth at every step gives the Shiryaev-Roberts statistic: with no change, the expected number of
times that it reaches 1 is about the total of the wealth added.
"""

from collections.abc import Sequence
from math import exp, log

from msgspec import Struct, field

LEVELS = (0.0, 0.25, 0.5, 0.75, 1.0)
# What each bet expects, as a multiple of the smallest rise that matters, and its share of the fresh wealth.
# The slighter rises get more, since a collapse makes up for a small share within a score or two.
SHARES = {1: 0.08, 2: 0.37, 5: 0.25, 12: 0.18, 30: 0.12}


def add_loss(levels: list[float], loss: float, weight: float) -> None:
    """Shares the weight between the two nearest levels, which keeps the mean and can only raise a price."""
    below, part = divmod(loss * 4, 1)
    levels[int(below)] += weight * (1 - part)
    if part:
        levels[int(below) + 1] += weight * part


def total_loss(levels: Sequence[float]) -> float:
    return 0.25 * levels[1] + 0.5 * levels[2] + 0.75 * levels[3] + levels[4]


def discount_losses(levels: Sequence[float], factor: float) -> list[float]:
    """Multiplies the total loss by `factor`, by counting the rest of each score as a perfect one."""
    return [levels[0] + (1 - factor) * sum(levels[1:]), *(factor * level for level in levels[1:])]


def spread_of(levels: Sequence[float]) -> float:
    """The variance, as a share of what pass-or-fail scores with the same mean would have."""
    between = 0.1875 * (levels[1] + levels[3]) + 0.25 * levels[2]
    most = total_loss(levels) * total_loss(levels[::-1]) / sum(levels) if between else 0
    return max(1 - between / most, 0.1) if most else 1.0


def with_mean(levels: Sequence[float], mean: float) -> list[float]:
    """The levels' shares, mixed with as many of the best or the worst score as gives them this mean."""
    count = sum(levels)
    actual = total_loss(levels) / count
    kept, end = ((1 - mean) / (1 - actual), -1) if mean > actual else (mean / actual if actual else 1, 0)
    shares = [kept * level / count for level in levels]
    shares[end] += 1 - kept
    return shares


def divergence(mean: float, null: float) -> float:
    """The evidence, in nats, that each pass-or-fail score gives for a failure rate of `mean` over `null`."""
    mean, null = (min(max(rate, 1e-9), 1 - 1e-9) for rate in (mean, null))
    return mean * log(mean / null) + (1 - mean) * log((1 - mean) / (1 - null))


def scores_to_win(mean: float, null: float, spread: float, allowance: float) -> float:
    """About how many scores the bets need once the mean loss is `mean`, given each score's allowance."""
    growth = divergence(mean, null) / spread
    return max(log(min(growth, 1) / allowance), 1) / growth


def _overshoot(shares: Sequence[float], gains: Sequence[float]) -> float:
    """By what factor a winning bet tends to pass 1, after Siegmund's correction for discrete steps.

    Wealth past 1 raises no further alarm, so without this a bet would spend only part of its allowance.
    """
    jumps = [
        (share * exp(gain) * gain * gain, gain) for share, gain in zip(shares, gains, strict=True) if gain > 0
    ]
    square, cube = sum(weight for weight, _ in jumps), sum(weight * gain for weight, gain in jumps)
    return exp(min(cube / square / 3, 1)) if square else 1.0


class Bets(Struct, gc=False):
    """A mixture of bets, from a slight rise to a collapse."""

    null: float = 0.0  # the mean loss that the prices assume
    terms: list[tuple[float, float, float]] = field(default_factory=list)  # tilt, price and share of each
    wealth: list[float] = field(default_factory=lambda: [0.0] * len(SHARES))

    def aim(self, shares: Sequence[float], smallest: float) -> None:
        """Prices the bets for a baseline that has these shares of its scores at each level."""
        self.null = null = total_loss(shares)
        spread, self.terms = spread_of(shares), []
        for rise, share in SHARES.items():
            expected = null + min(rise * smallest, 0.75 * (1 - null))
            tilt = log(expected * (1 - null) / null / (1 - expected)) / spread
            price = log(sum(part * exp(tilt * level) for part, level in zip(shares, LEVELS, strict=True)))
            self.terms.append((tilt, price, share * _overshoot(shares, [tilt * x - price for x in LEVELS])))

    def play(self, count: float, loss: float, allowance: float) -> bool:
        """Settles the bets on some scores, and says whether their wealth has reached 1.

        A score may count for less than one, which is as safe as staking less on it. `allowance` is this
        step's share of the false alarms.
        """
        self.wealth = [
            (wealth + share * allowance) * exp(gain if (gain := tilt * loss - price * count) < 99 else 99)
            for wealth, (tilt, price, share) in zip(self.wealth, self.terms, strict=True)
        ]
        return sum(self.wealth) >= 1
