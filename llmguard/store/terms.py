"""The words and phrases of a search, and whether an exchange has them."""

import re
from collections.abc import Iterator

import msgspec

from llmguard.exchange import Choice, Exchange, Message

SHORTEST_ID_START = 4

_PLAIN_QUOTES = str.maketrans(dict.fromkeys("“”„«»", '"') | dict.fromkeys("‘’", "'"))
# What may be written in one way in a search and in another in the stored JSON.
_VARIABLE = re.compile(r"""[\s"'\\]+""")


def _plain(text: str) -> str:
    return " ".join(text.translate(_PLAIN_QUOTES).split())


def parse(query: str) -> list[str]:
    """Its words and "quoted phrases". A quote that touches a word, as in JSON, is part of that word."""
    found = re.findall(r'(?<!\S)"([^"]+)"(?!\S)|(\S+)', _plain(query))
    return [phrase or word for phrase, word in found]


def fragments(terms: list[str]) -> list[str]:
    """Text that is in the stored JSON of every exchange that has the terms."""
    return [fragment for term in terms for fragment in _VARIABLE.split(term) if fragment]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member)


def _texts(exchange: Exchange) -> Iterator[str]:
    yield from (*exchange.tags, *exchange.context)
    for message in exchange.messages:
        yield from (message.content, *message.documents)
    for choice in exchange.choices:
        yield from (choice.text, choice.reasoning, choice.refusal, choice.transcript)
    turns: list[Message | Choice] = [*exchange.messages, *exchange.choices]
    for turn in turns:
        for call in turn.tool_calls:
            # Arguments are found as they were sent, as the console shows them, and by their plain values.
            sent = msgspec.json.encode(call.arguments).decode()
            yield from (call.name, sent, msgspec.json.format(sent, indent=0), *_strings(call.arguments))


def all_in(exchange: Exchange, terms: list[str]) -> bool:
    if not terms:
        return True
    text = "\n".join(map(_plain, _texts(exchange))).lower()
    ids = (exchange.id.lower(), exchange.response_id.lower())

    def starts_an_id(term: str) -> bool:
        return len(term) >= SHORTEST_ID_START and any(known.startswith(term) for known in ids)

    return all(term in text or starts_an_id(term) for term in map(str.lower, terms))
