"""What a comparison says about each case, and about the run as a whole."""

import json
from collections import Counter
from pathlib import Path

import pytest
from starlette.responses import Response

from llmguard.datasets.cases import case_of, case_row, without_source
from llmguard.evals.reports.html import html
from llmguard.evals.reports.markdown import markdown
from llmguard.exchange import Message
from tests.support.evals import graded, questions, run_rows, write_rows
from tests.support.exchanges import make_exchange
from tests.support.judge import error
from tests.support.servers import run_cli

LONG = "Why? " * 300


async def two_runs(judge, before, after, **fields):
    await run_rows(graded(before, **fields), judge, spec={"out": Path("base.json")})
    await run_rows(graded(after, **fields), judge, spec={"out": Path("new.json")})


async def test_every_changed_case_is_shown_whole(judge):
    moves = [(5, 1)] * 15 + [(3, 2)] * 12 + [(5, 4)] * 9 + [(1, 5)] * 7 + [(2, 2)] * 4 + [(5, 5)] * 3
    calls = [{"name": "look_up", "arguments": {"order": 7}}]
    await two_runs(judge, *zip(*moves, strict=True), question=LONG, reference="Because.", tool_calls=calls)
    found = json.loads(run_cli("compare", "base.json", "new.json", "--json", "--html", "r.html").stdout)
    cases = found["moved"] + found["still_failing"]
    assert Counter(c["status"] for c in cases) == {
        "newly_failing": 15,
        "worse": 21,
        "fixed": 7,
        "still_failing": 4,
    }
    first = cases[0]
    assert (first["question"].strip(), first["reference"]) == (LONG.strip(), "Because.")
    assert [first[side]["text"] for side in ("base_answer", "new_answer")] == [
        "This deserves 5.",
        "This deserves 1.",
    ]
    assert first["new_answer"]["tool_calls"] == calls
    assert "About accuracy." in [score["reason"] for score in first["new_answer"]["scores"]]
    page = Path("r.html").read_text()
    assert page.count(LONG.strip()) == 47
    assert page.count("look_up") == 2 * 47


async def test_compare_says_that_the_new_run_failed_its_gate(judge):
    await two_runs(judge, [1] * 5, [1] * 5)
    done = run_cli("compare", "base.json", "new.json", "--html", "r.html")
    assert done.returncode == 0
    assert "failed its own gate: pass_rate is 0.0%" in done.stdout
    assert '<header class="warn">' in Path("r.html").read_text()


async def test_cases_that_never_ran_are_not_called_failing(judge):
    judge.reply = lambda call: error(401)
    outcome = await run_rows(graded([5] * 5), judge)
    for report in (html(outcome, []), markdown(outcome)):
        assert "Cases not measured" in report
        assert "failing case" not in report.lower()


def test_retries_are_announced(judge):
    judge.reply = lambda call: Response(status_code=503)
    flags = ["--judge-model", "mock-judge", "--judge-url", judge.url]
    done = run_cli("eval", write_rows(graded([5] * 3)), *flags, env={"LLMGUARD_EVAL_RETRIES": "1"})
    assert done.stderr.count("the judge answers with server errors. Trying again (1 of 1).") == 1


async def test_the_judges_quotes_are_highlighted(judge):
    def verdict(call):
        return json.dumps(
            {name: {"explanation": "No.", "quotes": ["<b>90 days"], "score": 1} for name in call.criteria}
        )

    judge.reply = verdict
    outcome = await run_rows(questions(1, answer="Within <b>90 days of it."), judge)
    assert "Within <mark>&lt;b&gt;90 days</mark> of it." in html(outcome, [])
    assert "“&lt;b>90 days”" in markdown(outcome)


@pytest.mark.parametrize("asked", [False, True])
async def test_an_image_case_is_judged_against_its_reference(judge, upstream, asked):
    seen = Message("user", "What is this? [A photo of a red bicycle.]", attachments=("image",))
    case = without_source(case_of(make_exchange("This deserves 1.", messages=[seen], unseen=("image",))))
    upstream.default = "This deserves 1."
    options = {"target": f"{upstream.url}/v1"} if asked else {}
    judge.score = lambda call, criterion: 1 if criterion == "accuracy" and "A bicycle." in call.text else 5
    outcome = await run_rows([case_row(case) | {"reference": "A bicycle."}], judge, **options)
    assert (outcome.verdict, outcome.run.metrics["accuracy"].mean) == ("fail", 1)


async def test_a_case_remembers_that_its_stream_broke_off():
    case = without_source(case_of(make_exchange("The capital is", outcome="broken")))
    assert (await run_rows([case_row(case)])).run.metrics["truncated"].mean == 0


async def test_the_calls_of_a_conversation_are_one_observation():
    """Two conversations of ten calls go wrong, which as twenty independent failures would be decisive."""

    def rows(failing, linked):
        return [
            {
                "id": f"{c}-{n}",
                "messages": [{"role": "user", "content": "Go."}],
                "answer": "" if c < failing else "Done.",
            }
            | ({"conversation": f"c{c}"} if linked else {})
            for c in range(10)
            for n in range(10)
        ]

    found = {}
    for linked in (False, True):
        base = (await run_rows(rows(0, linked))).run
        outcome = await run_rows(rows(2, linked), spec={"baseline": base})
        rate = outcome.run.metrics["pass_rate"]
        found[linked] = (outcome.verdict, rate.mean, rate.n, round(rate.low, 2))
    assert found == {False: ("regression", 0.8, 100, 0.71), True: ("inconclusive", 0.8, 100, 0.49)}
