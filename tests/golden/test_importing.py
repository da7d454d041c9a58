"""Several people edit one set, each in an export of their own."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from llmguard.errors import LlmguardError
from tests.golden.test_commands import golden
from tests.golden.test_format import FORMAT_1
from tests.store.formats.make import HERE as FORMATS


@pytest.fixture(autouse=True)
def two_exports():
    Path("sheet.csv").write_text("id,question,reference\na,One?,1\nb,Two?,2\n")
    golden("import", "sheet.csv")
    golden("export", "ana.jsonl")
    golden("export", "bob.jsonl")


def edit(file, case_id, **fields):
    rows = map(json.loads, Path(file).read_text().splitlines())
    Path(file).write_text(
        "\n".join(json.dumps(row | fields if row["id"] == case_id else row) for row in rows)
    )


def correct(file, case_id, reference, reason="Corrected"):
    edit(file, case_id, reference=reference)
    return golden("import", file, "--reason", reason)


def references(*flags):
    return {row["id"]: row["reference"] for row in map(json.loads, golden("export", *flags).splitlines())}


def test_a_removed_case_stays_removed():
    golden("remove", "b")
    assert "since your export: 'b'" in correct("ana.jsonl", "a", "One")
    assert references() == {"a": "One"}


def test_edits_to_different_cases_both_hold():
    correct("ana.jsonl", "a", "One")
    correct("bob.jsonl", "b", "Two")
    golden("import", "ana.jsonl")
    assert references() == {"a": "One", "b": "Two"}


@pytest.mark.parametrize("flags", [(), ("--reason", "Sync")])
def test_an_untouched_export_changes_nothing(flags):
    correct("ana.jsonl", "a", "One")
    golden("import", "bob.jsonl", *flags)
    Path("bob.jsonl").replace("ana.jsonl")
    golden("import", "ana.jsonl", *flags)
    assert references() == {"a": "One", "b": "2"}


def test_a_conflict_is_named_and_left_out_until_its_hash_is_deleted():
    correct("ana.jsonl", "a", "One")
    edit("bob.jsonl", "b", reference="Two")
    with pytest.raises(LlmguardError, match="'a' was updated by"):
        correct("bob.jsonl", "a", "Uno")
    assert references() == {"a": "One", "b": "Two"}
    edit("bob.jsonl", "a", export_hash=None)
    golden("import", "bob.jsonl", "--reason", "Agreed")
    assert references()["a"] == "Uno"


def test_an_edit_to_a_removed_case_is_a_conflict():
    golden("remove", "a", "--by", "cy")
    with pytest.raises(LlmguardError, match="'a' was removed by cy"):
        correct("ana.jsonl", "a", "One")


def test_one_file_can_be_edited_again_without_a_new_export():
    correct("ana.jsonl", "a", "Oen")
    correct("ana.jsonl", "a", "One", "Typo")
    assert references()["a"] == "One"
    assert json.loads(golden("log", "--json"))[0]["reason"] == "Typo"

    golden("export", "bob.jsonl")
    correct("bob.jsonl", "a", "Uno")
    correct("ana.jsonl", "b", "Two")
    assert references() == {"a": "Uno", "b": "Two"}


def test_an_export_fills_another_store_and_a_spreadsheet_still_replaces():
    golden("import", "ana.jsonl", "--data-dir", "other")
    assert golden("export", "--data-dir", "other") == Path("ana.jsonl").read_text()
    correct("ana.jsonl", "a", "One")
    golden("import", "sheet.csv", "--reason", "Back to digits")
    assert references()["a"] == "1"


def test_the_log_keeps_old_values_until_they_are_erased():
    correct("ana.jsonl", "a", "One", "In words")
    golden("remove", "a", "--by", "cy")
    removed, updated, added = json.loads(golden("log", "a", "--json"))
    assert (removed["by"], removed["old"]["reference"], removed["new"]) == ("cy", "One", None)
    assert (updated["reason"], updated["old"]["reference"], added["old"]) == ("In words", "1", None)
    assert 'reference: "1" -> "One"' in golden("log")

    golden("remove", "a", "--erase")
    assert "One" not in golden("log", "--json") and "In words" in golden("log")


def test_answers_with_no_question_are_refused():
    Path("sheet.csv").write_text("Frage,answer\nDrei?,3\n")
    with pytest.raises(LlmguardError, match="--map question=COLUMN"):
        golden("import", "sheet.csv")


def test_a_set_of_the_first_format_is_imported_whole():
    golden("import", str(FORMAT_1), "--data-dir", "other")
    rows = [json.loads(line) for line in golden("export", "--data-dir", "other").splitlines()]
    for row, first in zip(rows, map(json.loads, FORMAT_1.read_text().splitlines()), strict=True):
        assert row == {"change_reason": "imported", **first, "export_hash": row["export_hash"]}


def test_the_set_in_a_store_of_the_first_format_can_be_edited():
    Path(".llmguard/llmguard.db").write_bytes(gzip.decompress((FORMATS / "0001.sqlite.gz").read_bytes()))
    logged = json.loads(golden("log", "--json"))
    golden("export", "old.jsonl")
    first = json.loads(Path("old.jsonl").read_text().splitlines()[0])
    assert "0 added, 0 updated" in golden("import", "old.jsonl")

    shutil.copy("old.jsonl", "stale.jsonl")
    correct("old.jsonl", first["id"], "New")
    golden("import", "stale.jsonl", "--reason", "Sync")
    newest, *earlier = json.loads(golden("log", "--json"))
    assert (earlier, newest["old"].get("reference")) == (logged, first.get("reference"))
    assert references()[first["id"]] == "New"
