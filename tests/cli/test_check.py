import json
from pathlib import Path

import pytest

from tests.support.servers import run_cli

ROWS = (
    "Run 7\nQuestion;Reply\nCapital?;Paris.\n;\nAnything?;\nLink?;Voilà https://made-up.test.io/\x1b[31mx\n"
)


def test_one_result_a_row_in_order():
    Path("log.csv").write_text(ROWS, encoding="utf-8-sig")
    done = run_cli("check", "log.csv", "--json", "--map", "answer=reply")
    results = [json.loads(line)["scores"] for line in done.stdout.splitlines()]
    failed = [[score["name"] for score in scores if score["passed"] is False] for scores in results]
    assert (done.returncode, failed) == (0, [[], ["empty"], ["links"]])
    assert results[0][0].keys() >= {"name", "source", "status", "value", "passed", "reason"}
    assert done.stderr == "1 passed, 2 failed (empty 1, links 1)\n"


def test_for_people_with_the_configured_rules_and_a_gate():
    Path("log.csv").write_text(ROWS, encoding="utf-8")
    Path("llmguard.yaml").write_text("checks: {rules: [{check: empty, action: 'off'}]}")
    done = run_cli("check", "log.csv", "--strict", "--map", "answer=reply")
    first, second, third = done.stdout.splitlines()
    assert (done.returncode, first, second) == (1, "line 3: ok", "line 5: ok")
    assert third.startswith("line 6: links FAILED") and third.isprintable()


@pytest.mark.parametrize("content", ["", "\n\n", "question,answer\n,\n", "[]"])
def test_no_rows_is_no_pass(content):
    Path("log").write_text(content)
    for argument, name in (("log", "log"), ("-", "standard input")):
        done = run_cli("check", argument, input=content)
        assert (done.returncode, done.stdout) == (2, "")
        assert f"{name} has no rows to check" in done.stderr


def test_a_bad_row_keeps_its_place_in_a_pipe():
    done = run_cli("check", "-", "--json", input='{"answer": "a"}\n{"answer": \n{"answer": "b"}\n')
    first, bad, last = map(json.loads, done.stdout.splitlines())
    assert first["scores"] and last["scores"]
    assert bad == {"scores": [], "line": 2, "error": "not valid JSON: expecting value"}
    assert done.returncode == 2 and "standard input, line 2: not valid JSON" in done.stderr


def test_a_row_that_no_check_could_judge_is_not_ok():
    Path("rows.jsonl").write_text('{"answer": "Paris.", "unseen": ["cut_answer"]}\n{"answer": "Rome."}\n')
    done = run_cli("check", "rows.jsonl")
    assert done.stdout == "line 1: not checked (the answer was too long to store whole)\nline 2: ok\n"
    assert done.stderr == "1 passed, 0 failed, 1 not checked\n"
