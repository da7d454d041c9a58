"""Reads text through JSON's escapes, so that `\\u0040` or `\\n` hides nothing from a detector or a check."""

import json
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache

from llmguard.text import overlapping_slices

# Each level of nesting doubles the backslashes, so sixteen reach five levels.
# Every pattern begins with a plain backslash, which `re` can skip to.
_RUN = r"\\\\{0,15}+"
_SURROGATES = rf"{_RUN}u[dD][89abAB][0-9a-fA-F]{{2}}{_RUN}u[dD][c-fC-F][0-9a-fA-F]{{2}}"
_ANYWHERE = rf"{_SURROGATES}|{_RUN}(?:u[0-9a-fA-F]{{4}}|/)"
_IN_PROSE = re.compile(_ANYWHERE)
_IN_JSON = re.compile(rf"{_ANYWHERE}|\\[nrt\\]")
_IN_NESTED_JSON = re.compile(rf'{_ANYWHERE}|{_RUN}[nrt]|\\(?:\\\\){{0,15}}+"|\\\\')


def decoded(text: str) -> str:
    """The text with JSON's escapes read, at any depth of nesting. It need not be whole or valid JSON."""
    return _escapes_of(text).sub(lambda escape: _character(escape[0]), text) if "\\" in text else text


def decoded_slices(text: str) -> Iterator[str]:
    """`decoded` for a long text, in slices that overlap."""
    narrowest_first = (_IN_PROSE, _IN_JSON, _IN_NESTED_JSON)
    escapes = max(map(_escapes_of, overlapping_slices(text)), key=narrowest_first.index)
    for part in overlapping_slices(text):
        yield escapes.sub(lambda escape: _character(escape[0]), part) if "\\" in part else part


class DecodedText:
    """Decoded text whose offsets lead back to the original.

    An escaped quote reads as an apostrophe, so that a `"` here is always one that delimits a string.
    """

    __slots__ = ("_ends", "_shifts", "text")

    def __init__(self, original: str) -> None:
        self._ends = array("q")  # where each escape's character ends in `text`
        self._shifts = array("q", [0])  # how much shorter the text has become by then
        self.text = _escapes_of(original).sub(self._read, original) if "\\" in original else original

    def _read(self, escape: re.Match[str]) -> str:
        shift = self._shifts[-1] + len(escape[0]) - 1
        self._ends.append(escape.end() - shift)
        self._shifts.append(shift)
        character = _character(escape[0])
        return "'" if character == '"' else character

    def original_offset(self, offset: int) -> int:
        return offset + self._shifts[bisect_right(self._ends, offset)]


def _escapes_of(text: str) -> re.Pattern[str]:
    """Without quotes, `\\n` is more likely part of a Windows path or of LaTeX than an escape."""
    if '\\"' in text:
        return _IN_NESTED_JSON
    return _IN_JSON if '"' in text or "': " in text else _IN_PROSE


@lru_cache(8192)
def _character(escape: str) -> str:
    single = re.sub(r"\\+(?=[^\\])", r"\\", escape)
    character: str = json.loads(f'"{single}"')
    return "\ufffd" if "\ud800" <= character <= "\udfff" else character
