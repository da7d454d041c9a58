"""Tool calls paired with their results, and whether a result reports an error."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from llmguard.exchange import Message, ToolCall

SIGNAL_PREFIX = "tool:"  # of the name under which a tool's errors are watched
LONGEST_ERROR = 500  # characters of an error that are returned
_OPENING = 200  # text announces an error within this many characters
_LONGEST_PARSED = 4_000
_MOST_FIELDS = 100
_DEEPEST = 3

# An error says so as it opens. A document about errors ("Error handling in Go") does not open like this.
_ANNOUNCED = re.compile(
    r"""[\W_]{0,4}(?:
        (?:[\w.]+[ ]){0,3}?[\w.]*(?<!no[ ])(?<!standard[ ])(?:error|exception|failure)
            (?:[ ]code)?[ ]?\d*[ ]?(?:[:(\]>!]|-[ ]|\.?$)(?![ ]*(?:none|null|false|0)\b)
      | (?:an?[ ])?(?:\w+[ ])?(?:error|exception)[ ](?:occurred|while|when|during|in[ ]tool)\b
      | error[ ](?!handling|logging|reporting|tracking|monitoring)\w+ing\b
      | (?:[\w'"`.-]+[ ]){0,4}?
            (?<!\b0[ ])(?:failed|timed[ ]out|denied|refused|declined|unavailable|not[ ]found)
            (?:[ ]?[:.!(,]|$|[ ](?:with|after|because|due)\b)
      | (?:failed|unable)[ ]to\b | could[ ]?n[o']t\b | cannot\b | invalid\b | unauthori[sz]ed\b | timeout\b
      | traceback[ ]\(most | fatal: | rate[ ]limit(?:ed|[ ]exceeded|[ ]reached)
      | (?:http(?:/[\d.]+)?|status(?:[ ]code)?):?[ ][45]\d\d\b
      | [45]\d\d:?[ ](?:bad|unauth|forbidden|not[ ]|too[ ]many|internal|service[ ]un|gateway|conflict)
      | exit[ ](?:code|status):?[ ][1-9]
      | (?:erreur|fehler|erro|errore|ошибка|エラー|오류|\w{0,8}(?:错误|失败))[ ]?[:：]
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_NOTHING: tuple[object, ...] = (None, False, "", "none", "null", "ok", "success", "0", [], {})
_FAILED = ("error", "failed", "failure", "fail", "timeout")
# What frameworks wrap a tool's own output in.
_WRAPPERS = frozenset({"result", "output", "content", "response", "text", "type", "annotations", "meta"})
_MAY_HOLD_ERROR = re.compile(r"[eE]rr|ERR|[eE]xception|False|[fF]ail|FAIL|timeout|[cC]ode'|'status': [45]")
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class ToolUse(NamedTuple):
    call: ToolCall
    result: Message | None  # None if the history has none


class Step(NamedTuple):
    """One turn of the assistant's, with what was said to it before and what its tools returned."""

    number: int
    start: int  # the place of its first turn in the transcript
    prompts: list[Message]
    turns: Sequence[Message]  # more than one where a format sends the parts of an answer apart
    uses: list[ToolUse]


def error_in(result: Message) -> str | None:
    """The start of a tool's result if it reports an error, and otherwise None."""
    text = result.content
    if result.is_error or _reports_error(text, _DEEPEST):
        return text[:LONGEST_ERROR].strip() or "error"
    return None


def paired(calls: Sequence[ToolCall], results: Sequence[Message]) -> list[ToolUse]:
    """One turn's calls with their results: by id, and in order where ids are missing or repeated."""
    by_id = {result.tool_call_id: result for result in results}
    if len(by_id) == len(results) and any(call.id in by_id for call in calls):
        return [ToolUse(call, by_id.pop(call.id, None)) for call in calls]
    remaining = iter(results)
    return [ToolUse(call, next(remaining, None)) for call in calls]


def steps_backwards(messages: Sequence[Message]) -> Iterator[list[ToolUse]]:
    """The tool uses of each of the assistant's turns, the latest first. A reply in words gives an empty list.

    Ids are matched within a turn only, because servers use them again.
    """
    return (uses for _, _, uses in _turns_backwards(messages))


def steps_of(messages: Sequence[Message]) -> list[Step]:
    """A transcript as steps, numbered alike for the judge and for people. The last may have only prompts."""
    steps: list[Step] = []
    unanswered: dict[str, tuple[list[ToolUse], int]] = {}
    done, end_of_all = 0, len(messages)
    for start, end, uses in [*reversed(list(_turns_backwards(messages))), (end_of_all, end_of_all, [])]:
        shown = {id(result) for _, result in steps[-1].uses} if steps else set()
        prompts = []
        for message in messages[done:start]:
            if message.role == "tool" and id(message) in shown:
                continue
            # The result of a call to a sub-agent comes after that agent's own steps.
            if message.role == "tool" and message.tool_call_id in unanswered:
                earlier, place = unanswered.pop(message.tool_call_id)
                earlier[place] = ToolUse(earlier[place].call, message)
            else:
                prompts.append(message)
        if prompts or start < end:
            steps.append(Step(len(steps) + 1, start, prompts, messages[start:end], uses))
        unanswered |= {use.call.id: (uses, place) for place, use in enumerate(uses) if use.result is None}
        done = end
    return steps


def _turns_backwards(messages: Sequence[Message]) -> Iterator[tuple[int, int, list[ToolUse]]]:
    """Where each run of the assistant's messages starts and ends, and its tool uses."""
    end = len(messages)
    while end:
        results = []
        while end and messages[end - 1].role != "assistant":
            end -= 1
            if messages[end].role == "tool":
                results.append(messages[end])
        start = end
        while start and messages[start - 1].role == "assistant":
            start -= 1
        if start < end:
            calls = [call for turn in messages[start:end] for call in turn.tool_calls]
            yield start, end, paired(calls, results[::-1])
        end = start


def _reports_error(value: Any, depth: int) -> bool:
    if not depth:
        return False
    if isinstance(value, str):
        opening = value[:_OPENING].lstrip()
        if opening.startswith(("{", "[", '"')) and (parsed := _parse(value)) is not None:
            return _reports_error(parsed, depth - isinstance(parsed, str))
        return bool(_ANNOUNCED.match(opening.partition("\n")[0].rstrip()))
    if isinstance(value, list):  # a list of records that mention errors is a result like any other
        only = value[0] if len(value) == 1 else None
        return isinstance(only, dict) and only.keys() <= _WRAPPERS and _reports_error(only, depth)
    if not isinstance(value, dict):
        return False
    if value.keys() <= _WRAPPERS:
        return any(_reports_error(inner, depth - 1) for key, inner in value.items() if key != "type")
    return any(_field_reports_error(str(key), inner) for key, inner in value.items())


def _field_reports_error(key: str, value: Any) -> bool:
    value = value[:_OPENING].lower() if isinstance(value, str) else value
    match key.lower().replace("_", ""):
        case "error" | "err" | "iserror" | "exception" | "errormessage" | "errorcode":
            return value not in _NOTHING and not isinstance(value, float)
        case "errors":
            return isinstance(value, list | dict | str) and value not in _NOTHING
        case "success" | "ok":
            return value is False
        case "status" | "statuscode" | "httpstatus" | "code":
            return value in _FAILED or (isinstance(value, int) and 400 <= value < 600)
        case "exitcode" | "returncode":
            return isinstance(value, int) and value != 0
    return False


def _parse(text: str) -> Any:
    """JSON, or a dict as Python prints it, which is what some frameworks send."""
    try:
        return msgspec.json.decode(text) if len(text) <= _LONGEST_PARSED else _top_level(text)
    except (ValueError, RecursionError):
        if len(text) > _LONGEST_PARSED or not text.startswith("{'") or not _MAY_HOLD_ERROR.search(text):
            return None
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _top_level(text: str) -> dict[str, Any]:
    """A large object's fields. Building all that is in them would cost more than the rest of the request."""
    return {
        key: msgspec.json.decode(raw)
        if len(raw) <= _OPENING
        else str(memoryview(raw)[:_OPENING], errors="ignore")
        for key, raw in islice(_decode_fields(text).items(), _MOST_FIELDS)
    }
