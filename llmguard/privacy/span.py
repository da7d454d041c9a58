"""What a detector is, and what it finds."""

from collections.abc import Callable
from typing import Final, Literal

from msgspec import Struct

Kind = Literal[
    "email", "phone", "card", "iban", "ssn", "ip", "secret", "file", "id", "name", "address", "dob"
]

# Where a value can begin: at a word's edge, or after an underscore or an escape in JSON or a URL.
LEAD: Final = r"_|\\[nrt]|%[23][0-9A-Fa-f]"
EDGE: Final = rf"(?:\b|{LEAD})"


class Span(Struct, frozen=True, gc=False):
    start: int
    end: int
    kind: Kind
    key: str  # the same for every spelling of one value
    # False for what is redacted but fails no check, such as a sample, a private address or a name.
    certain: bool = True
    what: str = ""  # the sort of secret


class Detector(Struct, frozen=True):
    """RE2 finds the candidates, in a copy of the text with `?` for all but ASCII, and `confirm` tests each.

    A pattern may repeat without bound only at its end. Otherwise each search could read to the end of the
    text before it settles for a short match, which is quadratic.
    """

    pattern: str
    confirm: Callable[[str, int, int], Span | None]
    # A simpler pattern for the first pass, which all detectors share. Fewer counted repeats keep that pass's
    # automaton small, and a required label rules out most texts.
    gate: str = ""
