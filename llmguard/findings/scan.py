"""The search for groups of similar requests that fail more often than chance allows.

docs/methods/findings.md explains the method.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from llmguard.findings.neighbours import LEVELS, NEIGHBOURS, Neighbours, blend_and_link
from llmguard.findings.vectors import Floats, Indices, Vectors, centre, cosines, unit

SHUFFLES = 999
MOST_TOPICS = 10
FEWEST_FAILURES = 3
SMALLEST_ODDS_RATIO = 2
SAME_TOPIC = 0.6  # the cosine between two groups' centres
EDGE_SLACK = 2  # the evidence, as a log-likelihood ratio, that a group may give up to take in its edge
# What a topic may look like: the share of answers that it fails at its middle, and how fast that falls off.
SHAPES = ((0.7, 4), (0.6, 2), (0.6, 1), (0.3, 1), (0.12, 0.25))

_EFFECTS = np.stack([peak * np.linspace(0, 1, LEVELS) ** power for peak, power in SHAPES], axis=1)


class Outcomes(NamedTuple):
    """For each request, the mean over its copies of the weight and of its square, if it failed or passed."""

    failed: Floats
    passed: Floats
    failed_squares: Floats
    passed_squares: Floats

    def of(self, rows: NDArray[np.integer]) -> "Outcomes":
        return Outcomes(*(column[rows] for column in self))

    @property
    def odds(self) -> float:
        return float(self.failed.sum() / self.passed.sum())


def scan(vectors: Vectors, outcomes: Outcomes, copies: Indices, chance: float) -> list[Indices]:
    """The rows of each group, the most typical first. The clearest group comes first.

    `chance` is how often evenly spread failures may give a group. This changes `vectors`.
    """
    if not _worth_searching(outcomes):
        return []
    neighbours = blend_and_link(vectors)
    left = Outcomes(*(column.astype(np.float32) for column in outcomes))
    groups: list[Indices] = []
    for _ in range(2 * MOST_TOPICS):
        if len(groups) == MOST_TOPICS or not _worth_searching(left):
            break
        seed, score = _best_seed(neighbours, left)
        if not _beyond_chance(score, neighbours, left, copies, chance):
            break
        group = _grow(vectors, neighbours.numbers[seed].astype(np.intp), left)
        if _clearly_worse(group, left):
            _add(group, groups, vectors)
        for column in left:
            column[group] = 0
    return groups


def _worth_searching(outcomes: Outcomes) -> bool:
    return bool(np.count_nonzero(outcomes.failed) >= FEWEST_FAILURES and outcomes.passed.any())


def _typical_weight(sums: Floats, squares: Floats, otherwise: float) -> Floats:
    """Dividing a sum of weights by this gives the number of observations that it is worth."""
    return np.divide(squares, sums, out=np.full_like(sums, otherwise), where=sums > 0)


def _best_seed(neighbours: Neighbours, outcomes: Outcomes) -> tuple[int, float]:
    """The failure whose neighbourhood looks most like a failing topic, and the evidence that there is one.

    That is the logarithm of the likelihood ratios of all seeds and shapes, added up.
    """
    seeds = np.flatnonzero(outcomes.failed)
    near, odds = outcomes.of(neighbours.numbers[seeds]), outcomes.odds
    usual = outcomes.passed_squares.sum() / outcomes.passed.sum()
    failure_weight = near.failed_squares.sum(axis=1) / near.failed.sum(axis=1)
    pass_weight = _typical_weight(near.passed.sum(axis=1), near.passed_squares.sum(axis=1), usual)
    cells = (np.arange(len(seeds))[:, None] * LEVELS + neighbours.closeness[seeds]).ravel()
    failures, passes = (
        np.bincount(cells, sums.ravel(), len(seeds) * LEVELS).reshape(-1, LEVELS) / weight[:, None]
        for sums, weight in ((near.failed, failure_weight), (near.passed, pass_weight))
    )
    odds_ratios = 1 + _EFFECTS / (1 - _EFFECTS) * (1 + odds) / odds
    scores = failures @ np.log(odds_ratios)
    # Failures and passes are sampled at different rates, so each place has its own odds in the sample.
    tilts = np.log(pass_weight / failure_weight).round(1)
    for tilt in np.unique(tilts):
        rows, sample_odds = tilts == tilt, odds * math.exp(tilt)
        cost = np.log((1 + sample_odds * odds_ratios) / (1 + sample_odds))
        scores[rows] -= (failures[rows] + passes[rows]) @ cost
    best = scores.max()
    return int(seeds[scores.max(axis=1).argmax()]), best + math.log(np.exp(scores - best).sum())


def _beyond_chance(
    score: float, neighbours: Neighbours, outcomes: Outcomes, copies: Indices, chance: float
) -> bool:
    """Whether the same search seldom scores as high once the outcomes are shuffled among the requests."""
    if score > math.log(len(copies) * len(SHAPES) / chance):  # by Markov's inequality
        return True
    rows = np.flatnonzero(outcomes.failed + outcomes.passed)
    # A mean over many copies varies less than one outcome, so it is swapped only with its like.
    kinds = np.log2(copies[rows]).astype(int)
    strata = [rows[kinds == kind] for kind in np.unique(kinds)]
    random, order, as_high = np.random.default_rng(0), np.arange(len(copies)), 0
    for done in range(1, SHUFFLES + 1):
        for stratum in strata:
            order[stratum] = random.permutation(stratum)
        as_high += _best_seed(neighbours, outcomes.of(order))[1] >= score - 1e-4
        expected = chance * done
        if abs(as_high - expected) > 2.5 * math.sqrt(expected) + 1:  # more shuffles would not change it
            break
    return as_high + 1 <= chance * (done + 1)


def _grow(vectors: Vectors, nearest: Indices, outcomes: Outcomes) -> Indices:
    """Moves from the seed to the middle of its topic, and takes in as much as fails more than the rest."""
    rows = np.flatnonzero(outcomes.failed + outcomes.passed)
    group = _worst_start(nearest[np.isin(nearest, rows)], outcomes)
    # The edge may hold the start of another failing topic, which must not draw the middle towards it.
    core = np.concatenate([nearest[:1], group[: 2 * len(group) // 3]])
    middle = centre(vectors, core) + centre(vectors, core[outcomes.failed[core] > 0])
    return _worst_start(rows[np.argsort(-cosines(vectors, rows, middle), kind="stable")], outcomes)


def _worst_start(ranked: Indices, outcomes: Outcomes) -> Indices:
    """The first so many rows, cut where the evidence that they fail more than the rest is strongest."""
    sums = Outcomes(*(np.cumsum(column, dtype=float) for column in outcomes.of(ranked)))
    wide = sums.of(np.maximum(np.arange(len(ranked)), min(NEIGHBOURS, len(ranked)) - 1))
    failures, passes = outcomes.failed.sum(dtype=float), outcomes.passed.sum(dtype=float)
    inside = np.array([sums.failed, sums.passed])
    table = np.array([inside, np.maximum([[failures], [passes]] - inside, 0)])
    table[:, 0] /= _typical_weight(wide.failed, wide.failed_squares, 1)
    table[:, 1] /= _typical_weight(wide.passed, wide.passed_squares, 1)
    expected = table.sum(axis=0) * table.sum(axis=1, keepdims=True) / table.sum(axis=(0, 1))
    ratios = np.divide(table, expected, out=np.ones_like(table), where=table > 0)
    evidence = (table * np.log(ratios)).sum(axis=(0, 1)) * np.sign(table[0, 0] - expected[0, 0])
    evidence[outcomes.failed[ranked] == 0] = -np.inf
    enough = evidence.max() - min(EDGE_SLACK, abs(evidence.max()) / 8)
    return ranked[: np.flatnonzero(evidence >= enough)[-1] + 1]


def _clearly_worse(group: Indices, outcomes: Outcomes) -> bool:
    inside = outcomes.of(group)
    failed, passed = inside.failed.sum(), inside.passed.sum()
    failed_outside, passed_outside = outcomes.failed.sum() - failed, outcomes.passed.sum() - passed
    worse = failed * passed_outside > SMALLEST_ODDS_RATIO * passed * failed_outside
    return bool(worse and np.count_nonzero(inside.failed) >= FEWEST_FAILURES)


def _add(group: Indices, groups: list[Indices], vectors: Vectors) -> None:
    """The edge of a topic that was found before is part of that topic."""
    middle = unit(centre(vectors, group))
    for number, earlier in enumerate(groups):
        if middle @ unit(centre(vectors, earlier)) > SAME_TOPIC:
            groups[number] = np.concatenate([earlier, group])
            return
    groups.append(group)
