"""Ollama's native chat and generate APIs, which stream a JSON object a line."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from llmguard.exchange import Exchange, Message, ToolCall
from llmguard.formats import writing
from llmguard.formats.framing import JsonLines
from llmguard.formats.openai_chat import request as chat
from llmguard.formats.openai_chat.writer import write_tools
from llmguard.formats.parsing import ABSENT, Count, FormatError, Parser, Wire, as_text, load
from llmguard.formats.parts import cached_reader, note_unseen, set_messages, without_none
from llmguard.formats.reader import CallDraft, Reader
from llmguard.formats.wire_format import WireFormat
from llmguard.formats.writing import Body, Json

_FINISH = {"complete": "stop", "length": "length"}
_SAME_OPTIONS = ("temperature", "top_p", "seed", "presence_penalty", "frequency_penalty")
_OPTIONS = {name: name for name in _SAME_OPTIONS} | {"max_tokens": "num_predict"}


class Turn(chat.Turn):
    images: list[Raw] | None = None
    tool_name: str | None = None


class Options(chat.Sampling):
    num_predict: int | None = None  # negative for no limit


class Request(Wire):
    model: str | None = None
    stream: bool | None = None
    options: Options | None = None
    format: Raw = ABSENT
    messages: list[Turn] | None = None
    tools: Raw = ABSENT
    system: str | None = None
    prompt: str | None = None
    suffix: str | None = None
    images: list[Raw] | None = None
    context: Raw = ABSENT  # the conversation so far, as token ids


class Reply(Wire):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[chat.Call] | None = None


class Line(Wire):
    model: str | None = None
    message: Reply | None = None
    response: str | None = None
    thinking: str | None = None
    image: Raw = ABSENT
    done: bool | None = None
    done_reason: str | None = None
    prompt_eval_count: Count | None = None
    eval_count: Count | None = None
    error: Any = None


_REQUEST = Parser(Request)
_offered = cached_reader(lambda value: chat.read_tools(value if isinstance(value, list) else ()))
_answer_format = cached_reader(
    lambda value: (bool(value), value if value and isinstance(value, dict) else None)
)


def read_request(exchange: Exchange, body: bytes) -> None:
    request = _REQUEST.parse(body)
    if request.model is None:
        raise FormatError("the request names no model")
    if options := request.options:
        options.max_tokens = options.num_predict if (options.num_predict or 0) > 0 else None
        chat.read_sampling(exchange, options)
    exchange.requested_model = request.model
    exchange.stream = request.stream is not False
    exchange.tools = _offered(request.tools)
    exchange.wants_json, exchange.schema = _answer_format(request.format)
    messages = [Message("system", request.system)] if request.system else []
    for turn in request.messages or ():
        message = chat.read_turn(turn)
        message.attachments += ("image",) * len(turn.images or ())
        message.tool_call_id = message.tool_call_id or turn.tool_name or ""
        messages.append(message)
    if request.prompt or request.images:
        documents = (request.suffix,) if request.suffix else ()
        images = ("image",) * len(request.images or ())
        messages.append(Message("user", request.prompt or "", documents=documents, attachments=images))
    set_messages(exchange, messages)
    if bytes(request.context).strip(b"[] ") not in (b"", b"null"):
        note_unseen(exchange, "previous_response")


class OllamaReader(Reader[Line]):
    parser = Parser(Line)
    objects = JsonLines

    def add_events(self, events: list[Line]) -> None:
        exchange, draft = self.exchange, self.drafts.get(0)
        for line in events:
            if line.error:
                self.failed = True
            if line.done is None:
                continue
            draft, reply = draft or self.draft(), line.message
            if text := reply.content if reply else line.response:
                draft.text.append(text)
            if thinking := reply.thinking if reply else line.thinking:
                draft.reasoning.append(thinking)
            if reply and reply.tool_calls:
                for call in reply.tool_calls:
                    function = call.function or chat.Function()
                    arguments = as_text(load(function.arguments) or {})
                    draft.calls.append(CallDraft(function.name or "", call.id or "", [arguments]))
            exchange.model = line.model or exchange.model
            if line.done:
                self.ended = True
                draft.finish = line.done_reason
                exchange.input_tokens, exchange.output_tokens = line.prompt_eval_count, line.eval_count
                if line.image:
                    draft.attach("image")
                if line.done_reason in ("load", "unload"):  # a request with no prompt only moves the model
                    exchange.outcome, exchange.detail = "uninspected", "no_generation"


def _write_message(role: str, text: str, calls: tuple[ToolCall, ...] = (), **more: Any) -> Json:
    written = [
        without_none(
            id=call.id or None, function={"name": call.name, "arguments": writing.arguments_object(call)}
        )
        for call in calls
    ]
    return without_none(role=role, content=text, tool_calls=written or None, **more)


def _write_settings(exchange: Exchange) -> Json:
    options = writing.renamed(exchange, max_completion_tokens="num_predict", **_OPTIONS)
    return without_none(
        model=exchange.requested_model,
        stream=exchange.stream,
        format=exchange.schema or ("json" if exchange.wants_json else None),
        options=options | without_none(stop=writing.stop_sequences(exchange)) or None,
    )


def _write_chat_request(exchange: Exchange) -> tuple[str, Json]:
    names = writing.tool_names(exchange)
    messages = [
        _write_message(
            message.role,
            writing.full_text(message),
            message.tool_calls,
            tool_call_id=message.tool_call_id or None,
            tool_name=names.get(message.tool_call_id) if message.role == "tool" else None,
        )
        for message in exchange.messages
    ]
    tools = write_tools(exchange.tools) or None
    return "/api/chat", _write_settings(exchange) | without_none(messages=messages, tools=tools)


def _write_generate_request(exchange: Exchange) -> tuple[str, Json]:
    prompt = "\n\n".join(
        writing.full_text(message) for message in exchange.messages if message.role != "system"
    )
    system = exchange.system_prompt or None
    return "/api/generate", _write_settings(exchange) | without_none(system=system, prompt=prompt)


def _chat_line(text: str, thinking: str, calls: tuple[ToolCall, ...]) -> Json:
    return {"message": _write_message("assistant", text, calls, thinking=thinking or None)}


def _generate_line(text: str, thinking: str, _calls: tuple[ToolCall, ...]) -> Json:
    return without_none(response=text, thinking=thinking or None)


def _write_response(line: Callable[[str, str, tuple[ToolCall, ...]], Json], exchange: Exchange) -> Body:
    choice = writing.choices(exchange)[0]
    text = choice.text or choice.refusal
    created = datetime.fromtimestamp(writing.created(exchange), UTC)
    head = {"model": writing.model(exchange), "created_at": created}
    end = without_none(
        done=True,
        done_reason=writing.finish_word(choice, _FINISH),
        prompt_eval_count=exchange.input_tokens,
        eval_count=exchange.output_tokens,
    )
    if not exchange.stream:
        return writing.document(head | line(text, choice.reasoning, choice.tool_calls) | end)
    pieces = [line("", word, ()) for word in writing.words(choice.reasoning)]
    pieces += [line(word, "", ()) for word in writing.words(text)]
    pieces += [line("", "", (call,)) for call in choice.tool_calls]
    lines = [*(piece | {"done": False} for piece in pieces), line("", "", ()) | end]
    return "application/x-ndjson", [encode(head | each) + b"\n" for each in lines]


def _write_error(_status: int, code: str, message: str) -> Json:
    return {"error": message, "code": code}


CHAT = WireFormat(
    "ollama-chat",
    OllamaReader,
    partial(_write_response, _chat_line),
    read_request,
    _write_chat_request,
    _write_error,
)
GENERATE = WireFormat(
    "ollama-generate",
    OllamaReader,
    partial(_write_response, _generate_line),
    read_request,
    _write_generate_request,
    _write_error,
)
