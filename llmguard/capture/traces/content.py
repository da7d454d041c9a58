"""A model span's messages, answer and tools, from wherever each convention puts them."""

from collections.abc import Sequence
from typing import Any

from llmguard.capture.traces.attributes import in_order, looks_cut, numbered, structure, text, whole_object
from llmguard.capture.traces.messages import read_choices, read_turns
from llmguard.capture.traces.otlp import Attributes, Event, Span
from llmguard.exchange import CUT_ANSWER, CUT_QUESTION, CUT_REQUEST, Exchange, Message
from llmguard.formats import FORMATS, FormatError
from llmguard.formats.openai_chat.request import read_tool
from llmguard.formats.parts import note_unseen, objects, set_messages
from llmguard.formats.writing import Json

_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE_EVENT = "gen_ai.choice"
_DETAILS_EVENT = "gen_ai.client.inference.operation.details"
CONTENT_EVENTS = frozenset({*_MESSAGE_EVENTS, _CHOICE_EVENT, _DETAILS_EVENT})

# The OpenInference spans whose `input.value` and `output.value` are the API's own bodies.
_WIRE_FORMATS = {
    ("openinference.instrumentation.openai", "ChatCompletion"): "openai-chat",
    ("openinference.instrumentation.openai", "Response"): "openai-responses",
    ("openinference.instrumentation.openai", "Completion"): "openai-completions",
    ("openinference.instrumentation.anthropic", "messages.create"): "anthropic-messages",
}


def read_bodies(span: Span) -> Exchange | None:
    """What the proxy would have read, if the span holds both bodies whole."""
    if not (name := _WIRE_FORMATS.get((span.scope, span.name))):
        return None
    exchange = Exchange()
    try:
        FORMATS[name].read_request(exchange, text(span.attributes, "input.value").encode())
        if span.error is None:
            FORMATS[name].read_response(exchange, text(span.attributes, "output.value").encode())
    except FormatError:
        return None
    return exchange if exchange.outcome == "answered" else None


def read_genai(exchange: Exchange, attributes: Attributes) -> None:
    """OpenTelemetry's conventions, and the flattened form that OpenLLMetry had before it took them up."""
    if "gen_ai.input.messages" in attributes or "gen_ai.output.messages" in attributes:
        turns = _json(exchange, attributes.get("gen_ai.input.messages"), CUT_REQUEST, CUT_QUESTION)
        answers = _json(exchange, attributes.get("gen_ai.output.messages"), CUT_ANSWER)
    else:
        turns = [_with_parts(turn) for turn in objects(numbered(attributes, "gen_ai.prompt"))]
        answers = numbered(attributes, "gen_ai.completion")
    messages = read_turns(turns)
    if (system := attributes.get("gen_ai.system_instructions")) and not any(
        m.role == "system" for m in messages
    ):
        is_json = isinstance(system, str) and system.startswith("[{")
        parts = _json(exchange, system, CUT_REQUEST) if is_json else system
        messages = read_turns({"role": "system", "parts": parts}) + messages
    _set_content(exchange, attributes, messages, answers)
    if "gen_ai.tool.definitions" in attributes:
        definitions, cut = structure(attributes["gen_ai.tool.definitions"])
        _set_tools(exchange, [] if cut else in_order(definitions))
    elif "llm.request.functions.0.name" in attributes:
        _set_tools(exchange, numbered(attributes, "llm.request.functions"))


def read_openinference(exchange: Exchange, attributes: Attributes) -> None:
    turns, answers = (
        [_openinference_turn(item.get("message")) for item in objects(numbered(attributes, prefix))]
        for prefix in ("llm.input_messages", "llm.output_messages")
    )
    if not (turns or answers):  # a completion, or a span that was written by hand
        prompts = attributes.get("llm.prompts") or _inner(numbered(attributes, "llm.prompts"), "prompt")
        turns = [{"role": "user", "content": prompts or _plain_value(attributes, "input")}]
        completions = _inner(numbered(attributes, "llm.choices"), "completion")
        answers = [{"content": completions or _plain_value(attributes, "output")}]
    elif len(answers) > 1 and not any(answer.get("content") for answer in answers):
        # Each item of a Responses answer is a message of its own.
        answers = [{"parts": [part for answer in answers for part in answer.get("parts", ())]}]
    _set_content(exchange, attributes, read_turns(turns), answers)
    _set_tools(
        exchange, [tool.get("json_schema") for tool in _inner(numbered(attributes, "llm.tools"), "tool")]
    )


def read_vercel(exchange: Exchange, attributes: Attributes) -> None:
    turns = _json(exchange, attributes.get("ai.prompt.messages"), CUT_REQUEST, CUT_QUESTION)
    answer = {
        "parts": [
            {"type": "reasoning", "text": text(attributes, "ai.response.reasoning")},
            {"text": text(attributes, "ai.response.text", "ai.response.object", "ai.result.text")},
        ],
        "tool_calls": _json(exchange, attributes.get("ai.response.toolCalls"), CUT_ANSWER),
    }
    recorded = any(f"ai.response.{key}" in attributes for key in ("text", "object", "toolCalls"))
    _set_content(exchange, attributes, read_turns(turns), [answer] if recorded else [])
    _set_tools(exchange, in_order(attributes.get("ai.prompt.tools")))


def read_events(exchange: Exchange, events: Sequence[Event]) -> None:
    """Messages that came as one event each, or all in one."""
    turns, answers = [], []
    for event in sorted(events, key=lambda event: event.time):
        if event.name == _DETAILS_EVENT:
            read_genai(exchange, event.attributes)
            continue
        body = whole_object(event.body or event.attributes.get("gen_ai.event.content")) or event.attributes
        if event.name == _CHOICE_EVENT:
            message = whole_object(body.get("message")) or {"content": body.get("message")}
            answers.append(message | {"finish_reason": body.get("finish_reason")})
        else:
            turns.append({"role": _MESSAGE_EVENTS[event.name]} | _with_parts(body))
    _set_content(exchange, {}, read_turns(turns), answers)


def _json(exchange: Exchange, value: Any, *if_cut: str) -> Any:
    found, cut = structure(value)
    for kind in if_cut if cut else ():
        note_unseen(exchange, kind)
    return found


def _set_content(exchange: Exchange, attributes: Attributes, messages: list[Message], answers: Any) -> None:
    if any(message.content or message.attachments for message in messages):
        set_messages(exchange, messages)
    choices = read_choices(answers)
    exchange.choices = choices or exchange.choices
    if attributes:  # the limit on length does not apply to an event's body
        longest = max([message.content for message in messages], key=len, default="")
        if looks_cut(longest, attributes):
            note_unseen(exchange, CUT_REQUEST)
        for choice in choices:
            texts = [choice.text, *[call.arguments for call in choice.tool_calls if call.malformed]]
            if any(looks_cut(one, attributes) for one in texts):
                note_unseen(exchange, CUT_ANSWER)


def _set_tools(exchange: Exchange, definitions: list[Any]) -> None:
    """With one tool unknown, a call to it would look like a mistake, so then none is kept."""
    specs = [whole_object(definition) for definition in definitions]
    if all(specs):
        specs = [whole_object(spec.get("function")) or spec for spec in specs]
        schema_keys = ("parameters", "input_schema", "inputSchema")
        exchange.tools = tuple(
            [
                read_tool(
                    spec | {key: whole_object(spec[key]) or None for key in schema_keys if key in spec},
                    *schema_keys,
                )
                for spec in specs
                if text(spec, "name")
            ]
        )


def _with_parts(turn: Json) -> Json:
    """Content that is a list of parts may have been written as JSON text."""
    content = turn.get("content")
    if isinstance(content, str) and content.startswith('[{"'):
        parts = objects(structure(content)[0])
        if parts and all("type" in part for part in parts):
            return turn | {"parts": parts}
    return turn


def _inner(items: Any, key: str) -> list[Json]:
    """OpenInference wraps each item of a list in an object with one key."""
    return objects([item.get(key) for item in objects(in_order(items))])


def _openinference_turn(message: Any) -> Json:
    if not isinstance(message, dict):
        return {}
    calls = _inner(message.get("tool_calls"), "tool_call")
    parts = [
        part for part in _inner(message.get("contents"), "message_content") if part.get("type") != "tool_use"
    ]
    return {
        "role": "tool" if message.get("tool_call_id") else message.get("role"),
        "tool_call_id": message.get("tool_call_id"),
        "content": message.get("content"),
        "parts": (parts or [{"text": message.get("content")}])
        + [call | {"type": "tool_call"} for call in calls],
    }


def _plain_value(attributes: Attributes, side: str) -> str:
    return "" if "json" in text(attributes, f"{side}.mime_type") else text(attributes, f"{side}.value")
