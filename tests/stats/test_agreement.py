import random
from collections import Counter

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from llmguard.stats.agreement import Cell, agreement, concordance, nearest_level


def test_the_worked_example():
    found = agreement(zip([5, 4, 3, 4, 5, 2, 3, 4, 5, 4], [5, 4, 4, 4, 5, 3, 3, 4, 5, 3], strict=True))
    assert (round(found.kappa, 3), round(found.weighted_kappa, 3), found.exact) == (0.565, 0.8, 0.7)
    assert Cell(5, 5, 3) in found.confusion


@pytest.mark.parametrize("seed", range(20))
def test_kappa_matches_the_textbook_matrix_form_with_unused_levels(seed):
    draw = random.Random(seed)
    pairs = [(draw.choice([0, 1, 6, 9]), draw.choice([1, 2, 6, 9])) for _ in range(30)]
    seen = np.zeros((10, 10))
    for first, second in pairs:
        seen[first, second] += 1 / 30
    chance = np.outer(seen.sum(1), seen.sum(0))
    distance = np.subtract.outer(range(10), range(10))

    found = agreement(pairs)

    for kappa, weights in ((found.kappa, distance != 0), (found.weighted_kappa, distance**2)):
        assert kappa == pytest.approx(1 - (weights * seen).sum() / (weights * chance).sum())


def test_kappa_is_undefined_when_everyone_gives_one_score():
    found = agreement([(5, 5)] * 40)
    assert (found.kappa, found.weighted_kappa, found.exact) == (None, None, 1)
    assert agreement([]).exact is None


def test_two_raters_who_each_stick_to_a_different_score_agree_only_by_chance():
    found = agreement([(5, 4)] * 40)
    assert (found.kappa, found.weighted_kappa, found.exact) == (0, 0, 0)


def test_halves_always_round_up():
    assert [nearest_level(value) for value in (2.5, 3.5, 4.33, 4.67, -0.5)] == [3, 4, 4, 5, 0]


def test_concordance_is_the_mann_whitney_share():
    liked, disliked = [5, 5, 4, 4, 3, 1], [4, 2, 2, 1]
    expected = mannwhitneyu(liked, disliked).statistic / 24
    assert concordance(Counter(liked), Counter(disliked)) == pytest.approx(expected)
    assert concordance(Counter(liked), {}) is None
