"""A generateContent request. Google takes each field in camelCase or snake_case, and one item for a list."""

from typing import Any, TypeVar
from urllib.parse import quote

from msgspec import Raw

from llmguard.exchange import TOOLSET, Exchange, Message, Role, Tool, ToolCall
from llmguard.formats import writing
from llmguard.formats.gemini.schema import camel_keys, json_schema
from llmguard.formats.openai_chat import request as chat
from llmguard.formats.openai_chat.writer import write_tool
from llmguard.formats.parsing import ABSENT, FormatError, Parser, Wire, as_text, load
from llmguard.formats.parts import (
    cached_reader,
    media_kind,
    model_in_path,
    note_unseen,
    objects,
    set_messages,
    string,
    without_none,
)
from llmguard.formats.tool_choice import ToolChoice
from llmguard.formats.writing import Json

T = TypeVar("T")

_PARAMETERS = {
    "temperature": "temperature",
    "top_p": "topP",
    "max_tokens": "maxOutputTokens",
    "seed": "seed",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
}
_MODES = {"AUTO": "auto", "VALIDATED": "auto", "ANY": "required", "NONE": "none"}


class Media(Wire):
    mimeType: str | None = None
    mime_type: str | None = None


class Function(Wire):
    id: str | None = None
    name: str | None = None
    args: Raw = ABSENT
    response: Raw = ABSENT
    parts: "list[Part] | None" = None


class Part(Wire):
    text: str | None = None
    thought: bool | None = None
    functionCall: Function | None = None
    function_call: Function | None = None
    functionResponse: Function | None = None
    function_response: Function | None = None
    inlineData: Media | None = None
    inline_data: Media | None = None
    fileData: Media | None = None
    file_data: Media | None = None
    codeExecutionResult: Wire | None = None
    code_execution_result: Wire | None = None

    def attachment(self) -> str | None:
        media = self.inlineData or self.inline_data or self.fileData or self.file_data
        return media_kind(media.mimeType or media.mime_type) if media else None


class Content(Wire):
    role: str | None = None
    parts: list[Part] | Part | None = None


class Request(Wire):
    contents: list[Content] | Content | None = None
    systemInstruction: Content | str | None = None
    system_instruction: Content | str | None = None
    tools: Raw = ABSENT
    toolConfig: Raw = ABSENT
    tool_config: Raw = ABSENT
    generationConfig: Raw = ABSENT
    generation_config: Raw = ABSENT
    cachedContent: str | None = None
    cached_content: str | None = None


_REQUEST = Parser(Request)


def read_request(exchange: Exchange, body: bytes) -> None:
    request = _REQUEST.parse(body)
    if request.contents is None:
        raise FormatError("the request has no contents")
    exchange.requested_model = model_in_path(exchange.path)
    exchange.stream = ":stream" in exchange.path
    exchange.tools = _offered(request.tools) if request.tools else ()
    parameters, exchange.wants_json, exchange.schema = _settings(
        request.generationConfig or request.generation_config
    )
    exchange.parameters = parameters | _tool_choice(request.toolConfig or request.tool_config)
    if request.cachedContent or request.cached_content:
        note_unseen(exchange, "cached_content")
    system = request.systemInstruction or request.system_instruction
    if isinstance(system, str):
        system = Content(parts=Part(system))
    messages = _messages(exchange, "system", system) if system else []
    for content in _as_list(request.contents):
        messages += _messages(exchange, chat.ROLES.get((content.role or "").lower(), "user"), content)
    set_messages(exchange, messages)


def _as_list(value: list[T] | T | None) -> list[T]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _messages(exchange: Exchange, role: Role, content: Content) -> list[Message]:
    """A turn as messages: one for each function's response in it, then one for the rest."""
    messages, texts, calls, attachments = [], [], [], []
    for part in _as_list(content.parts):
        if part.text:
            if not part.thought or role != "assistant":
                texts.append(part.text)
        elif call := part.functionCall or part.function_call:
            calls.append(ToolCall(call.name or "", load(call.args) or {}, call.id or call.name or ""))
        elif result := part.functionResponse or part.function_response:
            media = tuple(filter(None, map(Part.attachment, result.parts or ())))
            call_id = result.id or result.name or ""
            messages.append(Message("tool", as_text(load(result.response)), (), call_id, (), media))
        elif kind := part.attachment():
            attachments.append(kind)
        elif part.codeExecutionResult or part.code_execution_result:
            note_unseen(exchange, "server_tool")
    if texts or calls or attachments:
        messages.append(Message(role, "\n".join(texts), tuple(calls), attachments=tuple(attachments)))
    return messages


def _fields(value: Any) -> Json:
    return camel_keys(value) if isinstance(value, dict) else {}


def _schema(holder: Json, plain: str, dialect: str) -> Any:
    if isinstance(holder.get(plain), dict):
        return holder[plain]
    return json_schema(holder[dialect]) if holder.get(dialect) else None


@cached_reader
def _offered(value: Any) -> tuple[Tool, ...]:
    tools = []
    for entry in map(_fields, objects(value)):
        for spec in map(_fields, objects(entry.get("functionDeclarations"))):
            schema = _schema(spec, "parametersJsonSchema", "parameters")
            tools.append(Tool(string(spec.get("name")), string(spec.get("description")), schema))
        if "computerUse" in entry:
            excluded = _fields(entry["computerUse"]).get("excludedPredefinedFunctions")
            tools.append(Tool(TOOLSET, "Google's functions for computer use", disabled=_names(excluded)))
    return tuple(tools)


def _names(value: Any) -> tuple[str, ...]:
    return tuple(map(string, _as_list(value)))


@cached_reader
def _settings(value: Any) -> tuple[Json, bool, Any]:
    config = _fields(value)
    parameters = {
        ours: config[key] for ours, key in _PARAMETERS.items() if type(config.get(key)) in (int, float)
    }
    if isinstance(stop := config.get("stopSequences"), list):
        parameters["stop"] = list(map(string, stop))
    for answer_format in objects(config.get("responseFormat")):
        text = _fields(answer_format.get("text"))
        if _is_json(text.get("mimeType")):
            return parameters, True, next(iter(objects(text.get("schema") or text.get("jsonSchema"))), None)
    if not _is_json(config.get("responseMimeType")):  # a schema can also describe a bare enum value
        return parameters, False, None
    return parameters, True, _schema(config, "responseJsonSchema", "responseSchema")


def _is_json(media_type: Any) -> bool:
    return media_type in ("application/json", "APPLICATION_JSON")


@cached_reader
def _tool_choice(value: Any) -> Json:
    config = _fields(_fields(value).get("functionCallingConfig"))
    mode = string(config.get("mode")).upper()
    names = _names(config.get("allowedFunctionNames")) if mode in ("ANY", "VALIDATED") else ()
    return without_none(tool_choice=ToolChoice(_MODES.get(mode, ""), names).for_chat())


def _write_tool_choice(choice: ToolChoice) -> Json | None:
    mode = next((theirs for theirs, ours in _MODES.items() if ours == choice.mode), None)
    if mode == "AUTO" and choice.names:
        mode = "VALIDATED"
    return (
        {"functionCallingConfig": without_none(mode=mode, allowedFunctionNames=choice.names or None)}
        if mode
        else None
    )


def write_calls(calls: tuple[ToolCall, ...]) -> list[Json]:
    return [
        {
            "functionCall": without_none(
                id=call.id or None, name=call.name, args=writing.arguments_object(call)
            )
        }
        for call in calls
    ]


def _write_contents(exchange: Exchange) -> list[Json]:
    contents: list[Json] = []
    names, previous = writing.tool_names(exchange), ""
    for message in exchange.messages:
        text = writing.full_text(message)
        parts: list[Json] = ([{"text": text}] if text else []) + write_calls(message.tool_calls)
        if message.role == "tool":
            call_id = message.tool_call_id
            result = {"id": call_id, "name": names.get(call_id, call_id), "response": _write_result(text)}
            parts = [{"functionResponse": result}]
        if message.role == previous == "tool":  # the responses to one turn's calls must share a turn
            contents[-1]["parts"] += parts
        elif message.role != "system":
            contents.append({"role": "model" if message.role == "assistant" else "user", "parts": parts})
        previous = message.role
    return contents


def _write_result(text: str) -> Json:
    try:
        value = load(text)
    except FormatError:
        value = None
    return value if isinstance(value, dict) else {"output": text}


def write_request(exchange: Exchange) -> tuple[str, Json]:
    config = writing.renamed(exchange, max_completion_tokens="maxOutputTokens", **_PARAMETERS) | without_none(
        stopSequences=writing.stop_sequences(exchange),
        responseMimeType="application/json" if exchange.wants_json or exchange.schema else None,
        responseJsonSchema=exchange.schema,
    )
    tools = [write_tool(tool, "parametersJsonSchema") for tool in writing.named_tools(exchange.tools)]
    method = "streamGenerateContent?alt=sse" if exchange.stream else "generateContent"
    return f"/v1beta/models/{quote(exchange.requested_model, safe='')}:{method}", without_none(
        contents=_write_contents(exchange),
        systemInstruction={"parts": [{"text": exchange.system_prompt}]} if exchange.system_prompt else None,
        tools=[{"functionDeclarations": tools}] if tools else None,
        toolConfig=_write_tool_choice(writing.tool_choice(exchange)),
        generationConfig=config or None,
    )
