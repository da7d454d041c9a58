"""A chat completion request. Its messages and tools are also the shape that data sets use."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Raw

from llmguard.exchange import Exchange, Message, Role, Tool, ToolCall
from llmguard.formats.parsing import ABSENT, REJECTED, Count, FormatError, Parser, Wire, as_text, clean, load
from llmguard.formats.parts import (
    cached_reader,
    model_in_path,
    note_unseen,
    objects,
    set_messages,
    string,
    tool_call,
)
from llmguard.formats.tool_choice import read_tool_choice
from llmguard.formats.writing import Json

ROLES: dict[str | None, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "ai": "assistant",
    "tool": "tool",
    "function": "tool",
    "ipython": "tool",
}


class Part(Wire):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None


class Function(Wire):
    name: str | None = None
    arguments: Raw = ABSENT  # text that holds JSON, though some servers take the JSON itself
    input: str | None = None


class Call(Wire):
    id: str | None = None
    function: Function | None = None
    custom: Function | None = None


class Turn(Wire):
    role: str | None = None
    content: str | list[Part | str] | Part | int | float | None = None
    tool_calls: list[Call] | None = None
    function_call: Function | None = None
    tool_call_id: str | None = None


class Sampling(Wire):
    """What chat and legacy completion requests have in common."""

    model: str | None = None
    stream: bool | None = None
    user: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: Count | None = None
    stop: str | list[str] | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    response_format: Raw = ABSENT
    structured_outputs: Raw = ABSENT  # vLLM
    guided_json: Raw = ABSENT  # older vLLM
    json_schema: Raw = ABSENT  # llama.cpp


class Request(Sampling):
    messages: list[Turn] | None = None
    tools: Raw = ABSENT
    functions: Raw = ABSENT
    tool_choice: Raw = ABSENT
    function_call: Raw = ABSENT
    parallel_tool_calls: bool | None = None
    max_completion_tokens: Count | None = None
    reasoning_effort: str | None = None
    safety_identifier: str | None = None
    documents: Raw = ABSENT  # vLLM and Cohere
    web_search_options: Wire | None = None
    data_sources: list[Wire] | None = None  # Azure


_REQUEST = Parser(Request)
_TURN = Parser(Turn)


def read_request(exchange: Exchange, body: bytes) -> None:
    request = _REQUEST.parse(body)
    if request.messages is None:
        raise FormatError("the request has no messages")
    read_sampling(exchange, request)
    set_messages(exchange, [read_turn(turn) for turn in request.messages])
    if request.tools or request.functions:
        tools, hosted = _offered(request.tools)
        exchange.tools = tools or _offered(request.functions)[0]
        if hosted:  # a chat response does not show whether they ran
            note_unseen(exchange, "server_tool")
    if request.web_search_options or request.data_sources:
        note_unseen(exchange, "server_tool")
    if request.documents and isinstance(documents := load(request.documents), list):
        exchange.context = tuple(map(as_text, documents))
    if request.safety_identifier and not exchange.user:
        exchange.user = request.safety_identifier
    parameters = exchange.parameters
    if (given := request.tool_choice or request.function_call) and (choice := read_tool_choice(given)):
        parameters["tool_choice"] = choice
    if request.parallel_tool_calls is not None:
        parameters["parallel_tool_calls"] = request.parallel_tool_calls
    if request.max_completion_tokens is not None:
        parameters["max_completion_tokens"] = request.max_completion_tokens
    if request.reasoning_effort is not None:
        parameters["reasoning_effort"] = request.reasoning_effort


def read_sampling(exchange: Exchange, request: Sampling) -> None:
    exchange.requested_model = request.model or model_in_path(exchange.path)
    exchange.stream = bool(request.stream)
    if request.user and not exchange.user:
        exchange.user = request.user
    # Spelt out because a loop over the names would cost every request a microsecond.
    parameters = exchange.parameters
    if request.temperature is not None:
        parameters["temperature"] = request.temperature
    if request.top_p is not None:
        parameters["top_p"] = request.top_p
    if request.max_tokens is not None:
        parameters["max_tokens"] = request.max_tokens
    if request.stop:
        parameters["stop"] = request.stop
    if request.seed is not None:
        parameters["seed"] = request.seed
    if request.presence_penalty:
        parameters["presence_penalty"] = request.presence_penalty
    if request.frequency_penalty:
        parameters["frequency_penalty"] = request.frequency_penalty
    if request.response_format:
        exchange.wants_json, exchange.schema = read_answer_format(request.response_format)
    if (given := request.guided_json or request.json_schema) and (schema := _schema(load(given))) is not None:
        exchange.wants_json, exchange.schema = True, schema
    if request.structured_outputs:
        wants_json, schema, on_text = _structured_outputs(request.structured_outputs)
        if wants_json:
            exchange.wants_json, exchange.schema = True, schema or exchange.schema
        elif on_text:
            parameters["structured_outputs"] = on_text


@cached_reader
def read_answer_format(value: Any) -> tuple[bool, Any]:
    """Whether JSON is asked for, and its schema, wherever this server takes it."""
    if not isinstance(value, dict) or value.get("type") not in ("json_object", "json_schema", "json"):
        return False, None
    for wrapper in objects(value.get("json_schema")):
        bare = "properties" in wrapper or "type" in wrapper
        return True, next(iter(objects(wrapper.get("schema"))), wrapper if bare else None)
    return True, next(iter(objects(value.get("schema"))), None)


@cached_reader
def _structured_outputs(value: Any) -> tuple[bool, Any, Json]:
    """vLLM's constraint: whether it asks for JSON, the schema, and any choices or pattern for plain text."""
    constraint = next(iter(objects(value)), {})
    schema = _schema(constraint.get("json"))
    on_text = {key: constraint[key] for key in ("choice", "regex") if constraint.get(key)}
    return schema is not None or constraint.get("json_object") is True, schema, on_text


def _schema(value: Any) -> Json | None:
    """Self-hosted servers take a schema as an object, or as text that holds one."""
    with suppress(FormatError):
        value = load(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else None


@cached_reader
def _offered(value: Any) -> tuple[tuple[Tool, ...], bool]:
    """The tools that the client runs, and whether the provider is to run any."""
    tools = _tools(objects(value))
    return tools, len(tools) < len(objects(value))


def _tools(entries: Iterable[Json]) -> tuple[Tool, ...]:
    specs = (next(iter(objects(entry.get("function") or entry.get("custom"))), entry) for entry in entries)
    return tuple(read_tool(spec, "parameters", "input_schema") for spec in specs if string(spec.get("name")))


def read_tool(spec: Json, *schema_keys: str) -> Tool:
    schema = next((spec[key] for key in schema_keys if isinstance(spec.get(key), dict)), None)
    return Tool(string(spec.get("name")), string(spec.get("description")), schema)


def read_turn(turn: Turn) -> Message:
    content = turn.content
    role = ROLES.get(turn.role, "user")
    message = Message(role, content) if type(content) is str else read_content(role, content)
    if turn.tool_calls:
        message.tool_calls = tuple([_call(call.function or call.custom, call.id) for call in turn.tool_calls])
    elif turn.function_call:
        message.tool_calls = (_call(turn.function_call, None),)
    if turn.tool_call_id:
        message.tool_call_id = turn.tool_call_id
    return message


def read_content(role: Role, content: str | Sequence[Part | str] | Part | float | None) -> Message:
    if content is None or isinstance(content, str | int | float):
        return Message(role, as_text(content))
    texts, attachments = [], []
    for part in [content] if isinstance(content, Part) else content:
        if text := part if isinstance(part, str) else part.text or part.refusal:
            texts.append(text)
        elif isinstance(part, Part) and (kind := attachment_kind(part.type)):
            attachments.append(kind)
    return Message(role, "\n".join(texts), attachments=tuple(attachments))


def attachment_kind(part_type: str | None) -> str | None:
    """Servers name their parts freely: image_url, input_audio, document_url, computer_screenshot, ..."""
    name = part_type or "text"
    if any(word in name for word in ("text", "thinking", "reasoning", "refusal", "reference")):
        return None
    name = name.replace("screenshot", "image")
    return next((kind for kind in ("image", "audio", "video") if kind in name), "file")


def _call(function: Function | None, call_id: str | None) -> ToolCall:
    function = function or Function()
    if function.input is not None:
        return tool_call(function.name, function.input, call_id, free_text=True)
    return tool_call(function.name, as_text(load(function.arguments)), call_id)


def read_messages(messages: Iterable[Any]) -> list[Message]:
    """Messages from dicts in the chat shape. Raises FormatError."""
    try:
        turns = [_TURN.convert(message) for message in clean(list(messages))]
    except (FormatError, TypeError, *REJECTED):
        turns = None
    if turns is None or not all(turn.role for turn in turns):
        raise FormatError('each message must be a JSON object with a "role" and its "content"')
    for turn in turns:
        turn.role = string(turn.role).lower()
    return [read_turn(turn) for turn in turns]


def read_tools(tools: Iterable[Any]) -> tuple[Tool, ...]:
    """Tools from dicts in the chat shape, with or without the "function" wrapper."""
    return _tools(objects(clean(list(tools))))
