"""Finds PII and secrets. One RE2 pass says which detectors have candidates, and for most text none has."""

import re
from typing import Literal

from msgspec.structs import replace

from llmguard.privacy import addresses, numbers, phones, secrets
from llmguard.privacy.patterns import linear, pattern_set, utf8
from llmguard.privacy.span import LEAD, Detector, Span

Family = Literal["pii", "secrets"]

# Each candidate takes some microseconds of Python, during which the proxy's loop serves nobody.
MOST_CANDIDATES = 4000

# Where two findings cover the same text, the earlier detector names it.
_DETECTORS = (*secrets.DETECTORS, *addresses.DETECTORS, *numbers.DETECTORS, *phones.DETECTORS)

_ODD_DIGITS = "".join(chr(ord(zero) + value) for zero in "０٠۰०" for value in range(10))
_ODD_SPACES = "\u00a0\u2007\u2009\u202f\u3000"
_ODD_DASHES = "\u2010\u2011\u2012\u2013\u2212\uff0d"
_PLAIN = {
    **{digit: str(int(digit)) for digit in _ODD_DIGITS},
    **dict.fromkeys(_ODD_SPACES, " "),
    **dict.fromkeys(_ODD_DASHES, "-"),
    "＠": "@",
    "＋": "+",
}
_ODD_SEPARATOR = f"[{_ODD_SPACES}{_ODD_DASHES}]"
_ODD_TEXT = (
    rf"[{_ODD_DIGITS}]{{3}}|＠|\d{_ODD_SEPARATOR}\d\d+(?:{_ODD_SEPARATOR}|[ .-])\d"
    rf"|(?:\d[ .-]\d+|\b\d{{3}}|\+\d+|\d\)){_ODD_SEPARATOR}\d\d\d"
)

_scan = pattern_set(*(detector.gate or detector.pattern for detector in _DETECTORS), _ODD_TEXT)
_IS_ODD = len(_DETECTORS)
_LEAD = re.compile(rf"(?:{LEAD})(?=\w)")


def find(text: str) -> list[Span]:
    """The findings in order, none overlapping another."""
    return skim(text, len(text) + 1)[0]


def skim(text: str, most: int = MOST_CANDIDATES) -> tuple[list[Span], list[Family]]:
    """The findings among each detector's first candidates, and the families that had more than those."""
    hits = _scan(utf8(text))
    if hits and _IS_ODD in hits:
        text = plain_characters(text)
        hits = _scan(utf8(text))
    if not hits:
        return [], []
    # One byte a character, so that RE2's offsets are the text's.
    view = text.encode("ascii", "replace")
    findings: list[Span] = []
    unfinished: list[Family] = []
    for number in sorted(hits):
        if number != _IS_ODD and not _detect(_DETECTORS[number], text, view, most, findings):
            unfinished.append("secrets" if number < len(secrets.DETECTORS) else "pii")
    return _merged(findings) if len(findings) > 1 else findings, unfinished


def plain_characters(text: str) -> str:
    """The text at the same length, with ASCII for full-width digits, no-break spaces and the like."""
    if not text.isascii():
        for odd, plain in _PLAIN.items():
            text = text.replace(odd, plain)
    return text


def _detect(detector: Detector, text: str, view: bytes, most: int, findings: list[Span]) -> bool:
    """Adds to the findings, and says whether it reached the end."""
    search, position = linear(detector.pattern).search, 0
    for _ in range(most):
        if not (candidate := search(view, position)):
            return True
        start, position = candidate.span()
        if text[start] in "_\\%" and (lead := _LEAD.match(text, start)):
            start = lead.end()
        if finding := detector.judge(text, start, position):
            position = finding.end
            findings.append(finding)
    return False


def _merged(findings: list[Span]) -> list[Span]:
    """Overlapping findings become one, so that no part of either is left."""
    kept: list[Span] = []
    for finding in sorted(findings, key=lambda finding: (finding.start, -finding.end)):
        if not kept or finding.start >= kept[-1].end:
            kept.append(finding)
            continue
        last = kept[-1]
        stronger = _strength(finding) > _strength(last)
        kept[-1] = replace(finding if stronger else last, start=last.start, end=max(last.end, finding.end))
    return kept


def _strength(finding: Span) -> tuple[bool, bool, bool]:
    """A secret may hold anything, and a phone number's shape is the loosest."""
    return finding.kind == "secret", finding.kind != "phone", finding.certain
