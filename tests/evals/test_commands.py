import json
from pathlib import Path

import pytest

from llmguard.errors import LlmguardError, Unavailable
from llmguard.testing import assert_eval
from tests.support.evals import AFTER, BEFORE, graded, questions, run_rows, write_rows
from tests.support.judge import error
from tests.support.servers import run_cli


def as_json(*arguments):
    done = run_cli(*arguments, "--json")
    return done.returncode, json.loads(done.stdout)


def test_the_worked_example(judge):
    Path("llmguard.yaml").write_text("judge: {self_test: false}")
    flags = ["--judge-model", "mock-judge", "--judge-url", judge.url]
    code, before = as_json("eval", write_rows(graded(BEFORE)), "--out", "before.json", *flags)
    assert (code, before["verdict"], before["metrics"]["accuracy"]["mean"]) == (1, "fail", 3.75)
    assert all("mean" in metric for metric in before["metrics"].values())

    flags += ["--baseline", "before.json"]
    code, after = as_json("eval", write_rows(graded(AFTER)), "--out", "after.json", *flags)
    assert (code, after["verdict"], after["metrics"]["accuracy"]["mean"]) == (0, "improvement", 4.3)

    code, found = as_json("compare", "before.json", "after.json")
    accuracy = found["metrics"]["accuracy"]
    assert (code, found["verdict"], accuracy["base"], accuracy["new"]) == (0, "improvement", 3.75, 4.3)
    assert accuracy["p"] == pytest.approx(0.000119, abs=5e-7)
    for runs, expected in ((("after", "before"), (1, "regression")), (("before", "before"), (0, "pass"))):
        code, found = as_json("compare", *(f"{name}.json" for name in runs))
        assert (code, found["verdict"]) == expected


def test_an_outage_exits_3_and_still_writes_the_run(judge):
    judge.reply = lambda call: error(401)
    flags = ["--judge-model", "mock-judge", "--judge-url", judge.url]
    code, found = as_json("eval", write_rows(graded([5, 5])), "--out", "runs/run.json", *flags)
    assert (code, found["verdict"], "pass_rate" in found["metrics"]) == (3, "unmeasured", False)
    done = run_cli("compare", "runs/run.json", "runs/run.json")
    assert (done.returncode, "LLMGUARD_JUDGE_API_KEY" in done.stdout) == (3, True)


def test_python_in_the_working_directory_may_print_and_every_report_is_written():
    Path("shop.py").write_text("def search(query):\n    print('searching')\n    return ['x', 'a', 'b']\n")
    file = write_rows(questions(3, relevant_doc_ids=["a", "b"]))
    reports = ["--junit", "out/j.xml", "--markdown", "out/m.md", "--html", "out/h.html"]
    code, found = as_json(
        "eval", file, "--retriever", "shop:search", "--k", 2, "--floor", "recall=0.6", *reports
    )
    assert (code, found["metrics"]["recall"]["mean"], found["metrics"]["latency"]["n"]) == (1, 0.5, 3)
    assert all(
        "recall is 0.500, under its floor of 0.600" in Path(name).read_text() for name in reports[1::2]
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("eval cases.jsonl --out cases.jsonl", "would replace"),
        ("eval cases.jsonl --require pass", "needs --baseline"),
        ("eval cases.jsonl --floor recall=high", "must be a number"),
        ("eval cases.jsonl --k 0", "eval.k"),
        ("compare cases.jsonl cases.jsonl", "is not a run file"),
    ],
)
def test_bad_input_exits_2(arguments, cause):
    saved = write_rows(graded([5])).read_text()
    done = run_cli(*arguments.split())
    assert (done.returncode, cause in done.stderr, Path("cases.jsonl").read_text()) == (2, True, saved)


@pytest.mark.parametrize(
    ("prefer", "code", "verdict", "calls"),
    [
        (lambda text: 1 if text.index("deserves 5") < text.index("deserves 2") else 3, 1, "regression", 16),
        (lambda text: 1, 0, "pass", 16),  # a judge that always likes the first
        (lambda text: 9, 3, "unmeasured", 16),
    ],
)
async def test_pairwise_asks_in_both_orders(judge, prefer, code, verdict, calls):
    await run_rows(graded([5] * 10), spec={"out": Path("base.json")})
    await run_rows(graded([2] * 8 + [5] * 2), spec={"out": Path("new.json")})
    judge.score = lambda call, _: prefer(call.text)
    flags = ["--pairwise", "--judge-model", "mock-judge", "--judge-url", judge.url]
    returned, found = as_json("compare", "base.json", "new.json", *flags)
    assert (returned, found["verdict"], len(judge.calls)) == (code, verdict, calls)


def test_the_pytest_helper_tells_a_failure_from_an_outage_and_bad_input():
    file = write_rows(questions(8))
    assert assert_eval(file, target=lambda question: "Fine.", out="base.json").metrics["pass_rate"].mean == 1
    with pytest.raises(AssertionError, match=r"(?s)regression.*q0 \| What is 0 squared\? \| empty"):
        assert_eval(file, target=lambda question: "", baseline="base.json", min_pass_rate=0)
    with pytest.raises(Unavailable, match="ZeroDivisionError"):
        assert_eval(file, target=lambda question: 1 / 0)
    with pytest.raises(LlmguardError, match="min_pass_rate"):
        assert_eval(file, min_pas_rate=1)


async def test_the_pytest_helper_works_in_an_async_test():
    assert assert_eval(write_rows(graded([5]))).verdict == "pass"


def test_a_crash_is_not_a_drop_in_quality():
    Path("shop.py").write_text("def search(query):\n    return map(int, ['a'])\n")
    done = run_cli("eval", write_rows(questions(1, relevant_doc_ids=["a"])), "--retriever", "shop:search")
    assert (done.returncode, "ValueError" in done.stderr) == (3, True)
