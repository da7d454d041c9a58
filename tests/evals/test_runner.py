from pathlib import Path

import pytest

from llmguard.errors import LlmguardError
from llmguard.evals.run import read_run
from tests.support.evals import graded, questions, run_rows


async def test_criteria_are_on_their_own_scale_with_intervals_and_categories(judge):
    rows = graded([5, 4, 3, 2])
    for row, category in zip(rows, ["billing", "Billing.", "refunds", ""], strict=True):
        row["category"] = category
    run = (await run_rows(rows, judge)).run
    accuracy = run.metrics["accuracy"]
    assert (accuracy.mean, accuracy.scale, run.metrics["overall"].mean) == (3.5, (1, 5), 3.5)
    assert 1 <= accuracy.low < 3.5 < accuracy.high <= 5
    assert {name: found["accuracy"].mean for name, found in run.categories.items()} == {
        "billing": 4.5,
        "refunds": 3,
        "(none)": 2,
    }
    assert read_run(Path("run.json")) == run


async def test_a_pass_rate_counts_cases_and_not_failures(judge):
    outcome = await run_rows(graded([5, 5, 5, 1]), judge)
    assert len(outcome.run.cases[3].failures) == 5
    assert (outcome.run.metrics["pass_rate"].mean, outcome.exit_code) == (0.75, 0)


async def test_a_case_that_failed_a_check_stays_in_the_judges_mean(judge):
    rows = graded([5, 5])
    rows[1]["answer"] = ""
    outcome = await run_rows(rows, judge)
    assert (outcome.run.metrics["accuracy"].mean, outcome.run.metrics["empty"].mean) == (3, 0.5)
    assert (outcome.verdict, outcome.exit_code) == ("fail", 1)


async def test_repeats_of_a_case_are_one_observation(judge):
    answers = iter(["This deserves 5.", "This deserves 4.", "This deserves 3."] * 2)
    outcome = await run_rows(
        questions(2), judge, spec={"target": lambda: next(answers)}, repeats=3, concurrency=1
    )
    metrics = outcome.run.metrics
    assert (metrics["accuracy"].n, metrics["accuracy"].mean, len(judge.calls)) == (2, 4, 6)
    assert (metrics["pass_rate"].n, metrics["pass_rate"].mean) == (2, pytest.approx(2 / 3))


async def test_each_case_has_its_own_criteria(judge):
    rows = graded([5, 2, 4])
    rows[0]["criteria"] = ["Safety"]
    rows[1]["criteria"] = ["clarity", "Names the refund window"]
    await run_rows(rows, judge, concurrency=1)
    assert [call.criteria for call in judge.calls[:2]] == [["safety"], ["clarity", "requirements"]]
    assert "Names the refund window" in judge.calls[1].text
    assert "accuracy" in judge.calls[2].criteria


async def test_a_rubric_may_share_a_name_with_a_check_or_a_metric(judge):
    for name in ("refusal", "precision"):
        Path(f"{name}.yaml").write_text(f"name: {name}\nquestion: Good?\nlevels: {{0: No, 1: So-so, 2: Yes}}")
    section = {"rubrics": ["refusal.yaml", "precision.yaml"], "criteria": ["refusal", "precision"]}
    rows = graded([2], relevant_doc_ids=["a"], retrieved_doc_ids=["a"])
    means = {n: m.mean for n, m in (await run_rows(rows, judge, {"judge": section})).run.metrics.items()}
    assert means.items() >= {"refusal": 1, "refusal_judge": 2, "precision": 0.2, "precision_judge": 2}.items()


async def test_every_bad_row_is_reported_before_anything_is_spent(judge):
    rows = graded([5] * 5)
    rows[1]["id"] = "q0"
    del rows[2]["answer"]
    rows[3]["criteria"] = ["acuracy"]
    with pytest.raises(LlmguardError) as raised:
        await run_rows(rows, judge)
    for cause in (
        "3 of 5 rows",
        "line 2: the id",
        "line 3: there is no `answer`",
        "line 4: there is no rubric",
    ):
        assert cause in str(raised.value)
    assert not judge.calls


async def test_a_blank_row_among_questions_is_not_an_empty_answer():
    with pytest.raises(LlmguardError, match="line 1: there is no `question`"):
        await run_rows([{"question": None, "answer": "", "latency": "(s)"}, *graded([5])])
    assert (await run_rows([{"answer": ""}, {"answer": "Fine."}])).run.metrics["empty"].mean == 0.5


async def test_cases_without_ids_pair_whatever_their_order(judge):
    rows = [{"question": row["question"], "answer": row["answer"]} for row in graded([1, 3, 5])]
    base = (await run_rows(rows, judge)).run
    comparison = (await run_rows(rows[::-1], judge, spec={"baseline": base})).comparison
    assert (comparison.shared, comparison.moved) == (3, [])


async def test_retrieval_needs_no_answer_and_no_judge(judge):
    rows = [
        {"query": "a?", "relevant_doc_ids": ["a", "b"], "retrieved_doc_ids": ["x", "a"]},
        {"query": "b?", "relevant_doc_ids": ["a"], "retrieved_doc_ids": []},
        {"query": "c?", "relevant_doc_ids": ["a"]},
        {"query": "d?", "relevant_doc_ids": [], "retrieved_doc_ids": ["a"]},
    ]
    outcome = await run_rows(rows, judge, k=4)
    sums = {name: metric.mean * metric.n for name, metric in outcome.run.metrics.items()}
    assert sums == pytest.approx(
        {"hit_rate": 1, "mrr": 0.5, "recall": 0.5, "precision": 0.25, "ndcg": 0.386853}
    )
    assert (outcome.run.metrics["mrr"].n, outcome.verdict, judge.calls) == (3, "pass", [])
    assert "left out of the retrieval metrics: 1 of 4" in outcome.notes[0]


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({"floors": {"accuracy": 4.5, "recall": 0.5}, "max_latency": 2}, "pass"),
        ({"floors": {"accuracy": 4.6}}, "fail"),
        ({"floors": {"recall": 0.6}}, "fail"),
        ({"max_latency": 1.9}, "fail"),
        ({"floors": {"faithfulness": 4}}, "unmeasured"),
    ],
)
async def test_gates(judge, options, verdict):
    rows = graded([4, 5], relevant_doc_ids=["a", "b"], retrieved_doc_ids=["a"], latency=2)
    assert (await run_rows(rows, judge, **options)).verdict == verdict


@pytest.mark.parametrize(
    ("floors", "cause"),
    [({"acuracy": 4}, "measures only"), ({"recall": 0.5}, "measures only"), ({"accuracy": 0.8}, "outside")],
)
async def test_a_floor_that_could_never_apply_is_an_error(judge, floors, cause):
    with pytest.raises(LlmguardError, match=cause):
        await run_rows(graded([5]), judge, floors=floors)


async def test_turning_the_judge_off_waives_its_floors(judge):
    outcome = await run_rows(graded([1]), judge, spec={"use_judge": False}, floors={"accuracy": 4})
    assert (outcome.verdict, judge.calls) == ("pass", [])
    assert "not applied: accuracy" in outcome.notes[-1]


async def test_percentiles_claim_no_bound_that_the_cases_cannot_give():
    rows = [row | {"latency": n + 1} for n, row in enumerate(graded([5] * 100))]
    percentiles = (await run_rows(rows)).run.metrics["latency"].percentiles
    assert percentiles == {"p50": (50, 41, 60), "p95": (95, 89, 98), "p99": (99, 95, None)}


async def test_checks_see_raw_text_and_the_judge_and_run_file_do_not(judge):
    key = "sk-proj-" + "Zq8xV2mN7bK4jH9gT5fD1sA3wE6rY0uI" * 2
    outcome = await run_rows(questions(1, answer=f"This deserves 5. Use {key}"), judge)
    assert outcome.run.metrics["secrets"].mean == 0
    assert key not in Path("run.json").read_text() + judge.calls[0].text


@pytest.mark.parametrize("rows", [[], [{"query": "a?", "relevant_doc_ids": ["a"]}]])
async def test_nothing_to_measure_is_not_a_pass(rows):
    with pytest.raises(LlmguardError, match=r"no cases|nothing to measure"):
        await run_rows(rows)


async def test_a_users_scorer_is_a_criterion_and_needs_no_judge():
    Path("mine.py").write_text(
        "async def grounded(answer, context):\n    return float(answer in context[0]) if context else None\n"
    )
    settings = {"judge": {"scorers": [{"function": "mine.py:grounded"}]}}
    rows = questions(4, answer="Thirty days.")
    for row, context in zip(rows, ["Thirty days.", "Thirty days.", "A week."], strict=False):
        row["context"] = [context]
    run = (await run_rows(rows, settings=settings, floors={"grounded": 0.9})).run
    assert (run.verdict, run.metrics["grounded"].n, run.metrics["pass_rate"].mean) == ("fail", 3, 0.75)
    with pytest.raises(LlmguardError, match="the scorer grounded was removed"):
        await run_rows(rows, spec={"baseline": run})
