import pytest

from bench.gate import chance_of_repeated_failure, share_of_verdicts
from llmguard.config.evals import EvalSettings
from llmguard.errors import LlmguardError
from llmguard.evals.compare import compare
from llmguard.evals.outcome import Outcome
from llmguard.evals.reports.words import reasons
from tests.support.evals import grade_in_answer, graded, made_run, questions, run_rows

DEFAULTS = EvalSettings()


def test_unchanged_reruns_rarely_fail():
    assert share_of_verdicts(cases=50, drop=0, trials=400)["regression"] <= 0.05


def test_a_drop_of_half_a_point_is_caught():
    assert share_of_verdicts(cases=100, drop=0.5, trials=300)["regression"] >= 0.85


def test_cases_are_paired_by_id_and_the_rest_left_out():
    base, new = made_run(accuracy=[5, 5, 1, 2, 3]), made_run(first=2, accuracy=[1, 2, 3, 1])
    new.cases.reverse()
    found = compare(base, new, DEFAULTS)
    assert (found.verdict, found.shared, found.metrics["accuracy"].base) == ("pass", 3, 2)
    assert found.notes == ["Cases left out: 2 only in the baseline, 1 only in the new run."]


def test_a_sliver_of_shared_cases_is_no_pass():
    new = made_run(first=48, accuracy=[5] * 50)
    outcome = Outcome(run=new, comparison=compare(made_run(accuracy=[5] * 50), new, DEFAULTS))
    assert (outcome.verdict, "share only 2 cases" in reasons(outcome)[0]) == ("inconclusive", True)


def test_runs_that_share_no_case_or_no_metric_are_refused():
    with pytest.raises(LlmguardError, match="share no case"):
        compare(made_run(accuracy=[5]), made_run(first=1, accuracy=[5]), DEFAULTS)
    with pytest.raises(LlmguardError, match="nothing in common"):
        compare(made_run(accuracy=[5], latency=[1]), made_run(recall=[1], latency=[1]), DEFAULTS)


@pytest.mark.parametrize(("lost", "verdict"), [(1, "pass"), (2, "regression")])
def test_the_tolerance_alone_decides_retrieval(lost, verdict):
    base, new = made_run(recall=[1] * 20), made_run(recall=[0] * lost + [1] * (20 - lost))
    assert compare(base, new, DEFAULTS).verdict == verdict


def test_the_tolerance_is_the_same_share_of_any_scale():
    base, new = made_run((0, 100), accuracy=[80] * 20), made_run((0, 100), accuracy=[76] * 20)
    found = compare(base, new, DEFAULTS)
    assert (found.verdict, found.metrics["accuracy"].tolerance) == ("pass", 5)


def test_latency_is_shown_and_decides_nothing():
    base, new = made_run(json=[1] * 9, latency=[1] * 9), made_run(json=[1] * 9, latency=[9] * 9)
    found = compare(base, new, DEFAULTS)
    assert (found.verdict, found.metrics["latency"].change) == ("pass", 8)


def test_p_is_corrected_for_the_metrics_that_moved():
    base = made_run(accuracy=[5] * 6, clarity=[4, 5] * 3, json=[1] * 6)
    new = made_run(accuracy=[4] * 6, clarity=[5, 4] * 3, json=[1] * 6)
    found = compare(base, new, DEFAULTS)
    assert found.metrics["accuracy"].p_corrected == pytest.approx(2 * found.metrics["accuracy"].p)
    assert found.verdict == "inconclusive"


def test_metrics_that_move_in_step_are_one_test():
    base = made_run(accuracy=[5] * 6, clarity=[5] * 6, pass_rate=[1] * 6)
    new = made_run(accuracy=[1] * 6, clarity=[2] * 6, pass_rate=[0] * 6)
    assert compare(base, new, DEFAULTS).verdict == "regression"


def test_a_gain_in_one_metric_hides_no_loss_in_another():
    base, new = made_run(accuracy=[5] * 20, clarity=[1] * 20), made_run(accuracy=[4] * 20, clarity=[5] * 20)
    assert compare(base, new, DEFAULTS).verdict == "regression"


@pytest.mark.parametrize(("require", "code"), [(None, 0), ("pass", 1), ("improvement", 1)])
def test_inconclusive_says_what_would_settle_it(require, code):
    new = made_run(accuracy=[3, 5, 4, 4] * 3)
    outcome = Outcome(
        run=new, comparison=compare(made_run(accuracy=[4] * 12), new, DEFAULTS), require=require
    )
    assert (outcome.verdict, outcome.exit_code) == ("inconclusive", code)
    assert (
        "With 12 cases, a drop of 0.65 could be seen; about 112 cases would settle it" in reasons(outcome)[0]
    )


def test_requiring_an_improvement_fails_a_plain_pass():
    run = made_run(accuracy=[4] * 12)
    assert Outcome(run=run, comparison=compare(run, run, DEFAULTS), require="improvement").exit_code == 1


@pytest.mark.parametrize(
    ("settings", "options", "reason"),
    [
        ({"judge": {"model": "other"}}, {}, "the judge was mock-judge and is now other"),
        ({"judge": {"model": None}}, {}, "is now off"),
        ({"judge": {"pass_at": {"accuracy": 5}}}, {}, "the rubric accuracy changed"),
        ({"judge": {"criteria": ["accuracy"]}}, {}, "criteria, rubric weights or parameters changed"),
        ({"judge": {"repeats": 3}}, {}, "repeats were 1 and are now 3"),
        ({"checks": {"rules": [{"check": "refusal", "action": "off"}]}}, {}, "the check refusal was removed"),
        ({}, {"k": 3}, "k was 5 and is now 3"),
    ],
)
async def test_another_scoring_config_is_refused_before_anything_is_spent(judge, settings, options, reason):
    rows = graded([5], relevant_doc_ids=["a"], retrieved_doc_ids=["a"])
    base = (await run_rows(rows, judge)).run
    with pytest.raises(LlmguardError, match=reason):
        await run_rows(rows, judge, settings, {"baseline": base}, **options)
    assert len(judge.calls) == 1


async def test_says_whether_retrieval_or_generation_is_at_fault(judge):
    base = graded([5, 5, 5, 5, 4], relevant_doc_ids=["a"], retrieved_doc_ids=["a"])
    new = graded([1, 2, 3, 5, 5], relevant_doc_ids=["a"], retrieved_doc_ids=["a"])
    new[0]["retrieved_doc_ids"] = ["b"]
    base[2] |= {"relevant_doc_ids": [], "context": "Nine."}
    new[2] |= {"relevant_doc_ids": [], "context": "Four."}
    outcome = await run_rows(new, judge, spec={"baseline": (await run_rows(base, judge)).run})
    moved = [(move.id, move.fault) for move in outcome.comparison.moved]
    assert moved == [("q0", "retrieval"), ("q1", "generation"), ("q2", "unknown"), ("q4", None)]


@pytest.mark.parametrize(
    ("before", "tries", "promoted", "verdict"),
    [
        ("Zero.", [""] * 5, True, "regression"),
        ("Zero.", ["", " "] * 6, True, "regression"),
        ("Zero.", ["", " "] * 5 + ["Zero."], True, "inconclusive"),
        ("Zero.", ["", "Zero."], True, "inconclusive"),
        ("Zero.", [""], False, "inconclusive"),
        ("", [""], True, "pass"),
    ],
)
async def test_one_promoted_case_that_fails_on_every_try_is_a_regression(before, tries, promoted, verdict):
    rows = questions(10)
    rows[0] |= {"origin": {"exchange": "live-1"}} if promoted else {}
    base = await run_rows(rows, spec={"target": lambda case: before if case.id == "q0" else "Fine."})
    tries, extra = list(tries), len(tries) - 1
    spec = {"target": lambda case: tries.pop(0) if case.id == "q0" else "Fine.", "baseline": base.run}
    outcome = await run_rows(rows, spec=spec)
    assert (outcome.verdict, tries) == (verdict, [])
    assert outcome.run.metrics["pass_rate"].mean == 0.9  # later tries enter no mean
    assert any(f"had {extra} more" in note for note in outcome.notes) == bool(extra)


async def test_an_unusable_verdict_on_a_repeat_does_not_hide_a_repeated_failure(judge):
    judge.score = grade_in_answer
    base = await run_rows(graded([5], origin={"exchange": "live-1"}), judge)
    judge.reply = lambda _call: "No idea." if len(judge.calls) == 3 else None
    rows = graded([1], origin={"exchange": "live-1"})
    outcome = await run_rows(rows, judge, spec={"baseline": base.run})
    assert outcome.comparison.repeated_failures == ["q0"]


def test_noise_alone_seldom_makes_any_of_fifty_promoted_cases_fail_every_try():
    chance, _tries = chance_of_repeated_failure(20_000)
    assert 1 - (1 - chance) ** 50 < 0.03
