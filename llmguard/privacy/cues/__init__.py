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


@cache
def _which_labels() -> Callable[[bytes], list[int] | None]:
    return pattern_set(*(f"(?i){cue.label}" for cue in _CUES))


def labelled_values(text: str) -> Iterator[Span]:
    encoded = utf8(text)
    for cue in map(_CUES.__getitem__, sorted(_which_labels()(encoded) or ())):
        offset = end = 0  # the last label's end, in bytes and in characters
        for label in linear(f"(?i){cue.label}").finditer(encoded):
            first, last = label.span()
            start = end + len(encoded[offset:first].decode())
            offset, end = last, start + len(encoded[first:last].decode())
            yield from cue.read(text, start, end)


def requested_values(question: str, reply: str) -> Iterator[Span]:
    """The values in a reply, of the kinds that the end of the turn before it names."""
    asked = utf8(question[-_QUESTION_REACH:])
    for cue in _CUES:
        if cue.read_reply and linear(f"(?i){cue.question or cue.label}").search(asked):
            yield from cue.read_reply(reply)
