"""JSON schemas, compiled once. They come from clients, so none may fetch anything or take long."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import msgspec

MAX_SCHEMA_BYTES = 256 * 1024
_MAX_EXPLAINED_NODES = 20_000
_REJECT_ANY_TYPE = ("$ref", "const", "allOf", "anyOf", "oneOf", "not")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
# Measured: the memory that a compiled schema takes for each byte, each pattern and each Unicode class in one.
_BYTES_PER_BYTE = 50
_BYTES_PER_PATTERN = 16 * 2**10
_BYTES_PER_UNICODE_CLASS = 2 * 2**20


class UnusableSchema(ValueError):
    pass


class Schema:
    def __init__(self, schema: Any) -> None:
        self._validator = _validator(_standard(schema))
        # Validation is linear, but explaining a failure visits every branch of every reference.
        self._explains = _expanded_size(schema) <= _MAX_EXPLAINED_NODES

    def problem(self, value: Any) -> str | None:
        """Where and why a value does not fit, without the value."""
        if self._validator.is_valid(value):
            return None
        import jsonschema_rs

        try:
            if self._explains:
                self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded):
                raise UnusableSchema("too slow to check, because of a pattern") from None
            return f"at {_pointer(error.instance_path)}, {error.message[:200]}"
        return "the value fits none of its forms"


class SchemaCache:
    """The most recently used schemas, within a limit on their memory. Safe on any thread."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._size = 0
        self._compiled: OrderedDict[bytes, Schema | str] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, encoded: bytes) -> Schema | str:
        """The compiled schema, or why it cannot be used."""
        with self._lock:
            if encoded in self._compiled:
                self._compiled.move_to_end(encoded)
                return self._compiled[encoded]
            compiled: Schema | str
            try:
                compiled = Schema(msgspec.json.decode(encoded))
            except UnusableSchema as error:
                compiled = str(error)
            if (size := _compiled_size(encoded)) <= self.limit:
                self._compiled[encoded] = compiled
                self._size += size
            while self._size > self.limit:
                self._size -= _compiled_size(self._compiled.popitem(last=False)[0])
            return compiled


cache = SchemaCache(32 * 2**20)


def schema_of(schema: Any) -> Schema:
    encoded = msgspec.json.encode(schema)
    if len(encoded) > MAX_SCHEMA_BYTES:
        raise UnusableSchema(f"larger than {MAX_SCHEMA_BYTES // 1024} KB")
    compiled = cache.get(encoded)
    if isinstance(compiled, str):
        raise UnusableSchema(compiled)
    return compiled


def _compiled_size(encoded: bytes) -> int:
    """An estimate, since the validator lives outside Python's heap."""
    return (
        _BYTES_PER_BYTE * len(encoded)
        + _BYTES_PER_PATTERN * encoded.count(b'"pattern')
        + _BYTES_PER_UNICODE_CLASS * encoded.count(rb"\p{")
    )


def _validator(schema: Any) -> Any:
    """A schema that names no draft is read in the newest one in which it is valid."""
    import jsonschema_rs  # it takes 4 MB, and much traffic has no schemas

    drafts: tuple[Callable[..., Any], ...] = (
        jsonschema_rs.validator_for,
        jsonschema_rs.Draft201909Validator,
        jsonschema_rs.Draft7Validator,
        jsonschema_rs.Draft4Validator,
    )
    # Only patterns with look-arounds or back-references backtrack at all.
    patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=2000)
    first_error = None
    for build in drafts[:1] if isinstance(schema, dict) and "$schema" in schema else drafts:
        try:
            return build(
                schema, offline=True, mask="the value", validate_formats=False, pattern_options=patterns
            )
        except ValueError as error:
            first_error = first_error or error
    where = _pointer(getattr(first_error, "instance_path", []))
    raise UnusableSchema(f"not a valid JSON schema at {where}, or has a `$ref` to another document")


def _standard(schema: Any) -> Any:
    """A copy with OpenAPI's `nullable` and draft 3's `required` spelt in a way that the validator reads."""
    if isinstance(schema, list):
        return [_standard(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    node = dict(schema)
    for key, value in schema.items():
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            node[key] = {name: _standard(inner) for name, inner in value.items()}
        elif key not in ("const", "enum"):
            node[key] = _standard(value)
    if isinstance(node.get("required"), bool):
        del node["required"]
    if isinstance(properties := schema.get("properties"), dict) and "required" not in node:
        node["required"] = [
            n for n, p in properties.items() if isinstance(p, dict) and p.get("required") is True
        ]
    if node.get("required") == []:  # draft 4 forbids it
        del node["required"]
    if node.get("nullable") is True:
        _allow_null(node)
    return node


def _allow_null(node: dict[str, Any]) -> None:
    """Changes only the keywords that can reject null, so that other failures keep their explanations."""
    kinds = [kind] if isinstance(kind := node.get("type"), str) else kind
    if isinstance(kinds, list) and "null" not in kinds:
        node["type"] = [*kinds, "null"]
    if isinstance(node.get("enum"), list) and None not in node["enum"]:
        node["enum"] = [*node["enum"], None]
    if rest := {key: node.pop(key) for key in _REJECT_ANY_TYPE if key in node}:
        node["anyOf"] = [{"type": "null"}, rest]


def _pointer(path: list[str | int]) -> str:
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[:200]


def _expanded_size(root: Any) -> float:
    """How many nodes the schema has with its references written out: infinite for a recursive one."""
    sizes: dict[str, float] = {}

    def size(node: Any) -> float:
        if isinstance(node, list):
            return sum(map(size, node))
        if not isinstance(node, dict):
            return 0
        reference = node.get("$ref") or node.get("$dynamicRef") or node.get("$recursiveRef")
        if not isinstance(reference, str):
            return 1 + sum(map(size, node.values()))
        if reference not in sizes:
            sizes[reference] = math.inf
            target = root
            for step in reference.removeprefix("#/").split("/"):
                target = target[step]
            sizes[reference] = size(target)
        return sizes[reference] + sum(map(size, node.values()))

    try:
        return size(root)
    except (KeyError, TypeError, RecursionError):
        return math.inf
