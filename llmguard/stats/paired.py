"""Whether the same cases scored differently in two runs."""

from collections.abc import Mapping, Sequence
from math import ceil, exp, fsum, lgamma, log, log2, sqrt
from statistics import fmean
from typing import Literal, TypeVar

from msgspec import Struct

from llmguard.stats.estimate import normal_quantile, t_cdf, t_quantile

Verdict = Literal["regression", "inconclusive", "pass", "improvement"]
K = TypeVar("K")

ALPHA = 0.05
POWER = 0.8
DIGITS = 9  # 0.75 - 0.8 is not -0.05 in floating point, and a tolerance must not hang on that


class Paired(Struct, frozen=True):
    n: int
    change: float
    spread: float  # the standard deviation of the differences; with weights, one that gives the same error
    low: float
    high: float
    p: float  # two-sided
    test: Literal["t", "sign", "sequential", "none"]


def paired_test(
    differences: Sequence[float], weights: Sequence[float] | None = None, *, rate: bool = False
) -> Paired:
    """A paired t-test, or an exact sign test where that breaks: on pass-or-fail flips or equal differences.

    The 95% interval stays within the differences seen, so a run in which no case got worse
    never fares worse than an identical one.
    """
    differences = [round(difference, DIGITS) for difference in differences]
    n, least, most = len(differences), min(differences), max(differences)
    if least == most:
        return Paired(n, least, 0, least, most, sign_test(differences), "sign" if least else "none")
    change = fmean(differences, weights)
    if weights and len(set(weights)) > 1:
        error, df = _weighted_error(differences, weights, change)
        exact = False  # the sign test counts every case alike
    else:
        error, df = sqrt(fsum((d - change) ** 2 for d in differences) / (n - 1) / n), n - 1
        exact = rate and set(differences) <= {-1, 0, 1}
    margin = t_quantile(1 - ALPHA / 2, df) * error
    low, high = max(change - margin, least), min(change + margin, most)
    p = sign_test(differences) if exact else 2 * t_cdf(-abs(change) / error, df)
    return Paired(n, change, error * sqrt(n), low, high, p, "sign" if exact else "t")


def _weighted_error(differences: Sequence[float], weights: Sequence[float], mean: float) -> tuple[float, int]:
    """The standard error of a weighted mean, and its degrees of freedom.

    A sample that favours failures holds few of the heavy cases, and by chance none of them may change.
    So the variance also counts one imagined heavy case that rose, and one that fell, by the most seen.
    """
    total, squares = fsum(weights), fsum(weight**2 for weight in weights)
    seen = fsum((weight * (d - mean)) ** 2 for d, weight in zip(differences, weights, strict=True))
    imagined = 2 * (squares / total * max(map(abs, differences))) ** 2
    return sqrt(seen + imagined) / total, max(round(total**2 / squares) - 1, 1)


def sign_test(differences: Sequence[float]) -> float:
    rose, fell = sum(d > 0 for d in differences), sum(d < 0 for d in differences)
    n = rose + fell
    whole = lgamma(n + 1) - n * log(2)
    return min(
        1.0, 2 * fsum(exp(whole - lgamma(i + 1) - lgamma(n - i + 1)) for i in range(min(rose, fell) + 1))
    )


def holm(p_values: Mapping[K, float]) -> dict[K, float]:
    """Each p corrected for the number of tests."""
    corrected, highest = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[name])
        corrected[name] = min(1.0, highest)
    return corrected


def beyond(change: float, tolerance: float) -> Verdict:
    """The verdict on a change that holds no noise."""
    if round(abs(change) - tolerance, DIGITS) <= 0:
        return "pass"
    return "regression" if change < 0 else "improvement"


def decide(paired: Paired, corrected_p: float, tolerance: float) -> Verdict:
    if corrected_p < ALPHA and (verdict := beyond(paired.change, tolerance)) != "pass":
        return verdict
    return "inconclusive" if beyond(paired.low, tolerance) == "regression" else "pass"


def detectable_drop(paired: Paired, tests: int, tolerance: float) -> float | None:
    """The least drop that this many cases would call a regression 4 times in 5; None if they are too few."""
    if paired.test == "sign" and paired.n < _fewest_for_sign_test(tests):
        return None
    reach = t_quantile(1 - ALPHA / tests / 2, paired.n - 1) + normal_quantile(POWER)
    error = paired.spread / sqrt(paired.n)
    return max(reach * error, tolerance + normal_quantile(POWER) * error)


def cases_to_settle(paired: Paired, tests: int, tolerance: float) -> int | None:
    """About how many cases would give a verdict 4 times in 5; None if no number would.

    A drop beyond the tolerance is taken to be real and a smaller one to be noise, unless there
    are cases enough to know better.
    """
    reach = (normal_quantile(1 - ALPHA / tests / 2) + normal_quantile(POWER)) * paired.spread
    dropped = beyond(paired.change, tolerance) == "regression"
    for gap in (
        [-paired.change] if dropped else [tolerance + max(paired.change, 0), tolerance + paired.change]
    ):
        if round(gap, DIGITS) <= 0:
            break
        # A t-test needs a few more cases than the normal approximation says.
        needed = max(ceil((reach / gap) ** 2) + 4, _fewest_for_sign_test(tests))
        if dropped or needed > paired.n:
            return max(needed, paired.n + 1)
    return None


def _fewest_for_sign_test(tests: int) -> int:
    return ceil(1 - log2(ALPHA / tests))
