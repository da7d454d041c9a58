"""A stored exchange gets the verdicts that it got live, though its personal data is gone."""

import json
from pathlib import Path

import httpx2
import pytest

from llmguard.evals.run import read_run
from llmguard.exchange import Tool, ToolCall
from llmguard.testing import assert_eval
from tests.support.evals import run_rows, write_rows
from tests.support.servers import Sidecar, run_cli
from tests.support.upstream import Reply, Upstream, request_for

EMAIL, PHONE = "maria.keller@gmx.de", 4158362914
CONTACT = {
    "type": "object",
    "properties": {"email": {"type": "string", "pattern": "^[^@ ]+@[^@ ]+$"}, "phone": {"type": "integer"}},
    "required": ["email", "phone"],
}
QUESTION = f"Save my details. E-mail: {EMAIL}, phone: {PHONE}"
DETAILS = {"email": EMAIL, "phone": PHONE}
# The request's fields, the reply, and the checks that it fails live.
TRAFFIC = [
    ({"question": QUESTION, "schema": CONTACT, "wants_json": True}, Reply(json.dumps(DETAILS)), []),
    (
        {"question": QUESTION, "tools": (Tool("save", "", CONTACT),)},
        Reply("", tool_calls=[ToolCall("save", DETAILS, "call_1")]),
        [],
    ),
    ({"question": QUESTION}, Reply(f"I will write to {EMAIL}."), []),
    ({"question": QUESTION}, Reply("Another customer is jonas.brandt@web.de."), ["pii"]),
    ({"question": QUESTION, "stream": True}, Reply("One two three four five.", end_after=3), ["truncated"]),
]
LIVE = [failed for _, _, failed in TRAFFIC]


def failed(scores):
    return [score["name"] for score in scores if score["passed"] is False]


def failures(run):
    return [[failure.name for failure in case.failures] for case in run.cases]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The exported rows, and the golden set that they were promoted to."""
    folder = tmp_path_factory.mktemp("live")
    with Upstream() as model, Sidecar(folder, model.url, config={"sample_rate": 1}) as sidecar:
        for fields, reply, _ in TRAFFIC:
            model.script(reply)
            path, body = request_for(**fields)
            httpx2.post(sidecar.url + path, content=body).raise_for_status()
        rows = sidecar.exported(len(TRAFFIC))
    assert [failed(row["scores"]) for row in rows] == LIVE
    assert EMAIL not in json.dumps(rows) and str(PHONE) not in json.dumps(rows)
    for command in (*(("promote", row["id"]) for row in rows[::3]), ("export", "golden.jsonl")):
        done = sidecar.cli("golden", *command)
        assert done.returncode == 0, done.stderr
    return rows, folder / "golden.jsonl"


def test_check_gives_the_live_verdicts(stored):
    done = run_cli("check", write_rows(stored[0]), "--json")
    assert [failed(json.loads(line)["scores"]) for line in done.stdout.splitlines()] == LIVE


def test_eval_gives_the_live_verdicts_and_keeps_the_placeholders(stored):
    assert run_cli("eval", write_rows(stored[0]), "--out", "run.json", "--min-pass-rate", 0).returncode == 0
    run = read_run(Path("run.json"))
    assert failures(run) == LIVE
    assert [case.question for case in run.cases] == [row["messages"][-1]["content"] for row in stored[0]]


def test_golden_cases_give_the_live_verdicts_in_the_pytest_helper(stored):
    assert sorted(failures(assert_eval(stored[1], min_pass_rate=0))) == [[], ["pii"]]


async def test_a_target_gets_stand_ins_and_the_judge_gets_placeholders(stored, upstream, judge):
    def copy_details(received):
        email, phone = received.exchange.question.split("E-mail: ")[1].split(", phone: ")
        return json.dumps({"email": email, "phone": int(phone)})

    upstream.default, judge.score = copy_details, 5
    outcome = await run_rows(stored[0][:1], judge, target=upstream.url)
    assert failures(outcome.run) == [[]]
    assert "@example.com" in upstream.requests[0].exchange.question
    assert "[EMAIL_1]" in judge.calls[0].answer and "example.com" not in judge.calls[0].text


async def test_a_new_answer_is_not_blamed_for_a_stored_one_that_broke_off(stored):
    assert failures((await run_rows(stored[0][-1:], spec={"target": lambda: "Saved."})).run) == [[]]


async def test_every_part_of_a_case_gets_the_same_stand_in():
    seen = []

    def search(question):
        seen.append(question)
        return ["a"]

    def answer(messages, context, case):
        seen.extend([messages[0]["content"].splitlines()[0], context[0], case.reference])
        seen.extend(case.parameters["stop"])
        return "Done."

    row = dict.fromkeys(("question", "context", "reference"), "[EMAIL_1]") | {
        "variables": {"to": "[EMAIL_1]"}
    }
    row["parameters"] = {"stop": ["[EMAIL_1]"]}
    await run_rows([row], spec={"target": answer, "retriever": search, "system_prompt": "{to}"})
    assert seen == [seen[0]] * 5 and seen[0].endswith("@example.com")
