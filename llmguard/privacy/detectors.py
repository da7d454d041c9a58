"""Finds PII and secrets by their shape. One RE2 pass says which detectors have candidates: usually none."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from llmguard.privacy import addresses, numbers, phones, secrets
from llmguard.privacy.characters import UNUSUAL_NUMBER, plain_characters
from llmguard.privacy.patterns import linear, pattern_set, utf8
from llmguard.privacy.span import LEAD, Detector, Span

Family = Literal["pii", "secrets"]

# Each candidate takes some microseconds of Python, during which the proxy's loop serves nobody.
MOST_CANDIDATES = 4000

# Where two findings cover the same text, the earlier detector names it.
_DETECTORS = (*secrets.DETECTORS, *addresses.DETECTORS, *numbers.DETECTORS, *phones.DETECTORS)

_scan = pattern_set(*(detector.gate or detector.pattern for detector in _DETECTORS), UNUSUAL_NUMBER)
_IS_UNUSUAL = len(_DETECTORS)
_LEAD = re.compile(rf"(?:{LEAD})(?=\w)")


def find(text: str) -> list[Span]:
    """The findings in order, none overlapping another."""
    return skim(text, len(text) + 1)[0]


def skim(text: str, most: int = MOST_CANDIDATES) -> tuple[list[Span], list[Family]]:
    """The findings among each detector's first candidates, and the families that had more than those."""
    hits = _scan(utf8(text))
    if hits and _IS_UNUSUAL in hits:
        text = plain_characters(text)
        hits = _scan(utf8(text))
    if not hits:
        return [], []
    view = ascii_view(text)
    findings: list[Span] = []
    unfinished: list[Family] = []
    for number in sorted(hits):
        if number != _IS_UNUSUAL and not detect(_DETECTORS[number], text, view, most, findings):
            unfinished.append("secrets" if number < len(secrets.DETECTORS) else "pii")
    return merged(findings) if len(findings) > 1 else findings, unfinished


def ascii_view(text: str) -> bytes:
    """One byte a character, so that RE2's offsets are the text's."""
    return text.encode("ascii", "replace")


def detect(detector: Detector, text: str, view: bytes, most: int, findings: list[Span]) -> bool:
    """Adds to the findings, and says whether it reached the end."""
    search, position = linear(detector.pattern).search, 0
    for _ in range(most):
        if not (candidate := search(view, position)):
            return True
        start, position = candidate.span()
        if text[start] in "_\\%" and (lead := _LEAD.match(text, start)):
            start = lead.end()
        if finding := detector.confirm(text, start, position):
            position = finding.end
            findings.append(finding)
    return False


def merged(findings: Iterable[Span], *, certain_first: bool = False) -> list[Span]:
    """Overlapping findings become one, so that no part of either is left.

    With `certain_first`, a finding that can fail a check keeps its kind whatever overlaps it.
    """
    kept: list[Span] = []
    for finding in sorted(findings, key=lambda finding: (finding.start, -finding.end)):
        if not kept or finding.start >= kept[-1].end:
            kept.append(finding)
        elif _precedence(finding, certain_first) > _precedence(last := kept[-1], certain_first):
            kept[-1] = replace(finding, start=last.start, end=max(last.end, finding.end))
        elif finding.end > last.end:
            kept[-1] = replace(last, end=finding.end)
    return kept


def _precedence(finding: Span, certain_first: bool) -> tuple[bool, ...]:
    """A secret may hold anything, a name may be part of anything, and a phone number's shape is loose."""
    kind, certain = finding.kind, finding.certain
    return certain_first and certain, kind == "secret", kind != "name", kind != "phone", certain
