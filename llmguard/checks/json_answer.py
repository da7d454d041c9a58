"""Whether the answer has the form that the request set for it: JSON, and usually a schema."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from pydantic import PlainValidator

from llmguard.checks.answer import Answer
from llmguard.checks.result import NO_TEXT_DUE, PASS, CheckResult, fail, skip
from llmguard.checks.schemas import Schema, UnusableSchema, schema_of
from llmguard.exchange import CUT_REQUEST, CUT_SHORT

_NOT_ASKED = skip("the request did not ask for JSON")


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
    is_asked = exchange.wants_json or exchange.schema is not None or schema or always
    if choice.stop == "invalid_schema" and (is_asked or not choice.tool_calls):
        return fail("the provider could not hold the answer to its schema")
    constraint = exchange.parameters.get("structured_outputs")
    if not (is_asked or isinstance(constraint, dict)):
        return _NOT_ASKED
    if choice.tool_calls or answer.textless or exchange.detail == "pending":
        return NO_TEXT_DUE
    if choice.refusal and not answer.text:
        return skip("the provider refused in place of an answer")
    text = choice.final
    if constraint and not is_asked:
        return _constrained_text(text, constraint)
    try:
        value = msgspec.json.decode(text)
    except RecursionError:
        return fail("the JSON is nested too deeply to read")
    except ValueError as error:
        if text.lstrip().startswith("```"):
            return fail("the JSON is wrapped in a Markdown code block")
        cut_off = choice.stop in CUT_SHORT or exchange.outcome == "broken"
        return fail("the JSON was cut off" if cut_off else f"not valid JSON: {_without_preamble(error)}")
    try:
        problem = schema and schema.problem(value)
        if not problem and exchange.schema is not None:
            problem = schema_of(exchange.schema).problem(value)
    except UnusableSchema as error:
        return skip(f"the JSON is valid, but the schema is {error}")
    if problem:
        return fail(f"the JSON does not fit the schema: {problem}")
    if exchange.schema is None and CUT_REQUEST in exchange.unseen:
        return skip("the JSON is valid, but any schema was cut from the stored request")
    return PASS


def _without_preamble(error: ValueError) -> str:
    return str(error).removeprefix("JSON is malformed: ").lower()


def _constrained_text(text: str, constraint: dict[str, Any]) -> CheckResult:
    """vLLM can hold plain text to a list of choices, or to a pattern."""
    if isinstance(choices := constraint.get("choice"), list):
        return (
            PASS
            if text in choices or text.strip() in choices
            else fail("the answer is none of the request's choices")
        )
    try:
        pattern = schema_of({"pattern": f"^(?:{constraint.get('regex')})$"})
        return fail("the answer does not match the request's pattern") if pattern.problem(text) else PASS
    except UnusableSchema:
        return skip("the request's pattern cannot be checked")
