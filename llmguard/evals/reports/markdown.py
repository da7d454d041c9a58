"""For a pull request's comment or a spec's summary."""

import re

from llmguard.evals.outcome import Outcome
from llmguard.evals.reports import words
from llmguard.evals.reports.tables import Row, Table, failures_table, tables
from llmguard.text import printable

_MARKS = {"good": "✅", "warn": "⚠️", "bad": "❌"}
_FOLDED = ("categories", "moves", "failures")
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
# GitHub and GitLab act on these even when escaped: mentions, references and bare links.
_LIVE = re.compile(r"([@#!](?=\w)|:(?=//)|(?<=www)\.)", re.IGNORECASE)


def markdown(outcome: Outcome) -> str:
    lines = [f"## {_MARKS[words.TONES[outcome.verdict]]} llmguard: {outcome.verdict}", ""]
    lines += [f"- {_text(reason)}" for reason in words.reasons(outcome)]
    for table in tables(outcome) + failures_table(outcome, 20):
        lines += ["", *_table(table)]
    lines += [line for note in outcome.notes for line in ("", f"> {_text(note)}")]
    facts = " · ".join(f"{name}: {_text(fact)}" for name, fact in words.facts(outcome.run).items())
    return "\n".join([*lines, "", f"<sub>{facts}</sub>", ""])


def _table(table: Table) -> list[str]:
    rule = ["--:" if index in table.numbers else ":--" for index in range(len(table.columns))]
    rows = [[_text(column) for column in table.columns], rule, *map(_cells, table.rows)]
    body = [f"| {' | '.join(cells)} |" for cells in rows] + (
        ["", _text(table.footnote)] if table.footnote else []
    )
    if table.name in _FOLDED:
        return [f"<details><summary>{table.title}</summary>", "", *body, "", "</details>"]
    return [f"### {table.title}", "", *body]


def _cells(row: Row) -> list[str]:
    cells = ["<br>".join(map(_text, cell.split("\n"))) for cell in row.cells]
    return [*cells[:-1], f"{_MARKS[row.tone]} {cells[-1]}"] if row.tone else cells


def _text(text: str) -> str:
    text = _LIVE.sub("\\1\u200b", " ".join(printable(text).split()))
    return _MARKUP.sub(r"\\\g<0>", text).replace("&", "&amp;").replace("<", "&lt;")
