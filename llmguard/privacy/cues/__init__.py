"""Values that are known only by a label: a JSON key, a phrase, or the question of the turn before.

Only redaction looks for these. They cost the request path nothing, and never fail a check.
"""

from collections.abc import Callable, Iterator
from functools import cache

from llmguard.privacy.cues import names, numbers, passwords, streets
from llmguard.privacy.patterns import linear, pattern_set, utf8
from llmguard.privacy.span import Span

LONGEST_REPLY = 300
_QUESTION_REACH = 400

_CUES = (*passwords.CUES, *numbers.CUES, *names.CUES, *streets.CUES)
_ASKED = tuple((f"(?i){cue.question or cue.label}", cue.read_reply) for cue in _CUES if cue.read_reply)

LABELS = tuple(f"(?i){cue.label}" for cue in _CUES)


def labelled_values(number: int, text: str, encoded: bytes) -> Iterator[Span]:
    """The values after the label that has this number. `encoded` is the text in UTF-8."""
    offset = end = 0  # the last label's end, in bytes and in characters
    for label in linear(LABELS[number]).finditer(encoded):
        first, last = label.span()
        start = end + len(encoded[offset:first].decode())
        offset, end = last, start + len(encoded[first:last].decode())
        yield from _CUES[number].read(text, start, end)


@cache
def _which_questions() -> Callable[[bytes], list[int] | None]:
    return pattern_set(*(question for question, _ in _ASKED))


def requested_values(question: str, reply: str) -> list[Span]:
    """The values in a reply, of the kinds that the end of the turn before it names."""
    asked = _which_questions()(utf8(question[-_QUESTION_REACH:]))
    return [value for number in sorted(asked) for value in _ASKED[number][1](reply)] if asked else []
