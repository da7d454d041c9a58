"""Every finish reason that the official SDKs list has a meaning, so a new one fails here."""

from typing import get_args

import pytest
from anthropic.types import StopReason
from anthropic.types.beta import BetaStopReason
from google.genai.types import FinishReason
from openai.types import CompletionChoice
from openai.types.chat import chat_completion, chat_completion_chunk
from openai.types.responses import ResponseOutputItem, ResponseStatus
from openai.types.responses.response import IncompleteDetails

from llmguard.formats import stop_of
from llmguard.formats.openai_responses.items import BOOKKEEPING
from llmguard.formats.stops import PENDING_REASONS
from tests.support.checks import checker
from tests.support.wire import read

HARMLESS = {"stop", "end_turn", "stop_sequence", "completed", "STOP", "FINISH_REASON_UNSPECIFIED"}
TEXT = "High tide is at noon."


def words(annotation):
    """The strings of a Literal, at any depth of unions."""
    return (
        [annotation]
        if isinstance(annotation, str)
        else [w for arg in get_args(annotation) for w in words(arg)]
    )


def field(model, name):
    return words(model.model_fields[name].annotation)


def chat(reason):
    return "/v1/chat/completions", {"choices": [{"message": {"content": TEXT}, "finish_reason": reason}]}


def responses(status, reason=None):
    output = [{"type": "message", "content": [{"text": TEXT}]}]
    return "/v1/responses", {"status": status, "output": output, "incomplete_details": {"reason": reason}}


def anthropic(reason):
    return "/v1/messages", {"content": [{"type": "text", "text": TEXT}], "stop_reason": reason}


def gemini(reason):
    candidate = {"content": {"parts": [{"text": TEXT}]}, "finishReason": reason}
    return "/v1beta/models/m:generateContent", {"candidates": [candidate]}


CHOICES = (chat_completion.Choice, chat_completion_chunk.Choice, CompletionChoice)
LISTS = [
    (chat, [reason for choice in CHOICES for reason in field(choice, "finish_reason")]),
    (responses, words(ResponseStatus)),
    (lambda reason: responses("incomplete", reason), field(IncompleteDetails, "reason")),
    (anthropic, words(StopReason) + words(BetaStopReason)),
    (gemini, [reason.value for reason in FinishReason]),
]


@pytest.mark.parametrize(
    ("respond", "reasons"), LISTS, ids=["chat", "status", "incomplete", "anthropic", "gemini"]
)
def test_a_text_answer_fails_under_every_reason_that_is_not_an_ordinary_end(respond, reasons):
    assert len(reasons) >= 5
    for reason in reasons:
        path, response = respond(reason)
        exchange = read(path, {"messages": [], "contents": [], "input": ""}, response)
        exchange.scores = checker().run(exchange)
        if reason in HARMLESS | PENDING_REASONS:
            assert exchange.generated and not exchange.failed_checks, reason
        else:
            assert stop_of(reason) != "unknown", reason
            assert exchange.failed_checks or exchange.outcome == "upstream_error", reason


def test_every_responses_item_is_an_answer_a_tools_work_or_known_bookkeeping():
    union = get_args(ResponseOutputItem)[0]
    kinds = {kind for item in get_args(union) for kind in field(item, "type")}
    others = {kind for kind in kinds if not kind.endswith(("_call", "_output"))}
    assert others - BOOKKEEPING == {"message", "program"}
