"""Finds every string in a response body, without knowing its API."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from llmguard.checks.remainder import ResponseString
from llmguard.formats import FormatError, event_stream
from llmguard_proxy.codings import Unreadable

Path = tuple[str, ...]  # the keys that lead to a value
Position = tuple[int, ...]  # which item of each list on the way, and which choice or block of a stream

MAX_BROKEN_OBJECTS = 100  # each takes a pass over the body
# A piece of a stream that is this long may be a whole value, such as one citation of several.
WHOLE_VALUE_CHARS = 16
# Of a long run of base64, such as audio, only the start is kept: a key would begin there, and the rest is
# random enough to look like one by chance.
BASE64_CHARS_KEPT = 512

_BASE64 = re.compile(r"(?:data:[^,\s]{0,100},)?[\w+/=-]++", re.ASCII)
_DATA_PREFIX = re.compile(r"data:(?<![^\r\n]data:) ?")  # at a line's start; a literal first is quicker
_EVENT_FIELD = re.compile(r"(event|id|retry): ?(.*)")
_decode_object = json.JSONDecoder(object_pairs_hook=tuple, strict=False).raw_decode  # keeps repeated keys
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def response_strings(body: bytes, request: bytes) -> list[ResponseString]:
    """Each distinct key and string value, and any text between the JSON objects. Raises Unreadable.

    The pieces that a stream sends for one field are joined. A field that only echoes the same field of the
    request, as the Responses API does with `instructions`, is left out.
    """
    pieces: defaultdict[tuple[Path, Position], list[str]] = defaultdict(list)
    keys: set[str] = set()
    strings: list[ResponseString] = []
    try:
        if body[:1] in event_stream.FIRST_BYTES:
            body = b"\n".join(event_stream.EventStream().feed(body))
        for item in _objects_and_lines(body.decode(errors="replace")):
            if not isinstance(item, str):
                _collect(item, (), (), pieces, keys)
            elif field := _EVENT_FIELD.match(item):
                strings.append(ResponseString((field[1],), field[2]))
            else:
                strings.append(ResponseString((), item))
        echoes = _request_strings(request, keys)
    except (RecursionError, FormatError):
        raise Unreadable("bad_response") from None
    for (path, _), texts in pieces.items():
        for text in _values(texts):
            if not any((path[start:], text) in echoes for start in range(len(path))):
                strings.append(ResponseString(path, _without_binary(text)))
    strings += [ResponseString((), key, is_key=True) for key in sorted(keys)]
    return list(dict.fromkeys(strings))


def _objects_and_lines(text: str) -> Iterator[Any]:
    """Reads a document, server-sent events, JSON lines, an array of objects and plain text alike."""
    text = _DATA_PREFIX.sub("", text)
    done = search_from = broken = 0
    while (start := text.find("{", search_from)) >= 0:
        try:
            value, search_from = _decode_object(text, start)
        except ValueError:
            search_from, broken = start + 1, broken + 1
            if broken > MAX_BROKEN_OBJECTS:
                break
        else:
            yield from _lines(text[done:start])
            yield value
            done = search_from
    yield from _lines(text[done:])


def _lines(text: str) -> list[str]:
    """Framing is taken line by line, but prose stays whole, so that a phrase can cross lines."""
    text = text.strip()
    if text in ("", "[", ",", "]", "[DONE]"):
        return []
    lines = [line for line in text.splitlines() if line]
    return lines if all(map(_EVENT_FIELD.match, lines)) else [text]


def _collect(
    value: Any,
    path: Path,
    position: Position,
    pieces: defaultdict[tuple[Path, Position], list[str]],
    keys: set[str],
) -> None:
    if type(value) is str:
        pieces[path, position].append(value)
    elif type(value) is list:
        for number, item in enumerate(value):
            _collect(item, path, (*position, number), pieces, keys)
    elif type(value) is tuple:
        position += tuple(
            [item for key, item in value if type(item) is int and key.endswith(("index", "Index"))]
        )
        for key, item in value:
            keys.add(key)
            if item:
                _collect(item, (*path, key), position, pieces, keys)


def _values(pieces: list[str]) -> list[str]:
    """What a client could make of the pieces that were sent for one field."""
    if len(set(pieces)) == 1:
        return pieces[:1]
    return ["".join(pieces), *[piece for piece in pieces if len(piece) >= WHOLE_VALUE_CHARS]]


def _request_strings(request: bytes, response_keys: set[str]) -> set[tuple[Path, str]]:
    pieces: defaultdict[tuple[Path, Position], list[str]] = defaultdict(list)
    try:
        for key, raw in _decode_fields(request).items():
            if key in response_keys:
                _collect(_decode_object(str(raw, "utf-8", "replace"))[0], (key,), (), pieces, set())
    except ValueError:
        return set()
    return {(path, text) for (path, _), texts in pieces.items() for text in texts}


def _without_binary(text: str) -> str:
    return text[:BASE64_CHARS_KEPT] if len(text) > BASE64_CHARS_KEPT and _BASE64.fullmatch(text) else text
