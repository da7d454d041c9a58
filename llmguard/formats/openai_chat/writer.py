"""Chat requests, completions and errors as OpenAI's clients and servers send them."""

from collections.abc import Iterable, Iterator

from llmguard.exchange import Choice, Exchange, Message, Tool, ToolCall
from llmguard.formats import writing
from llmguard.formats.parts import without_none
from llmguard.formats.writing import Body, Json

FINISH = {"complete": "stop", "tools": "tool_calls", "length": "length", "filtered": "content_filter"}


def write_messages(messages: Iterable[Message]) -> list[Json]:
    return [
        without_none(
            role=message.role,
            content=writing.full_text(message),
            tool_calls=write_calls(message.tool_calls) or None,
            tool_call_id=message.tool_call_id or None,
        )
        for message in messages
    ]


def write_calls(calls: Iterable[ToolCall]) -> list[Json]:
    return [
        {
            "id": writing.call_id(call, number),
            "type": "function",
            "function": {"name": call.name, "arguments": writing.arguments_text(call)},
        }
        for number, call in enumerate(calls)
    ]


def write_tools(tools: Iterable[Tool]) -> list[Json]:
    return [{"type": "function", "function": write_tool(tool)} for tool in writing.named_tools(tools)]


def write_tool(tool: Tool, schema_key: str = "parameters") -> Json:
    return without_none(name=tool.name, description=tool.description or None, **{schema_key: tool.parameters})


def write_request(exchange: Exchange) -> tuple[str, Json]:
    answer_format: Json | None = {"type": "json_object"} if exchange.wants_json else None
    if exchange.schema is not None:
        answer_format = {"type": "json_schema", "json_schema": {"name": "answer", "schema": exchange.schema}}
    return "/v1/chat/completions", exchange.parameters | without_none(
        model=exchange.requested_model,
        messages=write_messages(exchange.messages),
        tools=write_tools(exchange.tools) or None,
        response_format=answer_format,
        stream=exchange.stream or None,
        stream_options={"include_usage": True} if exchange.stream else None,
    )


def write_response(exchange: Exchange) -> Body:
    numbered = list(enumerate(writing.choices(exchange)))
    if exchange.stream:
        pieces = ({"index": index} | piece for index, choice in numbered for piece in _pieces(choice))
        return write_chunks(exchange, "chat.completion.chunk", pieces)
    return write_whole(exchange, "chat.completion", [{"index": index} | _whole(c) for index, c in numbered])


def write_whole(exchange: Exchange, kind: str, choices: list[Json]) -> Body:
    return writing.document(_head(exchange, kind) | without_none(choices=choices, usage=_usage(exchange)))


def write_chunks(exchange: Exchange, kind: str, pieces: Iterable[Json]) -> Body:
    head = _head(exchange, kind)
    chunks = [head | {"choices": [piece]} for piece in pieces]
    # A client that did not ask for usage may take `choices[0]` of every chunk, so it gets none of its own.
    chunks[-1] |= without_none(usage=_usage(exchange))
    return writing.EVENT_STREAM, [*writing.data_events(chunks), b"data: [DONE]\n\n"]


def write_error(status: int, code: str, message: str) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _head(exchange: Exchange, kind: str) -> Json:
    return {
        "id": writing.response_id(exchange, "chatcmpl-"),
        "object": kind,
        "created": writing.created(exchange),
        "model": writing.model(exchange),
    }


def _usage(exchange: Exchange) -> Json | None:
    if exchange.input_tokens is None and exchange.output_tokens is None:
        return None
    read, written = exchange.input_tokens or 0, exchange.output_tokens or 0
    cached, reasoned = exchange.cache_read_tokens, exchange.reasoning_tokens
    return without_none(
        prompt_tokens=read,
        completion_tokens=written,
        total_tokens=read + written,
        prompt_tokens_details=None if cached is None else {"cached_tokens": cached},
        completion_tokens_details=None if reasoned is None else {"reasoning_tokens": reasoned},
    )


def _whole(choice: Choice) -> Json:
    content = choice.text or (None if choice.tool_calls or choice.refusal else "")
    message = {"role": "assistant", "content": content} | without_none(
        reasoning_content=choice.reasoning or None,
        refusal=choice.refusal or None,
        tool_calls=write_calls(choice.tool_calls) or None,
    )
    return {"message": message, "logprobs": None, "finish_reason": writing.finish_word(choice, FINISH)}


def _pieces(choice: Choice) -> Iterator[Json]:
    deltas: list[Json] = [{"role": "assistant", "content": ""}]
    texts = {"reasoning_content": choice.reasoning, "content": choice.text, "refusal": choice.refusal}
    deltas += [{field: word} for field, text in texts.items() for word in writing.words(text)]
    deltas += [{"tool_calls": [{"index": n} | call]} for n, call in enumerate(write_calls(choice.tool_calls))]
    for delta in deltas:
        yield {"delta": delta, "finish_reason": None}
    yield {"delta": {}, "finish_reason": writing.finish_word(choice, FINISH)}
