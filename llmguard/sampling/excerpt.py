"""The start and end of a long text, cut where redaction will still find every secret that remains."""

import re
import string

from llmguard.privacy import find

MARGIN = 512  # characters on each side of a cut in which a value and its label are looked for
ATTEMPTS = 4

_WORD_CHARACTERS = string.ascii_letters + string.digits + re.sub('[",]', "", string.punctuation)
_WORD = f"[{re.escape(_WORD_CHARACTERS)}]*+"
# A private key is longer than MARGIN, so its lines of base64 and its last line are looked for here.
_KEY_LINES = r"(?:(?:\\[nr]|[^A-Za-z0-9]){0,32}+[A-Za-z0-9+/=]{16,}+)*+"
_END_OF_KEY = re.compile(r"-----END [A-Z ]+-----[\s\"]")
_REST_OF_VALUE = re.compile(rf"{_WORD}{_KEY_LINES}\s*+{_WORD}")


def cut_marker(amount: int, unit: str) -> str:
    return f"[llmguard cut {amount:,} {unit} here]"


def excerpt(text: str, each_end: int) -> str:
    """At most `each_end` characters from the start and from the end, with a marker between them."""
    end, start = _end_of_head(text, each_end), _start_of_tail(text, len(text) - each_end)
    return "\n".join(filter(None, (text[:end], cut_marker(start - end, "characters"), text[start:])))


def _end_of_head(text: str, end: int) -> int:
    for _ in range(ATTEMPTS):
        key = text.rfind("-----BEGIN ", 0, end)
        if key >= 0 and not _END_OF_KEY.search(text, key, end):
            end = key
        end = len(text[:end].rstrip(_WORD_CHARACTERS))
        if not (damaged := _damaged(text, end, max(0, end - MARGIN), end)):
            return end
        end = min(damaged)[0]
    return 0


def _start_of_tail(text: str, start: int) -> int:
    for _ in range(ATTEMPTS):
        if rest := _REST_OF_VALUE.match(text, start):
            start = rest.end()
        if not (damaged := _damaged(text, start, start, min(len(text), start + MARGIN))):
            return start
        start = max(damaged)[1]
    return len(text)


def _damaged(text: str, cut: int, start: int, end: int) -> set[tuple[int, int]]:
    """The findings in the kept side, `text[start:end]`, that the cut splits or parts from their label."""
    if start == end:
        return set()
    uncut = _findings(text, max(0, cut - MARGIN), cut + MARGIN)
    kept = {(first, last) for first, last in uncut if first < end and last > start}
    return kept and kept - _findings(text, start, end)


def _findings(text: str, start: int, end: int) -> set[tuple[int, int]]:
    return {(start + span.start, start + span.end) for span in find(text[start:end])}
