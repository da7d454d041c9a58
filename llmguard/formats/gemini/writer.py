"""Responses and errors as Gemini sends them."""

from llmguard.exchange import Choice, Exchange
from llmguard.formats import writing
from llmguard.formats.gemini.request import write_calls
from llmguard.formats.parts import without_none
from llmguard.formats.writing import Body, Json

_FINISH = {"complete": "STOP", "length": "MAX_TOKENS", "filtered": "SAFETY"}
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def write_response(exchange: Exchange) -> Body:
    """A stream is written as events, which is what `alt=sse` and the official SDKs ask for."""
    head = {"modelVersion": writing.model(exchange), "responseId": writing.response_id(exchange, "")}
    counts = without_none(
        promptTokenCount=exchange.input_tokens,
        candidatesTokenCount=exchange.output_tokens,
        cachedContentTokenCount=exchange.cache_read_tokens,
        thoughtsTokenCount=exchange.reasoning_tokens,
    )
    candidates = []
    for index, choice in enumerate(writing.choices(exchange)):
        parts = _parts(choice, exchange.stream)
        for group in [[part] for part in parts] if exchange.stream else [parts]:
            candidates.append({"index": index, "content": {"role": "model", "parts": group}})
        candidates[-1]["finishReason"] = writing.finish_word(choice, _FINISH)
    if not exchange.stream:
        return writing.document({"candidates": candidates, "usageMetadata": counts} | head)
    responses: list[Json] = [{"candidates": [candidate]} | head for candidate in candidates]
    responses[-1]["usageMetadata"] = counts
    return writing.EVENT_STREAM, writing.data_events(responses)


def write_error(status: int, code: str, message: str) -> Json:
    name = _STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
    details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code}]
    return {"error": {"code": status, "message": message, "status": name, "details": details}}


def _parts(choice: Choice, in_pieces: bool) -> list[Json]:
    text = choice.text or choice.refusal
    parts: list[Json] = [{"text": choice.reasoning, "thought": True}] if choice.reasoning else []
    parts += [{"text": piece} for piece in (writing.words(text) if in_pieces else [text]) if piece]
    return parts + write_calls(choice.tool_calls) or [{"text": ""}]
