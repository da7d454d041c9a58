import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from llmguard.cli import app
from llmguard.errors import LlmguardError


def golden(*arguments):
    done = CliRunner().invoke(app, ["golden", *arguments], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_a_set_is_built_edited_in_its_file_and_summarised():
    Path("sheet.csv").write_text("ID;Question;Expected Output;Category\nb;Two?;2;maths\na;One?;1;Maths\n")
    assert golden("import", "sheet.csv") == "2 added, 0 updated, 0 unchanged.\n"
    golden(
        "add",
        "Red\x1b[31m\n[bold]?",
        "--id",
        "c",
        "--difficulty",
        "Hard",
        "--criterion",
        "tone",
        "--by",
        "ana",
    )
    assert json.loads(golden("summary", "--json"))["categories"] == {"Maths": 2, "none": 1}
    golden("remove", "b", "--reason", "Too easy")
    golden("export", "golden.jsonl")

    exported = Path("golden.jsonl").read_text()
    assert exported == golden("export") == golden("list", "--json")
    assert [json.loads(line)["id"] for line in exported.splitlines()] == ["a", "c"]
    assert golden("list").splitlines()[2].split() == ["c", "hard", "no", "Red", "[31m", "[bold]?"]
    assert "Too easy" in golden("log").splitlines()[1]
    assert "Warning: The set has 2 of the 50" in golden("summary")

    before = json.loads(golden("summary", "--json"))
    Path("golden.jsonl").write_text(exported.replace('"reference":"1"', '"reference":"One."'))
    with pytest.raises(LlmguardError, match=r"edits that the store lacks \('a'\)"):
        golden("export", "golden.jsonl")
    assert golden("import", "golden.jsonl", "--reason", "In words") == "0 added, 1 updated, 1 unchanged.\n"
    assert json.loads(golden("summary", "--json"))["version"] != before["version"]

    golden("remove", "c")
    golden("export", "--out", "golden.jsonl")
    assert json.loads(Path("golden.jsonl").read_text())["change_reason"] == "In words"


def test_a_file_is_listed_and_summarised_without_a_store():
    Path("golden.jsonl").write_text('{"question": "One?", "difficulty": "easy"}\n')
    assert "One?" in golden("list", "golden.jsonl")
    assert "mostly easy" in golden("summary", "golden.jsonl")
    assert not Path(".llmguard").exists()


def test_a_bad_row_or_id_changes_nothing():
    golden("add", "One?", "--id", "a")
    Path("bad.jsonl").write_text('{"question": "Two?"}\n{"question": \n{"question": "Three?"}\n')
    Path("empty.csv").write_text("question\n")
    Path("notes.txt").write_text("My notes\n")
    for arguments, message in (
        (["import", "bad.jsonl"], "1 of 3 rows cannot be read:\n  bad.jsonl, line 2"),
        (["import", "empty.csv"], "no cases"),
        (["remove", "a", "zz"], "no case 'zz'"),
        (["promote", "zz"], "no stored exchange has the id 'zz'"),
        (["add", "One?"], "already in the golden set"),
        (["add", "Two?", "--id", "a"], "the id 'a' is taken"),
        (["add", " "], "needs a question"),
        (["export", "notes.txt"], "not a golden set"),
        (["export", "no/such/folder.jsonl"], "cannot write"),
    ):
        with pytest.raises(LlmguardError, match=message):
            golden(*arguments)
    assert len(golden("export").splitlines()) == 1
