"""Whether the answer calls tools as the request allows and requires."""

from llmguard.checks.answer import Answer
from llmguard.checks.calls_in_text import call_in_text
from llmguard.checks.result import PASS, CheckResult, fail, skip
from llmguard.checks.schemas import UnusableSchema, schema_of
from llmguard.exchange import TOOLSET, Exchange, Tool, ToolCall
from llmguard.formats.parts import MEDIA
from llmguard.formats.stops import TOOL_CALL_REASONS
from llmguard.formats.tool_choice import ToolChoice

_NO_CALLS = skip("the answer calls no tool")


def tool_calls(answer: Answer) -> CheckResult:
    exchange, choice = answer.exchange, answer.choice
    if choice.stop == "invalid_tool_call":
        return fail(f"the provider rejected the model's tool call ({choice.finish or choice.stop})")
    if choice.stop == "invalid_schema" and (
        choice.tool_calls or (exchange.tools and not exchange.wants_json)
    ):
        return fail("the provider could not hold the tool call to its schema")
    if not choice.tool_calls:
        return _without_calls(answer)
    limits = ToolChoice.parse(exchange.parameters.get("tool_choice"))
    if limits.mode == "none":
        return fail("the request allowed no tool call")
    if len(choice.tool_calls) > 1 and exchange.parameters.get("parallel_tool_calls") is False:
        return fail(f"the request allowed one tool call at a time, and got {len(choice.tool_calls):,}")
    outcome = PASS
    for number, call in enumerate(choice.tool_calls, 1):
        result = _check_call(exchange, call, limits)
        if result.passed is False:
            return fail(f"tool call {number} ({call.name[:64]}): {result.reason}")
        if result.passed is None:
            outcome = result
    return outcome


def _without_calls(answer: Answer) -> CheckResult:
    exchange, choice = answer.exchange, answer.choice
    # A tool that the provider ran is a call too, though the client never sees it as one.
    may_have_called = "server_tool" in exchange.unseen or choice.attachments or exchange.detail == "pending"
    if choice.finish in TOOL_CALL_REASONS and not may_have_called:
        return fail(f"the finish reason is {choice.finish}, but there is no call")
    if not exchange.tools:
        return _NO_CALLS
    if (position := call_in_text(answer)) is not None:
        return fail(f"a tool call arrived as text at character {position:,}, so the client cannot run it")
    is_required = ToolChoice.parse(exchange.parameters.get("tool_choice")).mode == "required"
    if is_required and not (may_have_called or choice.stop == "refused"):
        return fail("the request required a tool call, and got none")
    return _NO_CALLS


def _check_call(exchange: Exchange, call: ToolCall, limits: ToolChoice) -> CheckResult:
    # Some servers send no arguments at all for a tool that needs none.
    arguments = {} if call.arguments == "" else call.arguments
    if call.malformed and arguments != {}:
        return fail("the arguments are not valid JSON")
    if limits.names and call.name not in limits.names and call.namespace not in limits.names:
        return fail(f"`tool_choice` allowed only {', '.join(limits.names)[:200]}")
    tool = _called_tool(exchange.tools, call)
    if tool is None:
        # A row of a log has no wire format, and often leaves the tools out.
        if not MEDIA.issuperset(exchange.unseen) or not (exchange.tools or exchange.format):
            return skip("the tools that were offered are not all in the request")
        return fail("no such tool was offered")
    if call.name in tool.disabled:
        return fail("the request turned this tool off")
    try:
        problem = tool.parameters is not None and schema_of(tool.parameters).problem(arguments)
    except UnusableSchema as error:
        return skip(f"a tool's schema is {error}")
    return fail(f"the arguments do not fit the schema: {problem}") if problem else PASS


def _called_tool(tools: tuple[Tool, ...], call: ToolCall) -> Tool | None:
    """The latest definition holds. A namespace that only one side gives is no mismatch."""
    in_toolset = by_name = None
    for tool in reversed(tools):
        if tool.name == call.name:
            if tool.namespace == call.namespace:
                return tool
            if not (tool.namespace and call.namespace):
                by_name = tool
        elif tool.name == TOOLSET and tool.namespace == call.namespace:
            in_toolset = tool
    return (in_toolset or by_name) if call.namespace else (by_name or in_toolset)
