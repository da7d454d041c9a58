"""Finds PII and secrets."""

import re
from typing import NamedTuple


class Finding(NamedTuple):
    start: int
    end: int
    kind: str
    key: str


def find(text: str) -> list[Finding]:
    pattern = r"\b[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"
    return [Finding(m.start(), m.end(), "email", m[0].lower()) for m in re.finditer(pattern, text)]
