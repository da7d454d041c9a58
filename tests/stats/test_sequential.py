import random
from math import exp

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmguard.stats.sequential import LEVELS, Bets, add_loss, total_loss, with_mean

losses = st.lists(st.floats(0, 1), min_size=1, max_size=30)


def histogram(values):
    levels = [0.0] * len(LEVELS)
    for loss in values:
        add_loss(levels, loss, 1)
    return levels


@given(losses)
def test_levels_keep_the_count_and_the_mean(values):
    levels = histogram(values)
    assert (sum(levels), total_loss(levels)) == pytest.approx((len(values), sum(values)))


@given(losses, st.floats(0.001, 0.99))
def test_shares_can_be_moved_to_any_mean(values, mean):
    shares = with_mean(histogram(values), mean)
    assert min(shares) >= 0
    assert (sum(shares), total_loss(shares)) == pytest.approx((1, mean))


@given(losses.filter(lambda values: 0.001 < sum(values) / len(values) < 0.99), st.floats(0.001, 0.5))
def test_no_bet_gains_on_average_from_scores_like_its_baseline(values, smallest):
    bets = Bets()
    bets.aim([level / len(values) for level in histogram(values)], smallest)
    for tilt, price, _ in bets.terms:
        assert sum(exp(tilt * loss - price) for loss in values) / len(values) <= 1 + 1e-9


def test_looking_after_every_score_spends_about_the_allowance_and_no_more():
    rng, bets, alarms = random.Random(1), Bets(), 0
    bets.aim([0.9, 0, 0, 0, 0.1], 0.05)
    for _ in range(200_000):
        if bets.play(1, rng.random() < 0.1, 1 / 2_000):
            alarms += 1
            bets.wealth = [0.0] * len(bets.wealth)
    assert 70 <= alarms <= 120
