"""A request to the Responses API."""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw

from llmguard.exchange import UNSEEN_HISTORY, Exchange, Message, Tool, ToolCall
from llmguard.formats import writing
from llmguard.formats.openai_chat import request as chat
from llmguard.formats.openai_chat.writer import write_calls, write_tool
from llmguard.formats.openai_responses.items import BOOKKEEPING, CLIENT_TOOLS, Item, Text
from llmguard.formats.parsing import ABSENT, Count, FormatError, Parser, Wire, as_text, load
from llmguard.formats.parts import (
    cached_reader,
    note_unseen,
    objects,
    set_messages,
    string,
    without_none,
)
from llmguard.formats.tool_choice import read_tool_choice
from llmguard.formats.writing import Json


class Reasoning(Wire):
    effort: str | None = None


class Thread(Wire):
    id: str | None = None


class Request(Wire):
    model: str | None = None
    stream: bool | None = None
    instructions: str | None = None
    input: str | list[Item] | None = None
    tools: Raw = ABSENT
    tool_choice: Raw = ABSENT
    parallel_tool_calls: bool | None = None
    text: Text | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_output_tokens: Count | None = None
    reasoning: Reasoning | None = None
    user: str | None = None
    safety_identifier: str | None = None
    previous_response_id: str | None = None
    conversation: str | Thread | None = None
    store: bool | None = None
    prompt: Wire | None = None


_REQUEST = Parser(Request)
_RESULT = Parser(list[chat.Part])


def read_request(exchange: Exchange, body: bytes) -> None:
    request = _REQUEST.parse(body)
    if request.previous_response_id or request.conversation:
        note_unseen(exchange, UNSEEN_HISTORY)
    thread = request.conversation.id if isinstance(request.conversation, Thread) else request.conversation
    exchange.previous_response, exchange.thread = request.previous_response_id or "", thread or ""
    exchange.is_kept_upstream = request.store is not False and not thread
    exchange.has_instructions = bool(request.instructions)
    if request.prompt:
        note_unseen(exchange, "stored_prompt")
    if request.input is None and not (exchange.unseen or request.instructions):
        raise FormatError("the request has no input")
    exchange.requested_model = request.model or ""
    exchange.stream = bool(request.stream)
    exchange.user = exchange.user or request.safety_identifier or request.user or ""
    exchange.tools = _offered(request.tools) if request.tools else ()
    if request.text:
        exchange.wants_json, exchange.schema = chat.read_answer_format(request.text.format)
    exchange.parameters = without_none(
        temperature=request.temperature,
        top_p=request.top_p,
        max_completion_tokens=request.max_output_tokens,
        reasoning_effort=request.reasoning and request.reasoning.effort,
        tool_choice=read_tool_choice(request.tool_choice),
        parallel_tool_calls=request.parallel_tool_calls,
    )
    messages = [Message("system", request.instructions)] if request.instructions else []
    if isinstance(request.input, str):
        messages.append(Message("user", request.input))
    else:
        for item in request.input or ():
            _add_item(exchange, messages, item)
        exchange.tools += loaded_tools(request.input or ())
    set_messages(exchange, messages)


def _add_item(exchange: Exchange, messages: list[Message], item: Item) -> None:
    kind = item.type or ("message" if item.role else "item_reference")
    if kind == "message":
        messages.append(chat.read_content(chat.ROLES.get(item.role, "user"), item.content))
    elif call := item.client_call():
        if not messages or messages[-1].role != "assistant" or len(messages[-1].tool_calls) >= 128:
            messages.append(Message("assistant", ""))
        messages[-1].tool_calls += (call.call(),)
    elif kind.endswith("_call_output"):
        messages.append(_result(item))
    elif kind in ("item_reference", "compaction"):
        # Rebuilding the previous response would still leave this item out.
        note_unseen(exchange, "stored_item" if exchange.previous_response else UNSEEN_HISTORY)
    elif isinstance(item.text, Text) and item.text.format:
        exchange.wants_json, exchange.schema = chat.read_answer_format(item.text.format)
    elif kind not in BOOKKEEPING:
        note_unseen(exchange, "server_tool")


def _result(item: Item) -> Message:
    if item.type == "computer_call_output":
        message = Message("tool", "", attachments=("image",))
    elif item.type == "video_read_call_output":
        message = Message("tool", "", attachments=("video",))
    elif item.type != "shell_call_output" and bytes(item.output)[:1] == b"[":
        message = chat.read_content("tool", _RESULT.parse(bytes(item.output)))
    else:
        message = Message("tool", as_text(load(item.output)))
    message.tool_call_id = item.call_id or ""
    return message


def loaded_tools(items: Iterable[Item]) -> tuple[Tool, ...]:
    """The tools that a tool search or a configuration update added to those of the request."""
    tools: list[Tool] = []
    for item in items:
        if item.type in ("tool_search_output", "additional_tools"):
            tools += _offered(item.tools)
        elif item.type == "configuration_update":
            for update in objects(load(item.tools)):
                tools += _client_tools(update.get("replace") or update.get("add"))
    return tuple(tools)


def _client_tools(value: Any) -> tuple[Tool, ...]:
    tools = []
    for entry in objects(value):
        is_namespace = entry.get("type") == "namespace"
        for spec in objects(entry.get("tools")) if is_namespace else [entry]:
            kind = string(spec.get("type")).removesuffix("_use_preview")
            if kind in ("function", "custom"):
                tool = chat.read_tool(spec, "parameters")
                tool.namespace = string(entry.get("name")) if is_namespace else ""
                tools.append(tool)
            elif kind in CLIENT_TOOLS.values() and (
                kind not in ("tool_search", "video_read") or spec.get("execution") == "client"
            ):
                tools.append(Tool(kind))
    return tuple(tools)


_offered = cached_reader(_client_tools)


def _write_tools(tools: Iterable[Tool]) -> list[Json]:
    groups: dict[str, list[Json]] = {}
    for tool in writing.named_tools(tools):
        groups.setdefault(tool.namespace, []).append({"type": "function"} | write_tool(tool))
    return groups.pop("", []) + [
        {"type": "namespace", "name": name, "description": name, "tools": members}
        for name, members in groups.items()
    ]


def write_call_items(calls: tuple[ToolCall, ...]) -> list[Json]:
    return [
        without_none(type="function_call", call_id=written["id"], namespace=call.namespace or None)
        | written["function"]
        for call, written in zip(calls, write_calls(calls), strict=True)
    ]


def write_request(exchange: Exchange) -> tuple[str, Json]:
    items: list[Json] = []
    for message in exchange.messages:
        text = writing.full_text(message)
        if message.role == "tool":
            items.append({"type": "function_call_output", "call_id": message.tool_call_id, "output": text})
        elif text or not message.tool_calls:
            items.append({"role": message.role, "content": text})
        items += write_call_items(message.tool_calls)
    answer_format: Json | None = {"type": "json_object"} if exchange.wants_json else None
    if exchange.schema is not None:
        answer_format = {"type": "json_schema", "name": "answer", "schema": exchange.schema, "strict": False}
    effort = exchange.parameters.get("reasoning_effort")
    parameters = writing.renamed(
        exchange,
        temperature="temperature",
        top_p="top_p",
        max_tokens="max_output_tokens",
        max_completion_tokens="max_output_tokens",
        parallel_tool_calls="parallel_tool_calls",
    )
    return "/v1/responses", parameters | without_none(
        model=exchange.requested_model,
        input=items,
        tools=_write_tools(exchange.tools) or None,
        tool_choice=writing.tool_choice(exchange).for_responses(),
        text=answer_format and {"format": answer_format},
        reasoning=effort and {"effort": effort},
        stream=exchange.stream or None,
    )
