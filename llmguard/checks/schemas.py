"""JSON schemas, compiled once. They come from clients, so none may fetch anything or take long."""

import math
from functools import lru_cache
from typing import Any

import jsonschema_rs
import msgspec

MAX_SCHEMA_BYTES = 256 * 1024
_MAX_EXPLAINED_NODES = 20_000
# Only patterns with look-arounds or back-references backtrack at all.
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=2000)


class UnusableSchema(ValueError):
    pass


class Schema:
    def __init__(self, schema: Any) -> None:
        try:
            self._validator = jsonschema_rs.validator_for(
                schema, offline=True, mask="the value", validate_formats=False, pattern_options=_PATTERNS
            )
        except ValueError as error:
            where = _pointer(getattr(error, "instance_path", []))
            raise UnusableSchema(
                f"not a valid JSON schema at {where}, or has a `$ref` to another document"
            ) from None
        # Validation is linear, but explaining a failure visits every branch of every reference.
        self._explains = _expanded_size(schema) <= _MAX_EXPLAINED_NODES

    def problem(self, value: Any) -> str | None:
        """Where and why a value does not fit, without the value."""
        if self._validator.is_valid(value):
            return None
        try:
            if self._explains:
                self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded):
                raise UnusableSchema("too slow to check, because of a pattern") from None
            return f"at {_pointer(error.instance_path)}, {error.message[:200]}"
        return "the value fits none of its forms"


def schema_of(schema: Any) -> Schema:
    encoded = msgspec.json.encode(schema)
    if len(encoded) > MAX_SCHEMA_BYTES:
        raise UnusableSchema(f"larger than {MAX_SCHEMA_BYTES // 1024} KB")
    compiled = _compiled(encoded)
    if isinstance(compiled, str):
        raise UnusableSchema(compiled)
    return compiled


@lru_cache(256)
def _compiled(encoded: bytes) -> Schema | str:
    try:
        return Schema(msgspec.json.decode(encoded))
    except UnusableSchema as error:
        return str(error)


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
