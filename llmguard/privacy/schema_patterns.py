"""A schema's `pattern` can ask for what no reserved value has, such as a company's own mail domain."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from llmguard.exchange import Exchange

_DEEPEST = 64


def patterns_of(exchange: Exchange) -> Iterator[tuple[str, Callable[[str], bool]]]:
    """Each pattern in the exchange's schemas, with the test that the `json` check would apply."""
    patterns: dict[str, None] = {}
    edit_patterns(exchange, lambda pattern: patterns.setdefault(pattern) or pattern)
    for pattern in patterns:
        import jsonschema_rs  # it takes 4 MB, and much traffic has no schemas

        try:
            yield pattern, jsonschema_rs.validator_for({"pattern": pattern}).is_valid
        except ValueError:
            continue


def edit_patterns(exchange: Exchange, edit: Callable[[str], str]) -> Exchange:
    def edited(node: Any, depth: int = 0) -> Any:
        if isinstance(node, list) and depth < _DEEPEST:
            return [edited(item, depth + 1) for item in node]
        if isinstance(node, dict) and depth < _DEEPEST:
            return {
                key: edit(item) if key == "pattern" and isinstance(item, str) else edited(item, depth + 1)
                for key, item in node.items()
            }
        return node

    tools = tuple(replace(tool, parameters=edited(tool.parameters)) for tool in exchange.tools)
    return replace(exchange, schema=edited(exchange.schema), tools=tools)


def also_matching(pattern: str, values: list[str]) -> str:
    literals = (re.sub(r"[.+()]", r"\\\g<0>", value) for value in values)
    return "|".join([pattern, *(f"^{literal}$" for literal in literals)])
