"""Messages and answers from the shapes that instrumentations give them.

A turn has a role, and either `parts` or `content`, which is text or a list of parts. The conventions, the
Vercel AI SDK and the providers differ only in what they call the fields of a part.
"""

from typing import Any

from llmguard.capture.traces.attributes import in_order, label, text
from llmguard.exchange import Choice, Message, ToolCall
from llmguard.formats import stop_of
from llmguard.formats.openai_chat.request import ROLES, attachment_kind
from llmguard.formats.parsing import as_text
from llmguard.formats.parts import media_kind, objects, string, tool_call
from llmguard.formats.writing import Json

_CALLS = ("tool_call", "tool-call", "tool_use")
_RESULTS = ("tool_call_response", "tool-result", "tool_result")
_REASONING = ("reasoning", "thinking")
# The conventions' and Vercel's words for what the APIs call otherwise.
_FINISH = {"tool_call": "tool_calls", "tool-calls": "tool_calls", "content-filter": "content_filter"}


def read_turns(turns: Any) -> list[Message]:
    """A turn gives one message for each tool result in it, then one for the rest."""
    messages = []
    for turn in objects(turns):
        parts = _parts(turn)
        results = [_result(part) for part in parts if part.get("type") in _RESULTS]
        messages += results
        if not results or len(results) < len(parts):
            said = _said(turn, parts, "\n")
            role = ROLES.get(text(turn, "role").lower(), "user")
            call_id = label(turn, "tool_call_id", "id") if role == "tool" else ""
            content = said.text or said.refusal
            messages.append(Message(role, content, said.tool_calls, call_id, attachments=said.attachments))
    return messages


def read_choices(turns: Any) -> list[Choice]:
    return [finish(_said(turn, _parts(turn), ""), text(turn, "finish_reason")) for turn in objects(turns)]


def finish(choice: Choice, reason: str) -> Choice:
    choice.finish = _FINISH.get(reason, reason[:64]) or None
    choice.stop = "refused" if choice.refusal else stop_of(choice.finish)
    return choice


def _parts(turn: Json) -> list[Json]:
    given = turn.get("parts") or turn.get("content")
    if isinstance(given, list):
        return objects([{"text": part} if isinstance(part, str) else part for part in given])
    return [{"text": as_text(given)}] if given else []


def _said(turn: Json, parts: list[Json], separator: str) -> Choice:
    choice = Choice(refusal=text(turn, "refusal"))
    texts = []
    calls = (
        [_call(call) for call in objects(in_order(turn.get("tool_calls")))] if "tool_calls" in turn else []
    )
    for part in parts:
        kind = string(part.get("type"))
        if kind in _CALLS:
            calls.append(_call(part))
        elif kind in _REASONING:
            choice.reasoning += text(part, "content", "text", "thinking")
        elif kind == "refusal":
            choice.refusal += text(part, "content", "refusal")
        elif kind in _RESULTS or kind.startswith("server_tool"):
            continue
        elif attached := kind != "text" and attachment_kind(kind):
            media_type = text(part, "modality", "mime_type", "mediaType")
            choice.attachments += (media_kind(media_type) if media_type else attached,)
        elif written := text(part, "content", "text"):
            texts.append(written)
    choice.text, choice.tool_calls = separator.join(texts), tuple(calls)
    return choice


def _call(call: Json) -> ToolCall:
    function = next(iter(objects(call.get("function"))), call)
    given = next((function[key] for key in ("arguments", "input", "args") if key in function), None)
    name, call_id = text(function, "name", "toolName"), label(call, "id", "toolCallId")
    return (
        tool_call(name, given, call_id)
        if given and isinstance(given, str)
        else ToolCall(name, given or {}, call_id)
    )


def _result(part: Json) -> Message:
    value = next((part[key] for key in ("response", "result", "output", "content") if key in part), None)
    is_error = part.get("is_error") is True
    if isinstance(value, dict) and value.keys() == {"type", "value"}:  # Vercel's wrapper
        value, is_error = value["value"], string(value["type"]).startswith("error")
    if value and isinstance(value, list) and all(isinstance(one, dict) and "text" in one for one in value):
        value = "\n".join([as_text(one["text"]) for one in value])
    return Message(
        "tool", as_text(value), tool_call_id=label(part, "id", "toolCallId", "tool_use_id"), is_error=is_error
    )
