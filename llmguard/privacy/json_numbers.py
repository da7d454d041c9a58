"""A placeholder that replaces a number in JSON needs quotes, escaped as deeply as that JSON is nested."""

import re

_STRUCTURE = re.compile(r'\\++"?|["{}\[\]]')
_BEFORE = re.compile(r"[:,\[](?:\s|\\+[nrt])*+(-?)\Z")
_AFTER = re.compile(r"(?:\.\d+)?(?=(?:\s|\\+[nrt])*+[,}\]])")
_REACH = 200


class JsonNumbers:
    """Reads a text once, so ask about its digits from first to last."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._open_brackets = [0]  # outside any string, and then in each string that is open

    def at(self, start: int, end: int) -> tuple[int, int, str] | None:
        """If the digits are a number in JSON: that number's start and end, and the quote to put around it."""
        after = _AFTER.match(self._text, end)
        before = after and _BEFORE.search(self._text, max(0, start - _REACH), start)
        if not (after and before):
            return None
        self._read_to(start)
        if self._open_brackets[-1] <= 0:
            return None
        depth = len(self._open_brackets) - 1
        return before.start(1), after.end(), "\\" * (2**depth - 1) + '"'

    def _read_to(self, position: int) -> None:
        brackets = self._open_brackets
        for token in _STRUCTURE.findall(self._text, self._position, position):
            if token[-1] == '"':
                # A quote at depth d has 2**d - 1 backslashes, after any that are part of the string.
                depth = (len(token) & -len(token)).bit_length() - 1
                if depth == len(brackets) - 1:
                    brackets.append(0)
                else:
                    del brackets[depth + 1 :]
            elif token[0] != "\\":
                brackets[-1] += 1 if token in "[{" else -min(brackets[-1], 1)
        self._position = position
