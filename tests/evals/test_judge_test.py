import shutil

from llmguard.evals.reports.words import reasons
from llmguard.evals.run import read_recorded
from tests.support.evals import run_rows

TESTED = {"judge": {"self_test": True}}
ROWS = [
    {
        "id": f"q{n}",
        "question": f"When does the {thing} arrive?",
        "answer": f"The {thing} arrives in {n + 2} days. It comes by post.",
    }
    for n, thing in enumerate(
        ["card", "parcel", "refund", "statement", "letter", "invoice", "voucher", "key"]
    )
]


async def test_a_blind_judge_makes_a_pass_inconclusive_and_is_tested_once(judge, tmp_path):
    judge.score = 5
    first = await run_rows(ROWS, judge, TESTED)
    assert (first.verdict, first.exit_code, first.run.metrics["accuracy"].n) == ("inconclusive", 0, 8)
    assert "caught 0 of 4 planted faults" in reasons(first)[0]
    assert first.run.spend.calls == len(judge.calls) > 8

    remembered = await run_rows(ROWS, judge, TESTED)
    assert (remembered.verdict, remembered.run.spend.calls) == ("inconclusive", 8)

    shutil.rmtree(".llmguard")
    baseline = {"baseline": read_recorded(tmp_path / "run.json")}
    in_ci = await run_rows(ROWS, judge, TESTED, baseline, require="pass")
    assert (in_ci.verdict, in_ci.exit_code, in_ci.run.spend.calls) == ("inconclusive", 1, 8)


async def test_a_judge_that_sees_the_faults_lets_the_pass_stand(judge):
    judge.score = lambda call, _: (
        5 if any(r["question"] in call.text and r["answer"] in call.answer for r in ROWS) else 1
    )
    outcome = await run_rows(ROWS, judge, TESTED)
    assert outcome.verdict == "pass"
    assert outcome.run.judge_test.criteria["relevance"].reliable


async def test_with_no_room_under_the_cap_it_is_skipped_with_a_note(judge):
    judge.score = 5
    outcome = await run_rows(ROWS, judge, TESTED, max_calls=8)
    assert (outcome.verdict, len(judge.calls)) == ("pass", 8)
    assert "skipped" in " ".join(outcome.notes)
