"""What a detector is, and what it finds."""

from collections.abc import Callable
from typing import Final, Literal

from msgspec import Struct

Kind = Literal["email", "phone", "card", "iban", "ssn", "ip", "secret", "file"]

# Where a value can begin: at a word's edge, or after an underscore or an escape in JSON or a URL.
LEAD: Final = r"_|\\[nrt]|%[23][0-9A-Fa-f]"
EDGE: Final = rf"(?:\b|{LEAD})"


class Span(Struct, frozen=True, gc=False):
    start: int
    end: int
    kind: Kind
    key: str  # the same for every spelling of one value
    # False for what is redacted to be safe but is no cause for alarm: a sample, a private address, a typo.
    certain: bool = True
    cued: bool = False  # known only by the words around it
    what: str = ""  # the sort of secret


class Detector(Struct, frozen=True):
    """RE2 finds the candidates, in a copy of the text with `?` for all but ASCII, and `judge` rules on each.

    A pattern may repeat without bound only at its end. Otherwise each search could read to the end of the
    text before it settles for a short match, which is quadratic.
    """

    pattern: str
    judge: Callable[[str, int, int], Span | None]
    # Stands for the pattern in the first pass, which all detectors share: one that counts less keeps that
    # automaton small, and one that asks for a cue spares the judge most candidates.
    gate: str = ""
