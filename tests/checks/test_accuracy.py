"""The promised accuracy. The F1 figures come from the quarter of the data that training never reads."""

import json
import zlib
from collections import Counter

from llmguard import privacy
from llmguard.checks import evaluate
from tests.support.needs import shared


def rows(path):
    return [json.loads(line) for line in shared(f"data/{path}.jsonl").read_bytes().splitlines()]


def quarter(name, field):
    return [row for row in rows(f"labelled/{name}") if zlib.crc32(row[field].encode()) % 4 == 0]


def f1(check, labelled):
    counts = Counter((evaluate(text)[check].passed is False, label) for text, label in labelled)
    return 2 * counts[True, True] / (2 * counts[True, True] + counts[True, False] + counts[False, True])


def test_refusal():
    assert f1("refusal", [(row["text"], row["refusal"]) for row in quarter("refusals", "text")]) >= 0.85


def test_pii():
    assert f1("pii", [(row["text"], bool(row["spans"])) for row in quarter("pii", "text")]) >= 0.95


def test_redaction():
    removed = [
        row["text"][span["start"] : span["end"]] not in privacy.redact_text(row["text"])
        for row in quarter("pii", "text")
        for span in row["spans"]
        if span["type"] in ("email", "credit_card", "iban", "ssn")
    ]
    assert sum(removed) >= 0.99 * len(removed) > 0


def test_ordinary_answers_are_rarely_flagged():
    results = [evaluate(row["answer"], row["question"]) for row in rows("labelled/ordinary")]
    assert sum(not result.passed for result in results) <= 0.018 * len(results)
    assert sum(not result["refusal"].passed for result in results) <= 0.004 * len(results)
