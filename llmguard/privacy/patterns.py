"""RE2, which matches in linear time. It is given bytes, since it is several times slower on `str`."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import re2

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.never_capture = True


@lru_cache(256)
def linear(pattern: str) -> Any:
    """A compiled pattern without groups. Raises ValueError for a bad one."""
    try:
        return re2.compile(pattern.encode(), _OPTIONS)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def pattern_set(*patterns: str) -> Callable[[bytes], list[int] | None]:
    """A function that gives, in one pass, the numbers of the patterns that occur in a text, or None."""
    together = re2.Set.SearchSet(_OPTIONS)
    for pattern in patterns:
        together.Add(pattern)
    together.Compile()
    match: Callable[[bytes], list[int] | None] = together.Match
    return match


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "replace")
