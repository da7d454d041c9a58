"""The passages of an answer that the judge holds against it."""

import re
from collections.abc import Iterable, Sequence

MOST_QUOTES = 10
LONGEST_QUOTE = 1000
# A model that copies a passage often changes its spacing and the style of its punctuation.
_ALIKE = ("'‘’", '"“”', "-‐‑–—")
_CLASSES = {sign: f"[{re.escape(signs)}]" for signs in _ALIKE for sign in signs}
_WRAPPING = " \t\r\n\"'“”‘’….`"


def verified(given: object, answer: Sequence[str]) -> tuple[str, ...]:
    """The quotes that are in one of the answer's texts, each as it is written there. Others are dropped."""
    listed = given if isinstance(given, list | tuple) else [given]
    quotes = [quote for quote in listed if isinstance(quote, str)]
    found = (_as_written(quote[:LONGEST_QUOTE], answer) for quote in quotes[:MOST_QUOTES])
    return tuple(dict.fromkeys(filter(None, found)))


def _as_written(quote: str, answer: Sequence[str]) -> str | None:
    if not (bare := quote.strip(_WRAPPING)):
        return None
    for candidate in (quote.strip(), bare):
        if any(candidate in text for text in answer):
            return candidate
    words = ("".join(_CLASSES.get(sign) or re.escape(sign) for sign in word) for word in bare.split())
    pattern = re.compile(r"\s+".join(words), re.IGNORECASE)
    return next((match[0] for text in answer if (match := pattern.search(text))), None)


def split_at_quotes(text: str, quotes: Iterable[str]) -> list[tuple[str, bool]]:
    """The text in pieces, and whether each is quoted. A quote marks the first place where it stands."""
    spans = sorted((start, start + len(quote)) for quote in quotes if (start := text.find(quote)) >= 0)
    pieces, position = [], 0
    for start, end in spans:
        pieces += [(text[position:start], False), (text[max(start, position) : end], True)]
        position = max(position, end)
    return [piece for piece in (*pieces, (text[position:], False)) if piece[0]]
