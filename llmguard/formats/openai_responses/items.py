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
    "video_read_call": "video_read",
    "video_metadata_call": "video_read",
}
# Items that tell the model nothing that an answer could cite. Any other is the work of a server's tool.
BOOKKEEPING = frozenset(
    {
        *("reasoning", "reasoning_deadline", "current_time_reminder", "configuration_update"),
        *("compaction", "compaction_trigger", "additional_tools", "tool_search_call", "tool_search_output"),
        *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response"),
    }
)


class Annotation(Wire):
    url: str | None = None


class Part(chat.Part):
    annotations: list[Annotation] | None = None


class Environment(Wire):
    container_id: str | None = None


class Text(Wire):
    format: Raw = ABSENT


class Item(Wire):
    type: str | None = None
    role: str | None = None
    content: str | list[Part] | None = None
    summary: list[Part] | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    phase: str | None = None
    arguments: Raw = ABSENT
    input: str | None = None
    action: Raw = ABSENT
    actions: Raw = ABSENT
    operation: Raw = ABSENT
    output: Raw = ABSENT
    tools: Raw = ABSENT
    text: Text | str | None = None  # of a configuration update
    execution: str | None = None
    environment: Environment | None = None

    def client_call(self) -> CallDraft | None:
        """This item as a call that the client must run, if it is one."""
        kind, call_id, namespace = self.type or "", self.call_id or "", self.namespace or ""
        if kind == "function_call":
            return CallDraft(self.name or "", call_id, [as_text(load(self.arguments))], namespace=namespace)
        if kind == "custom_tool_call":
            return CallDraft(
                self.name or "", call_id, [self.input or ""], free_text=True, namespace=namespace
            )
        hosted = self.execution == "server" or (self.environment and self.environment.container_id)
        if kind in CLIENT_TOOLS and not hosted:
            arguments = load(self.action) or load(self.actions or self.operation or self.arguments)
            return CallDraft(CLIENT_TOOLS[kind], call_id, [as_text(arguments or {})])
        return None
