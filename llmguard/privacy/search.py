"""The search that redaction makes of one text: through escapes, by shape and by label."""

import re

from msgspec.structs import replace

from llmguard.privacy import cues, detectors, national_ids
from llmguard.privacy.characters import plain_characters
from llmguard.privacy.escapes import DecodedText
from llmguard.privacy.patterns import pattern_set
from llmguard.privacy.span import Span

_which_ids = pattern_set(*(detector.pattern for detector in national_ids.DETECTORS))
# Data frames write a column of long numbers as floats.
_ZERO_FRACTION = re.compile(r"\.0(?<=\d{7}\.0)(?=\s*[,}\]])")


class SearchedText:
    """A text as the detectors read it, with their findings at offsets into that reading."""

    __slots__ = ("_decoded", "findings", "text")

    def __init__(self, original: str) -> None:
        self._decoded = DecodedText(original)
        self.text = text = _ZERO_FRACTION.sub("  ", plain_characters(self._decoded.text))
        self.findings = detectors.find(text)
        more = list(cues.labelled_values(text))
        view = detectors.ascii_view(text)
        for number in _which_ids(view) or ():
            detectors.detect(national_ids.DETECTORS[number], text, view, len(text), more)
        self.add(more)

    def add(self, findings: list[Span]) -> None:
        if findings:
            self.findings = detectors.merged([*self.findings, *findings], certain_first=True)

    def remainder(self) -> str:
        """The text with its findings blanked out by quotes, which are part of no value."""
        parts: list[str] = []
        position = 0
        for finding in self.findings:
            parts += self.text[position : finding.start], '"' * (finding.end - finding.start)
            position = finding.end
        return "".join([*parts, self.text[position:]])

    def in_original(self, finding: Span) -> tuple[int, int]:
        return self._decoded.original_offset(finding.start), self._decoded.original_offset(finding.end)


def find(text: str) -> list[Span]:
    """All that redaction would replace in a text by itself, in order, none overlapping another."""
    searched = SearchedText(text)
    places = map(searched.in_original, searched.findings)
    return [
        replace(found, start=start, end=end)
        for found, (start, end) in zip(searched.findings, places, strict=True)
    ]
