"""A request's limits on tool calls. An exchange keeps them as OpenAI's chat API spells `tool_choice`."""

from typing import Any, NamedTuple

from llmguard.formats.parts import cached_reader, objects, string

# OpenAI's built-in tools that the client runs. A choice names them by their type.
_BUILT_IN = {
    **{name: name for name in ("shell", "local_shell", "apply_patch")},
    **dict.fromkeys(("computer", "computer_use", "computer_use_preview"), "computer"),
}


class ToolChoice(NamedTuple):
    mode: str = ""  # auto, required or none; empty if the request does not say
    names: tuple[str, ...] = ()  # the only tools that may be called; empty for any

    @classmethod
    def parse(cls, value: Any) -> "ToolChoice":
        """From the spelling of chat, of Responses, or of the legacy `function_call`."""
        if not isinstance(value, dict):
            return cls("required" if value == "any" else string(value))
        if value.get("type") != "allowed_tools":
            return cls("required", (name,)) if (name := _tool_name(value)) else cls()
        allowed = next(iter(objects(value.get("allowed_tools"))), value)
        names = filter(None, map(_tool_name, objects(allowed.get("tools"))))
        return cls(string(allowed.get("mode")) or "auto", tuple(names))

    @property
    def forced(self) -> str:
        """The one tool that must be called, if there is one."""
        return self.names[0] if self.mode == "required" and len(self.names) == 1 else ""

    def for_chat(self) -> str | dict[str, Any] | None:
        tools = [{"type": "function", "function": {"name": name}} for name in self.names]
        if self.forced:
            return tools[0]
        if tools:
            return {"type": "allowed_tools", "allowed_tools": {"mode": self.mode, "tools": tools}}
        return self.mode or None

    def for_responses(self) -> str | dict[str, Any] | None:
        tools = [{"type": "function", "name": name} for name in self.names]
        if self.forced:
            return tools[0]
        return {"type": "allowed_tools", "mode": self.mode, "tools": tools} if tools else self.mode or None


def _tool_name(entry: dict[str, Any]) -> str:
    """Empty for a tool that the provider runs."""
    kind = string(entry.get("type"))
    if kind not in ("", "function", "custom", "namespace"):
        return _BUILT_IN.get(kind, "")
    return string(next(iter(objects(entry.get("function") or entry.get("custom"))), entry).get("name"))


read_tool_choice = cached_reader(lambda value: ToolChoice.parse(value).for_chat())
