"""Cases from the files that people bring: plain ones, our exports, and those of other evaluation tools."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from llmguard import formats
from llmguard.datasets.cases import Case, Origin
from llmguard.datasets.columns import Fields, plain
from llmguard.datasets.rows import Row, RowError, as_text, quoted, read_rows
from llmguard.exchange import Exchange, Message, Stop, Tool, ToolCall

T = TypeVar("T")

_QUESTION = ("question", "query", "user_input", "input")
_ANSWER = ("answer", "response", "actual_output", "output", "completion")

# What the checks look at. A field comes before those that stand in for it.
ANSWER_FIELDS: Fields = {
    "answer": _ANSWER,
    "messages": ("conversation", "inputs.messages", "input.messages"),
    "question": (*_QUESTION, *(f"inputs.{name}" for name in _QUESTION)),
    "inputs": ("vars",),
    "prompt": (),
    "system": ("system_prompt",),
    "retrieval_context": ("retrieved_contexts", "retrieved_context"),
    "context": ("contexts", "inputs.context", "input.context", "vars.context"),
    "tool_calls": ("tools_called",),
    "finish": ("finish_reason", "stop_reason"),
    **dict.fromkeys(("tools", "schema", "wants_json", "stop", "unseen", "citations"), ()),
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
    **dict.fromkeys(("relevance", "variables", "parameters", "origin", "change_reason"), ()),
}

_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("complete", "stop", "endturn", "toolcalls", "tooluse"), "complete"),
    **dict.fromkeys(("length", "maxtokens", "maxoutputtokens"), "length"),
    **dict.fromkeys(("filtered", "contentfilter", "safety"), "filtered"),
    **dict.fromkeys(("refused", "refusal"), "refused"),
}
_PASSAGE_KEYS = ("text", "content", "page_content")


def read_answers(path: Path | str, mapping: Mapping[str, str] | None = None) -> Iterator[Exchange | RowError]:
    """For each row in order, the exchange to check or why the row is bad."""
    for row in read_rows(path, ANSWER_FIELDS, mapping, [("answer", "messages", "tool_calls")]):
        try:
            case = _answered(row)
            if case.answer is None and not case.tool_calls:
                if not row.has("answer"):
                    raise row.error("there is no `answer`")
                case.answer = ""
            yield case.to_exchange()
        except RowError as error:
            yield error


def read_cases(path: Path | str, mapping: Mapping[str, str] | None = None) -> Iterator[Case | RowError]:
    """For each row in order, its case or why the row is bad. No two cases have the same id."""
    required = [("question", "messages", "inputs", "prompt", "answer", "variables", "reference")]
    lines: dict[str, int] = {}
    repeats = Counter[str]()
    for row in read_rows(path, CASE_FIELDS, mapping, required):
        try:
            case = _case(row)
            if not case.id:
                digest = _digest(case)
                repeats[digest] += 1
                case.id = digest if repeats[digest] == 1 else f"{digest}-{repeats[digest]}"
            if case.id in lines:
                raise row.error(f"the id {quoted(case.id)} is already on line {lines[case.id]}")
            lines[case.id] = row.line
            yield case
        except RowError as error:
            yield error


def _digest(case: Case) -> str:
    """Leaves out the context, which a retriever changes between two runs of the same case."""
    asked = [[message.role, message.content] for message in case.messages if message.role != "system"]
    return hashlib.sha256(msgspec.json.encode([asked, case.variables], order="sorted")).hexdigest()[:12]


def _answered(row: Row) -> Case:
    case = Case(messages=_messages(row), answer=row.text("answer"), line=row.line)
    if case.messages and case.messages[-1].role == "assistant":
        last = case.messages[-1]
        if not row.has("answer") or case.answer == last.content:
            case.messages.pop()
            case.answer, case.tool_calls = last.content, last.tool_calls
    passages = row.items("retrieval_context") or row.items("context")
    case.context = tuple(_inner_text(passage, _PASSAGE_KEYS) for passage in passages if passage is not None)
    case.tool_calls = tuple(map(_tool_call, row.items("tool_calls"))) or case.tool_calls
    case.tools = _tools(row)
    case.schema = schema if isinstance(schema := row.get("schema"), dict) else None
    case.wants_json = row.label("wants_json").lower() == "true"
    case.finish = row.label("finish") or None
    case.stop = _STOPS.get(row.label("stop")) or _STOPS.get(plain(case.finish or ""), "unknown")
    case.unseen, case.tags = tuple(row.labels("unseen")), tuple(row.labels("tags"))
    case.citations = tuple(map(as_text, row.items("citations")))
    case.app, case.model, case.path = row.label("app"), row.label("model"), row.label("path")
    case.latency, case.cost = _amount(row, "latency"), _amount(row, "cost")
    return case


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
    _read_reference(row, case)
    _read_retrieval(row, case)
    if not case.messages and not case.variables and case.answer is None:
        raise row.error("there is no `question`")
    return case


def _typed(row: Row, field: str, kind: type[T]) -> T | None:
    try:
        return None if (value := row.get(field)) is None else msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise row.error(f"`{field}` is not valid: {error}") from None


def _messages(row: Row) -> list[Message]:
    given = row.get("messages")
    if given is not None and not (isinstance(given, list) and _is_chat(given)):
        raise row.error("`messages` must be a list of objects that each have a `role`")
    field = next((name for name in ("question", "inputs", "prompt") if row.get(name) is not None), "question")
    asked = row.get(field)
    if given is not None:
        messages = _chat(row, given)
    elif isinstance(asked, list) and _is_chat(asked):
        messages = _chat(row, asked)
    elif isinstance(asked, dict) and not (row.source.separator and field != "inputs" and not _named(asked)):
        messages = [Message("user", _inner_text(asked, _QUESTION))]
    else:
        messages = [] if asked is None else [Message("user", row.text(field) or "")]
    if (system := row.text("system")) and not any(message.role == "system" for message in messages):
        messages.insert(0, Message("system", system))
    return messages


def _named(value: dict[str, Any]) -> bool:
    return any(key.lower() in _QUESTION for key in value)


def _is_chat(items: list[Any]) -> bool:
    return all(isinstance(item, dict) and "role" in map(plain, item) for item in items)


def _chat(row: Row, turns: list[dict[str, Any]]) -> list[Message]:
    turns = [{key.strip().lower(): value for key, value in turn.items()} for turn in turns]
    try:
        return [_turn(turn | {"role": str(turn["role"]).lower()}) for turn in turns]
    except (formats.FormatError, KeyError, IndexError) as error:
        raise row.error(f"`messages` cannot be read: {error}") from None


def _turn(turn: dict[str, Any]) -> Message:
    """A message as we write it, or else as OpenAI's chat API takes it."""
    try:
        message = msgspec.convert(turn, Message)
    except msgspec.ValidationError:
        return formats.read_messages([turn])[0]
    message.content = as_text(message.content)
    return message


def _tools(row: Row) -> tuple[Tool, ...]:
    offered = [tool for tool in row.items("tools") if isinstance(tool, dict)]
    try:
        return msgspec.convert(offered, tuple[Tool, ...])
    except msgspec.ValidationError:
        try:
            return tuple(formats.read_tools(offered))
        except formats.FormatError as error:
            raise row.error(f"`tools` cannot be read: {error}") from None


def _tool_call(given: Any) -> ToolCall:
    call = given if isinstance(given, dict) else {"name": given}
    inner = call["function"] if isinstance(call.get("function"), dict) else call
    keys = ("arguments", "args", "input", "input_parameters", "inputParameters")
    arguments = next((inner[key] for key in keys if key in inner), {})
    malformed = call.get("malformed") is True
    if isinstance(arguments, str) and inner is not call:
        try:
            arguments = json.loads(arguments or "{}")
        except (ValueError, RecursionError):
            malformed = True
    return ToolCall(as_text(inner.get("name", "")), arguments, as_text(call.get("id") or ""), malformed)


def _inner_text(value: Any, names: tuple[str, ...]) -> str:
    """The text that a mapping wraps, under a usual name or as its only value; else the whole as JSON."""
    if isinstance(value, dict):
        inner = [text for key, text in value.items() if key.lower() in names or len(value) == 1]
        if len(inner) == 1 and isinstance(inner[0], str):
            return as_text(inner[0])
    return as_text(value)


def _variables(row: Row) -> dict[str, str]:
    given = row.get("variables") or row.get("inputs")
    if any(column.startswith("__expected") for column in row.record):  # promptfoo: the rest are variables
        given = {name: cell for name, cell in row.record.items() if name.strip() and name[:2] != "__"}
    return {as_text(name): as_text(value) for name, value in given.items()} if isinstance(given, dict) else {}


def _criteria(row: Row) -> tuple[str, ...]:
    given = row.get("criteria")
    # Names come with commas between them; a requirement in words may hold commas of its own.
    if isinstance(given, str) and all(" " not in name for name in row.labels("criteria")):
        return tuple(row.labels("criteria"))
    return tuple(as_text(item).strip() for item in row.items("criteria"))


def _read_reference(row: Row, case: Case) -> None:
    given = row.get("reference")
    if any(column.startswith("__expected") for column in row.record):
        _read_assertions(row, case)
    elif isinstance(given, list) and all(isinstance(item, str) for item in given):
        case.reference = "\nor\n".join(map(as_text, given)) or None
    elif isinstance(given, dict) and "inputs" in row.layout:
        case.reference = _inner_text(given, _ANSWER)
    elif given is not None:
        case.reference = row.text("reference")


def _read_assertions(row: Row, case: Case) -> None:
    """promptfoo's `__expected` columns. Those that hold code are left alone."""
    for column, cell in row.record.items():
        if column.startswith("__expected") and (text := as_text(cell or "").strip()):
            kind, colon, rest = text.partition(":")
            kind = kind.partition("(")[0]
            if kind in ("llm-rubric", "grade", "g-eval", "model-graded-closedqa"):
                case.criteria += (rest.strip(),)
            elif kind in ("equals", "similar", "factuality"):
                case.reference = rest.strip()
            elif not (kind.islower() and " " not in kind and (colon or "-" in kind)):
                case.reference = text
    if not case.messages and (asked := {k: v for k, v in case.variables.items() if plain(k) != "context"}):
        case.messages = [Message("user", _inner_text(asked, ()))]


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
