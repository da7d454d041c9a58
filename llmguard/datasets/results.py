"""What `llmguard check` says about a row and about the file."""

from collections import Counter
from collections.abc import Sequence

from llmguard.score import Score
from llmguard.text import printable


def describe(scores: Sequence[Score]) -> str:
    notes = [
        f"{score.name} {'could not run' if score.status == 'failed' else 'FAILED'} ({score.reason})"
        for score in scores
        if score.passed is False or score.status == "failed"
    ]
    return printable("; ".join(notes)).replace("\n", " ") or "ok"


def summarise(rows: Counter[str], failures: Counter[str]) -> str:
    by_check = ", ".join(f"{name} {count:,}" for name, count in failures.most_common())
    parts = [
        f"{rows['passed']:,} passed",
        f"{rows['failed']:,} failed" + (f" ({by_check})" if by_check else ""),
    ]
    if rows["unreadable"]:
        parts.append(f"{rows['unreadable']:,} unreadable")
    return ", ".join(parts)
