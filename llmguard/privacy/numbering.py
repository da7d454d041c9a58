"""Gives each value its placeholder, and the same one in every call of a conversation."""

import hmac
from collections import Counter
from collections.abc import Container, Iterable

from llmguard.privacy.placeholder import PLACEHOLDER, parse
from llmguard.privacy.span import Kind

# Two bytes tell a conversation's few values apart, and match far too many others to reveal one.
CHECKSUM_BYTES = 2
MOST_REMEMBERED = 5000

Value = tuple[Kind, str]  # a finding's kind and key


class Numbering:
    def __init__(self, given: dict[str, int] | None = None, secret: bytes = b"") -> None:
        """`given` has the checksum of each placeholder's value, and gains those that are given out now."""
        self._given = {} if given is None else given
        self._secret = secret
        self._by_checksum: dict[tuple[Kind, int], list[str]] = {}
        self._counts = Counter[str]()
        for placeholder, checksum in self._given.items():
            kind, number = parse(placeholder)
            self._by_checksum.setdefault((kind, checksum), []).append(placeholder)
            self._counts[kind] = max(self._counts[kind], number)

    def assign(self, values: Iterable[Value], present: Container[str]) -> dict[Value, str]:
        """For one exchange's values, in order. No new placeholder is among those `present` in its text."""
        assigned: dict[Value, str] = {}
        taken: set[str] = set()
        for kind, key in dict.fromkeys(values):
            if PLACEHOLDER.fullmatch(key):  # a value that is known by its placeholder
                assigned[kind, key] = key
                continue
            checksum = int.from_bytes(
                hmac.digest(self._secret, key.encode(errors="replace"), "sha256")[:CHECKSUM_BYTES]
            )
            alike = self._by_checksum.setdefault((kind, checksum), [])
            if (placeholder := next((one for one in alike if one not in taken), None)) is None:
                alike.append(placeholder := self._next(kind, present))
                if len(self._given) < MOST_REMEMBERED:
                    self._given[placeholder] = checksum
            assigned[kind, key] = placeholder
            taken.add(placeholder)
        return assigned

    def _next(self, kind: Kind, present: Container[str]) -> str:
        while True:
            self._counts[kind] += 1
            if (placeholder := f"[{kind.upper()}_{self._counts[kind]}]") not in present:
                return placeholder
