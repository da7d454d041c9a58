import json

import pytest
from google import genai

from llmguard.exchange import Message, ToolCall
from tests.support.upstream import Reply, Upstream
from tests.support.wire import read

PATH = "/v1beta/interactions"


@pytest.mark.filterwarnings("ignore:Interactions usage is experimental")
def test_the_sdk_reads_what_we_write_and_we_read_what_it_sends():
    call = ToolCall("weather", {"city": "Oslo"}, "c1")
    with Upstream() as upstream:
        upstream.script(Reply("Looking.", (call,)), "It is cold.")
        client = genai.Client(api_key="key", http_options={"base_url": upstream.url})
        first = client.interactions.create(
            model="gemini-2.5-flash",
            input="Weather?",
            system_instruction="Be brief.",
            tools=[{"type": "function", "name": "weather"}, {"type": "google_search"}],
            response_format={"type": "text", "mime_type": "application/json", "schema": {"type": "object"}},
        )
        result = {"type": "function_result", "call_id": "c1", "result": [{"type": "text", "text": "-3"}]}
        events = client.interactions.create(
            model="gemini-2.5-flash", input=[result], previous_interaction_id=first.id, stream=True
        )
        assert (
            "".join(event.delta.text for event in events if event.event_type == "step.delta") == "It is cold."
        )
    assert (first.status, first.steps[-1].arguments) == ("requires_action", call.arguments)
    asked, followed = (received.exchange for received in upstream.requests)
    assert asked.messages == [Message("system", "Be brief."), Message("user", "Weather?")]
    assert ([tool.name for tool in asked.tools], asked.schema) == (["weather"], {"type": "object"})
    assert (followed.messages, followed.previous_response) == (
        [Message("tool", "-3", tool_call_id="c1")],
        first.id,
    )


def test_searches_citations_and_thinking_tokens():
    cited = {
        "type": "text",
        "text": "Oslo.",
        "annotations": [{"type": "url_citation", "url": "https://a.example"}],
    }
    response = {
        "status": "completed",
        "steps": [{"type": "google_search_call"}, {"type": "model_output", "content": [cited]}],
        "usage": {"total_input_tokens": 9, "total_output_tokens": 2, "total_thought_tokens": 30},
    }
    exchange = read(PATH, b'{"model":"m","input":"Where?"}', json.dumps(response).encode())
    assert (exchange.answer, exchange.citations, exchange.unseen) == (
        "Oslo.",
        ("https://a.example",),
        ("server_tool",),
    )
    assert (exchange.provider, exchange.billed[0].units) == ("gcp.gemini", {"input": 9, "output": 32})


@pytest.mark.parametrize(
    ("status", "ending"),
    [("in_progress", ("answered", "pending")), ("failed", ("upstream_error", "error_in_body"))],
)
def test_an_interaction_with_no_answer_is_not_an_empty_one(status, ending):
    exchange = read(PATH, b'{"agent":"a","input":"Go."}', json.dumps({"status": status}).encode())
    assert (exchange.outcome, exchange.detail) == ending
