"""Decodes JSON with too much text to decode in one call, during which no other thread would run."""

import re
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct

from llmguard.text import SLICE

T = TypeVar("T")
SHORTEST_SLICE = 1000  # bytes, and more than any field name or tag that a decoder must see

_decode_string = msgspec.json.Decoder(str).decode


def decode_in_slices(decode: Callable[[bytes], T], data: bytes) -> T:
    """Gives what `decode(data)` does. Each slice within a string is swapped for its number, and put back."""
    mark = secrets.token_hex(16)
    kept: list[bytes] = []
    taken: list[bytes] = []
    quotes = start = 0
    while start < len(data):
        # A space is never within an escape or a character.
        end = data.find(b" ", start + SLICE) if len(data) - start > 2 * SLICE else len(data)
        if not 0 < end <= start + 2 * SLICE:  # nowhere to cut, as in an image
            break
        part, start = data[start:end], end
        unescaped, kept_to, counted_to = without_escapes(part), 0, 0
        for run in re.finditer(rb'(?<![^"])[^"]{%d,}' % SHORTEST_SLICE, unescaped):
            quotes += unescaped.count(b'"', counted_to, run.start())
            counted_to = run.end()
            if quotes % 2:
                kept += part[kept_to : run.start()], f"{mark}{len(taken)}{mark}".encode()
                taken.append(part[run.start() : run.end()])
                kept_to = run.end()
        quotes += unescaped.count(b'"', counted_to)
        kept.append(part[kept_to:])

    if sum(map(len, taken)) < SLICE:  # not worth a walk through every value
        return decode(data)
    whole: T = _Slices(mark, taken).restored(decode(b"".join([*kept, data[start:]])))
    return whole


class _Slices(NamedTuple):
    """A recursive closure would be a cycle, and would keep the slices until the next garbage collection."""

    mark: str
    taken: list[bytes]

    def restored(self, value: Any) -> Any:
        mark, taken, restored = self.mark, self.taken, self.restored
        if isinstance(value, str):
            text = ""  # CPython grows it in place, whereas `join` would fill all of it in one call
            for place, piece in enumerate(value.split(mark)):
                text += _decode_string(b'"%b"' % taken[int(piece)]) if place % 2 else piece
            return text
        if isinstance(value, Raw):
            sources = bytes(value).split(mark.encode())
            sources[1::2] = [taken[int(number)] for number in sources[1::2]]
            return Raw(b"".join(sources)) if len(sources) > 1 else value
        if isinstance(value, list | tuple):
            return type(value)(map(restored, value))
        if isinstance(value, dict):
            return {restored(key): restored(item) for key, item in value.items()}
        if isinstance(value, Struct):
            return type(value)(**{name: restored(getattr(value, name)) for name in value.__struct_fields__})
        return value


def without_escapes(data: bytes) -> bytes:
    """Each quote that is left starts or ends a string, and is where it was."""
    return data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
