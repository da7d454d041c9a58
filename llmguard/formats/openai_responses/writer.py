"""Responses as OpenAI sends them."""

from collections.abc import Iterator

from llmguard.exchange import Choice, Exchange
from llmguard.formats import writing
from llmguard.formats.openai_responses.request import write_call_items
from llmguard.formats.writing import Body, Json

_INCOMPLETE = {"length": "max_output_tokens", "filtered": "content_filter"}


def write_response(exchange: Exchange) -> Body:
    choice = writing.choices(exchange)[0]
    reason = _INCOMPLETE.get(choice.stop)
    read, written = exchange.input_tokens or 0, exchange.output_tokens or 0
    usage = {
        "input_tokens": read,
        "input_tokens_details": {
            "cached_tokens": exchange.cache_read_tokens or 0,
            "cache_write_tokens": exchange.cache_write_tokens or 0,
        },
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": exchange.reasoning_tokens or 0},
        "total_tokens": read + written,
    }
    response: Json = {
        "id": writing.response_id(exchange, "resp_"),
        "object": "response",
        "created_at": writing.created(exchange),
        "model": writing.model(exchange),
        "status": "incomplete" if reason else "completed",
        "error": None,
        "incomplete_details": reason and {"reason": reason},
        "output": list(_items(choice, exchange.id)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": None if exchange.input_tokens is None and exchange.output_tokens is None else usage,
    }
    if not exchange.stream:
        return writing.document(response)
    events = (event | {"sequence_number": number} for number, event in enumerate(_events(response)))
    return writing.EVENT_STREAM, writing.named_events(events)


def _items(choice: Choice, suffix: str) -> Iterator[Json]:
    if choice.reasoning:
        summary = [{"type": "summary_text", "text": choice.reasoning}]
        yield {"type": "reasoning", "id": f"rs_{suffix}", "summary": summary}
    parts: list[Json] = [{"type": "refusal", "refusal": choice.refusal}] if choice.refusal else []
    if choice.text or not (parts or choice.tool_calls):
        parts.insert(0, {"type": "output_text", "text": choice.text, "annotations": []})
    done = {"status": "completed"}
    if parts:
        yield {"type": "message", "id": f"msg_{suffix}", "role": "assistant", "content": parts} | done
    for call in write_call_items(choice.tool_calls):
        yield call | {"id": f"fc_{call['call_id']}"} | done


def _events(response: Json) -> Iterator[Json]:
    opening: Json = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield {"type": "response.created", "response": response | opening}
    for index, item in enumerate(response["output"]):
        blank = {key: type(item[key])() for key in ("content", "arguments") if key in item}
        place = {"output_index": index, "item_id": item["id"]}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | blank}
        for number, part in enumerate(item.get("content", ())):
            yield from (event | place | {"content_index": number} for event in _part_events(part))
        if "arguments" in item:
            yield {"type": "response.function_call_arguments.delta", "delta": item["arguments"]} | place
            whole = {"name": item["name"], "arguments": item["arguments"]}
            yield {"type": "response.function_call_arguments.done"} | whole | place
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _part_events(part: Json) -> Iterator[Json]:
    field = "text" if "text" in part else "refusal"
    extra: Json = {"logprobs": []} if field == "text" else {}
    yield {"type": "response.content_part.added", "part": part | {field: ""}}
    for word in writing.words(part[field]):
        yield {"type": f"response.{part['type']}.delta", "delta": word} | extra
    yield {"type": f"response.{part['type']}.done", field: part[field]} | extra
    yield {"type": "response.content_part.done", "part": part}
