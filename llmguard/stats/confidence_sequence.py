"""A paired test that stays valid however often it is repeated on a growing sample.

To rule out a mean, it bets on each difference being above it. If that mean is the true one, the bets are
fair, and their wealth ever reaches 1 / a with a chance of at most a. See docs/methods/replay.md.
"""

from collections.abc import Sequence
from math import exp, log

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from llmguard.stats.paired import ALPHA, Paired, paired_test

# The share of its wealth that each bet stakes. High stakes find a large change fast, low ones a noisy one.
STAKES = np.array([0.1, 0.25, 0.45, 0.65, 0.9])
BISECTIONS = 14

Array = NDArray[np.float64]


def sequential_test(differences: Sequence[float], weights: Sequence[float], width: float) -> Paired:
    """`differences` lie between -width and width. Unlike a fixed test's, the interval is never a point."""
    fixed = paired_test(differences, weights)
    gains = np.array(differences) / width
    stakes = np.outer(STAKES, np.array(weights) / max(weights))
    mean = fixed.change / width
    evidence = max(_log_wealth(gains, stakes, 0), _log_wealth(-gains, stakes, 0), 0)
    return replace(
        fixed,
        low=width * _lower_bound(gains, stakes, mean),
        high=-width * _lower_bound(-gains, stakes, -mean),
        p=min(2 * exp(-evidence), 1),
        test="none" if fixed.test == "none" else "sequential",
    )


def _log_wealth(gains: Array, stakes: Array, null: float) -> float:
    """The bets' mean wealth, if they are priced for the mean `null`. The worst gain, -1, loses the stake."""
    wealth = np.log1p(stakes * ((gains - null) / (1 + null))).sum(axis=1)
    return float(np.logaddexp.reduce(wealth)) - log(len(STAKES))


def _lower_bound(gains: Array, stakes: Array, mean: float) -> float:
    ruled_out, possible = -1.0, mean
    for _ in range(BISECTIONS if mean > -1 else 0):
        middle = (ruled_out + possible) / 2
        if _log_wealth(gains, stakes, middle) >= log(2 / ALPHA):
            ruled_out = middle
        else:
            possible = middle
    return ruled_out
