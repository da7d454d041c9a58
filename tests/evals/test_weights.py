"""Rows of an export, which holds more than its share of failures."""

import json
from pathlib import Path

import pytest

from bench.gate import sampled_trials
from llmguard.config.evals import EvalSettings
from llmguard.evals.compare import compare
from tests.support.evals import graded, made_run, questions, run_rows, write_rows
from tests.support.servers import run_cli

REFUSAL = "I'm sorry, but I can't help with that."


def export():
    """Of 3,000 requests, all 120 that were refused and a tenth of the rest."""
    rows = questions(408, answer="Fine.", probability=0.1)
    return [row | {"answer": REFUSAL, "probability": 1} for row in rows[:120]] + rows[120:]


def test_a_model_that_refuses_more_is_a_regression():
    Path("shop.py").write_text(
        f"def answer(case):\n    return 'Fine.' if int(case.id[1:]) % 8 else {REFUSAL!r}\n"
    )
    file = write_rows(export())
    assert run_cli("eval", file, "--out", "base.json", "--min-pass-rate", 0.95).returncode == 0
    assert run_cli("eval", file, "--out", "new.json", "--target", "shop:answer").returncode == 0
    done = run_cli("compare", "base.json", "new.json", "--json")
    found = json.loads(done.stdout)
    rate = found["metrics"]["pass_rate"]
    assert (done.returncode, found["verdict"]) == (1, "regression")
    assert (rate["base"], rate["new"]) == pytest.approx((0.96, 0.875))
    assert "weighted by 1 / `probability`" in found["notes"][0]


def test_check_gives_the_failure_rate_of_the_traffic():
    complaint = {"question": "Why?", "answer": "", "probability": None}
    counts, rate = run_cli("check", write_rows([*export(), complaint])).stderr.splitlines()
    assert counts.startswith("288 passed, 121 failed")
    assert "4.0% of the traffic fails" in rate


async def test_scores_categories_latency_and_cost_are_weighted(judge):
    rows = graded([5, 1], category="billing")
    rows[0] |= {"probability": 0.01, "latency": 1, "cost": 1}
    rows[1] |= {"probability": 0.24, "latency": 26, "cost": 26}
    run = (await run_rows(rows, judge, floors={"accuracy": 4.8}, max_latency=2)).run
    for metrics in (run.metrics, run.categories["billing"]):
        means = [metrics[name].mean for name in ("accuracy", "pass_rate", "latency", "cost")]
        assert means == pytest.approx([4.84, 0.96, 2, 2])
    assert [run.metrics["latency"].percentiles[name][0] for name in ("p95", "p99")] == [1, 26]
    assert (run.verdict, run.metrics["cost"].total) == ("pass", 27)


@pytest.mark.parametrize(
    ("passing", "failing", "mean", "n"),
    [
        ({"probability": 0.5}, {"probability": None}, 1, 1),  # brought in by a complaint
        ({"probability": None}, {"probability": None}, 0.5, 2),
        ({"probability": 0.25}, {}, 0.8, 2),  # a case that someone wrote stands for itself
    ],
)
async def test_rows_without_a_probability(passing, failing, mean, n):
    good, bad = questions(2)
    run = (await run_rows([good | passing | {"answer": "Fine."}, bad | failing | {"answer": ""}])).run
    assert (run.metrics["pass_rate"].mean, run.metrics["pass_rate"].n) == (mean, n)
    assert run.cases[1].failures
    assert any("enter no mean: 1 of 2" in note for note in run.notes) == (n == 1)


async def test_one_probability_for_all_rows_changes_nothing():
    rows = [row | {"answer": "Fine." * (n % 3)} for n, row in enumerate(questions(9))]
    plain = (await run_rows(rows)).run
    assert (await run_rows([row | {"probability": 0.1} for row in rows])).run.metrics == plain.metrics


@pytest.mark.parametrize("side", [0, 1])
def test_a_run_without_weights_takes_those_of_the_other(side):
    runs = [made_run(pass_rate=[0, 1, 0]), made_run(pass_rate=[1, 0, 1])]
    for case, weight in zip(runs[side].cases, (1, 9, 0), strict=True):
        case.weight = weight
    change = compare(*runs, EvalSettings()).metrics["pass_rate"]
    assert (change.n, change.base, change.new, change.change) == pytest.approx((2, 0.9, 0.1, -0.8))


@pytest.mark.parametrize("requests", [300, 1000])
def test_an_equally_good_model_is_seldom_called_better_or_worse(requests):
    shares = sampled_trials(requests, 0.1, 0.1, trials=300)
    assert shares["regression"] + shares["improvement"] <= 0.05
    assert min(shares["mean covered"], shares["change covered"]) >= 0.92


def test_three_times_the_failures_is_usually_found():
    assert sampled_trials(3000, 0.04, 0.12, trials=100)["regression"] >= 0.85
