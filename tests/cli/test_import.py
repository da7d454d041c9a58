"""`llmguard import`, as a real command."""

import csv
import json
import time
from datetime import UTC, datetime

import pytest

from llmguard.periods import DAY, HOUR
from tests.support.servers import run_cli
from tests.traces.spans import recorded

REFUSAL = "I'm sorry, but I can't help with that."


def write(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def imported(file, *flags, code=0):
    done = run_cli("import", file, *flags)
    assert done.returncode == code, done.stderr
    return done.stdout + done.stderr


def exported(*flags):
    return [json.loads(line) for line in run_cli("export", *flags).stdout.splitlines()]


def status(*flags):
    return json.loads(run_cli("status", "--json", "--hours", 2000, *flags).stdout)


def level(found, name):
    return next(one["estimate"] for one in found["quality"] if one["name"] == name)


def test_history_gives_baselines_pages_nobody_and_is_imported_once(tmp_path, database):
    """Its last tenth is refusals, which live traffic would be paged for."""
    start, store = int(time.time() - 3 * DAY), ("--database", database)
    rows = [
        {
            "timestamp": start + 120 * n,
            "app": "shop",
            "question": f"Order {n}?",
            "answer": REFUSAL if n >= 1800 else "Sent.",
        }
        for n in range(2000)
    ]
    rows[0] |= {"timestamp": start - 40 * DAY, "question": "Write to ann@example.org"}
    said = imported(write(tmp_path / "log.jsonl", rows[:1500]), *store)
    assert "Imported 1,500 exchanges" in said
    assert "Retention will delete 1 of them at once" in said
    assert "Imported 500 exchanges" in imported(write(tmp_path / "log.jsonl", rows), *store)
    assert "Imported 0 exchanges" in imported(tmp_path / "log.jsonl", *store)
    after, kept = status(*store), exported(*store)
    assert sorted(row["time"] for row in kept) == [row["timestamp"] for row in rows]
    assert "ann@" not in json.dumps(kept)
    assert (level(after, "refusal")["count"], after["alarms"], after["review_queue"]) == (2000, [], 0)
    assert {signal["state"] for signal in after["drift"]} == {"watching"}


def test_a_spreadsheet_with_a_bad_row_and_rows_that_are_alike(tmp_path):
    when = datetime.fromtimestamp(time.time() - HOUR, UTC).strftime("%Y-%m-%d %H:%M:%S")
    rows = [
        ["When", "Input", "Output", "User ID", "Prompt tokens"],
        *[[when, "Hi", "Hello.", "u1", "1.200"]] * 2,
        ["soon", "Hi", "Hm.", ""],
        ["", "Bye", "Bye.", ""],
    ]
    with (tmp_path / "log.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    said = imported("log.csv", "--map", "time=When", code=2)
    assert all(part in said for part in ("Imported 3 exchanges", "line 4: `time` 'soon'", "dated now"))
    assert "Imported 0" in imported("log.csv", "--map", "time=When", code=2)
    assert exported()[0]["user"] not in ("", "u1")
    assert exported()[0]["input_tokens"] == 1200


def test_logged_bodies_and_whole_conversations(tmp_path):
    turns = [
        {"role": role, "content": f"Turn {n}."} for n, role in enumerate(["user", "assistant"] * 2 + ["user"])
    ]
    response = {
        "created": int(time.time() - HOUR),
        "model": "gpt-4o-mini",
        "choices": [{"message": {"content": "Paris."}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 12, "completion_tokens": 7},
    }
    request = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Capital?"}]}
    imported(write(tmp_path / "log.jsonl", [{"request": request, "response": response}, {"messages": turns}]))
    logged, first, second = exported()
    assert (logged["time"], logged["messages"], logged["cost"] > 0) == (
        response["created"],
        request["messages"],
        True,
    )
    assert (first["answer"], second["answer"], first["conversation"]) == (
        "Turn 1.",
        "Turn 3.",
        second["conversation"],
    )


@pytest.mark.parametrize("indent", [None, 2])
def test_otlp_json(tmp_path, indent):
    exports, proxied = recorded("otel-events")
    (tmp_path / "spans.json").write_text("\n".join(json.dumps(one, indent=indent) for one in exports))
    assert "With no answer, and left out: 1" in imported("spans.json")
    assert [row["answer"] for row in exported()] == [one.answer for one in proxied if one.generated]
    assert "Imported 0" in imported("spans.json")


def test_an_export_keeps_its_ids_weights_and_scores(tmp_path):
    imported(
        write(
            tmp_path / "log.jsonl",
            [{"question": "A?", "answer": REFUSAL}, {"question": "B?", "answer": "Yes."}],
        )
    )
    refused, fine = exported()
    verdict = {"name": "accuracy", "source": "judge", "status": "scored", "value": 0.75}
    verdict |= {"passed": True, "reason": "Right."}
    rows = [refused, fine | {"probability": 1 / 9, "scores": [*fine["scores"], verdict]}]
    assert "Imported 0" in imported(write(tmp_path / "export.jsonl", rows))
    other = ("--data-dir", "other")
    imported("export.jsonl", *other)
    assert [(row["id"], len(row["scores"])) for row in exported(*other)] == [
        (row["id"], len(row["scores"])) for row in rows
    ]
    assert level(status(*other), "refusal")["mean"] == pytest.approx(0.1)


def test_a_file_with_no_calls_is_an_error(tmp_path):
    assert "no `answer` column" in imported(write(tmp_path / "other.jsonl", [{"level": "info"}]), code=2)
    assert "holds no call" in imported(write(tmp_path / "spans.json", [{"resourceSpans": []}]), code=2)
