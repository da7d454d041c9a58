import random

import pytest

from llmguard.stats.confidence_sequence import sequential_test


def test_the_interval_holds_the_true_change_at_every_look():
    """A fixed-sample interval would miss at some look in about a third of these runs."""
    draw, missed = random.Random(5), 0
    for _ in range(60):
        differences = draw.choices([-1, 0, 1], [0.2, 0.7, 0.1], k=200)
        looks = (sequential_test(differences[:n], [1] * n, 1) for n in range(5, 201, 10))
        missed += not all(look.low <= -0.1 <= look.high for look in looks)
    assert missed <= 3


def test_equal_results_prove_little_until_there_are_many():
    few, many = (sequential_test([0] * n, [1] * n, 4) for n in (20, 200))
    assert few.low < -0.2 < many.low < 0
    assert (many.high, many.p) == (pytest.approx(-many.low), 1)


def test_p_agrees_with_the_interval():
    for fell in range(12):
        found = sequential_test([-1] * fell + [0] * 30, [1] * (fell + 30), 1)
        assert (found.p < 0.05) == (found.high < 0)
    assert found.p < 0.05
