"""How far two raters agree."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct


class Cell(Struct, frozen=True):
    """One cell of a confusion matrix."""

    first: float
    second: float
    count: int


class Agreement(Struct, frozen=True):
    """A kappa is None when both raters gave one and the same score throughout: chance explains that."""

    pairs: int
    exact: float | None
    kappa: float | None
    weighted_kappa: float | None  # with quadratic weights
    confusion: list[Cell]


def nearest_level(value: float, step: float = 1) -> float:
    """Halves go up: `round` would send 2.5 down and 3.5 up, and so favour the even levels."""
    return math.floor(value / step + 0.5 + 1e-9) * step


def agreement(pairs: Iterable[tuple[float, float]]) -> Agreement:
    """Cohen's kappa of pairs of levels. A level that nobody used still counts in the distances."""
    cells = Counter(pairs)
    total = cells.total()
    if not total:
        return Agreement(0, None, None, None, [])
    firsts, seconds = Counter[float](), Counter[float]()
    for (first, second), count in cells.items():
        firsts[first] += count
        seconds[second] += count
    exact = sum(count for (first, second), count in cells.items() if first == second) / total
    confusion = [Cell(first, second, count) for (first, second), count in sorted(cells.items())]
    if len(firsts | seconds) == 1:
        return Agreement(total, exact, None, None, confusion)

    exact_by_chance = sum(count * seconds[level] for level, count in firsts.items()) / total**2
    distance = sum(count * (first - second) ** 2 for (first, second), count in cells.items()) / total
    (mean_first, variance_first), (mean_second, variance_second) = _moments(firsts), _moments(seconds)
    distance_by_chance = variance_first + variance_second + (mean_first - mean_second) ** 2
    # Rounding keeps a kappa of zero from being shown as -0.00.
    kappa = round((exact - exact_by_chance) / (1 - exact_by_chance), 12) + 0.0
    weighted_kappa = round(1 - distance / distance_by_chance, 12) + 0.0
    return Agreement(total, exact, kappa, weighted_kappa, confusion)


def _moments(counts: Counter[float]) -> tuple[float, float]:
    total = counts.total()
    mean = sum(level * count for level, count in counts.items()) / total
    return mean, sum(count * (level - mean) ** 2 for level, count in counts.items()) / total


def concordance(liked: Mapping[float, int], disliked: Mapping[float, int]) -> float | None:
    """The chance that a liked item scores above a disliked one, ties counting half, from counts by score."""
    comparisons = sum(liked.values()) * sum(disliked.values())
    if not comparisons:
        return None
    wins, below = 0.0, 0
    for score in sorted({*liked, *disliked}):
        wins += liked.get(score, 0) * (below + disliked.get(score, 0) / 2)
        below += disliked.get(score, 0)
    return wins / comparisons
