"""Outages, the spending cap and resuming."""

import asyncio
import re
import signal
import subprocess
from pathlib import Path

import pytest

from llmguard.config.evals import EvalSettings
from llmguard.errors import LlmguardError, Unavailable
from llmguard.evals.compare import compare
from llmguard.evals.journal import Journal
from llmguard.evals.run import read_run
from tests.support.evals import graded, questions, run_rows, write_rows
from tests.support.judge import completion, error
from tests.support.servers import LLMGUARD, clean_environment, eventually, free_port, run_cli
from tests.support.upstream import Reply


def paid_verdict(judge, call):
    """$0.25 at gpt-4o's price."""
    return completion(call, judge.verdict(call), usage={"prompt_tokens": 100_000, "completion_tokens": 0})


@pytest.mark.parametrize("score", [1, 5])
@pytest.mark.parametrize("reply", [error(500), error(401), "I would rather not say."])
async def test_a_judge_that_gives_no_scores_is_neither_a_pass_nor_a_failure(judge, reply, score):
    good = (await run_rows(graded([5] * 20), judge)).run
    judge.reply = lambda call: reply if len(judge.calls) > 30 else None
    outcome = await run_rows(graded([score] * 20), judge, spec={"baseline": good})
    assert (outcome.verdict, outcome.exit_code) == ("unmeasured", 3)
    broken = read_run(Path("run.json"))
    assert {compare(*runs, EvalSettings()).verdict for runs in ((good, broken), (broken, good))} == {
        "unmeasured"
    }
    with pytest.raises(Unavailable, match="baseline is incomplete"):
        await run_rows(graded([5] * 20), judge, spec={"baseline": broken})


async def test_a_judge_that_never_makes_sense_is_not_paid_for_every_case(judge):
    judge.reply = lambda call: "Looks good to me!"
    assert (await run_rows(graded([5] * 100), judge)).exit_code == 3
    assert len(judge.calls) < 30


async def test_a_rare_unusable_reply_is_left_out_and_said(judge):
    judge.reply = lambda call: "" if "What is 7 " in call.text else None
    outcome = await run_rows(graded([5] * 20), judge)
    assert (outcome.verdict, outcome.run.metrics["pass_rate"].n, outcome.run.metrics["overall"].mean) == (
        "pass",
        19,
        5,
    )
    assert "1 of 20 cases lack a score" in outcome.notes[-2]


@pytest.mark.parametrize(
    "reply", [Reply(status=503), Reply(status=400), Reply(body=b"<html>"), Reply(abort_after=0)]
)
async def test_one_case_that_the_target_cannot_answer_leaves_no_verdict(upstream, reply):
    upstream.default = lambda received: reply if "is 7 " in received.exchange.question else "Fine."
    outcome = await run_rows(questions(8), target=upstream.url, model="m")
    assert (outcome.exit_code, outcome.run.metrics["pass_rate"].n) == (3, 7)
    assert outcome.problems[0].startswith("1 of 8 cases could not be run: the target")


async def test_a_dead_target_is_not_asked_about_every_case(upstream):
    upstream.default = Reply(status=500)
    assert (await run_rows(questions(200), target=upstream.url, model="m")).exit_code == 3
    assert len(upstream.requests) < 20
    nowhere = f"http://127.0.0.1:{free_port()}"
    assert "cannot be reached" in (await run_rows(questions(9), target=nowhere, model="m")).problems[0]


async def test_a_rate_limit_is_waited_out(upstream):
    upstream.script(Reply(status=429))
    assert (await run_rows(questions(2), target=upstream.url, model="m", retries=1)).verdict == "pass"


async def test_after_the_judges_outage_no_answer_is_paid_for_again(upstream, judge):
    judge.reply = lambda call: None if re.search("What is [0-3] ", call.text) else error(503)
    options = {"target": upstream.url, "model": "m"}
    assert (await run_rows(questions(12), judge, **options)).exit_code == 3
    judge.reply, judge.calls = None, []
    outcome = await run_rows(questions(12), judge, **options)
    assert (outcome.verdict, len(upstream.requests), len(judge.calls), outcome.run.spend.calls) == (
        "pass",
        12,
        8,
        24,
    )
    assert not list(Path().glob("*.partial"))


@pytest.mark.parametrize(
    "change", [{"model": "other"}, {"spec": {"system_prompt": "Be brief."}}, {"spec": {"fresh": True}}]
)
async def test_nothing_is_resumed_after_a_change(upstream, change):
    options = {"target": upstream.url, "model": "m"}
    assert (await run_rows(questions(6), **options, max_calls=3)).exit_code == 3
    assert (await run_rows(questions(6), **options | change)).exit_code == 0
    assert len(upstream.requests) == 3 + 6


def test_nothing_is_resumed_after_an_edit_to_a_module_that_the_target_imports():
    Path("shop.py").write_text("import prompts\ndef answer(question):\n    return prompts.ANSWER\n")
    command = ["eval", write_rows(questions(4)), "--target", "shop:answer"]
    Path("prompts.py").write_text("ANSWER = ''")
    assert run_cli(*command, "--max-calls", 3).returncode == 3
    Path("prompts.py").write_text("ANSWER = 'Fixed.'")
    assert run_cli(*command).returncode == 0


async def test_the_cap_holds_however_many_calls_are_in_flight(upstream):
    upstream.default = Reply(tokens=(100_000, 0), delay=0.02)  # $0.25 at gpt-4o's price
    options = {"target": upstream.url, "model": "gpt-4o", "concurrency": 32}
    outcome = await run_rows(questions(40), **options, max_cost=2.1)
    assert (outcome.exit_code, outcome.run.spend.dollars, len(upstream.requests)) == (3, 2, 8)
    assert "--max-cost" in outcome.problems[0]
    outcome = await run_rows(questions(40), **options)
    assert (outcome.exit_code, outcome.run.metrics["cost"].total, len(upstream.requests)) == (0, 10, 40)


@pytest.mark.parametrize(
    "first",
    [
        [Reply(status=400)],
        [Reply(status=400), Reply(status=500)],
        [Reply(body=b"<html>")],
        [Reply("", stop="filtered", tokens=(0, 0))],
    ],
)
async def test_the_cap_holds_when_the_first_calls_fail(upstream, first):
    upstream.default = Reply(tokens=(100_000, 0), delay=0.02)
    upstream.script(*first)
    options = {"target": upstream.url, "model": "gpt-4o", "concurrency": 32, "max_cost": 2.1}
    for _resumed in range(2):
        outcome = await run_rows(questions(40), **options)
        assert (outcome.exit_code, outcome.run.spend.dollars) == (3, 2)
        assert len(upstream.requests) == 8 + len(first)


async def test_the_cap_holds_when_a_python_target_first_raises():
    asked = []

    async def answer(question):
        asked.append(question)
        await asyncio.sleep(0.01)
        return {"answer": "Fine.", "cost": 1 / (len(asked) > 1)}

    outcome = await run_rows(questions(20), spec={"target": answer}, max_cost=2)
    assert (outcome.run.spend.dollars, len(asked)) == (2, 3)


async def test_the_cap_holds_for_replies_that_report_no_usage(upstream):
    upstream.default = Reply(tokens=(None, None))
    outcome = await run_rows(questions(40), target=upstream.url, model="gpt-4o", max_cost=0.05)
    assert (outcome.exit_code, len(upstream.requests)) == (
        3,
        4,
    )  # each counts as 1,000 tokens at $10 a million
    assert any("toward --max-cost" in note for note in outcome.notes)


async def test_a_resumed_run_counts_what_it_spent_before_it_spends_more(upstream, judge):
    upstream.default = Reply("This deserves 5.", tokens=(100_000, 0))
    judge.reply = lambda call: error(401)
    options = {"target": upstream.url, "model": "gpt-4o", "max_cost": 3, "concurrency": 1}
    settings = {"judge": {"model": "gpt-4o"}}
    assert (await run_rows(questions(10), judge, settings, **options)).run.spend.dollars == 2.5
    judge.reply = lambda call: paid_verdict(judge, call)
    assert (await run_rows(questions(10), judge, settings, **options)).run.spend.dollars == 3


async def test_the_first_judge_is_paid_for_when_the_strong_one_fails(judge):
    judge.reply = lambda call: error(401) if call.body["model"] == "strong" else paid_verdict(judge, call)
    settings = {"judge": {"model": "gpt-4o", "strong_model": "strong", "strong_margin": 1}}
    outcome = await run_rows(graded([4] * 6), judge, settings)
    paid = sum(call.body["model"] == "gpt-4o" for call in judge.calls)
    assert (outcome.exit_code, outcome.run.spend.dollars, outcome.run.spend.calls) == (3, paid / 4, paid)
    assert paid


async def test_the_cap_holds_when_only_later_cases_reach_the_strong_judge(judge):
    judge.delay = 0.02
    judge.reply = lambda call: paid_verdict(judge, call) if call.body["model"] == "gpt-4o" else None
    settings = {"judge": {"strong_model": "gpt-4o", "strong_margin": 1}}
    outcome = await run_rows(graded([5] * 10 + [4] * 20), judge, settings, concurrency=16, max_cost=1)
    assert (outcome.exit_code, outcome.run.spend.dollars) == (3, 1)


async def test_a_server_that_fails_slowly_gets_more_than_one_call_at_a_time(judge, monkeypatch):
    monkeypatch.setattr("llmguard.evals.budget.SLOW_FAILURE", 0.01)
    judge.delay, judge.reply = 0.05, lambda call: error(504)
    judge.gate = lambda call: call is judge.calls[0] or judge.peak > 1
    assert (await run_rows(graded([5] * 50), judge)).exit_code == 3
    assert judge.peak > 1 and len(judge.calls) < 12


async def test_the_live_budget_is_left_alone_and_calls_overlap(judge):
    judge.gate, judge.delay = lambda call: call is judge.calls[0] or judge.peak >= 6, 0.1
    outcome = await run_rows(graded([5] * 13), judge, {"judge": {"daily_calls": 1}}, concurrency=6)
    assert (outcome.verdict, judge.peak) == ("pass", 6)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes(upstream, how):
    upstream.default = lambda _: Reply(gate=(lambda _: False) if len(upstream.requests) > 5 else None)
    command = [
        "eval",
        str(write_rows(questions(9))),
        "--target",
        upstream.url,
        "--model",
        "m",
        "--concurrency",
        "1",
    ]
    with subprocess.Popen([*LLMGUARD, *command], env=clean_environment(), stderr=subprocess.PIPE) as process:
        eventually(lambda: len(upstream.requests) == 6, 60)
        process.send_signal(how)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode not in (0, 1)
    assert not Path("llmguard-run.json").exists()
    with Path("llmguard-run.json.partial").open("ab") as journal:
        journal.write(b'answered-cut {"val')
    upstream.default, upstream.requests = Reply(), []
    assert (run_cli(*command).returncode, len(upstream.requests)) == (0, 4)


async def test_two_runs_cannot_share_a_run_file():
    with Journal(Path("run.json")), pytest.raises(LlmguardError, match="its own --out"):
        await run_rows(graded([5]))
