"""What the `golden` commands print."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from llmguard.datasets import Case
from llmguard.datasets.identity import content_version
from llmguard.golden.editing import Draft, Imported
from llmguard.golden.summary import Summary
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
    return _lines([counts + ending, *repeats[:SHOWN_DUPLICATES]])


def exported(cases: Sequence[Case], path: Path) -> str:
    return f"Wrote {path}: version {content_version(cases)}, cases: {len(cases):,}."


def listing(cases: Sequence[Case]) -> str:
    rows = [(c.id, c.category, c.difficulty, "yes" if c.reference else "no", c.question[:70]) for c in cases]
    return table([("id", "category", "difficulty", "reference", "question"), *rows]) if rows else EMPTY


def history(changes: Sequence[Change]) -> str:
    rows = [
        (time.strftime("%Y-%m-%d %H:%M", time.gmtime(c.time)), c.case_id, c.action, c.by, c.reason)
        for c in changes
    ]
    return table([("time (UTC)", "case", "change", "by", "reason"), *rows]) if rows else EMPTY


def summary(found: Summary) -> str:
    if not found.cases:
        return EMPTY
    parts = [f"Version {found.version}, cases: {found.cases:,}"]
    for title, counts in (("category", found.categories), ("difficulty", found.difficulties)):
        rows = [(name, f"{count:,}", f"{count / found.cases:.0%}") for name, count in counts.items()]
        parts.append(table([(title, "cases", "share"), *rows]))
    if rows := [(gap.kind, f"{gap.traffic:.0%}", f"{gap.cases:.0%}") for gap in found.under_covered]:
        parts.append(table([("under-covered", "of traffic", "of cases"), *rows]))
    if found.warnings:
        parts.append(_lines(f"Warning: {warning}" for warning in found.warnings))
    return "\n\n".join(parts)
