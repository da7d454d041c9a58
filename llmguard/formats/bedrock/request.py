"""A request to the Converse API."""

import re
from base64 import b64decode
from binascii import Error as Base64Error
from typing import Any
from urllib.parse import quote

from msgspec import Raw

from llmguard.exchange import Exchange, Message, Role, Tool, ToolCall
from llmguard.formats import writing
from llmguard.formats.openai_chat.request import ROLES
from llmguard.formats.parsing import ABSENT, Count, FormatError, Parser, Wire, as_text, clean, load
from llmguard.formats.parts import cached_reader, note_unseen, objects, set_messages, string, without_none
from llmguard.formats.tool_choice import ToolChoice
from llmguard.formats.writing import Json

SERVER_TOOL = "server_tool_use"
_TEXT_DOCUMENTS = ("txt", "md", "csv", "html")
# These ARNs end in an id that names the model by itself.
_NAMING_ARN = re.compile(r"arn:[^/]*:(?:foundation-model|inference-profile)/")


class Camel(Wire, rename="camel"):
    pass


class ToolUse(Camel):
    tool_use_id: str | None = None
    name: str | None = None
    type: str | None = None
    input: Raw = ABSENT


class Text(Camel):
    text: str | None = None


class Source(Camel):
    text: str | None = None
    bytes: Raw = ABSENT  # decoded only when it is text
    content: list[Text] | None = None


class Document(Camel):
    """Or a search result, or an answer with citations."""

    format: str | None = None
    title: str | None = None
    source: Source | str | None = None
    content: list[Text] | None = None


class Guarded(Camel):
    text: Text | None = None
    image: Wire | None = None


class ToolResult(Camel):
    tool_use_id: str | None = None
    content: "list[Block] | None" = None
    status: str | None = None


class Block(Camel):
    text: str | None = None
    json: Raw = ABSENT
    tool_use: ToolUse | None = None
    tool_result: ToolResult | None = None
    guard_content: Guarded | None = None
    citations_content: Document | None = None
    document: Document | None = None
    search_result: Document | None = None
    image: Wire | None = None
    audio: Wire | None = None
    video: Wire | None = None
    tool_addition: Wire | None = None
    tool_removal: Wire | None = None


class Turn(Camel):
    role: str | None = None
    content: list[Block] | None = None


class Inference(Camel):
    max_tokens: Count | None = None
    temperature: float | None = None
    top_p: float | None = None
    stop_sequences: list[str] | None = None


class ToolConfig(Camel):
    tools: Raw = ABSENT
    tool_choice: Raw = ABSENT


class Output(Camel):
    text_format: Raw = ABSENT


class Request(Camel):
    messages: list[Turn] | None = None
    system: list[Block] | None = None
    inference_config: Inference | None = None
    tool_config: ToolConfig | None = None
    output_config: Output | None = None


_REQUEST = Parser(Request)


def read_path(exchange: Exchange) -> None:
    """Bedrock has the model in the path, as in /model/ID/converse-stream."""
    model, _, action = exchange.path.partition("/model/")[2].rstrip("/").rpartition("/")
    exchange.requested_model = clean(_NAMING_ARN.sub("", model))
    exchange.stream = action.endswith("stream")


def write_path(exchange: Exchange, whole: str, streamed: str) -> str:
    return f"/model/{quote(exchange.requested_model, safe='')}/{streamed if exchange.stream else whole}"


def read_request(exchange: Exchange, body: bytes) -> None:
    read_path(exchange)
    request = _REQUEST.parse(body)
    if ":prompt/" in exchange.requested_model:
        note_unseen(exchange, "stored_prompt")
    elif request.messages is None:
        raise FormatError("the request has no messages")
    if config := request.inference_config:
        exchange.parameters = without_none(
            max_tokens=config.max_tokens,
            temperature=config.temperature,
            top_p=config.top_p,
            stop=config.stop_sequences,
        )
    if tools := request.tool_config:
        exchange.tools = _offered(tools.tools)
        exchange.parameters |= without_none(tool_choice=_tool_choice(tools.tool_choice))
    if request.output_config and request.output_config.text_format:
        exchange.wants_json, exchange.schema = True, _schema(request.output_config.text_format)
    messages = [_message(exchange, "system", request.system)] if request.system else []
    for turn in request.messages or ():
        blocks = turn.content or []
        results = [block.tool_result for block in blocks if block.tool_result]
        if turn.role == "assistant" and results:
            note_unseen(exchange, "server_tool")
            results = []
        messages += [_tool_message(exchange, result) for result in results]
        if not results or any(block.text or block.image or block.document for block in blocks):
            messages.append(_message(exchange, ROLES.get(turn.role, "user"), blocks))
    set_messages(exchange, messages)


def _tool_message(exchange: Exchange, result: ToolResult) -> Message:
    message = _message(exchange, "tool", result.content or [])
    message.tool_call_id, message.is_error = result.tool_use_id or "", result.status == "error"
    return message


def _message(exchange: Exchange, role: Role, blocks: list[Block]) -> Message:
    texts, calls, documents, attachments = [], [], [], []
    for block in blocks:
        guarded = block.guard_content
        if block.text is not None:
            texts.append(block.text)
        elif block.json:
            texts.append(as_text(load(block.json)))
        elif block.citations_content:
            texts.append(joined(block.citations_content.content))
        elif guarded and guarded.text:
            texts.append(guarded.text.text or "")
        elif (use := block.tool_use) and use.type != SERVER_TOOL:
            calls.append(ToolCall(use.name or "", load(use.input) or {}, use.tool_use_id or ""))
        elif document := block.document or block.search_result:
            if text := _document_text(document):
                documents.append("\n".join(filter(None, (document.title, string(document.source), text))))
            else:
                attachments.append("file")
        elif block.tool_addition or block.tool_removal:
            note_unseen(exchange, "tool_changes")
        else:
            attachments += [
                kind for kind in ("image", "audio", "video") if getattr(guarded or block, kind, None)
            ]
    return Message(role, "\n".join(texts), tuple(calls), "", tuple(documents), tuple(attachments))


def joined(pieces: list[Text] | None, separator: str = "") -> str:
    return separator.join([piece.text for piece in pieces or () if piece.text])


def _document_text(document: Document) -> str:
    source = document.source
    if not isinstance(source, Source):
        return joined(document.content, "\n")
    if source.bytes and document.format in _TEXT_DOCUMENTS:
        try:
            return clean(b64decode(string(load(source.bytes)).encode()).decode(errors="replace"))
        except Base64Error:
            return ""
    return source.text or joined(source.content, "\n")


def _within(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


@cached_reader
def _offered(value: Any) -> tuple[Tool, ...]:
    specs = objects([entry.get("toolSpec") for entry in objects(value)])
    return tuple(
        Tool(
            string(spec.get("name")),
            string(spec.get("description")),
            _object(_within(spec, "inputSchema", "json")),
        )
        for spec in specs
    )


def _object(value: Any) -> Json | None:
    return value if isinstance(value, dict) else None


@cached_reader
def _tool_choice(value: Any) -> str | Json | None:
    if name := string(_within(value, "tool", "name")):
        return ToolChoice("required", (name,)).for_chat()
    return next(
        (mode for key, mode in (("auto", "auto"), ("any", "required")) if key in (_object(value) or ())), None
    )


@cached_reader
def _schema(value: Any) -> Json | None:
    return _object(load(string(_within(value, "structure", "jsonSchema", "schema"))))


def write_blocks(text: str, calls: tuple[ToolCall, ...]) -> list[Json]:
    uses = [
        {
            "toolUseId": writing.call_id(call, number),
            "name": call.name,
            "input": writing.arguments_object(call),
        }
        for number, call in enumerate(calls)
    ]
    return [*([{"text": text}] if text else []), *[{"toolUse": use} for use in uses]]


def _write_turns(messages: list[Message]) -> list[Json]:
    """Roles must alternate, so tool results and the user's next words share a turn."""
    turns: list[Json] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        blocks = write_blocks(writing.full_text(message), message.tool_calls)
        if message.role == "tool":
            status = "error" if message.is_error else None
            blocks = [
                {"toolResult": without_none(toolUseId=message.tool_call_id, content=blocks, status=status)}
            ]
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += blocks
    return turns


def _write_tools(exchange: Exchange) -> Json | None:
    specs = [
        without_none(name=tool.name, description=tool.description or None)
        | {"inputSchema": {"json": tool.parameters or {"type": "object"}}}
        for tool in writing.named_tools(exchange.tools)
    ]
    choice = writing.tool_choice(exchange)
    modes: dict[str, Json] = {"auto": {"auto": {}}, "required": {"any": {}}}
    chosen = {"tool": {"name": choice.forced}} if choice.forced else modes.get(choice.mode)
    return without_none(tools=[{"toolSpec": spec} for spec in specs], toolChoice=chosen) if specs else None


def write_request(exchange: Exchange) -> tuple[str, Json]:
    inference = writing.renamed(
        exchange,
        temperature="temperature",
        top_p="topP",
        max_tokens="maxTokens",
        max_completion_tokens="maxTokens",
    )
    answer_format = {"type": "json_schema", "structure": {"jsonSchema": {"schema": as_text(exchange.schema)}}}
    return write_path(exchange, "converse", "converse-stream"), without_none(
        system=write_blocks(exchange.system_prompt, ()) or None,
        messages=_write_turns([message for message in exchange.messages if message.role != "system"]),
        inferenceConfig=inference | without_none(stopSequences=writing.stop_sequences(exchange)) or None,
        toolConfig=_write_tools(exchange),
        outputConfig=None if exchange.schema is None else {"textFormat": answer_format},
    )
