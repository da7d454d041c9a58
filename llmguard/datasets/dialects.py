"""Cases from the files that people bring: plain ones, our exports, and those of other evaluation tools."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from llmguard.datasets import chat, promptfoo
from llmguard.datasets.cases import Case, Origin
from llmguard.datasets.columns import Fields
from llmguard.datasets.rows import Row, RowError, as_text, quoted
from llmguard.datasets.source import read_rows
from llmguard.exchange import Choice, Exchange, Stop
from llmguard.formats.reader import STOPS
from llmguard.text import digest

T = TypeVar("T")

_ANSWER = ("answer", "response", "actual_output", "output", "completion")

# What the checks look at.
ANSWER_FIELDS: Fields = {
    "answer": _ANSWER,
    "messages": ("conversation", "inputs.messages", "input.messages"),
    "question": (*chat.QUESTION_NAMES, *(f"inputs.{name}" for name in chat.QUESTION_NAMES)),
    "inputs": ("vars",),
    "prompt": (),
    "system": ("system_prompt",),
    "retrieval_context": ("retrieved_contexts", "retrieved_context"),
    "context": ("contexts", "inputs.context", "input.context", "vars.context"),
    "tool_calls": ("tools_called",),
    "stop": ("choices.0.stop",),
    "finish": ("finish_reason", "stop_reason"),
    **dict.fromkeys(("tools", "schema", "wants_json", "unseen", "citations"), ()),
    **dict.fromkeys(("app", "model", "path", "tags", "latency", "cost"), ()),
}
CASE_FIELDS: Fields = {
    **ANSWER_FIELDS,
    "id": ("case_id", "example_id", "query_id", "qid"),
    "reference": (
        *("reference_answer", "ground_truth", "ground_truths", "expected_output", "expected_answer"),
        *("expected", "ideal", "outputs", *(f"outputs.{name}" for name in _ANSWER)),
    ),
    "category": ("metadata.category",),
    "difficulty": ("metadata.difficulty",),
    "criteria": ("criterion",),
    "relevant_doc_ids": ("relevant_ids", "reference_context_ids"),
    "retrieved_doc_ids": ("retrieved_ids", "retrieved_context_ids"),
    **dict.fromkeys(("relevance", "variables", "parameters", "origin", "change_reason", "probability"), ()),
}

_OWN_STOPS: dict[str, Stop] = {stop: stop for stop in get_args(Stop)}
_PASSAGE_KEYS = ("text", "content", "page_content")


def read_answers(
    path: Path | str, mapping: Mapping[str, str] | None = None
) -> Iterator[tuple[int, Exchange | RowError]]:
    """For each row in order, its line, and the exchange to check or why the row is bad."""
    for row in read_rows(path, ANSWER_FIELDS, mapping, [("answer", "messages", "tool_calls")]):
        try:
            yield row.line, _exchange(row)
        except RowError as error:
            yield row.line, error


def read_cases(path: Path | str, mapping: Mapping[str, str] | None = None) -> Iterator[Case | RowError]:
    """For each row in order, its case or why the row is bad. No two cases have the same id."""
    required = [("question", "messages", "inputs", "prompt", "answer", "variables", "reference")]
    lines: dict[str, int] = {}
    repeats = Counter[str]()
    for row in read_rows(path, CASE_FIELDS, mapping, required):
        try:
            case = _case(row)
            if not case.id:
                name = _own_id(case)
                repeats[name] += 1
                case.id = name if repeats[name] == 1 else f"{name}-{repeats[name]}"
            if case.id in lines:
                raise row.error(f"the id {quoted(case.id)} is already on line {lines[case.id]}")
            lines[case.id] = row.line
            yield case
        except RowError as error:
            yield error


def _own_id(case: Case) -> str:
    """Leaves out the context, which a retriever changes between two runs of the same case."""
    asked = [[message.role, message.content] for message in case.messages if message.role != "system"]
    return digest(asked, {key: text for key, text in case.variables.items() if key.lower() != "context"})[:12]


def _exchange(row: Row) -> Exchange:
    exchange = _answered(row).to_exchange()
    if not exchange.choices:
        if not row.has("answer"):
            raise row.error("there is no `answer`")
        exchange.choices = [Choice()]
    if {"format", "outcome", "choices"} <= row.record.keys():
        # Our own export, which says more than a case holds: checks then give what they gave live.
        with suppress(msgspec.ValidationError):
            stored = msgspec.convert(row.record, Exchange)
            firsts = [replace(choice, text=exchange.answer) for choice in stored.choices[:1]]
            exchange.choices = firsts + stored.choices[1:]
            exchange.outcome, exchange.detail = stored.outcome, stored.detail
    return exchange


def _answered(row: Row) -> Case:
    case = Case(messages=chat.messages(row), answer=row.text("answer"), line=row.line)
    if not row.source.separator and isinstance(reply := row.get("answer"), dict):
        chat.unwrap_reply(row, reply, case)
    elif case.messages and case.messages[-1].role == "assistant":
        last = case.messages[-1]
        if not row.has("answer") or case.answer == last.content:
            case.messages.pop()
            case.answer, case.tool_calls = last.content, last.tool_calls
    passages = row.items("retrieval_context") or row.items("context")
    case.context = tuple(_passage(passage) for passage in passages if passage is not None)
    case.tool_calls = tuple(map(chat.tool_call, row.items("tool_calls"))) or case.tool_calls
    case.tools = chat.tools(row)
    case.schema = schema if isinstance(schema := row.get("schema"), dict) else None
    case.wants_json = row.label("wants_json").lower() == "true"
    case.finish = row.label("finish") or case.finish or None
    case.stop = _OWN_STOPS.get(row.label("stop")) or STOPS.get(case.finish, "unknown")
    case.unseen, case.tags = tuple(row.labels("unseen")), tuple(row.labels("tags"))
    case.citations = tuple(map(as_text, row.items("citations")))
    case.app, case.model, case.path = row.label("app"), row.label("model"), row.label("path")
    case.latency, case.cost = _amount(row, "latency"), _amount(row, "cost")
    return case


def _passage(given: Any) -> str:
    """A document's text, then its other fields, which can be the source of a link or a number."""
    if isinstance(given, dict) and (key := next((key for key in _PASSAGE_KEYS if key in given), None)):
        rest = {name: value for name, value in given.items() if name != key and value}
        return as_text(given[key]) + (f"\n{as_text(rest)}" if rest else "")
    return as_text(given)


def _amount(row: Row, field: str) -> float | None:
    """Logs spell these in many units. One that is not a plain number is unknown, and the row still counts."""
    try:
        return row.number(field)
    except RowError:
        return None


def _case(row: Row) -> Case:
    case = _answered(row)
    case.id, case.change_reason = row.label("id"), row.label("change_reason")
    case.category, case.difficulty = row.label("category"), row.label("difficulty").lower()
    case.criteria = _criteria(row)
    case.parameters = _typed(row, "parameters", dict[str, Any]) or {}
    case.variables = _variables(row)
    case.origin = _typed(row, "origin", Origin) if isinstance(row.get("origin"), dict) else None
    case.probability = _probability(row)
    _read_reference(row, case)
    _read_retrieval(row, case)
    promptfoo.read_test(row, case)
    if not case.messages and not case.variables and case.answer is None:
        raise row.error("there is no `question`; if it has another name, use --map question=COLUMN")
    return case


def _probability(row: Row) -> float | None:
    probability = row.number("probability") if row.has("probability") else 1.0
    if probability is not None and not 0 <= probability <= 1:
        raise row.error(
            f"`probability` is the row's chance of being sampled, so it cannot be {probability:g}"
        )
    return probability or None


def _typed(row: Row, field: str, kind: type[T]) -> T | None:
    try:
        return None if (value := row.get(field)) is None else msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise row.error(f"`{field}` is not valid: {error}") from None


def _variables(row: Row) -> dict[str, str]:
    given = row.get("variables") or row.get("inputs")
    return {name: as_text(value) for name, value in given.items()} if isinstance(given, dict) else {}


def _criteria(row: Row) -> tuple[str, ...]:
    given = row.get("criteria")
    # Names come with commas between them; a requirement in words may hold commas of its own.
    if isinstance(given, str) and all(" " not in name for name in row.labels("criteria")):
        return tuple(row.labels("criteria"))
    return tuple(as_text(item).strip() for item in row.items("criteria"))


def _read_reference(row: Row, case: Case) -> None:
    given = row.get("reference")
    if isinstance(given, list) and all(isinstance(item, str) for item in given):
        case.reference = "\nor\n".join(map(as_text, given)) or None
    elif isinstance(given, dict) and "inputs" in row.layout:
        case.reference = chat.inner_text(given, _ANSWER)
    elif given is not None:
        case.reference = row.text("reference")


def _read_retrieval(row: Row, case: Case) -> None:
    relevant = row.get("relevant_doc_ids")
    graded = "relevant_doc_ids" if isinstance(relevant, dict) else "relevance"
    if isinstance(row.get(graded), dict):
        case.relevance = _typed(row, graded, dict[str, float]) or {}
    if isinstance(relevant, dict):
        case.relevant_doc_ids = tuple(name for name, grade in case.relevance.items() if grade > 0)
    else:
        case.relevant_doc_ids = tuple(row.labels("relevant_doc_ids"))
    if row.text("retrieved_doc_ids") is not None:
        case.retrieved_doc_ids = tuple(row.labels("retrieved_doc_ids"))
