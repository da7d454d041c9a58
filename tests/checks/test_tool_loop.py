import pytest

from llmguard.exchange import Choice, Message, ToolCall
from tests.support.checks import score
from tests.support.conversations import recorded_runs
from tests.support.needs import shared

DOWN = "Error: the gateway is down"


def verdict(*steps, then, **exchange):
    """A step is a tool, its arguments and its result, or what the user said after a reply."""
    messages = [Message("user", "Please help.")]
    for step in steps:
        if isinstance(step, str):
            messages += Message("assistant", "Well."), Message("user", step)
        else:
            name, arguments, result = step
            messages.append(Message("assistant", "", (ToolCall(name, arguments, "call_1"),)))
            messages.append(Message("tool", result, tool_call_id="call_1"))
    return score("tool_loop", Choice(tool_calls=(ToolCall(*then),)), messages=messages, **exchange)


def refund(result, order=1):
    return "refund", {"order": order, "amount": 5}, result


AGAIN = ("refund", {"amount": 5, "order": 1})
SEARCH, OPEN = ("search", {"q": "hat"}, "[7]"), ("open", {"id": 7}, "A red hat")


@pytest.mark.parametrize(
    "steps",
    [
        [refund(DOWN), refund(DOWN)],
        [refund(DOWN), ("think", {}, ""), refund(DOWN), "Well?", SEARCH],
        [refund("done"), refund(DOWN), refund(DOWN)],
        [refund("Error: req_8f3a at 12:00:01, 31 ms"), refund("Error: req_c2d9 at 12:01:07, 1204 ms")],
    ],
)
def test_a_third_try_after_the_same_failure_fails(steps):
    assert verdict(*steps, then=AGAIN).reason.startswith("refund is called again")


@pytest.mark.parametrize(
    "steps",
    [
        [refund(DOWN)],
        [refund(DOWN), refund("Error: no such order")],
        [refund("Error: 3 items are missing"), refund("Error: 2 items are missing")],
        [refund(DOWN, order=2), refund(DOWN, order=3)],
        [refund(DOWN), refund(DOWN), refund("done")],
        [refund("Error: the refund is not ready yet")] * 6,
    ],
)
def test_other_tries_pass(steps):
    assert verdict(*steps, then=AGAIN).passed


def test_a_cycle_with_no_progress_fails():
    assert "search, open" in verdict(SEARCH, OPEN, SEARCH, OPEN, then=SEARCH[:2]).reason
    assert verdict(*[SEARCH] * 4, then=SEARCH[:2]).passed is False


@pytest.mark.parametrize(
    "steps",
    [
        [("get_job", {}, '{"state": "running"}')] * 9,
        [("get_job", {}, '{"done": false}')] * 9,
        [("inbox", {}, "[]"), ("sleep", {"seconds": 5}, "")] * 4,
        [("fetch", {}, f"rows {page}") for page in range(9)],
        [("list", {"page": page}, "[]") for page in range(9)],
        [SEARCH, "Again?"] * 5,
        [SEARCH, OPEN, SEARCH, ("open", {"id": 7}, "Sold out")],
    ],
)
def test_polling_paging_and_progress_pass(steps):
    assert verdict(*steps, then=steps[0][:2]).passed


def test_it_is_skipped_with_no_call_or_no_history():
    assert score("tool_loop", "Hello").status == "skipped"
    assert verdict(then=AGAIN, unseen=("previous_response",)).status == "skipped"


def test_among_recorded_runs_it_finds_the_one_loop():
    looping = {
        name
        for name, run in recorded_runs(shared("data/traffic/conversations.jsonl")).items()
        for place, message in enumerate(run)
        if score("tool_loop", Choice(tool_calls=message.tool_calls), messages=run[:place]).passed is False
    }
    assert looping == {"11-2"}
