"""Findings as the terminal shows them."""

from collections.abc import Sequence

from llmguard import display
from llmguard.store.findings import Finding
from llmguard.text import printable

NOTHING = "No findings: no topic fails clearly more than the rest, and no failures are alike."
_STATUS = {"open": "", "returned": "CAME BACK  ", "muted": "MUTED  ", "fixed": "FIXED  "}


def describe(findings: Sequence[Finding]) -> str:
    return "\n\n".join(map(_describe, findings)) or NOTHING


def _describe(finding: Finding) -> str:
    headline = f"{_STATUS[finding.status]}{finding.kind.capitalize()}: {finding.title}"
    if finding.rate is not None:
        headline += f": {display.percent(finding.rate)} fail, against {display.percent(finding.other_rate)}"
    size = display.count(round(finding.answers), "answer") + (f" in {finding.app}" if finding.app else "")
    details = []
    if finding.first_seen and finding.last_seen:
        size += (
            f"; {display.number(finding.this_week)} this week, {display.number(finding.last_week)} last week"
        )
        details.append(f"Seen from {display.when(finding.first_seen)} to {display.when(finding.last_seen)}")
    if finding.versions:
        names = [
            " ".join(filter(None, (v.model, v.prompt))) + f" ({v.answers:,.0f})" for v in finding.versions
        ]
        details.append(f"Versions: {', '.join(names)}")
    if finding.examples:
        details.append(f"Examples: {', '.join(finding.examples)}")
    if finding.id:
        details.append(f"In the console: /findings/{finding.id}")
    return "\n  ".join(printable(line).replace("\n", " ") for line in (headline, size, *details))
