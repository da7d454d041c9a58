import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.calibration import from_file, resample, simulated
from llmguard.stats.estimate import Sums
from llmguard.stats.ppi import Label, corrected_mean
from tests.support.needs import shared

SIMULATED = simulated()


def sums(rows):
    total = Sums()
    for row in rows:
        total.add(row.judge, row.weight)
    return total


@pytest.mark.parametrize("name", SIMULATED)
def test_the_interval_covers_and_is_never_much_wider_than_the_labels_alone(name):
    coverage, width = resample(SIMULATED[name], 500)
    assert coverage >= 0.9
    assert width <= (1.05 if "useless" in name else 1 / math.sqrt(2))


def test_real_judges():
    for source, population in from_file(shared("data/labelled/judged.jsonl")).items():
        coverage, width = resample(population, 400)
        assert coverage >= 0.9, source
        assert width <= (1 / math.sqrt(2) if source.startswith("elitr") else 1.05), source


def test_weights_undo_the_oversampling_of_failures():
    draw = random.Random(0)
    # A tenth of the traffic is bad, and is sampled nine times as often. The judge is too kind.
    good = [Label(human, 1.0, 9) for human in (0.75, 1, 1, 1)]
    bad = [Label(human, judge, 1) for human, judge in ((0, 0.25), (0.25, 0.5), (0.25, 0.75), (0.5, 0.75))]
    truth = 0.9 * 0.9375 + 0.1 * 0.25
    found = []
    for _ in range(300):
        rows = draw.choices(good + bad, k=500)
        found.append(corrected_mean(rows[:60], sums(rows)))

    assert sum(estimate.mean for estimate in found) / 300 == pytest.approx(truth, abs=0.005)
    assert sum(estimate.low <= truth <= estimate.high for estimate in found) >= 0.9 * 300


def test_with_every_row_labelled_it_is_the_humans_mean():
    rows = SIMULATED["good judge"][:200]
    assert corrected_mean(rows, sums(rows)).mean == pytest.approx(sum(row.human for row in rows) / 200)


def test_unanimous_labels_do_not_prove_a_perfect_score():
    rows = [Label(1, 1)] * 1000
    found = corrected_mean(rows[:30], sums(rows))
    assert found.low < 0.95 < found.mean == pytest.approx(found.high)


def test_too_few_labels():
    assert corrected_mean([], Sums()) is None
    one = corrected_mean([Label(0.5, 1)], Sums())
    assert (one.low, one.mean, one.high) == (0, 0.5, 1)


scores = st.floats(0, 1) | st.sampled_from([0, 0.25, 1])
rows = st.lists(st.builds(Label, scores, scores, st.sampled_from([1, 1, 1, 3, 1e6])), min_size=1, max_size=40)


@given(rows, rows)
def test_the_interval_holds_the_mean_within_the_scale(labelled, others):
    found = corrected_mean(labelled, sums(labelled + others))
    assert 0 <= found.low <= found.mean <= found.high <= 1
