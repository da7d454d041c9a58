"""Users' text, made fit to compare and to show on a terminal."""

import hashlib
import unicodedata
from collections.abc import Sequence

import msgspec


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


def ends(text: str, size: int) -> str:
    """The first and last `size` characters, which is where a long text usually says what it is about."""
    return text if len(text) <= 2 * size else f"{text[:size]} {text[-size:]}"
