"""What the `golden` commands print."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from llmguard import display
from llmguard.datasets import Case
from llmguard.datasets.identity import content_version, first_ids
from llmguard.datasets.rows import quoted
from llmguard.golden.editing import Draft
from llmguard.golden.history import changed_fields
from llmguard.golden.importing import Imported
from llmguard.golden.summary import Summary
from llmguard.judge.context import without_context
from llmguard.store.golden import Change
from llmguard.text import printable, table

EMPTY = "The golden set is empty. Fill it with `llmguard golden promote`, `add` or `import`."
SHOWN_DUPLICATES = 10


def _lines(lines: Iterable[str]) -> str:
    return printable("\n".join(lines))


def added(draft: Draft) -> str:
    notes = [f"  {edit}" for edit in draft.edits]
    if notes:
        notes.append("To edit it: `llmguard golden export FILE`, change its line, and import the file.")
    return _lines([f"Added the case {draft.case.id} to the golden set.", *notes])


def imported(result: Imported) -> str:
    counts = f"{result.added:,} added, {result.updated:,} updated, {result.unchanged:,} unchanged"
    repeats = [f"  {case} asks the same as {first}" for case, first in result.duplicates.items()]
    ending = f", {len(repeats):,} left out as duplicates:" if repeats else "."
    report = [counts + ending, *repeats[:SHOWN_DUPLICATES]]
    if result.outdated:
        report.append(
            f"Skipped {display.count(len(result.outdated), 'row')} that you did not edit and that changed in "
            f"the set since your export: {first_ids(result.outdated)}."
        )
    return _lines(report)


def conflicts(changes: Sequence[Change]) -> str:
    listed = [f"  {quoted(c.case_id)} was {c.action} by {c.by} at {display.when(c.time)}" for c in changes]
    return _lines(
        [
            "these edits were not imported, as they conflict with changes made since your export:",
            *listed,
            "`llmguard golden log ID` shows each change. To replace it with your row, delete the row's "
            "`export_hash` and import again.",
        ]
    )


def exported(cases: Sequence[Case], path: Path) -> str:
    return f"Wrote {path}: version {content_version(cases)}, cases: {len(cases):,}."


def listing(cases: Sequence[Case]) -> str:
    rows = [
        (c.id, c.category, c.difficulty, "yes" if c.reference else "no", without_context(c.question)[:70])
        for c in cases
    ]
    return table([("id", "category", "difficulty", "reference", "question"), *rows]) if rows else EMPTY


def history(changes: Sequence[Change]) -> str:
    if not changes:
        return "The log is empty."
    rows = [(display.when(c.time), c.case_id, c.action, c.by, c.reason) for c in changes]
    header, *entries = table([("time", "case", "change", "by", "reason"), *rows]).splitlines()
    report = [header]
    for entry, change in zip(entries, changes, strict=True):
        report.append(entry)
        if change.old:
            for name, (old, new) in changed_fields(change).items():
                report.append(f"    {name}: {_value(old)}" + (f" -> {_value(new)}" if change.new else ""))
    return _lines(report)


def _value(value: object) -> str:
    return "(none)" if value is None else json.dumps(value, ensure_ascii=False)


def summary(found: Summary) -> str:
    if not found.cases:
        return EMPTY
    parts = [f"Version {found.version}, cases: {found.cases:,}"]
    for title, counts in (("category", found.categories), ("difficulty", found.difficulties)):
        rows = [(name, f"{count:,}", display.percent(count / found.cases)) for name, count in counts.items()]
        parts.append(table([(title, "cases", "share"), *rows]))
    if rows := [
        (gap.kind, display.percent(gap.traffic), display.percent(gap.cases)) for gap in found.under_covered
    ]:
        parts.append(table([("under-covered", "of traffic", "of cases"), *rows]))
    if found.warnings:
        parts.append(_lines(f"Warning: {warning}" for warning in found.warnings))
    return "\n\n".join(parts)
