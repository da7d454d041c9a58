"""For a pull request's comment or a job's summary."""

import re

from llmguard.evals.outcome import Outcome
from llmguard.evals.reports import words
from llmguard.evals.reports.tables import Row, Table, case_tables, tables
from llmguard.text import printable

_MARKS = {"good": "✅", "warn": "⚠️", "bad": "❌"}
_FOLDED = ("categories", "moves", "failures")
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
# GitHub and GitLab act on these even when escaped: mentions, references and bare links.
_LIVE = re.compile(r"([@#!](?=\w)|:(?=//)|(?<=www)\.)", re.IGNORECASE)


def markdown(outcome: Outcome) -> str:
    headline, tone = words.headline(outcome)
    lines = [f"## {_MARKS[tone]} llmguard: {headline}", ""]
    lines += [f"- {markdown_text(reason)}" for reason in words.reasons(outcome)]
    for table in tables(outcome) + case_tables(outcome, 20):
        lines += ["", *markdown_table(table)]
    lines += [line for note in outcome.notes for line in ("", f"> {markdown_text(note)}")]
    facts = " · ".join(f"{name}: {markdown_text(fact)}" for name, fact in words.facts(outcome.run).items())
    return "\n".join([*lines, "", f"<sub>{facts}</sub>", ""])


def markdown_table(table: Table) -> list[str]:
    rule = ["--:" if index in table.numbers else ":--" for index in range(len(table.columns))]
    rows = [[markdown_text(column) for column in table.columns], rule, *map(_cells, table.rows)]
    body = [f"| {' | '.join(cells)} |" for cells in rows] + (
        ["", markdown_text(table.footnote)] if table.footnote else []
    )
    if table.name in _FOLDED:
        return [f"<details><summary>{table.title}</summary>", "", *body, "", "</details>"]
    return [f"### {markdown_text(table.title)}", "", *body]


def _cells(row: Row) -> list[str]:
    cells = ["<br>".join(map(markdown_text, cell.split("\n"))) for cell in row.cells]
    return [*cells[:-1], f"{_MARKS[row.tone]} {cells[-1]}"] if row.tone else cells


def markdown_text(text: str) -> str:
    text = _LIVE.sub("\\1\u200b", " ".join(printable(text).split()))
    return _MARKUP.sub(r"\\\g<0>", text).replace("&", "&amp;").replace("<", "&lt;")
