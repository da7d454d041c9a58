"""A request to create an interaction."""

from typing import Any

from msgspec import Raw

from llmguard.exchange import Exchange, Message, Role, Tool, ToolCall
from llmguard.formats import writing
from llmguard.formats.openai_chat.request import ROLES, attachment_kind, read_tool
from llmguard.formats.openai_chat.writer import write_tool
from llmguard.formats.parsing import ABSENT, Count, FormatError, Parser, Wire, as_text, load
from llmguard.formats.parts import cached_reader, note_unseen, objects, set_messages, string, without_none
from llmguard.formats.tool_choice import ToolChoice
from llmguard.formats.writing import Json

MEDIA_TYPES = ("image", "audio", "video", "document")
_SPEAKERS: dict[str | None, Role] = {
    "user_input": "user",
    "system_input": "system",
    "model_output": "assistant",
}
_MODES = {"auto": "auto", "validated": "auto", "any": "required", "none": "none"}


class Annotation(Wire):
    url: str | None = None


class Step(Wire):
    """A step, a piece of its content, or a change to one. Earlier versions had turns with a role."""

    type: str | None = None
    role: str | None = None
    text: str | None = None
    content: "list[Step] | Step | str | None" = None
    summary: "list[Step] | None" = None
    annotations: list[Annotation] | None = None
    id: str | None = None
    name: str | None = None
    arguments: Raw = ABSENT
    call_id: str | None = None
    result: Raw = ABSENT
    is_error: bool | None = None

    @property
    def uses_server_tool(self) -> bool:
        kind = self.type or ""
        return kind.endswith(("_call", "_result")) and not kind.startswith(("function", "tool_search"))


class Generation(Wire):
    max_output_tokens: Count | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop_sequences: list[str] | None = None
    tool_choice: Raw = ABSENT


class Request(Wire):
    model: str | None = None
    agent: str | None = None
    stream: bool | None = None
    input: list[Step] | Step | str | None = None
    system_instruction: str | None = None
    tools: Raw = ABSENT
    generation_config: Generation | None = None
    response_format: Raw = ABSENT
    response_mime_type: str | None = None
    previous_interaction_id: str | None = None
    cached_content: str | None = None


_REQUEST = Parser(Request)


def steps_of(content: list[Step] | Step | str | None) -> list[Step]:
    if isinstance(content, str):
        return [Step("text", text=content)]
    return [content] if isinstance(content, Step) else content or []


def read_request(exchange: Exchange, body: bytes) -> None:
    request = _REQUEST.parse(body)
    if not (request.model or request.agent):
        raise FormatError("the request names no model")
    exchange.requested_model, exchange.stream = request.model or request.agent or "", bool(request.stream)
    exchange.tools = _offered(request.tools)
    exchange.wants_json, exchange.schema = _answer_format(request.response_format)
    exchange.wants_json = exchange.wants_json or request.response_mime_type == "application/json"
    if config := request.generation_config:
        exchange.parameters = without_none(
            max_tokens=config.max_output_tokens,
            temperature=config.temperature,
            top_p=config.top_p,
            seed=config.seed,
            stop=config.stop_sequences,
            tool_choice=_tool_choice(config.tool_choice),
        )
    if request.previous_interaction_id:
        exchange.previous_response = request.previous_interaction_id
        note_unseen(exchange, "previous_response")
    if request.cached_content:
        note_unseen(exchange, "cached_content")
    exchange.has_instructions = bool(request.system_instruction)
    messages = [Message("system", request.system_instruction)] if request.system_instruction else []
    _add_steps(exchange, messages, steps_of(request.input), "user")
    set_messages(exchange, messages)


def _add_steps(exchange: Exchange, messages: list[Message], steps: list[Step], role: Role) -> None:
    said = [step for step in steps if step.type == "text" or step.type in MEDIA_TYPES]
    if said:
        kinds = [attachment_kind(step.type) for step in said]
        text = "\n".join([step.text for step in said if step.text])
        messages.append(Message(role, text, attachments=tuple(filter(None, kinds))))
    for step in steps:
        if step.role or step.type in _SPEAKERS:
            _add_steps(
                exchange,
                messages,
                steps_of(step.content),
                _SPEAKERS.get(step.type) or ROLES.get(step.role, "user"),
            )
        elif step.type == "function_call":
            if not messages or messages[-1].role != "assistant":
                messages.append(Message("assistant", ""))
            messages[-1].tool_calls += (ToolCall(step.name or "", load(step.arguments) or {}, step.id or ""),)
        elif step.type == "function_result":
            messages.append(_tool_message(step))
        elif step.uses_server_tool:
            note_unseen(exchange, "server_tool")


def _tool_message(step: Step) -> Message:
    result = load(step.result)
    message = Message("tool", as_text(result), tool_call_id=step.call_id or "", is_error=bool(step.is_error))
    if (
        isinstance(result, list)
        and (parts := objects(result))
        and all(p.get("type") in ("text", "image") for p in parts)
    ):
        message.content = "\n".join([string(part.get("text")) for part in parts if part["type"] == "text"])
        message.attachments = tuple(["image" for part in parts if part["type"] == "image"])
    return message


@cached_reader
def _offered(value: Any) -> tuple[Tool, ...]:
    return tuple(read_tool(spec, "parameters") for spec in objects(value) if spec.get("type") == "function")


@cached_reader
def _answer_format(value: Any) -> tuple[bool, Any]:
    for given in objects(value):
        if given.get("mime_type") == "application/json":
            return True, next(iter(objects(given.get("schema"))), None)
        if given.get("type") in ("object", "array"):  # the schema alone
            return True, given
    return False, None


@cached_reader
def _tool_choice(value: Any) -> str | Json | None:
    allowed = (
        next(iter(objects(value.get("allowed_tools"))), {}) if isinstance(value, dict) else {"mode": value}
    )
    names = tuple(map(string, allowed["tools"])) if isinstance(allowed.get("tools"), list) else ()
    return ToolChoice(_MODES.get(string(allowed.get("mode")), "auto" if names else ""), names).for_chat()


def write_steps(kind: str, text: str, calls: tuple[ToolCall, ...]) -> list[Json]:
    steps: list[Json] = [{"type": kind, "content": [{"type": "text", "text": text}]}] if text else []
    return steps + [
        {
            "type": "function_call",
            "id": writing.call_id(call, n),
            "name": call.name,
            "arguments": writing.arguments_object(call),
        }
        for n, call in enumerate(calls)
    ]


def write_request(exchange: Exchange) -> tuple[str, Json]:
    names, steps = writing.tool_names(exchange), []
    for message in exchange.messages:
        text, call_id = writing.full_text(message), message.tool_call_id
        if message.role == "tool":
            result = {"type": "function_result", "call_id": call_id, "result": text}
            steps.append(result | without_none(name=names.get(call_id), is_error=message.is_error or None))
        elif message.role != "system":
            steps += write_steps(
                "user_input" if message.role == "user" else "model_output", text, message.tool_calls
            )
    choice = writing.tool_choice(exchange)
    mode = "any" if choice.mode == "required" else choice.mode
    config = writing.renamed(
        exchange,
        temperature="temperature",
        top_p="top_p",
        seed="seed",
        max_tokens="max_output_tokens",
        max_completion_tokens="max_output_tokens",
    ) | without_none(
        stop_sequences=writing.stop_sequences(exchange),
        tool_choice={"allowed_tools": {"mode": mode, "tools": choice.names}}
        if choice.names
        else mode or None,
    )
    answer_format = without_none(type="text", mime_type="application/json", schema=exchange.schema)
    return "/v1beta/interactions", without_none(
        model=exchange.requested_model,
        system_instruction=exchange.system_prompt or None,
        input=steps,
        tools=[
            {"type": "function"} | write_tool(t, "parameters") for t in writing.named_tools(exchange.tools)
        ]
        or None,
        generation_config=config or None,
        response_format=answer_format if exchange.wants_json or exchange.schema is not None else None,
        stream=exchange.stream or None,
    )
