"""Gemini's own dialect of schemas, which derives from OpenAPI's, as JSON Schema."""

import re
from contextlib import suppress
from typing import Any

from llmguard.formats.parts import objects, string

_TYPES = ("", "string", "number", "integer", "boolean", "array", "object", "null")  # in protobuf's order
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_SAME = ("title", "description", "required", "minimum", "maximum", "pattern", "default")


def camel_keys(value: dict[str, Any]) -> dict[str, Any]:
    """Google takes every field under two names, such as any_of and anyOf."""
    return {re.sub("_([a-z])", lambda m: m[1].upper(), key): v for key, v in value.items() if v is not None}


def json_schema(dialect: Any) -> dict[str, Any]:
    given = camel_keys(dialect) if isinstance(dialect, dict) else {}
    schema = {key: given[key] for key in _SAME if key in given}
    for key in _COUNTS:
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            schema[key] = int(given[key])  # protobuf writes 64-bit numbers as text
    kind = given.get("type")
    kind = _TYPES[kind] if isinstance(kind, int) and 0 < kind < len(_TYPES) else string(kind).lower()
    if kind in _TYPES[1:]:
        schema["type"] = kind
    if isinstance(values := given.get("enum"), list) and values:
        schema["enum"] = [_number(value) for value in values] if kind in ("integer", "number") else values
    for key, name in (("properties", "properties"), ("defs", "$defs"), ("$defs", "$defs")):
        if isinstance(given.get(key), dict):
            schema[name] = {field: json_schema(inner) for field, inner in given[key].items()}
    for key in ("items", "additionalProperties"):
        if key in given:
            schema[key] = given[key] if isinstance(given[key], bool) else json_schema(given[key])
    if options := objects(given.get("anyOf")):
        schema["anyOf"] = [json_schema(option) for option in options]
    if reference := string(given.get("ref") or given.get("$ref")):
        schema["$ref"] = reference.replace("#/defs/", "#/$defs/")
    if given.get("nullable") is not True:
        return schema
    definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    return {"anyOf": [schema, {"type": "null"}]} | definitions


def _number(value: Any) -> Any:
    """The dialect lists even a number's allowed values as text."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value
