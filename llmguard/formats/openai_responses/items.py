"""The items of a response's output, which come back as the next request's input."""

from msgspec import Raw

from llmguard.formats.openai_chat import request as chat
from llmguard.formats.parsing import ABSENT, Wire, as_text, load
from llmguard.formats.reader import CallDraft

# Built-in tools that the client runs, by the type of their calls.
CLIENT_TOOLS = {
    "computer_call": "computer",
    "local_shell_call": "local_shell",
    "shell_call": "shell",
    "apply_patch_call": "apply_patch",
    "tool_search_call": "tool_search",
}


class Annotation(Wire):
    url: str | None = None


class Part(chat.Part):
    annotations: list[Annotation] | None = None


class Environment(Wire):
    container_id: str | None = None


class Item(Wire):
    type: str | None = None
    role: str | None = None
    content: str | list[Part] | None = None
    summary: list[Part] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Raw = ABSENT
    input: str | None = None
    action: Raw = ABSENT
    actions: Raw = ABSENT
    operation: Raw = ABSENT
    output: Raw = ABSENT
    tools: Raw = ABSENT
    execution: str | None = None
    environment: Environment | None = None

    def client_call(self) -> CallDraft | None:
        """This item as a call that the client must run, if it is one."""
        kind, call_id = self.type or "", self.call_id or ""
        if kind == "function_call":
            return CallDraft(self.name or "", call_id, [as_text(load(self.arguments))])
        if kind == "custom_tool_call":
            return CallDraft(self.name or "", call_id, [self.input or ""], free_text=True)
        hosted = self.execution == "server" or (self.environment and self.environment.container_id)
        if kind in CLIENT_TOOLS and not hosted:
            arguments = load(self.action) or load(self.actions or self.operation or self.arguments)
            return CallDraft(CLIENT_TOOLS[kind], call_id, [as_text(arguments)])
        return None
