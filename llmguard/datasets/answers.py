"""The answer inside a logged response, a batch result or a framework's wrapper."""

from typing import Any

import msgspec

from llmguard.datasets.fields import ANSWER_NAMES
from llmguard.datasets.messages import as_chat, as_turn, is_content_parts, read_chat
from llmguard.datasets.values import parse_literal
from llmguard.exchange import Choice, Exchange
from llmguard.formats import FORMATS, FormatError


def read_response(value: Any) -> Exchange | None:
    """None unless the value is a model API's response. Raises FormatError for one with no answer in it."""
    match value:
        case {"status_code": int(status), "body": body}:  # a result of OpenAI's batch API
            if not 200 <= status < 300:
                raise FormatError(f"the request failed with status {status}")
            if (exchange := read_response(parse_literal(body))) is None:
                raise FormatError("its `body` is not a model's response")
            return exchange
        case {"choices": [{"message": dict()} | {"finish_reason": _}, *_]} | {"choices": [], "model": _}:
            format_name = "openai-chat"  # whose reader also takes legacy completions
        case {"object": "response", "output": _}:
            format_name = "openai-responses"
        case {"role": "assistant", "content": list(), "stop_reason": _}:
            format_name = "anthropic-messages"
        case {"candidates": [{"content": dict()} | {"finishReason": _}, *_]} | {"promptFeedback": dict()}:
            format_name = "gemini"
        case {"status": str(), "steps": [{"type": str()}, *_], "model": _}:
            format_name = "gemini-interactions"
        case {"output": {"message": dict()}, "stopReason": _}:
            format_name = "bedrock-converse"
        case {"done": bool(), "message": dict()}:
            format_name = "ollama-chat"
        case {"done": bool(), "model": _, "response": str()}:
            format_name = "ollama-generate"
        case {"error": {"message": str()} as error} if "code" in error or "type" in error:
            raise FormatError("the response reports an error")
        case _:
            return None
    exchange = Exchange()
    FORMATS[format_name].read_response(exchange, msgspec.json.encode(value))
    if not exchange.generated:
        raise FormatError("the response reports an error")
    return exchange


def unwrap(value: Any) -> Exchange | None:
    """As `read_response`, and also text, messages, and any of them under a usual key such as `output`."""
    if isinstance(value, str):
        return Exchange(choices=[Choice(value)])
    if exchange := read_response(value):
        return exchange
    if is_content_parts(value):
        value = {"role": "assistant", "content": value}
    if turns := [turn] if isinstance(value, dict) and (turn := as_turn(value)) else as_chat(value):
        last = read_chat(turns[-1:])[-1]
        if last.role != "assistant":
            raise FormatError("its last message is not the assistant's")
        return Exchange(choices=[Choice(last.content, tool_calls=last.tool_calls)])
    if isinstance(value, dict):
        inner = [item for key, item in value.items() if _wraps_answer(key.lower(), item)]
        if len(inner) == 1 and not value.get("error"):
            return unwrap(inner[0])
    return None


def _wraps_answer(key: str, value: Any) -> bool:
    # A `message` that is plain text is usually an error's.
    return key in ANSWER_NAMES or (key in ("message", "messages") and not isinstance(value, str))
