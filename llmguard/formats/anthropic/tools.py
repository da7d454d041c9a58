"""The tools that a request offers the client, after any changes in the course of its messages."""

from collections.abc import Iterable
from typing import Any

from llmguard.exchange import TOOLSET, Tool
from llmguard.formats.openai_chat.request import read_tool
from llmguard.formats.parts import cached_reader, objects, string

_SERVER_TOOLS = ("web_search", "web_fetch", "code_execution", "tool_search", "mcp_toolset", "advisor")


def _client_tools(value: Any) -> tuple[Tool, ...]:
    return tuple(
        _tool(spec) for spec in objects(value) if not string(spec.get("type")).startswith(_SERVER_TOOLS)
    )


offered_tools = cached_reader(_client_tools)


def _tool(spec: dict[str, Any]) -> Tool:
    family, is_toolset, _ = string(spec.get("type")).partition("_toolset")
    if not is_toolset:
        return read_tool(spec, "input_schema")
    members = next(iter(objects(spec.get("configs"))), {})
    disabled = (
        name for name, config in members.items() if any(c.get("enabled") is False for c in objects(config))
    )
    return Tool(TOOLSET, namespace=family, disabled=tuple(disabled))


def with_changes(tools: tuple[Tool, ...], changes: Iterable[tuple[str | None, Any]]) -> tuple[Tool, ...]:
    """Each change is the type of a `tool_addition` or `tool_removal` block, and its `tool`."""
    defined = {(tool.namespace, tool.name): tool for tool in tools}
    removed = set()
    for kind, value in changes:
        for change in objects(value):
            added = {(tool.namespace, tool.name): tool for tool in _client_tools(change.get("definition"))}
            defined |= added
            named = {("", string(change.get("name")))} if change.get("type") == "tool_reference" else set()
            if kind == "tool_removal":
                removed |= named
            else:
                removed -= named | added.keys()
    return tuple(tool for key, tool in defined.items() if key not in removed)
