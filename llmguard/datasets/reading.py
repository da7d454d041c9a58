"""Cases from the files that people bring: plain ones, our exports, and those of other evaluation tools."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from llmguard.datasets import answers, promptfoo
from llmguard.datasets.cases import UNWEIGHTED, Case, Origin, Recording, answer_text
from llmguard.datasets.fields import ANSWER_FIELDS, ANSWER_NAMES, CASE_FIELDS
from llmguard.datasets.messages import as_turn, read_tool_call, read_tools
from llmguard.datasets.passages import read_context
from llmguard.datasets.questions import history_of, read_messages
from llmguard.datasets.rows import Row, RowError, quoted
from llmguard.datasets.source import read_rows
from llmguard.datasets.values import as_text, inner_text
from llmguard.exchange import Choice, Exchange, Stop
from llmguard.formats import FormatError, stop_of
from llmguard.text import digest

T = TypeVar("T")

_OWN_STOPS: dict[str, Stop] = {stop: stop for stop in get_args(Stop)}
NO_QUESTION = "there is no `question`; if it has another name, use --map question=COLUMN"


def read_answers(
    path: Path | str, mapping: Mapping[str, str] | None = None
) -> Iterator[tuple[int, Exchange | RowError]]:
    """For each row in order, its line, and the exchange to check or why the row is bad."""
    for row in read_rows(path, ANSWER_FIELDS, mapping, [("answer", "messages", "tool_calls", "first_turn")]):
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
            case = case_of(row)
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
    exchange = answered_case(row).to_exchange()
    if not exchange.choices:
        if not row.has("answer"):
            raise row.error("there is no `answer`")
        exchange.choices = [Choice()]
    with suppress(RowError):  # a log's own `probability` may be something else, and the checks do not need it
        exchange.probability = _probability(row)
    return exchange


def exported_exchange(row: Row) -> Exchange | None:
    """The exchange, if the row is one of `llmguard export`."""
    if {"format", "outcome", "choices"} <= row.record.keys():
        with suppress(msgspec.ValidationError):
            return msgspec.convert(row.record, Exchange)
    return None


def answered_case(row: Row) -> Case:
    history = history_of(row)
    case = Case(messages=read_messages(row, history), context=read_context(row, history), line=row.line)
    case.schema = schema if isinstance(schema := row.get("schema"), dict) else None
    case.wants_json = row.label("wants_json").lower() == "true"
    stored = exported_exchange(row)
    _read_answer(row, case, stored)
    case.tool_calls = tuple(map(read_tool_call, row.items("tool_calls"))) or case.tool_calls
    case.tools = read_tools(row.items("tools"))
    case.finish = row.label("finish") or case.finish or None
    if case.stop == "unknown":
        case.stop = _OWN_STOPS.get(row.label("stop")) or stop_of(case.finish)
    case.redactions = _typed(row, "redactions", dict[str, dict[str, Any]]) or {}
    case.unseen, case.tags = tuple(row.labels("unseen")) or case.unseen, tuple(row.labels("tags"))
    case.citations = tuple(map(as_text, row.items("citations"))) or case.citations
    case.app, case.model, case.path = row.label("app"), row.label("model") or case.model, row.label("path")
    case.latency, case.cost = amount(row, "latency"), amount(row, "cost")
    if stored:
        case.parameters, case.recording = stored.parameters, _recording(row, stored)
    return case


def _recording(row: Row, stored: Exchange) -> Recording:
    """With any edit that was made to the row's `answer` or `tool_calls` since the export."""
    first, *others = stored.choices or [Choice()]
    if (text := row.text("answer") or "") != first.text:
        first = replace(first, text=text, final_answer=None)
    calls = row.items("tool_calls")
    if row.has("tool_calls") and calls != msgspec.to_builtins(list(first.tool_calls)):
        first = replace(first, tool_calls=tuple(map(read_tool_call, calls)))
    return Recording([first, *others], stored.outcome, stored.detail, stored.format, stored.has_passages)


def _read_answer(row: Row, case: Case, stored: Exchange | None) -> None:
    case.answer = row.text("answer")
    response = _logged_response(row, structured=case.wants_json or case.schema is not None)
    if response is None and stored and stored.answer == case.answer:
        response = stored
    if response and response.choices:
        choice = response.choices[0]
        case.answer, case.tool_calls = answer_text(choice), choice.tool_calls
        case.finish, case.stop = choice.finish, choice.stop
        case.model, case.citations, case.unseen = response.model, response.citations, response.unseen
    last = case.messages[-1] if case.messages else None
    if last and last.role == "assistant" and (not row.has("answer") or case.answer == last.content):
        case.messages.pop()
        case.answer, case.tool_calls = last.content, last.tool_calls or case.tool_calls


def _logged_response(row: Row, *, structured: bool) -> Exchange | None:
    """None where the cell is the answer itself: text, or the JSON that the row says was asked for."""
    given = row.parsed("answer")
    if not isinstance(given, dict | list):
        return None
    try:
        # A model's own JSON can have any keys, so there only a whole response or message is unwrapped.
        if structured or row.holds_text("answer"):
            is_message = isinstance(given, dict) and "content" in (as_turn(given) or ())
            return answers.unwrap(given) if is_message else answers.read_response(given)
        if response := answers.unwrap(given):
            return response
    except FormatError as error:
        raise row.error(f"`answer` cannot be read: {error}") from None
    raise row.unknown_shape(
        "answer", "text or a model's response, and the row has no `schema` or `wants_json`"
    )


def amount(row: Row, field: str) -> float | None:
    """Logs spell these in many units. One that is not a plain number is unknown, and the row still counts."""
    try:
        return row.number(field)
    except RowError:
        return None


def case_of(row: Row) -> Case:
    case = answered_case(row)
    case.id, case.change_reason = row.label("id"), row.label("change_reason")
    case.export_hash = row.label("export_hash")
    case.category, case.difficulty = row.label("category"), row.label("difficulty").lower()
    case.criteria = _criteria(row)
    case.parameters = _typed(row, "parameters", dict[str, Any]) or {}
    case.variables = _variables(row)
    case.origin = _typed(row, "origin", Origin) if isinstance(row.get("origin"), dict) else None
    case.probability, case.conversation = _probability(row), _conversation_id(row)
    _read_reference(row, case)
    _read_retrieval(row, case)
    promptfoo.read_test(row, case)
    # In a file of answers alone, a blank is an empty answer. Beside a blank question, it is a stray note.
    unanswered = not (case.answer or case.tool_calls) if row.has("question") else case.answer is None
    if unanswered and not (case.messages or case.variables):
        raise row.error(NO_QUESTION)
    return case


def _conversation_id(row: Row) -> str:
    """Other tools' files keep the messages themselves under this name."""
    given = row.record.get("conversation")
    return given if isinstance(given, str) and "messages" in row.record else ""


def _probability(row: Row) -> float | None:
    probability = row.number("probability") if row.has("probability") else UNWEIGHTED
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
    elif isinstance(given, dict | list) and (message := _reference_message(row, given)):
        case.reference = message.answer or as_text(msgspec.to_builtins(message.tool_calls))
    elif isinstance(given, dict) and "inputs" in row.layout:
        case.reference = inner_text(given, ANSWER_NAMES)
    elif given is not None:
        case.reference = row.text("reference")


def _reference_message(row: Row, given: Any) -> Exchange | None:
    """LangSmith's `outputs` wrap the reference. Elsewhere, an object that is no message is expected JSON."""
    with suppress(FormatError):
        if "inputs" in row.layout or isinstance(given, list) or as_turn(given):
            found = answers.unwrap(given)
        else:
            found = answers.read_response(given)
        return found if found and (found.answer or found.tool_calls) else None
    return None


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
