"""Pieces of an exchange that every format builds in the same way."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from msgspec import Raw

from llmguard.exchange import Exchange, Message, ToolCall
from llmguard.formats.parsing import FormatError, clean, load

T = TypeVar("T")

MEDIA = frozenset(("image", "audio", "video", "file"))
_LARGEST_CACHED = 128 * 1024


def tool_call(name: str | None, arguments: str, call_id: str | None, free_text: bool = False) -> ToolCall:
    """A call whose arguments came as text. A tool that takes `free_text` does not need JSON."""
    with suppress(FormatError):
        if arguments:
            return ToolCall(name or "", load(arguments), call_id or "")
    return ToolCall(name or "", arguments, call_id or "", malformed=not free_text)


def note_unseen(exchange: Exchange, kind: str) -> None:
    if kind not in exchange.unseen:
        exchange.unseen += (kind,)


def set_messages(exchange: Exchange, messages: list[Message]) -> None:
    exchange.messages = messages
    for message in messages:
        for kind in message.attachments:
            note_unseen(exchange, kind)


def media_kind(media_type: str | None) -> str:
    kind = (media_type or "").partition("/")[0]
    return kind if kind in MEDIA else "file"


def cached_reader(read: Callable[[Any], T]) -> Callable[[Raw], T]:
    """Caches `read` by the JSON's bytes, since an app repeats them in each request. The result is shared."""
    cached = lru_cache(maxsize=32)(lambda data: read(load(Raw(data))))
    return lambda raw: cached(bytes(raw)) if len(raw) <= _LARGEST_CACHED else read(load(raw))


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in what should be a list of them."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def without_none(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def model_in_path(path: str) -> str:
    """The model of a path such as /v1/models/NAME:generateContent or /openai/deployments/NAME/completions."""
    if ":" in path:
        return clean(path.rpartition(":")[0].rpartition("/")[2])
    return clean(path.partition("/deployments/")[2].partition("/")[0])
