"""Shortens an exchange to a size that is quick to redact and store, and records what it lost."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from llmguard.exchange import CUT_ANSWER, CUT_QUESTION, CUT_REQUEST, Choice, Exchange, Message
from llmguard.sampling.excerpt import cut_marker, excerpt
from llmguard.text import SLICE, slices

# In bytes. Nothing this small is cut, so roles, names and ids stay whole.
SMALLEST_PART = 256
_LONG_FIELDS = ("messages", "context", "content", "documents")  # of an exchange or a message

Key = TypeVar("Key")


def truncated(exchange: Exchange, limit: int) -> Exchange:
    """A copy that takes about `limit` bytes of JSON at most, besides its scores."""
    bare = replace(exchange, scores=[])
    short: Exchange = _fit(bare, limit)
    cuts = {
        CUT_REQUEST: replace(short, choices=bare.choices) != bare,
        CUT_QUESTION: short.question != bare.question,
        CUT_ANSWER: _without_reasoning(short.choices) != _without_reasoning(bare.choices),
    }
    unseen = dict.fromkeys([*exchange.unseen, *(kind for kind, was_cut in cuts.items() if was_cut)])
    return replace(short, scores=exchange.scores, unseen=tuple(unseen))


def _without_reasoning(choices: Sequence[Choice]) -> list[Choice]:
    return [replace(choice, reasoning="") for choice in choices]


def text_length(messages: Sequence[Message]) -> int:
    """The characters of their text and documents, which is quick to find. Their JSON takes more bytes."""
    return sum([len(text) for message in messages for text in (message.content, *message.documents)])


def _size(value: object) -> int:
    """The bytes of its JSON, with a comma. A long value is encoded piece by piece."""
    if isinstance(value, str) and len(value) > SLICE:
        return sum(_size(part) - _size("") for part in slices(value)) + _size("")
    if isinstance(value, list | tuple) and value:
        return sum(map(_size, value)) + _size([]) - 1
    if isinstance(value, Exchange) or (isinstance(value, Message) and text_length([value]) > SLICE):
        parts = {name: part for name in _LONG_FIELDS if (part := getattr(value, name, None))}
        outline = msgspec.json.encode(replace(value, **dict.fromkeys(parts, "?")))
        return len(outline) + 1 + sum(_size(part) - _size("?") for part in parts.values())
    return len(msgspec.json.encode(value)) + 1


def _fit(value: Any, room: int) -> Any:
    size = _size(value)
    if size <= max(room, SMALLEST_PART):
        return value
    if isinstance(value, str):
        return _fit_text(value, room, size)
    if isinstance(value, msgspec.Struct):
        return _fit_fields(value, room)
    if isinstance(value, list | tuple):
        return type(value)(_fit_items(value, room))
    # Users' JSON goes whole, because it is a value's key that shows it to be a secret.
    return {"cut": cut_marker(size, "bytes")}


def _fit_text(text: str, room: int, size: int) -> str:
    each_end = len(text) * max(0, room - SMALLEST_PART // 2) // size // 2
    # This repeats only if the ends take more bytes for each character than the middle.
    while (size := _size(short := excerpt(text, each_end))) > room and each_end:
        each_end = int(0.95 * each_end * room / size)
    return short


def _fit_fields(struct: msgspec.Struct, room: int) -> msgspec.Struct:
    fields = asdict(struct)
    sizes = {name: size for name, value in fields.items() if (size := _size(value)) > SMALLEST_PART}
    room -= _size(replace(struct, **dict.fromkeys(sizes, "")))
    shares = _shares({name: sizes[name] for name in sorted(sizes, key=sizes.__getitem__)}, room)
    return replace(struct, **{name: _fit(fields[name], shares.get(name, 0)) for name in sizes})


def _fit_items(items: Sequence[Any], room: int) -> list[Any]:
    shares = _shares({index: _size(items[index]) for index in _by_importance(items)}, room)
    kept = []
    for has_room, run in groupby(range(len(items)), shares.__contains__):
        indexes = list(run)
        if has_room:
            kept += [_fit(items[index], shares[index]) for index in indexes]
        elif isinstance(first := items[indexes[0]], Message):
            # Never as the user, whose last message is taken for the question.
            kept.append(Message("assistant", cut_marker(len(indexes), "messages")))
        elif isinstance(first, str):
            kept.append(cut_marker(len(indexes), "passages"))
    return kept


def _by_importance(items: Sequence[Any]) -> Sequence[int]:
    """In a conversation: the question, the opening message, and then the newest. Otherwise, in order."""
    if not isinstance(items[0], Message):
        return range(len(items))
    newest_first = range(len(items))[::-1]
    question = next((index for index in newest_first if items[index].role == "user"), 0)
    return list(dict.fromkeys([question, 0, *newest_first]))


def _shares(sizes: Mapping[Key, int], room: int) -> dict[Key, int]:
    """Each part in turn may take half of the room, or more if the rest still fit. So few are ever cut."""
    shares = {}
    wanted = sum(sizes.values())
    for key, size in sizes.items():
        wanted -= size
        share = min(size, max(room - wanted, room // 2))
        if share < min(size, SMALLEST_PART):
            break
        shares[key] = share
        room -= share
    return shares
