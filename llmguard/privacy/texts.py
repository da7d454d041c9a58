"""Copies an exchange with each of its texts edited.

A field counts as text unless it is listed here, so a field that is added later is redacted by default.
"""

import json
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import fields, replace

from llmguard.exchange import Exchange
from llmguard.score import Score

LABELS = frozenset({"app", "prompt", "requested_model", "model"})
_CODES = frozenset(
    {
        *("format", "provider", "role", "outcome", "detail", "finish", "stop", "enforced", "traceparent"),
        *("attachments", "unseen", "units", "redactions", "source", "status", "version", "judge"),
        *("session", "user"),  # these are hashed instead
    }
)
_JSON = frozenset({"arguments", "parameters", "schema"})
_KEPT = _CODES | LABELS
_KEPT_AT_TOP = _KEPT | {"id", "conversation", "parent"}  # ours, unlike a tool call's
_NUMBERS = (bool, int, float, int | None, float | None)
_SEQUENCES = (list, tuple)

_encode = msgspec.json.Encoder(enc_hook=str).encode

_Part = TypeVar("_Part")


def edit_texts(part: _Part, edit: Callable[[str], str]) -> _Part:
    """The part, which is an exchange or anything in one, is left unchanged, and may share structs."""
    edited: Any = part
    if isinstance(part, Score) and part.source == "check":  # of which an exchange has a dozen
        edited = replace(part, reason=edit(part.reason)) if part.reason else part
    elif isinstance(part, str):
        edited = part and edit(part)
    elif isinstance(part, _SEQUENCES):
        edited = type(part)([edit_texts(item, edit) for item in part])
    elif isinstance(part, Struct):
        for name in _text_fields(type(part)):
            if (value := getattr(part, name)) and (new := _edit_field(name, value, edit)) is not value:
                edited = replace(edited, **{name: new})
    return edited  # type: ignore[no-any-return]


@cache
def _text_fields(kind: type[Struct]) -> tuple[str, ...]:
    kept = _KEPT_AT_TOP if kind is Exchange else _KEPT
    return tuple(one.name for one in fields(kind) if one.name not in kept and one.type not in _NUMBERS)


def _edit_field(name: str, value: Any, edit: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return "/".join(map(edit, value.split("/"))) if name == "path" else edit(value)
    if not (name in _JSON or isinstance(value, dict)):
        return edit_texts(value, edit)
    # As text, parsed JSON gets the same treatment as a tool's result: its keys label its values.
    text = msgspec.json.format(_encode([value]), indent=0).decode()
    edited = edit(text)
    try:
        return value if edited == text else json.loads(edited)[0]
    except ValueError:
        return {"redacted": edited}  # a value ran across the end of a string


def texts_of(part: object) -> list[str]:
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    edit_texts(part, collect)
    return texts
