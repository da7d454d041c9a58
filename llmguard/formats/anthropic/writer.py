"""Messages and errors as Anthropic sends them."""

from collections.abc import Iterator

from llmguard.exchange import Exchange
from llmguard.formats import writing
from llmguard.formats.anthropic.request import write_blocks
from llmguard.formats.parsing import as_text
from llmguard.formats.parts import without_none
from llmguard.formats.writing import Body, Json

_FINISH = {
    "complete": "end_turn",
    "tools": "tool_use",
    "length": "max_tokens",
    "filtered": "refusal",
    "refused": "refusal",
}
_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def write_response(exchange: Exchange) -> Body:
    choice = writing.choices(exchange)[0]
    thinking = (
        [{"type": "thinking", "thinking": choice.reasoning, "signature": ""}] if choice.reasoning else []
    )
    message = {
        "id": writing.response_id(exchange, "msg_"),
        "type": "message",
        "role": "assistant",
        "model": writing.model(exchange),
        "content": thinking + write_blocks(choice.text or choice.refusal, choice.tool_calls),
        "stop_reason": writing.finish_word(choice, _FINISH),
        "stop_sequence": None,
        "usage": without_none(
            input_tokens=exchange.input_tokens or 0,
            output_tokens=exchange.output_tokens or 0,
            cache_read_input_tokens=exchange.cache_read_tokens,
            cache_creation_input_tokens=exchange.cache_write_tokens,
        ),
    }
    if exchange.stream:
        return writing.EVENT_STREAM, writing.named_events(_events(message))
    return writing.document(message)


def write_error(status: int, code: str, message: str) -> Json:
    kind = _ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message, "code": code}}


def _events(message: Json) -> Iterator[Json]:
    usage = message["usage"]
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        kind = block["type"]
        blank: Json = {kind: ""}
        if kind == "tool_use":
            blank, deltas = (
                {"input": {}},
                [{"type": "input_json_delta", "partial_json": as_text(block["input"])}],
            )
        else:
            deltas = [{"type": f"{kind}_delta", kind: word} for word in writing.words(block[kind])]
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}
