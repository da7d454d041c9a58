"""ASCII in place of the other digits, dashes, spaces and brackets that numbers are written with."""

import re
import unicodedata
from functools import lru_cache

from llmguard.privacy.patterns import utf8


def _characters(category: str) -> str:
    punctuation = map(chr, (*range(0xA0, 0x3100), *range(0xFE00, 0xFF70)))
    return "".join(character for character in punctuation if unicodedata.category(character) == category)


_SPACES = _characters("Zs")
_DASHES = _characters("Pd") + "\u2212\u30fc\uff70"  # the minus sign, and the long-vowel marks of Japanese
_OPENING, _CLOSING = _characters("Ps"), _characters("Pe")

# A dash or bracket is changed only within a number, since elsewhere it separates a value from its sentence.
# The first class lets `re` skip over ASCII quickly, and the rest looks back at the character that it matched.
_UNUSUAL = re.compile(
    rf"[^\x00-\x7f](?:(?<=[\d{_SPACES}！-～])"
    rf"|(?<=[\d){_CLOSING}][{_DASHES}])(?=\d)|(?<=\d [{_DASHES}])(?= \d)"
    rf"|(?<=[{_OPENING}])(?=\d{{1,5}}[{_CLOSING}].?\d)|(?<=\d[{_CLOSING}])(?=.?\d))"
)
_CHANGEABLE = re.compile(rf"[\d{_SPACES}！-～{_DASHES}{_OPENING}{_CLOSING}]")
_ASCII = bytes(range(128))

_SEPARATOR = f"[{_SPACES}{_DASHES}]"
# For RE2: whether a text may hold a value that only `plain_characters` reveals.
UNUSUAL_NUMBER = (
    rf"[^\P{{Nd}}0-9]{{3}}|＠|\d{_SEPARATOR}\d\d+(?:{_SEPARATOR}|[ .-])\d"
    rf"|(?:\d[ .-]\d+|\b\d{{3}}|\+\d+|\d\)){_SEPARATOR}\d\d\d|\d\d[{_CLOSING}] ?\d\d\d"
)


def plain_characters(text: str) -> str:
    """The text at the same length, with ASCII for full-width characters, no-break spaces and the like."""
    if text.isascii() or not _CHANGEABLE.search(utf8(text).translate(None, _ASCII).decode()):
        return text
    return _UNUSUAL.sub(lambda found: _plain(found[0]), text)


@lru_cache(1024)
def _plain(character: str) -> str:
    if character.isdecimal():
        return str(int(character))
    for group, plain in ((_SPACES, " "), (_DASHES, "-"), (_OPENING, "("), (_CLOSING, ")")):
        if character in group:
            return plain
    # These two would pass for JSON's own quote and backslash.
    return character if character in "＂＼" else unicodedata.normalize("NFKC", character)
