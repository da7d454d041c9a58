"""A request to the Messages API."""

from typing import Any

from msgspec import Raw

from llmguard.exchange import Exchange, Message, Role, ToolCall
from llmguard.formats import writing
from llmguard.formats.anthropic.tools import offered_tools, with_changes
from llmguard.formats.openai_chat import request as chat
from llmguard.formats.openai_chat.writer import write_tool
from llmguard.formats.parsing import ABSENT, Count, FormatError, Parser, Wire, load
from llmguard.formats.parts import (
    model_in_path,
    note_unseen,
    set_messages,
    string,
    without_none,
)
from llmguard.formats.tool_choice import ToolChoice
from llmguard.formats.writing import Json

_TOOL_CHOICES: dict[str | None, str] = {"auto": "auto", "any": "required", "tool": "required", "none": "none"}
_DEFAULT_MAX_TOKENS = 4096  # the API requires a limit


class Source(Wire):
    type: str | None = None
    data: Raw = ABSENT  # decoded only when it is text
    content: "str | list[Block] | None" = None


class Block(Wire):
    type: str | None = None
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: Raw = ABSENT
    tool_use_id: str | None = None
    is_error: bool | None = None
    content: "str | list[Block] | Block | None" = None
    source: Source | str | None = None
    title: str | None = None
    context: str | None = None
    toolset_name: str | None = None
    tool: Raw = ABSENT  # that the block adds or removes
    tool_changes: "list[Block] | None" = None  # of the turns that a compaction replaced


class Turn(Wire):
    role: str | None = None
    content: str | list[Block] | None = None


class ToolLimits(Wire):
    type: str | None = None
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class Output(Wire):
    format: Raw = ABSENT


class Metadata(Wire):
    user_id: str | None = None


class Request(Wire):
    model: str | None = None
    stream: bool | None = None
    system: str | list[Block] | None = None
    messages: list[Turn] | None = None
    tools: Raw = ABSENT
    tool_choice: ToolLimits | None = None
    output_config: Output | None = None
    output_format: Raw = ABSENT
    max_tokens: Count | None = None
    temperature: float | None = None
    top_p: float | None = None
    stop_sequences: list[str] | None = None
    metadata: Metadata | None = None


_REQUEST = Parser(Request)


def read_request(exchange: Exchange, body: bytes) -> None:
    request = _REQUEST.parse(body)
    if request.messages is None:
        raise FormatError("the request has no messages")
    exchange.requested_model = request.model or model_in_path(exchange.path)
    exchange.stream = bool(request.stream)
    if request.metadata and not exchange.user:
        exchange.user = request.metadata.user_id or ""
    exchange.tools = offered_tools(request.tools) if request.tools else ()
    if changes := _tool_changes(request.messages):
        exchange.tools = with_changes(exchange.tools, changes)
    if answer_format := (request.output_config and request.output_config.format) or request.output_format:
        exchange.wants_json, exchange.schema = chat.read_answer_format(answer_format)
    exchange.parameters = without_none(
        max_tokens=request.max_tokens,
        temperature=request.temperature,
        top_p=request.top_p,
        stop=request.stop_sequences,
    )
    if limits := request.tool_choice:
        choice = ToolChoice(_TOOL_CHOICES.get(limits.type, ""), (limits.name,) if limits.name else ())
        exchange.parameters |= without_none(
            tool_choice=choice.for_chat(),
            parallel_tool_calls=False if limits.disable_parallel_tool_use else None,
        )
    messages = _messages(exchange, "system", request.system) if request.system else []
    for turn in request.messages:
        messages += _messages(exchange, chat.ROLES.get(turn.role, "user"), turn.content)
    set_messages(exchange, messages)


def _messages(exchange: Exchange, role: Role, content: str | list[Block] | None) -> list[Message]:
    """A turn as messages: one for each tool result in it, then one for the rest."""
    if not isinstance(content, list):
        return [Message(role, content or "")]
    messages, rest = [], []
    for block in content:
        if block.type == "tool_result":
            messages.append(_message(exchange, "tool", _blocks(block.content), block.tool_use_id or ""))
            messages[-1].is_error = bool(block.is_error)
        else:
            rest.append(block)
    return [*messages, _message(exchange, role, rest)] if rest or not messages else messages


def _message(exchange: Exchange, role: Role, blocks: list[Block], call_id: str = "") -> Message:
    texts, calls, documents, attachments = [], [], [], []
    for block in blocks:
        kind = block.type or ""
        if block.text is not None:
            texts.append(block.text)
        elif kind == "tool_use":
            calls.append(
                ToolCall(
                    block.name or "",
                    load(block.input) or {},
                    block.id or "",
                    namespace=block.toolset_name or "",
                )
            )
        elif kind == "image":
            attachments.append("image")
        elif kind in ("document", "search_result", "container_upload"):
            inner = _document(block)
            if text := "\n".join([part.text for part in inner if part.text]):
                heading = (block.title, string(block.source), block.context)
                documents.append("\n".join(filter(None, (*heading, text))))
            attachments += ["image" for part in inner if part.type == "image"] if inner else ["file"]
        elif kind == "compaction":
            texts.append(string(block.content))
        elif kind.endswith("_tool_result") and not kind.startswith("tool_search"):
            note_unseen(exchange, "server_tool")
    return Message(role, "\n".join(texts), tuple(calls), call_id, tuple(documents), tuple(attachments))


def _document(block: Block) -> list[Block]:
    """What can be read of a document: nothing, if it is a PDF or lies elsewhere."""
    source = block.source
    if not isinstance(source, Source):
        return _blocks(block.content)
    return _blocks(string(load(source.data)) if source.type == "text" else source.content)


def _blocks(content: str | list[Block] | Block | None) -> list[Block]:
    if isinstance(content, str):
        return [Block(text=content)]
    return [content] if isinstance(content, Block) else content or []


def _tool_changes(turns: list[Turn]) -> list[tuple[str | None, Any]]:
    return [
        (change.type, load(change.tool))
        for turn in turns
        if isinstance(turn.content, list)
        for block in turn.content
        if block.tool or block.tool_changes
        for change in block.tool_changes or [block]
    ]


def write_blocks(text: str, calls: tuple[ToolCall, ...]) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": text}] if text else []
    for number, call in enumerate(calls):
        use = {
            "id": writing.call_id(call, number),
            "name": call.name,
            "input": writing.arguments_object(call),
        }
        blocks.append(without_none(type="tool_use", toolset_name=call.namespace or None) | use)
    return blocks


def _write_turn(message: Message) -> Json:
    blocks: list[Json] = [
        {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": document}}
        for document in message.documents
    ]
    blocks += write_blocks(message.content, message.tool_calls)
    if message.role == "tool":
        blocks = [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": blocks}]
        blocks[0] |= without_none(is_error=message.is_error or None)
    return {"role": "assistant" if message.role == "assistant" else "user", "content": blocks}


def _write_tool_choice(exchange: Exchange) -> Json | None:
    choice = writing.tool_choice(exchange)
    one_call = exchange.parameters.get("parallel_tool_calls") is False and choice.mode != "none"
    if not (choice.mode or one_call):
        return None
    kind = "tool" if choice.forced else "any" if choice.mode == "required" else choice.mode or "auto"
    return without_none(type=kind, name=choice.forced or None, disable_parallel_tool_use=one_call or None)


def write_request(exchange: Exchange) -> tuple[str, Json]:
    parameters = writing.renamed(
        exchange,
        temperature="temperature",
        top_p="top_p",
        max_tokens="max_tokens",
        max_completion_tokens="max_tokens",
    )
    tools = [
        {"input_schema": {"type": "object"}} | write_tool(t, "input_schema")
        for t in writing.named_tools(exchange.tools)
    ]
    answer_format = {"type": "json_schema", "schema": exchange.schema}
    return "/v1/messages", {"max_tokens": _DEFAULT_MAX_TOKENS} | parameters | without_none(
        model=exchange.requested_model,
        system=exchange.system_prompt or None,
        messages=[_write_turn(message) for message in exchange.messages if message.role != "system"],
        tools=tools or None,
        tool_choice=_write_tool_choice(exchange) if tools else None,
        output_config=None if exchange.schema is None else {"format": answer_format},
        stop_sequences=writing.stop_sequences(exchange),
        stream=exchange.stream or None,
    )
