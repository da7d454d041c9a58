"""A row's conversation, tools and tool calls."""

import json
from typing import Any

import msgspec

from llmguard import formats
from llmguard.datasets.cases import Case
from llmguard.datasets.rows import Row, as_text
from llmguard.datasets.values import is_chat, parse_literal
from llmguard.exchange import Message, Tool, ToolCall

QUESTION_NAMES = ("question", "query", "user_input", "input")


def messages(row: Row) -> list[Message]:
    given = parse_literal(row.get("messages"))  # log tables keep them as a string of JSON
    if given and not is_chat(given):
        raise row.error("`messages` must be a list of objects that each have a `role`")
    # Beside `messages`, as in our exports, `prompt` is the name of a version.
    stand_ins = ("question", "inputs") if row.has("messages") else ("question", "inputs", "prompt")
    field = next((name for name in stand_ins if row.get(name) is not None), "question")
    asked = row.get(field)
    if given:
        turns = _chat(row, given)
        if isinstance(asked, str) and not any(asked.strip() in turn.content for turn in turns):
            turns.append(Message("user", asked))  # the messages were only the history
    elif is_chat(asked):
        turns = _chat(row, asked)
    elif isinstance(asked, dict):
        turns = [Message("user", inner_text(asked, QUESTION_NAMES))]
    else:
        turns = [] if asked is None else [Message("user", row.text(field) or "")]
    if (system := row.text("system")) and not any(message.role == "system" for message in turns):
        turns.insert(0, Message("system", system))
    return turns


def _chat(row: Row, turns: list[dict[str, Any]]) -> list[Message]:
    turns = [{key.strip().lower(): value for key, value in turn.items()} for turn in turns]
    try:
        return [_turn(turn | {"role": str(turn["role"]).lower()}) for turn in turns]
    except formats.FormatError as error:
        raise row.error(f"`messages` cannot be read: {error}") from None


def _turn(turn: dict[str, Any]) -> Message:
    """A message as we write it, or else as OpenAI's chat API takes it."""
    try:
        return msgspec.convert(turn, Message)
    except msgspec.ValidationError:
        return formats.read_messages([turn])[0]


def tools(row: Row) -> tuple[Tool, ...]:
    offered = [tool for tool in row.items("tools") if isinstance(tool, dict)]
    try:
        return msgspec.convert(offered, tuple[Tool, ...])
    except msgspec.ValidationError:
        return formats.read_tools(offered)


def tool_call(given: Any) -> ToolCall:
    call = given if isinstance(given, dict) else {"name": given}
    inner = call["function"] if isinstance(call.get("function"), dict) else call
    keys = ("arguments", "args", "input", "input_parameters", "inputParameters")
    arguments: Any = next((inner[key] for key in keys if key in inner), {})
    malformed = call.get("malformed") is True
    if isinstance(arguments, str) and inner is not call:
        try:
            arguments = json.loads(arguments or "{}")
        except (ValueError, RecursionError):
            malformed = True
    return ToolCall(as_text(inner.get("name", "")), arguments, as_text(call.get("id") or ""), malformed)


def inner_text(value: Any, names: tuple[str, ...]) -> str:
    """The text that a mapping wraps, under a usual name or as its only value; else the whole as JSON."""
    if isinstance(value, dict):
        inner = [text for key, text in value.items() if key.lower() in names or len(value) == 1]
        if len(inner) == 1 and isinstance(inner[0], str):
            return as_text(inner[0])
    return as_text(value)


def unwrap_reply(row: Row, reply: dict[str, Any], case: Case) -> None:
    """Logs often hold the API's whole response or message. Any other object is a structured answer."""
    match reply:
        case {"choices": [{"message": dict(inner)} as choice, *_]}:
            case.finish, reply = as_text(choice.get("finish_reason") or ""), inner
    if reply.get("role") == "assistant":
        message = _chat(row, [reply])[0]
        case.answer, case.tool_calls = message.content, message.tool_calls
