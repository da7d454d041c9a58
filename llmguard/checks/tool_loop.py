"""Whether an agent is going round in circles with its tools."""

import re
from collections.abc import Sequence
from itertools import islice, takewhile

import msgspec

from llmguard.checks.answer import Answer
from llmguard.checks.result import PASS, CheckResult, fail, skip
from llmguard.exchange import Message, ToolCall
from llmguard.tool_results import ToolUse, error_in, steps_backwards

FAILURES = 2  # of one call, before making it again is a loop
LONGEST_CYCLE = 10  # steps
FEWEST_STEPS = 4  # that a cycle must have taken, in two rounds or more
_STATUS_LENGTH = 500  # a result says within this many characters that its work is under way

_NO_CALLS = skip("the answer calls no tool")
_NO_HISTORY = skip("the earlier calls are not in the request")

# Ids, times and durations differ between two failures of the same kind. Counts and status codes do not.
_VARYING = re.compile(r"\b(?!\d{1,3}\b(?![:.-]\d| ?(?:ms|s|sec\w*)\b))(?=[^\W\d]*\d)\w+(?:[:.-]\w+)*")
_NOT_YET = re.compile(
    r"\bnot (?:\w+ )?(?:yet|ready|finished)\b|\bstill (?:\w+ing|in progress|queued)\b", re.I
)
_UNDER_WAY = re.compile(
    r"pending|running|queued|progress|processing|waiting|(?:start|build|provision|deploy)ing|"
    r"(?:done|ready|complete|completed|finished)\W{1,4}false",
    re.IGNORECASE,
)
_WAITS_OR_PAGES = re.compile(r"wait|sleep|poll|status|next|scroll", re.IGNORECASE)

_encode = msgspec.json.Encoder(order="sorted").encode
CallKey = tuple[str, str, bytes]


def tool_loop(answer: Answer) -> CheckResult:
    calls, exchange = answer.choice.tool_calls, answer.exchange
    if not calls:
        return _NO_CALLS
    if reason := _repeated_failure(calls, exchange.messages) or _cycle(calls, exchange.messages):
        return fail(reason)
    return _NO_HISTORY if "previous_response" in exchange.unseen else PASS


def _key(call: ToolCall) -> CallKey:
    return call.name, call.namespace, _encode(call.arguments)


def _repeated_failure(calls: Sequence[ToolCall], messages: Sequence[Message]) -> str | None:
    """Looks at how each call ended the last two times, whatever the agent did in between."""
    names = {call.name for call in calls}
    failures: dict[CallKey, list[str]] = {_key(call): [] for call in calls}
    for step in steps_backwards(messages):
        for call, result in step:
            if call.name not in names or result is None or (key := _key(call)) not in failures:
                continue
            error, later = error_in(result), failures[key]
            if error and not _NOT_YET.search(error):
                later.append(_VARYING.sub("#", error))
                if len(later) < FAILURES:
                    continue
                if len(set(later)) == 1:
                    return f"{call.name[:64]} is called again with arguments that failed the same way twice"
            del failures[key]
        if not failures:
            break
    return None


def _cycle(calls: Sequence[ToolCall], messages: Sequence[Message]) -> str | None:
    """Since the agent last spoke to the user, the same calls gave the same results, and it starts again."""
    steps = list(islice(takewhile(bool, steps_backwards(messages)), 2 * LONGEST_CYCLE))
    for length in range(1, len(steps) // 2 + 1):
        span = max(2 * length, FEWEST_STEPS)
        if span > len(steps) or not _same_calls(calls, [use.call for use in steps[length - 1]]):
            continue
        if all(map(_same_step, steps[: span - length], steps[length:span])):
            uses = [use for step in reversed(steps[:length]) for use in step]
            if any(map(_is_waiting, uses)):
                return None
            names = ", ".join(dict.fromkeys(use.call.name[:64] for use in uses))[:200]
            return f"the calls to {names} start again, after {span // length} rounds with the same results"
    return None


def _same_calls(some: Sequence[ToolCall], others: Sequence[ToolCall]) -> bool:
    return [(c.name, c.arguments) for c in some] == [(c.name, c.arguments) for c in others]


def _same_step(one: list[ToolUse], other: list[ToolUse]) -> bool:
    return _same_calls([use.call for use in one], [use.call for use in other]) and all(
        # Attachments are not kept, so two screenshots may differ.
        a and b and (a.content, a.documents) == (b.content, b.documents) and not a.attachments
        for (_, a), (_, b) in zip(one, other, strict=True)
    )


def _is_waiting(use: ToolUse) -> bool:
    status = use.result.content[:_STATUS_LENGTH] if use.result else ""
    return bool(_WAITS_OR_PAGES.search(use.call.name) or _UNDER_WAY.search(status) or _NOT_YET.search(status))
