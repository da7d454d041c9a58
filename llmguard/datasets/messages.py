"""Chat messages, tools and tool calls, as the model APIs and the frameworks write them."""

import json
from typing import Any

import msgspec
from msgspec.structs import replace

from llmguard import formats
from llmguard.datasets.values import as_text
from llmguard.exchange import Exchange, Message, Tool, ToolCall

Json = dict[str, Any]

_SPEAKERS = ("system", "developer", "user", "human", "assistant", "ai", "gpt", "tool", "function")
_ARGUMENT_KEYS = ("arguments", "args", "input", "input_parameters", "inputParameters")
_CALL_KEYS = ("tool_calls", "tools_called", "toolscalled")
_CONTENT_KEYS = frozenset({"content", "parts", "refusal", "function_call", *_CALL_KEYS})


def as_turn(value: Any) -> Json | None:
    """A message as one flat object with a `role`, or None if the value is not a message."""
    if isinstance(value, dict):
        value = {key.strip().lower(): inner for key, inner in value.items()}
    match value:
        case {"role": role}:
            return value | {"role": str(role).lower()}  # type: ignore[no-any-return]
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)}:  # LangChain's `dumpd`
            return as_turn(fields | {"type": name.removesuffix("Chunk").removesuffix("Message")})
        case {"type": str(speaker), "data": dict(fields)}:  # LangSmith, and LangChain's `messages_to_dict`
            return as_turn(fields | {"type": speaker})
        case {"type": str(speaker), "content": _} if speaker.lower() in _SPEAKERS:  # LangChain and RAGAS
            extra = value.get("additional_kwargs")
            filled = {key: inner for key, inner in value.items() if inner or key == "content"}
            return (extra if isinstance(extra, dict) else {}) | filled | {"role": speaker.lower()}
        case {"from": str(speaker), "value": str(text)} | [str(speaker), str(text)] if speaker in _SPEAKERS:
            return {"role": "assistant" if speaker == "gpt" else speaker, "content": text}
    return None


def as_chat(value: Any) -> list[Json]:
    """The turns of a list of messages; none if the value is anything else."""
    turns = []
    for item in value if isinstance(value, list) else ():
        if (turn := as_turn(item)) is None:
            # LangChain traces a request as a batch of one conversation.
            return as_chat(item) if len(value) == 1 else []
        turns.append(turn)
    return turns


def is_content_parts(value: Any) -> bool:
    """Whether this is a message's content, as a list of typed parts."""
    parts = value if isinstance(value, list) else []
    return all(isinstance(part, dict) and "type" in part for part in parts) and any(
        "text" in p for p in parts
    )


def read_chat(turns: list[Json]) -> list[Message]:
    """Raises FormatError."""
    return [message for turn in turns for message in _read_turn(turn)]


def _read_turn(turn: Json) -> list[Message]:
    try:
        if turn.keys().isdisjoint(_CALL_KEYS[1:]) and "function_call" not in turn:
            return [msgspec.convert(turn, Message)]  # as our own exports write it
    except msgspec.ValidationError:
        pass
    if turn.keys().isdisjoint(_CONTENT_KEYS):
        raise formats.FormatError("a message has no `content`")
    if "parts" in turn and "content" not in turn:
        return _read_request("gemini", {"contents": [turn]})
    if _has_tool_blocks(turn.get("content")):
        return _read_request("anthropic-messages", {"messages": [turn]})
    calls: list[Any] = next((turn[key] for key in _CALL_KEYS if isinstance(turn.get(key), list)), [])
    if any(isinstance(call, dict) and "name" in call for call in calls):  # not in OpenAI's shape
        [message] = formats.read_messages([turn | {"tool_calls": None}])
        return [replace(message, tool_calls=tuple(map(read_tool_call, calls)))]
    return formats.read_messages([turn])


def _has_tool_blocks(content: Any) -> bool:
    blocks = content if isinstance(content, list) else []
    return any(
        isinstance(block, dict) and block.get("type") in ("tool_use", "tool_result") for block in blocks
    )


def _read_request(format_name: str, body: Json) -> list[Message]:
    exchange = Exchange()
    formats.FORMATS[format_name].read_request(exchange, msgspec.json.encode(body))
    return exchange.messages


def read_tools(given: list[Any]) -> tuple[Tool, ...]:
    offered = [tool for tool in given if isinstance(tool, dict)]
    try:
        return msgspec.convert(offered, tuple[Tool, ...])
    except msgspec.ValidationError:
        return formats.read_tools(offered)


def read_tool_call(given: Any) -> ToolCall:
    call = given if isinstance(given, dict) else {"name": given}
    inner = call["function"] if isinstance(call.get("function"), dict) else call
    arguments: Any = next((inner[key] for key in _ARGUMENT_KEYS if key in inner), {})
    malformed = call.get("malformed") is True
    if isinstance(arguments, str) and inner is not call:
        try:
            arguments = json.loads(arguments or "{}")
        except (ValueError, RecursionError):
            malformed = True
    call_id, namespace = (as_text(call.get(key) or "") for key in ("id", "namespace"))
    return ToolCall(as_text(inner.get("name", "")), arguments, call_id, malformed, namespace)
