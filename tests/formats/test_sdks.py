"""The official SDKs read what we write, and we read what they send."""

import anthropic
import openai
import pytest
from google import genai
from google.genai import types
from pydantic import BaseModel

from llmguard.exchange import Message, Tool, ToolCall
from tests.support.upstream import Reply, Upstream

TEXT = "Il fait beau à Paris 🌤\u2028today.\n\n"
REPLY = Reply(TEXT, (ToolCall("weather", {"city": "Paris"}, "call_1"),), reasoning="Look it up.")
QUESTION = [{"role": "user", "content": "Weather?"}]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}

both_ways = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(scope="module")
def upstream():
    with Upstream(REPLY) as upstream:
        yield upstream


@pytest.fixture(scope="module")
def openai_client(upstream):
    options = {"api_key": "k", "max_retries": 0, "_strict_response_validation": True}
    with openai.OpenAI(base_url=upstream.url + "/v1", **options) as client:
        yield client


@pytest.fixture(scope="module")
def anthropic_client(upstream):
    options = {"api_key": "k", "max_retries": 0, "_strict_response_validation": True}
    with anthropic.Anthropic(base_url=upstream.url, **options) as client:
        yield client


@pytest.fixture(scope="module")
def gemini_client(upstream):
    with genai.Client(api_key="k", vertexai=False, http_options={"base_url": upstream.url}) as client:
        yield client


@both_ways
def test_openai_chat(openai_client, stream):
    if stream:
        with openai_client.chat.completions.stream(model="m", messages=QUESTION) as events:
            completion = events.get_final_completion()
    else:
        completion = openai_client.chat.completions.create(model="m", messages=QUESTION)
    [choice] = completion.choices
    assert (choice.message.content, choice.finish_reason) == (TEXT, "tool_calls")
    assert choice.message.tool_calls[0].function.arguments == '{"city":"Paris"}'
    assert completion.usage.total_tokens == 19


@both_ways
def test_openai_responses(openai_client, stream):
    if stream:
        with openai_client.responses.stream(model="m", input="Weather?") as events:
            assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == TEXT
            response = events.get_final_response()
    else:
        response = openai_client.responses.create(model="m", input="Weather?")
    assert (response.output_text, response.status, response.usage.total_tokens) == (TEXT, "completed", 19)
    assert [item.type for item in response.output] == ["reasoning", "message", "function_call"]


@both_ways
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_openai_completions(upstream, stream):
    upstream.script(TEXT)
    # The SDK's own type allows no chunk without a finish reason, so it cannot validate strictly.
    with openai.OpenAI(base_url=upstream.url + "/v1", api_key="k") as client:
        answer = client.completions.create(model="m", prompt="Weather?", stream=stream)
        chunks = list(answer) if stream else [answer]
    assert "".join(chunk.choices[0].text for chunk in chunks) == TEXT
    assert chunks[-1].choices[0].finish_reason == "stop"


@both_ways
def test_anthropic(upstream, anthropic_client, stream):
    tools = [{"name": "weather", "input_schema": SCHEMA}]
    request = {"model": "m", "max_tokens": 9, "system": "Be brief.", "messages": QUESTION, "tools": tools}
    if stream:
        with anthropic_client.messages.stream(**request) as events:
            message = events.get_final_message()
    else:
        message = anthropic_client.messages.create(**request)
    thinking, text, call = message.content
    assert (thinking.thinking, text.text, call.input) == ("Look it up.", TEXT, {"city": "Paris"})
    assert (message.stop_reason, message.usage.input_tokens, message.usage.output_tokens) == (
        "tool_use",
        12,
        7,
    )
    asked = upstream.requests[-1].exchange
    assert asked.messages == [Message("system", "Be brief."), Message("user", "Weather?")]
    assert asked.tools == (Tool("weather", "", SCHEMA),)


@both_ways
def test_gemini(gemini_client, stream):
    if stream:
        chunks = list(gemini_client.models.generate_content_stream(model="m", contents="Weather?"))
    else:
        chunks = [gemini_client.models.generate_content(model="m", contents="Weather?")]
    assert "".join(chunk.text or "" for chunk in chunks) == TEXT
    assert chunks[-1].function_calls[0].args == {"city": "Paris"}
    assert chunks[-1].candidates[0].finish_reason == types.FinishReason.STOP
    assert chunks[-1].usage_metadata.candidates_token_count == 7


def test_a_schema_from_the_gemini_sdk_becomes_json_schema(upstream, gemini_client):
    class Forecast(BaseModel):
        degrees: list[int]
        warning: str | None

    config = {"response_mime_type": "application/json", "response_schema": Forecast}
    gemini_client.models.generate_content(model="m", contents="Weather?", config=config)
    properties = upstream.requests[-1].exchange.schema["properties"]
    assert properties["degrees"]["items"] == {"type": "integer"}
    assert [option["type"] for option in properties["warning"]["anyOf"]] == ["string", "null"]


def test_errors_are_raised_with_their_message(upstream, openai_client, anthropic_client, gemini_client):
    upstream.script(*[Reply("Blocked by a rule.", status=422)] * 3)
    with pytest.raises(openai.UnprocessableEntityError, match="Blocked by a rule") as raised:
        openai_client.chat.completions.create(model="m", messages=QUESTION)
    assert raised.value.code == "scripted"
    with pytest.raises(anthropic.UnprocessableEntityError, match="Blocked by a rule"):
        anthropic_client.messages.create(model="m", max_tokens=9, messages=QUESTION)
    with pytest.raises(genai.errors.ClientError, match="Blocked by a rule"):
        gemini_client.models.generate_content(model="m", contents="Weather?")
