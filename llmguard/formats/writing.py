"""What the writers of every format share."""

import re
import time
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.json import encode

from llmguard.exchange import TOOLSET, Choice, Exchange, Message, Tool, ToolCall
from llmguard.formats.parsing import as_text
from llmguard.formats.tool_choice import ToolChoice

JSON = "application/json"
EVENT_STREAM = "text/event-stream"

Json = dict[str, Any]
Body = tuple[str, list[bytes]]  # the content type, and the bytes of each event or of the one document

_WORD = re.compile(r"\s*\S+|\s+")


def words(text: str) -> list[str]:
    """The text in pieces, as a model would stream it."""
    return _WORD.findall(text)


def document(value: Json) -> Body:
    return JSON, [encode(value)]


def data_events(events: Iterable[Json]) -> list[bytes]:
    return [b"data: %b\n\n" % encode(event) for event in events]


def named_events(events: Iterable[Json]) -> list[bytes]:
    return [b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encode(event)) for event in events]


def choices(exchange: Exchange) -> list[Choice]:
    return exchange.choices or [Choice()]


def model(exchange: Exchange) -> str:
    return exchange.model or exchange.requested_model


def response_id(exchange: Exchange, prefix: str) -> str:
    return exchange.response_id or prefix + exchange.id


def created(exchange: Exchange) -> int:
    return int(exchange.time or time.time())


def finish_word(choice: Choice, vocabulary: Mapping[str, str]) -> str:
    """A format's word for why a choice stopped, from a table by `Stop` that may also have "tools"."""
    if choice.stop in vocabulary and choice.stop != "complete":
        return vocabulary[choice.stop]
    if choice.stop not in ("complete", "filtered", "refused") and choice.finish:
        return choice.finish
    return vocabulary["tools" if choice.tool_calls and "tools" in vocabulary else "complete"]


def call_id(call: ToolCall, number: int) -> str:
    return call.id or f"call_{number}"


def arguments_text(call: ToolCall) -> str:
    return as_text(call.arguments)


def arguments_object(call: ToolCall) -> Json:
    """For the formats whose arguments cannot be anything but an object."""
    return call.arguments if isinstance(call.arguments, dict) else {}


def full_text(message: Message) -> str:
    """A message with its documents written into it."""
    return "\n\n".join(filter(None, (*message.documents, message.content)))


def renamed(exchange: Exchange, **names: str) -> Json:
    """The request's parameters that a format has, under that format's names for them."""
    return {names[name]: value for name, value in exchange.parameters.items() if name in names}


def stop_sequences(exchange: Exchange) -> list[str] | None:
    stop: str | list[str] | None = exchange.parameters.get("stop")
    return [stop] if isinstance(stop, str) else stop


def named_tools(tools: Iterable[Tool]) -> list[Tool]:
    """Without toolsets, whose definitions only their provider has."""
    return [tool for tool in tools if tool.name != TOOLSET]


def tool_choice(exchange: Exchange) -> ToolChoice:
    return ToolChoice.parse(exchange.parameters.get("tool_choice"))


def tool_names(exchange: Exchange) -> dict[str, str]:
    """The tool behind each call id, for the formats that name a result by its tool."""
    return {call.id: call.name for message in exchange.messages for call in message.tool_calls}
