"""JSON to typed values: quick when the JSON is as documented, lenient when it is not."""

import json
from functools import cache
from types import UnionType
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Raw, Struct

from llmguard.formats.long_strings import decode_in_slices, without_escapes
from llmguard.text import SLICE

T = TypeVar("T")

MAX_DEPTH = 128  # of the schemas and tool arguments that we keep, which later stages walk recursively
# Parsing holds the interpreter lock, so these limits bound how long other requests wait.
MAX_OBJECTS = 500_000  # objects and arrays in a response; most are log probabilities, which are skipped
MAX_VALUES = 250_000  # in a request, or in a tool's arguments
MAX_LENIENT_VALUES = 50_000  # lenient parsing is some thirty times slower
LONG_JSON = 4 * 2**20  # bytes
REJECTED = (ValueError, RecursionError)  # all that decoding can raise
ABSENT = Raw()

Count = Annotated[int, Meta(ge=0, lt=2**31)]

_BACKSLASH = ord("\\")
_decode = msgspec.json.Decoder().decode
_fields = cache(msgspec.structs.fields)


class FormatError(Exception):
    """A body is not in the format that its path promised. The message holds none of the body."""


class Wire(Struct, gc=False):
    """A provider's JSON object, with only the fields that we read. The decoder skips the others."""


class Parser(Generic[T]):
    def __init__(self, kind: type[T]) -> None:
        self._kind = kind
        decoder = msgspec.json.Decoder(kind)
        self.strict = decoder.decode
        self.strict_lines = decoder.decode_lines

    def parse(self, data: bytes) -> T:
        """The value, with clean text."""
        try:
            source = _without_nul(data) if has_nul(data) else data
            return self.strict(source) if len(source) < LONG_JSON else decode_in_slices(self.strict, source)
        except REJECTED:
            return clean(self.lenient(data))

    def lenient(self, data: bytes) -> T:
        """The value without its fields of unexpected types. Its text is yet to be cleaned."""
        if has_more_than(data, MAX_LENIENT_VALUES):
            raise FormatError("the JSON is irregular, and too large to repair")
        try:
            text = data.decode("utf-8-sig", "replace")
            return self.convert(json.loads(text, strict=False, parse_constant=lambda _: None))
        except REJECTED:
            raise FormatError("the body is not JSON, or is nested too deeply") from None

    def convert(self, value: object) -> T:
        """The same from Python's own lists and dicts."""
        conformed: T | None = _conform(value, self._kind)
        if conformed is None:
            raise FormatError("the JSON has another shape than this API's")
        return conformed


def has_nul(data: bytes) -> bool:
    # A search for one byte is a hundred times quicker than for six, and many bodies have no backslash.
    return _BACKSLASH in data and b"\\u0000" in data


def _without_nul(data: bytes) -> bytes:
    # Once escaped backslashes are spelt another way, each backslash starts an escape.
    return data.replace(b"\\\\", b"\\u005c").replace(b"\\u0000", b"\\ufffd")


def has_more_than(data: bytes, most: int, marks: bytes = b"{[,") -> bool:
    """Whether the JSON has more than `most` of these marks outside its strings. The default counts values."""
    others = bytes(range(256)).translate(None, marks)
    starts = range(0, len(data), SLICE)
    if sum(len(data[start : start + SLICE].translate(None, others)) for start in starts) <= most:
        return False
    quotes = count = 0
    open_escape = b""
    for start in starts:
        unescaped = without_escapes(open_escape + data[start : start + SLICE])
        open_escape = b"\\" if unescaped.endswith(b"\\") else b""
        parts = unescaped.split(b'"')
        count += len(b"".join(parts[quotes % 2 :: 2]).translate(None, others))
        quotes += len(parts) - 1
        if count > most or quotes > 4 * most:  # a value has at most a key and a text
            return True
    return False


def _conform(value: Any, kind: Any) -> Any:
    """`value` as a `kind`, or None if it cannot be one."""
    if value is None or kind is Any:
        return value
    if kind is Raw:
        return Raw(json.dumps(value).encode())
    for option in get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,):
        if type(value) is option:
            return value
        if isinstance(value, dict) and isinstance(option, type) and issubclass(option, Struct):
            fields = (field for field in _fields(option) if field.encode_name in value)
            given = {field.name: _conform(value[field.encode_name], field.type) for field in fields}
            return option(**{name: field for name, field in given.items() if field is not None})
        if isinstance(value, list | tuple) and get_origin(option) is list:
            items = (_conform(item, *get_args(option)) for item in value)
            return [item for item in items if item is not None]
    try:
        return msgspec.convert(value, kind, strict=False)
    except ValueError:
        return None


def clean(value: T) -> T:
    """A copy with U+FFFD for each NUL and lone surrogate, which stores and judges reject."""
    cleaned: T = _clean(value, MAX_DEPTH * 2)
    return cleaned


def _clean(value: Any, depth: int) -> Any:
    if depth < 0:
        raise FormatError("the JSON is nested too deeply")
    if isinstance(value, str):
        if not value.isascii():  # UTF-16 also rejoins a surrogate pair that a stream split between two events
            value = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return value.replace("\0", "\ufffd")
    if isinstance(value, dict):
        return {_clean(key, depth): _clean(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)([_clean(item, depth - 1) for item in value])
    if isinstance(value, Struct):
        fields = msgspec.structs.asdict(value)
        return type(value)(**{name: _clean(field, depth - 1) for name, field in fields.items()})
    return value


def load(source: Raw | str) -> Any:
    """JSON whose shape is the user's own, such as a schema or a tool's arguments. None if absent."""
    if not source:
        return None
    text = source if isinstance(source, str) else str(source, "utf-8", "replace")
    if len(text) > 2 * MAX_VALUES and has_more_than(text.encode(errors="replace"), MAX_VALUES):
        raise FormatError("the JSON holds too many values")
    try:
        value = _load_clean(text)
    except REJECTED:
        raise FormatError("a value is not JSON, or is nested too deeply") from None
    if len(text) > MAX_DEPTH * 2 and text.count("{") + text.count("[") > MAX_DEPTH:
        _limit_depth(value)
    return value


def _load_clean(text: str) -> Any:
    if "\\u0000" in text:
        text = _without_nul(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")
    try:
        return _decode(text)
    except ValueError:
        # Only the standard library reads lone surrogates. `int` refuses NaN and Infinity, as JSON does.
        value = json.loads(text, parse_constant=int)
        return json.loads(clean(json.dumps(value, ensure_ascii=False)))


def _limit_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [
            item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)
        ]
        if not level:
            return
        level = [inner for item in level for inner in item]
    raise FormatError("a value is nested too deeply")


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()
