"""The first release wrote the run files in baselines/. Never write them again."""

import json
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from llmguard.cli import app
from llmguard.errors import LlmguardError
from tests.support.evals import write_rows

OLD = Path(__file__).with_name("baselines")
RULES = yaml.safe_load((OLD / "rules.yaml").read_text())


@pytest.fixture(autouse=True)
def no_planted_faults(monkeypatch):
    monkeypatch.setenv("LLMGUARD_JUDGE_SELF_TEST", "false")


def command(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


def evaluate(baseline, judge, config=None, file=OLD / "cases.jsonl"):
    Path("settings.yaml").write_text(yaml.safe_dump(config or {}))
    flags = [] if baseline == "checks" else ["--judge-model", "mock-judge", "--judge-url", judge.url]
    flags += ["--config", "settings.yaml", "--min-pass-rate", "0", "--out", "new.json"]
    return command("eval", file, "--baseline", OLD / f"{baseline}.json", *flags)["comparison"]


@pytest.mark.parametrize("baseline", ["checks", "judged", "rules"])
def test_the_same_answers_pass_although_a_new_check_fails_one(judge, baseline):
    old = OLD / f"{baseline}.json"
    for found in (
        evaluate(baseline, judge, RULES if baseline == "rules" else None),
        command("compare", old, "new.json"),
        command("compare", "new.json", old),
    ):
        assert (found["verdict"], found["moved"]) == ("pass", [])
        assert found["metrics"]["tool_loop"]["base"] == 0
        assert "checked again" in " ".join(found["notes"])


def test_a_real_regression_still_shows(judge):
    rows = [json.loads(line) for line in (OLD / "cases.jsonl").read_text().splitlines()]
    rows[0]["answer"] = ""
    [change] = evaluate("checks", judge, file=write_rows(rows))["moved"]
    assert (change["id"], change["status"]) == ("q0", "newly_failing")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda c: c["checks"]["rules"][0].update(forbid="apple"), "regex was changed"),
        (lambda c: c["checks"]["rules"][1].update(version="2"), "length was changed"),
        (lambda c: c["checks"]["rules"].append({"check": "numbers"}), "numbers was added"),
        (lambda c: c["checks"]["rules"].append({"check": "pii", "action": "off"}), "pii was removed"),
        (lambda c: c["judge"].update(pass_at={"accuracy": 5}), "accuracy changed"),
        (lambda c: c["judge"]["criteria"].append("completeness"), "criteria"),
    ],
)
def test_what_the_user_changed_is_still_refused(judge, edit, cause):
    config = yaml.safe_load((OLD / "rules.yaml").read_text())
    edit(config)
    with pytest.raises(LlmguardError, match=cause):
        evaluate("rules", judge, config)
    assert not judge.calls
