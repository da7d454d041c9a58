import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from llmguard.stats.estimate import t_cdf, t_quantile, weighted_mean, wilson


@pytest.mark.parametrize("df", [1, 2, 3.5, 19, 200, 100_000])
def test_t_agrees_with_scipy(df):
    for p in (0.0005, 0.3, 0.5, 0.9, 0.975, 0.99999):
        assert t_quantile(p, df) == pytest.approx(stats.t.ppf(p, df), rel=1e-6, abs=1e-9)
    for t in (-30, -4.8, -0.1, 0, 1, 6):
        assert t_cdf(t, df) == pytest.approx(stats.t.cdf(t, df), rel=1e-6)


@pytest.mark.parametrize(("passed", "count"), [(0, 10), (10, 10), (7, 10), (980, 1000)])
def test_wilson_agrees_with_scipy(passed, count):
    rate = wilson(passed, count)
    assert (rate.low, rate.high) == pytest.approx(
        stats.binomtest(passed, count).proportion_ci(method="wilson")
    )


def test_without_weights_or_bounds_it_is_students_interval():
    values = [3, 4, 3, 5, 4, 3, 4, 4, 3, 5]
    mean = weighted_mean(values, bounds=None)
    assert (mean.low, mean.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert weighted_mean([3], bounds=None).high == math.inf


def test_no_data_is_no_estimate():
    assert weighted_mean([]) is None
    assert wilson(0, 0) is None


def test_weights_undo_a_boost():
    mean = weighted_mean([0] * 10 + [1] * 9, [1] * 10 + [10] * 9)
    assert mean.mean == pytest.approx(0.9)
    assert mean.count == 19
    assert mean.effective == pytest.approx(100**2 / 910)


def test_agreement_among_few_values_is_not_certainty():
    assert weighted_mean([1] * 10).low < 0.8


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(1, 1e6)), min_size=1))
def test_the_interval_holds_the_mean_and_stays_on_the_scale(pairs):
    mean = weighted_mean(*zip(*pairs, strict=True))
    assert 0 <= mean.low <= mean.mean <= mean.high <= 1


@pytest.mark.parametrize("count", [8, 40, 300])
def test_coverage_on_skewed_scores(count):
    rng = random.Random(count)
    levels, shares = [0, 0.25, 0.5, 0.75, 1], [0.02, 0.02, 0.04, 0.12, 0.8]
    truth = sum(level * share for level, share in zip(levels, shares, strict=True))
    means = [
        weighted_mean(rng.choices(levels, shares, k=count), rng.choices([1, 3, 10], k=count))
        for _ in range(400)
    ]
    assert sum(mean.low <= truth <= mean.high for mean in means) >= 0.93 * 400
