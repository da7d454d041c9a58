"""The search that redaction makes of one text: through escapes, by shape and by label."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from llmguard.privacy import cues, detectors, national_ids
from llmguard.privacy.characters import plain_characters
from llmguard.privacy.escapes import DecodedText
from llmguard.privacy.patterns import pattern_set, utf8
from llmguard.privacy.repeats import Repeats
from llmguard.privacy.span import Span

# Data frames write a column of long numbers as floats.
_ZERO_FRACTION = re.compile(r"\.0(?<=\d{7}\.0)(?=\s*[,}\]])")


@cache
def _scan() -> Callable[[bytes], list[int] | None]:
    """One pass says which labels a text has, and then which shapes of national ids."""
    return pattern_set(*cues.LABELS, *(detector.pattern for detector in national_ids.DETECTORS))


class SearchedText(Struct, gc=False):
    """A text as the detectors read it, with their findings at offsets into that reading.

    The calls of a conversation share one, so more findings make a new one.
    """

    text: str
    findings: list[Span]
    decoded: DecodedText
    # The last search for repeats, which holds for the next call unless that has new values.
    repeats_version: object = None
    repeated: Sequence[Span] = ()

    def with_findings(self, findings: Sequence[Span]) -> "SearchedText":
        return SearchedText(self.text, detectors.merged(findings, certain_first=True), self.decoded)

    def with_more(self, findings: Sequence[Span]) -> "SearchedText":
        return self.with_findings([*self.findings, *findings]) if findings else self

    def with_repeats(self, repeats: Repeats) -> "SearchedText":
        if self.repeats_version is not repeats.version:
            self.repeated, self.repeats_version = list(repeats.find(self._remainder())), repeats.version
        return self.with_more(self.repeated)

    def _remainder(self) -> str:
        """The text with its findings blanked out by quotes, which are part of no value."""
        parts: list[str] = []
        position = 0
        for finding in self.findings:
            parts += self.text[position : finding.start], '"' * (finding.end - finding.start)
            position = finding.end
        return "".join([*parts, self.text[position:]])

    def in_original(self, finding: Span) -> tuple[int, int]:
        return self.decoded.original_offset(finding.start), self.decoded.original_offset(finding.end)


def search(original: str) -> SearchedText:
    decoded = DecodedText(original)
    text = _ZERO_FRACTION.sub("  ", plain_characters(decoded.text))
    encoded = utf8(text)
    more: list[Span] = []
    for number in sorted(_scan()(encoded) or ()):
        if number < len(cues.LABELS):
            more += cues.labelled_values(number, text, encoded)
        else:
            detector = national_ids.DETECTORS[number - len(cues.LABELS)]
            detectors.detect(detector, text, detectors.ascii_view(text), len(text), more)
    return SearchedText(text, detectors.find(text), decoded).with_more(more)


def find(text: str) -> list[Span]:
    """All that redaction would replace in a text by itself, in order, none overlapping another."""
    searched = search(text)
    places = map(searched.in_original, searched.findings)
    return [
        replace(found, start=start, end=end)
        for found, (start, end) in zip(searched.findings, places, strict=True)
    ]
