import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from llmguard.stats import paired

differences = st.lists(st.integers(-4, 4), min_size=1, max_size=60)


def verdict(sample, tolerance=0.2):
    test = paired.paired_test(sample)
    return paired.decide(test, test.p, tolerance)


@given(differences.filter(lambda sample: len(set(sample)) > 1))
def test_the_t_test_agrees_with_scipy(sample):
    ours, theirs = paired.paired_test(sample), stats.ttest_1samp(sample, 0)
    low, high = theirs.confidence_interval()
    assert ours.p == pytest.approx(theirs.pvalue)
    assert (ours.low, ours.high) == pytest.approx((max(low, min(sample)), min(high, max(sample))), abs=1e-7)


@given(st.integers(0, 700), st.integers(1, 700), st.integers(0, 9))
def test_flips_of_a_rate_take_the_exact_test(rose, fell, same):
    ours = paired.paired_test([1] * rose + [-1] * fell + [0] * same, rate=True)
    assert ours.p == pytest.approx(stats.binomtest(rose, rose + fell).pvalue)


@pytest.mark.parametrize("n", [1, 2, 50])
def test_no_difference_at_all_is_a_pass(n):
    assert verdict([0] * n) == verdict([0] * n, tolerance=0) == "pass"


def test_equal_differences_take_a_sign_test():
    assert paired.paired_test([-1] * 10).p == pytest.approx(2 / 2**10)
    assert [verdict([-1] * n) for n in (1, 5, 6)] == ["inconclusive", "inconclusive", "regression"]


def test_rounding_error_is_not_variance():
    assert paired.paired_test([0.3 - 0.1, 0.2, 4.2 - 4]).test == "sign"


@given(differences)
def test_a_run_with_no_worse_case_passes(sample):
    assert verdict([abs(difference) for difference in sample]) in ("pass", "improvement")


@given(differences)
def test_swapping_runs_swaps_regression_and_improvement(sample):
    assert (verdict(sample) == "regression") == (verdict([-d for d in sample]) == "improvement")


def test_a_significant_drop_within_the_tolerance_is_a_pass():
    sample = [-1] * 100 + [0] * 900
    assert paired.paired_test(sample).p < 1e-9
    assert verdict(sample) == "pass"


def test_holm_corrects_in_order():
    corrected = paired.holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.9})
    assert corrected == pytest.approx({"a": 0.04, "b": 0.09, "c": 0.09, "d": 0.9})


def test_the_advice_after_an_inconclusive_result_comes_true():
    draw = random.Random(1)
    noise = [-1, 0, 0, 1]
    test = paired.paired_test(noise * 5)
    assert verdict(noise * 5) == "inconclusive"
    drop, needed = paired.detectable_drop(test, 1, 0.2), paired.cases_to_settle(test, 1, 0.2)
    seen = [verdict([d - drop for d in draw.choices(noise, k=20)]) == "regression" for _ in range(400)]
    settled = [verdict(draw.choices(noise, k=needed)) != "inconclusive" for _ in range(400)]
    assert 0.72 < sum(seen) / 400 < 0.92
    assert 0.72 < sum(settled) / 400 < 0.92


@given(differences, st.integers(1, 9), st.sampled_from([0, 0.2, 1]))
def test_advice_always_asks_for_more_cases_than_there_are(sample, tests, tolerance):
    test = paired.paired_test(sample)
    if paired.decide(test, test.p * tests, tolerance) == "inconclusive":
        needed, drop = (
            paired.cases_to_settle(test, tests, tolerance),
            paired.detectable_drop(test, tests, tolerance),
        )
        assert needed is None or needed > len(sample)
        assert drop is None or drop >= tolerance
