import json

import pytest

from llmguard.exchange import Message, ToolCall
from llmguard.tool_results import error_in, steps_backwards, steps_of

ERRORS = [
    "Error: payment amount does not add up",
    "error",
    "ERROR 503: upstream",
    "[Error] no such order",
    "Error executing tool refund: boom",
    "Error invoking tool 'refund' with kwargs {}",
    "An error occurred while running the tool. Please try again. Error: boom",
    "<tool_use_error>File does not exist.</tool_use_error>",
    "ToolException('boom')",
    "requests.exceptions.ConnectionError: refused",
    "Traceback (most recent call last):\n  File",
    "Refund failed: the gateway is down",
    "Failed to connect",
    "Request timed out after 30 s",
    "Order A-17 not found.",
    "Permission denied",
    "Internal Server Error",
    "HTTP 500",
    "503 Service Unavailable",
    "Exit code 1\nno such file",
    "错误:订单不存在",
    '{"error": "gateway timeout"}',
    '{"error": {"code": 502}}',
    '{"errors": [{"message": "denied"}], "data": null}',
    '{"success": false, "message": "no"}',
    '{"status": "FAILED", "reason": "declined"}',
    '{"statusCode": 429}',
    '{"exit_code": 2, "stdout": ""}',
    '{"isError": true, "content": []}',
    '{"result": "Error: boom"}',
    '[{"type": "text", "text": "Error: boom"}]',
    '"Error: boom"',
    "{'ok': False}",
    json.dumps({"trace": "x" * 50_000, "error": "boom"}),
    json.dumps({"result": "Error: " + "x" * 50_000}),
]
RESULTS = [
    "",
    "404",
    "450.0",
    "[]",
    "Transfer successful",
    "No error.",
    "No errors found",
    "12 passed, 0 failed.",
    "Error handling in Go is explicit.",
    "Error rate is 0.2% this week",
    "Error: none",
    "Exit code 0",
    "The guide explains what to do when a payment has failed.",
    '{"error": null, "data": 1}',
    '{"error": false}',
    '{"errors": [], "ok": true}',
    '{"errors": 3, "requests": 900}',
    '{"status": "pending"}',
    '{"status": 200}',
    '{"order": {"status": "failed"}}',
    '[{"id": 1, "status": "failed"}]',
    '{"result": "42"}',
    "{'a': " * 300,
    "[" * 100_000,
    json.dumps({"rows": [{"error": "boom"}] * 5_000, "error": None}),
]


@pytest.mark.parametrize("text", ERRORS, ids=lambda text: text[:30])
def test_an_error_is_recognised(text):
    assert error_in(Message("tool", text)) == text[:500].strip()


@pytest.mark.parametrize("text", RESULTS, ids=lambda text: text[:30])
def test_other_results_are_not_errors(text):
    assert error_in(Message("tool", text)) is None


def test_the_clients_flag_is_believed():
    assert error_in(Message("tool", "The card has expired", is_error=True)) == "The card has expired"


def test_a_result_that_follows_a_sub_agents_steps_is_shown_with_its_call():
    found = Message("tool", "Found it", tool_call_id="a")
    asking, reporting = steps_of(
        [
            Message("assistant", "", (ToolCall("research", {}, "a"),)),
            Message("user", "Look it up."),
            Message("assistant", "Found it"),
            found,
        ]
    )
    assert asking.uses[0].result is found
    assert (reporting.number, len(reporting.prompts)) == (2, 1)


@pytest.mark.parametrize(
    ("call_ids", "result_ids", "expected"),
    [
        ("ab", "ba", ["1", "0"]),
        ("aa", "aa", ["0", "1"]),
        (["", ""], ["", ""], ["0", "1"]),
        ("ab", "b", [None, "0"]),
    ],
)
def test_results_are_paired_with_their_calls(call_ids, result_ids, expected):
    messages = [Message("assistant", "", tuple(ToolCall("f", {}, one) for one in call_ids))]
    messages += [Message("tool", str(place), tool_call_id=one) for place, one in enumerate(result_ids)]
    (step,) = steps_backwards([Message("user", "Go"), *messages])
    assert [result and result.content for _, result in step] == expected
