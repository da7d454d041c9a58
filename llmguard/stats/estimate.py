"""Means of weighted samples, with intervals.

The tests hold Student's t to scipy's. Importing that here would add 27 MB to every serving process.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from statistics import NormalDist

from msgspec import Struct, structs

Bounds = tuple[float, float] | None

normal_quantile = NormalDist().inv_cdf


class Estimate(Struct, frozen=True):
    mean: float
    low: float
    high: float
    count: int
    effective: float  # the number of equally weighted values that would be as informative


class Sums(Struct, gc=False, array_like=True):
    """All that an estimate needs of values y with weights w. Sums of parts add up to those of the whole.

    Stored buckets and roll-ups depend on the order of the fields.
    """

    count: int = 0
    w: float = 0.0
    wy: float = 0.0
    ww: float = 0.0
    wwy: float = 0.0
    wwyy: float = 0.0
    failed: float = 0.0  # the weight of the scores that did not pass
    scale_low: int | None = None
    scale_high: int | None = None

    @property
    def mean(self) -> float:
        return self.wy / self.w

    @property
    def scale(self) -> tuple[int, int] | None:
        """The rubric's own scale, which is how people see the mean."""
        low, high = self.scale_low, self.scale_high
        return None if low is None or high is None else (low, high)

    def add(self, y: float, w: float = 1.0) -> None:
        self.count += 1
        self.w += w
        self.wy += w * y
        self.ww += w * w
        self.wwy += w * w * y
        self.wwyy += (w * y) ** 2

    def merge(self, other: "Sums") -> None:
        self.count += other.count
        self.w += other.w
        self.wy += other.wy
        self.ww += other.ww
        self.wwy += other.wwy
        self.wwyy += other.wwyy
        self.failed += other.failed
        self.scale_low, self.scale_high = other.scale_low, other.scale_high

    def estimate(self, *, bounds: Bounds = (0, 1), confidence: float = 0.95) -> Estimate | None:
        """The weighted mean, or None without data. Without `bounds`, the interval is Student's."""
        if self.w <= 0:
            return None
        mean = self.mean
        if bounds is None:
            low, high = self._interval(confidence)
        else:
            # One imagined value at each end of the scale: ten perfect scores do not prove a perfect mean.
            padded = structs.replace(self)
            for end in bounds:
                padded.add(end, self.ww / self.w)
            low, high = padded._interval(confidence)
            low, high = max(low, bounds[0]), min(high, bounds[1])
        return Estimate(mean, min(low, mean), max(high, mean), self.count, self.w**2 / self.ww)

    def _interval(self, confidence: float) -> tuple[float, float]:
        mean, effective = self.mean, self.w**2 / self.ww
        if effective < 1 + 1e-9:
            return -math.inf, math.inf
        spread = max(self.wwyy - 2 * mean * self.wwy + mean**2 * self.ww, 0.0)
        error = math.sqrt(spread * effective / (effective - 1)) / self.w
        margin = error * t_quantile((1 + confidence) / 2, max(round(effective - 1), 1))
        return mean - margin, mean + margin


def weighted_mean(
    values: Iterable[float],
    weights: Iterable[float] | None = None,
    *,
    bounds: Bounds = (0, 1),
    confidence: float = 0.95,
) -> Estimate | None:
    sums = Sums()
    pairs = ((value, 1.0) for value in values) if weights is None else zip(values, weights, strict=True)
    for value, weight in pairs:
        sums.add(value, weight)
    return sums.estimate(bounds=bounds, confidence=confidence)


def wilson(passed: float, count: float, confidence: float = 0.95) -> Estimate | None:
    """A rate with Wilson's interval, or None without data."""
    if count <= 0:
        return None
    rate, z = passed / count, normal_quantile((1 + confidence) / 2)
    centre = (passed + z * z / 2) / (count + z * z)
    margin = z * math.sqrt(max(count * rate * (1 - rate), 0) + z * z / 4) / (count + z * z)
    low, high = max(centre - margin, 0.0), min(centre + margin, 1.0)
    return Estimate(rate, min(low, rate), max(high, rate), round(count), count)


def t_cdf(t: float, df: float) -> float:
    """The chance that Student's t is at most `t`."""
    tail = _incomplete_beta(df / 2, 0.5, df / (df + t * t)) / 2
    return 1 - tail if t > 0 else tail


@lru_cache(maxsize=4096)
def t_quantile(p: float, df: float) -> float:
    if p < 0.5:
        return -t_quantile(1 - p, df)
    peak = math.exp(math.lgamma((df + 1) / 2) - math.lgamma(df / 2)) / math.sqrt(df * math.pi)
    # Newton's method. It starts below the answer on a concave curve, so it cannot overshoot.
    t = normal_quantile(p)
    for _ in range(100):
        step = (t_cdf(-t, df) - (1 - p)) / (peak * (1 + t * t / df) ** (-(df + 1) / 2))
        t += step
        if step <= 1e-10 * t:
            break
    return t


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised function, by its continued fraction (Lentz's method)."""
    if x <= 0:
        return 0.0
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(b, a, 1 - x)
    c, d, fraction = 1.0, 0.0, 1.0
    for n in range(1, 1000):
        m = n // 2
        term = x * (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) / ((a + n - 1) * (a + n))
        c, d = 1 + term / c, 1 / (1 + term * d)
        fraction *= c * d
        if abs(c * d - 1) < 1e-15:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)
