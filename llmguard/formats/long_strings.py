"""Decodes JSON whose strings are too long to decode in one call, during which no other thread would run."""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct

from llmguard.text import SLICE

T = TypeVar("T")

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
        quotes += (in_part := without_escapes(part).count(b'"'))
        if quotes % 2 and not in_part:
            kept.append(f"{mark}{len(taken)}{mark}".encode())
            taken.append(part)
        else:
            kept.append(part)

    if not taken:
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
    """Each quote that is left starts or ends a string."""
    return data.replace(b"\\\\", b"").replace(b'\\"', b"")
