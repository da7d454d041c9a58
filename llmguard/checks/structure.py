"""JSON answers and tool calls."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from pydantic import PlainValidator

from llmguard.checks.answer import Answer
from llmguard.checks.result import NO_TEXT_DUE, PASS, CheckResult, fail, skip
from llmguard.checks.schemas import Schema, UnusableSchema, schema_of
from llmguard.exchange import Exchange, ToolCall
from llmguard.formats.parts import MEDIA

_NOT_ASKED = skip("the request did not ask for JSON")
_NO_CALLS = skip("the answer calls no tool")


def _configured_schema(value: Any) -> Schema:
    if isinstance(value, dict):
        return Schema(value)
    try:
        return Schema(msgspec.yaml.decode(Path(str(value)).read_bytes()))
    except OSError as error:
        raise ValueError(f"cannot read {value}: {error.strerror}") from None
    except msgspec.DecodeError:
        raise ValueError(f"{value} is neither JSON nor YAML") from None


def json(
    answer: Answer,
    schema: Annotated[Schema | None, PlainValidator(_configured_schema)] = None,
    always: bool = False,
) -> CheckResult:
    exchange, choice = answer.exchange, answer.choice
    if not (exchange.wants_json or exchange.schema is not None or schema or always):
        return _NOT_ASKED
    if choice.tool_calls or answer.textless:
        return NO_TEXT_DUE
    if choice.refusal and not answer.text:
        return skip("the provider refused in place of an answer")
    try:
        value = msgspec.json.decode(answer.text)
    except RecursionError:
        return fail("the JSON is nested too deeply to read")
    except ValueError as error:
        if answer.text.lstrip().startswith("```"):
            return fail("the JSON is wrapped in a Markdown code block")
        cut_off = choice.stop in ("length", "filtered") or exchange.outcome == "broken"
        return fail("the JSON was cut off" if cut_off else f"not valid JSON: {_without_preamble(error)}")
    try:
        problem = schema and schema.problem(value)
        if not problem and exchange.schema is not None:
            problem = schema_of(exchange.schema).problem(value)
    except UnusableSchema as error:
        return skip(f"the JSON is valid, but the schema is {error}")
    return fail(f"the JSON does not fit the schema: {problem}") if problem else PASS


def _without_preamble(error: ValueError) -> str:
    return str(error).removeprefix("JSON is malformed: ").lower()


def tool_calls(answer: Answer) -> CheckResult:
    exchange, calls = answer.exchange, answer.choice.tool_calls
    if not calls:
        return fail("the request required a tool call, and got none") if _call_is_due(answer) else _NO_CALLS
    verdict = PASS
    for number, call in enumerate(calls, 1):
        result = _one_call(exchange, call)
        if result.passed is False:
            return fail(f"tool call {number} ({call.name[:64]}): {result.reason}")
        if result.passed is None:
            verdict = result
    return verdict


def _call_is_due(answer: Answer) -> bool:
    exchange = answer.exchange
    if not exchange.tools or exchange.unseen or answer.choice.refusal:
        return False
    wanted = exchange.parameters.get("tool_choice")
    return wanted == "required" or (isinstance(wanted, dict) and wanted.get("type") == "function")


def _one_call(exchange: Exchange, call: ToolCall) -> CheckResult:
    # Some servers send no arguments at all for a tool that needs none.
    arguments = {} if call.arguments == "" else call.arguments
    if call.malformed and arguments != {}:
        return fail("the arguments are not valid JSON")
    for tool in exchange.tools:
        if tool.name == call.name:
            break
    else:
        # A row of a log has no wire format, and often leaves the tools out.
        if not MEDIA.issuperset(exchange.unseen) or not (exchange.tools or exchange.format):
            return skip("the tools that were offered are not all in the request")
        return fail("no such tool was offered")
    try:
        problem = tool.parameters is not None and schema_of(tool.parameters).problem(arguments)
    except UnusableSchema as error:
        return skip(f"a tool's schema is {error}")
    return fail(f"the arguments do not fit the schema: {problem}") if problem else PASS
