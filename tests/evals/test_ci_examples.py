import shlex
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from llmguard.cli import app
from tests.support.evals import questions, write_rows
from tests.support.needs import ROOT

APP = "def search(query):\n    return ['a']\n\ndef answer(question):\n    return 'This deserves 5.'\n"


def example(name):
    return yaml.safe_load((ROOT / "deploy" / "ci" / name).read_text())


STEPS = [step for job in example("github-actions.yml")["jobs"].values() for step in job["steps"]]
COMMANDS = [step["run"] for step in STEPS if step.get("name") == "Evaluate"]
COMMANDS += [job["script"][0] for job in example("gitlab-ci.yml").values() if "script" in job]


@pytest.mark.parametrize("index", range(4))
def test_the_examples_run(judge, index, monkeypatch):
    monkeypatch.setenv("LLMGUARD_JUDGE_SELF_TEST", "false")
    Path("evals").mkdir()
    Path("app.py").write_text(APP)
    write_rows(questions(2, relevant_doc_ids=["a"]), "evals/golden.jsonl")
    command = COMMANDS[index].replace("https://api.openai.com/v1", judge.url).replace("app:", "app.py:")
    arguments = shlex.split(command)[1:]
    at = arguments.index("--baseline")
    first = [*arguments[:at], *arguments[at + 2 :], "--out", arguments[at + 1]]
    for given in (first, arguments):
        done = CliRunner().invoke(app, given, catch_exceptions=False)
        assert done.exit_code == 0, done.output
    assert "Against the baseline" in Path("reports/report.html").read_text()
    assert len(judge.calls) == (0 if "--no-judge" in arguments else 2 * 2 * 3)
