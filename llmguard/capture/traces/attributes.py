"""Typed values from a span's attributes, which may hold anything and may have been cut short."""

import math
from typing import Any

from pydantic_core import from_json

from llmguard.capture.traces.otlp import Attributes
from llmguard.formats.parsing import FormatError, clean, load

HIDDEN = "__REDACTED__"  # OpenInference's stand-in for text that it was told to hide
_MAX_KEY_DEPTH = 12
_CUT_MARKS = ("[truncated]", "(truncated)", "<truncated>", "...truncated")


def text(attributes: Attributes, *names: str) -> str:
    """The first of these that holds text."""
    for name in names:
        if type(value := attributes.get(name)) is str and value and value != HIDDEN:
            return value
    return ""


def label(attributes: Attributes, *names: str) -> str:
    """The same for an id, which may be a number."""
    for name in names:
        if type(value := attributes.get(name)) in (str, int) and value != "":
            return str(value)
    return ""


def number(attributes: Attributes, *names: str) -> Any:
    for name in names:
        if type(value := attributes.get(name, "")) in (int, float) and math.isfinite(value):
            return value
    return None


def count(attributes: Attributes, *names: str) -> int | None:
    value = number(attributes, *names)
    return int(value) if value is not None and 0 <= value < 2**31 else None


def structure(value: Any) -> tuple[Any, bool]:
    """A value that may be held as JSON text, and whether that was cut. What precedes a cut is kept."""
    if type(value) is not str:
        return value, False
    if value == HIDDEN:
        return None, False
    try:
        return load(value), False
    except FormatError:
        try:
            return clean(from_json(value, allow_partial="trailing-strings")), True
        except (ValueError, FormatError):
            return None, True


def whole_object(value: Any) -> dict[str, Any]:
    found, cut = structure(value)
    return found if isinstance(found, dict) and not cut else {}


def numbered(attributes: Attributes, prefix: str) -> list[Any]:
    """The list that was flattened into keys such as `prefix.0.role`."""
    root: dict[str, Any] = {}
    prefix += "."
    for key, value in attributes.items():
        if key.startswith(prefix):
            *steps, last = key[len(prefix) :].split(".", _MAX_KEY_DEPTH)
            node = root
            for step in steps:
                if not isinstance(node.get(step), dict):
                    node[step] = {}
                node = node[step]
            node[last] = "" if value == HIDDEN else value
    return in_order(root)


def in_order(value: Any) -> list[Any]:
    """The items of a list, or of a flattened one, whose keys are its indices."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else []
    indices = sorted([key for key in value if key.isdecimal()], key=lambda key: (len(key), key))
    return [value[key] for key in indices]


def looks_cut(value: str, attributes: Attributes) -> bool:
    """Whether plain text ends at the exporter's limit on an attribute's length, which leaves no mark.

    No attribute is then longer. The text is also unfinished JSON, or it stops within a sentence at a length
    that is round or that another attribute shares.
    """
    if value[-20:].lower().endswith(_CUT_MARKS):
        return True
    length = len(value)
    rivals = [
        len(one) for one in attributes.values() if type(one) is str and len(one) >= length and one != value
    ]
    if not value or max(rivals, default=0) > length:
        return False
    if value.startswith(("{", "[")):
        start, cut = structure(value)
        if start is not None:
            return cut
    return not value.endswith((".", "!", "?", "。")) and bool(
        rivals or length % 50 == 0 or length % 64 in (0, 63)
    )
