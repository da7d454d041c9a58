"""InvokeModel. The body tells whose format it carries, and the exchange takes that format's name."""

from typing import Any

from msgspec.json import encode

from llmguard.exchange import Exchange
from llmguard.formats import anthropic, event_stream, openai_chat, openai_completions
from llmguard.formats.bedrock import converse
from llmguard.formats.bedrock.request import read_path, write_path
from llmguard.formats.framing import DONE, ServerSentEvents
from llmguard.formats.parsing import FormatError, Parser, Wire
from llmguard.formats.reader import Reader
from llmguard.formats.wire_format import WireFormat
from llmguard.formats.writing import Body, Json

_CARRIED = {
    wire.name: wire
    for wire in (anthropic.FORMAT, openai_chat.FORMAT, openai_completions.FORMAT, converse.CONVERSE)
}


class Part(Wire):
    type: str | None = None


class Turn(Wire):
    content: str | list[Part] | None = None


class Request(Wire):
    anthropic_version: str | None = None
    messages: list[Turn] | None = None
    prompt: Any = None


_REQUEST = Parser(Request)


def _format_of(body: bytes) -> WireFormat:
    request = _REQUEST.parse(body)
    if request.messages is None:
        if request.prompt is None:
            raise FormatError("the request is in a model's own format, which is not read")
        return openai_completions.FORMAT
    if request.anthropic_version:
        return anthropic.FORMAT
    # Amazon's own models take Converse's blocks, which have no type.
    blocks = [part for turn in request.messages if isinstance(turn.content, list) for part in turn.content]
    return converse.CONVERSE if any(part.type is None for part in blocks) else openai_chat.FORMAT


def _read_request(exchange: Exchange, body: bytes) -> None:
    try:
        _format_of(body).read_request(exchange, body)
    finally:
        read_path(exchange)


def _carried(exchange: Exchange) -> WireFormat:
    return _CARRIED.get(exchange.format, anthropic.FORMAT)


def _reader(exchange: Exchange) -> Reader[Any]:
    return _carried(exchange).reader(exchange)


def _write_response(exchange: Exchange) -> Body:
    wire = _carried(exchange)
    if not exchange.stream:
        return wire.write_response(exchange)
    if wire is converse.CONVERSE:
        events = [encode({name: event}) for name, event in converse.stream_events(exchange)]
    else:
        events = ServerSentEvents().feed(b"".join(wire.write_response(exchange)[1]))
    return event_stream.CONTENT_TYPE, [event_stream.chunk_frame(event) for event in events if event != DONE]


def _write_request(exchange: Exchange) -> tuple[str, Json]:
    wire = _carried(exchange)
    _, request = wire.request_json(exchange)
    if wire is anthropic.FORMAT:
        request["anthropic_version"] = "bedrock-2023-05-31"
    body = {key: value for key, value in request.items() if key not in ("model", "stream")}
    return write_path(exchange, "invoke", "invoke-with-response-stream"), body


INVOKE = WireFormat(
    "bedrock-invoke", _reader, _write_response, _read_request, _write_request, converse.write_error
)
