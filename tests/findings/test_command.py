"""`llmguard findings FILE`."""

import csv
import json
from pathlib import Path

import msgspec
import pytest

from tests.support.findings import failures, questions, traffic
from tests.support.servers import run_cli

ASKED = questions(500)
ROWS = [
    {"id": f"row-{n}", "question": question, "passed": not failed}
    for n, ((_, question), failed) in enumerate(zip(ASKED, failures(ASKED), strict=True))
]


def run_on(rows, *flags):
    Path("rows.jsonl").write_bytes(b"\n".join(map(msgspec.json.encode, rows)))
    return run_cli("findings", "rows.jsonl", *flags)


def found_in(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["findings"]


def test_a_topic_lists_its_passing_rows_too_and_a_spreadsheet_gives_the_same():
    [topic] = found_in(run_on(ROWS, "--json"))
    inside = [row for row in ROWS if row["id"] in topic["exchanges"]]
    assert (topic["kind"], topic["title"].split(",")[0]) == ("topic", "exchange rate")
    assert 0 < sum(not row["passed"] for row in inside) == topic["answers"] < len(inside)
    with Path("rows.csv").open("w", encoding="utf-8-sig", newline="") as file:
        cells = [[row["id"], row["question"], "TRUE" if row["passed"] else "No"] for row in ROWS]
        csv.writer(file, delimiter=";").writerows([["Last week"], ["ID", "Question", "Passed"], [], *cells])
    assert found_in(run_cli("findings", "rows.csv", "--json")) == [topic]


def test_answers_are_checked():
    answers = {True: "Here is how it works.", False: "I'm sorry, but I can't help with that request."}
    done = run_on([{"question": row["question"], "answer": answers[row["passed"]]} for row in ROWS])
    assert "Topic: exchange rate" in done.stdout
    assert "% fail, against " in done.stdout
    assert "Pattern: Failed refusal" in done.stdout


def test_scores_may_list_only_what_failed():
    low = [{"name": "accuracy", "passed": False, "reason": "The rate is out of date."}]
    rows = [{"question": row["question"], "scores": [] if row["passed"] else low} for row in ROWS]
    topic, pattern = found_in(run_on(rows, "--json"))
    assert topic["title"].startswith("exchange rate")
    assert pattern["title"] == "Low accuracy: The rate is out of date."
    assert pattern["answers"] == sum(not row["passed"] for row in ROWS)


def test_an_export_keeps_its_scores_weights_and_versions():
    batch = traffic(probability=0.25)
    topic, pattern = found_in(run_on([exchange.exported() for exchange in batch], "--json"))
    assert pattern["answers"] == pattern["this_week"] == 4 * sum(bool(e.failed_checks) for e in batch)
    assert topic["versions"] == [{"model": "model-a", "prompt": "v1", "answers": topic["answers"]}]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"question": "Hi", "passed": "maybe"}, "`passed` is 'maybe'; write true or false"),
        ({"question": "Hi"}, "there is no `passed`, `scores` or `answer`"),
        ({"question": "Hi", "scores": {"accuracy": 4}}, "`scores` is not a list of objects"),
        ({"id": "row-1", "question": "Hi", "passed": True}, "the id 'row-1' is already on line 2"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_are_searched(row, cause):
    done = run_on([*ROWS, row])
    assert (done.returncode, "Topic: exchange rate" in done.stdout) == (2, True)
    assert f"line 501: {cause}" in done.stderr


def test_a_file_with_no_verdicts_says_so():
    done = run_on([{"question": "Hi"}])
    assert (done.returncode, "no `passed` column" in done.stderr) == (2, True)
