"""The mark on the judge's own calls, so that a judge reached through the proxy is not itself judged."""

import secrets
from collections.abc import Iterable

MARK_HEADER = "x-llmguard-judge"
_NAME = MARK_HEADER.encode()

# This process's own mark, then those that it shares with others through a store.
_marks = [secrets.token_hex(16)]


def current_mark() -> str:
    return _marks[-1]


def adopt_mark(mark: str) -> None:
    _marks.append(mark)


def own_call(headers: Iterable[tuple[bytes, bytes]]) -> bool:
    for name, value in headers:
        if name == _NAME:
            return any(secrets.compare_digest(value, mark.encode()) for mark in _marks)
    return False
