"""Finds a tool call that the server failed to parse, and so delivered as the answer's text."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from llmguard.checks.answer import Answer
from llmguard.formats.parts import objects
from llmguard.privacy.patterns import pattern_set, utf8

_MOST_CANDIDATES = 50
# A tag or special token that names a call, whichever model's it is: <tool_call>, [TOOL_CALLS], <function=,
# <｜tool▁calls▁begin｜>, <|python_tag|>, <invoke name=, and gpt-oss's "to=functions.".
_MARKER = re.compile(
    r"(?i)[<\[][\w:|｜]{0,24}?(?:(?:tool|function)s?[_▁-]?(?:call|use|request)|python_tag|start_action)"
    r"[\w▁|｜]{0,24}[>\]]|<(?:function|invoke)(?:=| name=|>)|to=functions\.|functools\["
)
# What follows a marker that is used, and not merely mentioned: data, more markup, or the tool's name.
_PAYLOAD = re.compile(r"""\s*+(?:[{\[<]|["']?(?:call:|functions\.)?([\w.-]{1,128}))""")
_FENCED = re.compile(r"```\w*+\s((?:(?!```).)*+)```", re.DOTALL)
_OBJECT_START = re.compile(r'\{\s*+"')
_DECODER = json.JSONDecoder(strict=False)
_PYTHON_CALL = re.compile(r"\s*+\[?(?:print\()?(?:\w+\.)?([\w-]+)\((?:\w+ ?=|\{|\))")
# Rules out most answers in one quick pass.
_may_hold_call = pattern_set(_MARKER.pattern, r'\{\s*"', r"^\s*(?:```\w*\s+)?\[?[\w.-]+\(")
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input")


def call_in_text(answer: Answer) -> int | None:
    """Where the call starts in the text. Code that the answer shows as an example is not a call."""
    text, exchange = answer.text, answer.exchange
    if not _may_hold_call(utf8(text)):
        return None
    names = {tool.name for tool in exchange.tools}
    # A code block is the call itself only when the answer has nothing else.
    fenced = _FENCED.fullmatch(text.strip())
    start, end = (text.find("```") + fenced.start(1), text.rfind("```")) if fenced else (0, len(text))
    spoken = text[:end] if fenced else answer.prose
    for marker in islice(_MARKER.finditer(spoken), _MOST_CANDIDATES):
        payload = _PAYLOAD.match(text, marker.end())
        if payload and (payload[1] is None or payload[1] in names):
            return marker.start()
    if (
        (call := _PYTHON_CALL.match(spoken, start))
        and call[1] in names
        and spoken.rstrip().endswith((")", ")]"))
    ):
        return start
    if exchange.schema is None and "{" in spoken:  # a schema may ask for this very shape
        for position, value in _json_objects(spoken, start):
            if _is_call(value, names):
                return position
    return None


def _json_objects(text: str, position: int) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object that is not inside another, with where it starts."""
    for _ in range(_MOST_CANDIDATES):
        if not (opening := _OBJECT_START.search(text, position)):
            return
        try:
            value, position = _DECODER.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            position = max(error.pos, opening.end())
        except (ValueError, RecursionError):
            return
        else:
            yield opening.start(), value


def _is_call(value: dict[str, Any], names: set[str]) -> bool:
    for wrapper in ("tool_calls", "tool_call", "function_call", "function"):
        value = next(iter(objects(value.get(wrapper))), value)
    name = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
    if name is None or "description" in value:  # the definition of a tool has a name and parameters too
        return False
    return (
        any(key in value for key in _ARGUMENT_KEYS)
        if name in names
        else value.keys() == {"name", "arguments"}
    )
