"""Words, in scripts with spaces and without."""

import re

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"

_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~\u2010-\u2027\u3001-\u303f\uff01-\uff0f\uff1a-\uff1f«»]+")


def words_of(text: str) -> list[str]:
    """In lower case and without punctuation. Each Chinese or Japanese character counts as a word."""
    text = _PUNCTUATION.sub("", text.lower())
    return text.split() if text.isascii() else _WORD.findall(text)
