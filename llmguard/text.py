"""Users' text, made fit to compare and to show on a terminal."""

import hashlib
import unicodedata
from collections.abc import Iterator, Sequence

import msgspec

# No other thread runs during one call on a string, so a long one is worked on in slices of about this length.
SLICE = 128 * 2**10
_OVERLAP = 4 * 2**10


def printable(text: str) -> str:
    """Without the control characters that drive a terminal or break XML."""
    return text if text.isprintable() else "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def folded(text: str) -> str:
    """Without the differences of letter case, spacing and Unicode form, for comparing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def digest(*parts: object) -> str:
    """Ids and versions in users' files come from this, so it must never change."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()


def table(rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns, with each row on one line."""
    cells = [[" ".join(printable(str(cell)).split()) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def slices(text: str) -> Iterator[str]:
    return (text[start : start + SLICE] for start in range(0, len(text), SLICE))


def overlapping_slices(text: str) -> Iterator[str]:
    """For searching. They are cut between words, and a passage of a few pages is whole in one of them."""
    start = 0
    while len(text) - start > SLICE:
        end = _word_break(text, start + SLICE)
        yield text[start:end]
        start = _word_break(text, end - _OVERLAP)
    yield text[start:]


def _word_break(text: str, before: int) -> int:
    found = max(text.rfind(mark, before - _OVERLAP, before) for mark in " \n")
    return found if found >= 0 else before


def ends(text: str, size: int) -> str:
    """The first and last `size` characters, which is where a long text usually says what it is about."""
    return text if len(text) <= 2 * size else f"{text[:size]} {text[-size:]}"
