"""What a row asks: its system prompt, its history and its question."""

from typing import Any

from llmguard.datasets.fields import QUESTION_NAMES
from llmguard.datasets.messages import Json, as_chat, as_turn, is_content_parts, read_chat
from llmguard.datasets.rows import Row
from llmguard.datasets.values import inner_text, parse_literal
from llmguard.exchange import Message
from llmguard.formats import FormatError


def history_of(row: Row) -> list[Json]:
    given = parse_literal(row.get("messages"))  # log tables keep them as a string of JSON
    turns = as_chat(given)
    if given and not turns:
        raise row.error("`messages` must be a list of objects that each have a `role`")
    return turns


def read_messages(row: Row, history: list[Json]) -> list[Message]:
    # Beside `messages`, as in our exports, `prompt` is the name of a version.
    candidates = ("question", "inputs") if row.has("messages") else ("question", "inputs", "prompt")
    field = next((name for name in candidates if row.get(name) is not None), "question")
    try:
        turns = history or _question_turns(row, field)
        messages = [turns] if isinstance(turns, Message) else read_chat(turns)
    except FormatError as error:
        raise row.error(f"`messages` cannot be read: {error}") from None
    asked = row.get(field) if history else None
    if isinstance(asked, str) and not any(asked.strip() in message.content for message in messages):
        messages.append(Message("user", asked))
    if (system := row.text("system")) and not any(message.role == "system" for message in messages):
        messages.insert(0, Message("system", system))
    return messages


def _question_turns(row: Row, field: str) -> list[Json] | Message:
    asked = row.parsed(field)
    if asked is None:
        return []
    if turns := _chat_within(asked):
        return turns
    if is_content_parts(asked):
        content = asked
    elif isinstance(row.get(field), dict) and (field == "inputs" or _names_its_text(asked)):
        content = inner_text(asked, QUESTION_NAMES)
    elif isinstance(asked, dict | list) and not row.holds_text(field):
        raise row.unknown_shape(field, "text or chat messages")
    else:
        return Message("user", row.text(field) or "")
    return [{"role": "user", "content": content}]


def _chat_within(value: Any) -> list[Json]:
    if not isinstance(value, dict):
        return as_chat(value)
    if turn := as_turn(value):
        return [turn] if "content" in turn else []
    return as_chat(*value.values()) if len(value) == 1 else []


def _names_its_text(value: Json) -> bool:
    """Whether the object holds the question under a usual name, or is a template's plain variables."""
    named = any(key.lower() in QUESTION_NAMES and isinstance(text, str) for key, text in value.items())
    return named or not any(isinstance(inner, dict | list) for inner in value.values())
