"""The strings of a response that are not part of any choice, in a form that the leak checks can read."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from llmguard.checks.answer import Answer
from llmguard.exchange import Choice, Exchange
from llmguard.privacy import decoded

_FIELD_NAME = re.compile(r"[a-z_][A-Za-z_]{0,31}")
# The last word of a field that the server fills in. `"model": "gpt-4o"` is not the model saying "GPT".
_METADATA = re.compile(
    r"(^|_|(?=[A-Z]))(?i:id|type|role|object|event|model|version|provider|fingerprint|tier|geo|format|status"
    r"|reason|category|severity|probability|modality|signature|obfuscation|tokens?|time|at)$"
)


class ResponseString(NamedTuple):
    path: tuple[str, ...]  # the keys that lead to it
    text: str
    is_key: bool = False

    @property
    def field(self) -> str:
        return self.path[-1] if self.path else ""

    @property
    def place(self) -> str:
        """Names only ordinary keys, since a reason must not repeat what was found."""
        names = [key for key in self.path[-2:] if _FIELD_NAME.fullmatch(key)]
        return f"the response's `{'.'.join(names)}`" if names else "the response"

    @property
    def is_metadata(self) -> bool:
        if self.is_key:
            return self.text[:1].islower() and " " not in self.text
        return bool(_METADATA.search(self.field)) and " " not in self.text.strip()


class Remainder(Answer):
    """PII and secrets are sought in every string. Wording is checked in all but the protocol's metadata."""

    __slots__ = ("_strings",)

    def __init__(self, exchange: Exchange, strings: Iterable[ResponseString]) -> None:
        super().__init__(exchange, Choice())
        choices = exchange.choices if exchange.generated else ()
        checked = {text for choice in choices for _, text in Answer(exchange, choice).parts()}
        self._strings = [string for string in strings if string.text not in checked]

    @property
    def textless(self) -> bool:
        return True

    def parts(self) -> list[tuple[str, str]]:
        texts = [string for string in self._strings if not string.is_metadata]
        return _by_place((string.place, decoded(string.text)) for string in texts)

    def searched_parts(self) -> list[tuple[str, str]]:
        """Each value follows its key, because a password or a phone number is known by its label."""
        return _by_place((one.place, f'"{one.field}": "{decoded(one.text)}"') for one in self._strings)


def _by_place(texts: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    grouped: defaultdict[str, list[str]] = defaultdict(list)
    for place, text in texts:
        grouped[place].append(text)
    return [(place, "\n".join(group)) for place, group in grouped.items()]
