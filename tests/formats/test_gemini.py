import json

import jsonschema_rs
import pytest

from llmguard.exchange import Message, Tool, ToolCall
from tests.support.wire import events, read

PATH = "/v1beta/models/g:generateContent"
STREAM = "/v1beta/models/g:streamGenerateContent"
ASK = {"contents": [{"parts": [{"text": "Hi"}]}]}


def said(*parts, **fields):
    return {"candidates": [{"content": {"parts": parts}} | fields]}


def test_snake_case_and_single_items_for_lists():
    exchange = read(
        PATH,
        {
            "system_instruction": {"parts": {"text": "Be brief."}},
            "contents": [
                {"parts": {"inline_data": {"mime_type": "video/mp4", "data": "CANARY"}}},
                {
                    "role": "model",
                    "parts": [{"text": "Hm", "thought": True}, {"function_call": {"name": "f"}}],
                },
                {"role": "user", "parts": [{"function_response": {"name": "f", "response": {"a": 1}}}]},
            ],
            "tools": {"function_declarations": [{"name": "f", "parameters": {"type": "OBJECT"}}]},
            "generation_config": {"max_output_tokens": 5, "response_mime_type": "application/json"},
            "cached_content": "cachedContents/1",
        },
    )
    assert exchange.messages == [
        Message("system", "Be brief."),
        Message("user", "", attachments=("video",)),
        Message("assistant", "", (ToolCall("f", {}, "f"),)),
        Message("tool", '{"a":1}', tool_call_id="f"),
    ]
    assert exchange.tools == (Tool("f", "", {"type": "object"}),)
    assert (exchange.parameters, exchange.wants_json) == ({"max_tokens": 5}, True)
    assert exchange.unseen == ("cached_content", "video")


def test_the_schema_dialect_validates_as_google_means_it():
    properties = {
        "max_items": {"type": "ARRAY", "min_items": "1", "items": {"type": 1}},
        "floor": {"type": "INTEGER", "format": "enum", "enum": ["1", "2"], "nullable": True},
        "pet": {"any_of": [{"ref": "#/defs/Pet"}]},
    }
    dialect = {"type": "OBJECT", "properties": properties, "defs": {"Pet": {"type": "BOOLEAN"}}}
    config = {"responseMimeType": "application/json", "responseSchema": dialect}
    valid = jsonschema_rs.validator_for(read(PATH, ASK | {"generationConfig": config}).schema).is_valid
    assert all(map(valid, [{"max_items": ["a"]}, {"floor": 2}, {"floor": None}, {"pet": True}]))
    assert not any(map(valid, [{"max_items": []}, {"max_items": [1]}, {"floor": 3}, {"pet": None}]))


def test_an_enum_answer_is_not_json():
    config = {"responseMimeType": "text/x.enum", "responseSchema": {"type": "STRING", "enum": ["a"]}}
    exchange = read(PATH, ASK | {"generationConfig": config})
    assert (exchange.wants_json, exchange.schema) == (False, None)


def test_a_stream_as_one_array():
    responses = [
        said({"text": "Hm", "thought": True}, {"text": "A}"}),
        said({"text": "b"}, finishReason="STOP"),
    ]
    body = json.dumps(responses, indent=2).encode()
    exchange = read(STREAM, ASK, body)
    assert (exchange.answer, exchange.choices[0].reasoning, exchange.outcome) == ("A}b", "Hm", "answered")
    cut = read(STREAM, ASK, body[:-20])
    assert (cut.answer, cut.outcome) == ("A}", "broken")


@pytest.mark.parametrize("ending", [b"", b"\n", b"\n\n"])
def test_a_bare_error_ends_a_stream(ending):
    error = json.dumps({"error": {"code": 503}}, indent=2).encode() + ending
    assert read(STREAM, ASK, [*events(said({"text": "A"})), error]).outcome == "upstream_error"


def test_a_blocked_prompt_is_filtered():
    exchange = read(STREAM, ASK, events({"promptFeedback": {"blockReason": "SAFETY"}}))
    assert (exchange.outcome, exchange.finish, exchange.choices[0].stop) == ("answered", None, "filtered")


@pytest.mark.parametrize(
    ("path", "number", "finish"),
    [(PATH, 2, "MAX_TOKENS"), (PATH, 9, "SPII"), ("/publishers/google/models/g:generateContent", 8, "SPII")],
)
def test_finish_reasons_as_numbers(path, number, finish):
    assert read(path, ASK, said(finishReason=number)).finish == finish


def test_grounding_and_generated_images():
    grounding = {"groundingChunks": [{"web": {"uri": "https://a.example"}}]}
    image = {"inlineData": {"mimeType": "image/png", "data": "CANARY"}}
    exchange = read(PATH, ASK, said(image, groundingMetadata=grounding))
    assert (exchange.citations, exchange.unseen) == (("https://a.example",), ("server_tool",))
    assert exchange.choices[0].attachments == ("image",)
    assert "CANARY" not in repr(exchange)


def test_arguments_streamed_value_by_value():
    pieces = [
        {"jsonPath": "$.stops[0].city", "stringValue": "Bos"},
        {"jsonPath": "$.stops[0].city", "stringValue": "ton"},
        {"jsonPath": "$.stops[1]['two words']", "boolValue": False},
        {"jsonPath": "$.nights", "numberValue": 0},
    ]
    calls = [{"name": "plan", "willContinue": True}, *({"partialArgs": [piece]} for piece in pieces), {}]
    exchange = read(STREAM, ASK, events(*(said({"functionCall": call}) for call in calls * 2)))
    expected = ToolCall("plan", {"stops": [{"city": "Boston"}, {"two words": False}], "nights": 0})
    assert exchange.tool_calls == (expected, expected)
