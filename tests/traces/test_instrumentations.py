"""What real instrumentations sent, against what the proxy reads of the same calls. See record.py."""

import copy
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from llmguard.checks import Checker
from llmguard.config.checks import ChecksSettings
from llmguard.exchange import Exchange
from tests.traces.spans import Reading, chat, export, pairs, recorded, span

WITH_TEXT = [
    *("openinference", "openllmetry", "otel-events", "otel-attributes", "otel-details-event", "vercel"),
    *("two-instrumentations", "langgraph-openinference", "langgraph-openllmetry"),
]


def essentials(exchange):
    def calls(tool_calls):
        # For a Responses call, OpenLLMetry records the item's id in place of the call's.
        return [replace(call, id=call.id.removeprefix("fc_")) for call in tool_calls]

    return {
        "outcome": exchange.outcome,
        "model": exchange.model,
        "messages": [replace(m, tool_calls=calls(m.tool_calls)) for m in exchange.messages],
        "choices": [(choice.text, calls(choice.tool_calls), choice.stop) for choice in exchange.choices],
        "tokens": (exchange.input_tokens, exchange.output_tokens),
        "response_id": exchange.response_id,
        "wants_json": exchange.wants_json,
        "temperature": exchange.parameters.get("temperature"),
        "unseen": exchange.unseen,
        "failed": failed(exchange),
    }


def failed(exchange):
    return [score.name for score in Checker(ChecksSettings()).run(exchange) if score.passed is False]


def spans_in(exports):
    groups = [group for one in exports for group in one.get("resourceSpans", ())]
    return [one for group in groups for scoped in group["scopeSpans"] for one in scoped["spans"]]


@pytest.mark.parametrize("protobuf", [False, True])
@pytest.mark.parametrize("name", WITH_TEXT)
def test_spans_give_the_exchanges_that_the_proxy_gives(name, protobuf):
    exports, proxied = recorded(name)
    exchanges = Reading().add(*exports, *reversed(exports), protobuf=protobuf).exchanges()
    assert list(map(essentials, exchanges)) == list(map(essentials, proxied))
    assert {exchange.app for exchange in exchanges} == {"cities"}
    if not name.startswith("otel"):  # which records no tools, schemas or streaming
        assert [(e.tools, e.schema, e.stream) for e in exchanges] == [
            (e.tools, e.schema, e.stream) for e in proxied
        ]


@pytest.mark.parametrize("name", ["openinference", "langgraph-openinference"])
def test_openinference_spans_are_read_without_the_raw_bodies_too(name):
    exports, proxied = recorded(name)
    for one in spans_in(exports):
        one["attributes"] = [pair for pair in one["attributes"] if pair["key"] != "input.value"]
    exchanges = Reading().add(*exports).exchanges()
    assert list(map(essentials, exchanges)) == list(map(essentials, proxied))
    assert [e.tools for e in exchanges] == [e.tools for e in proxied]


@pytest.mark.parametrize("name", ["langgraph-openinference", "langgraph-openllmetry"])
def test_an_agents_calls_share_its_trace_and_thread_and_get_what_it_retrieved(name):
    first, second = Reading().add(*recorded(name)[0]).exchanges()
    assert first.session == second.session == "thread-1"
    assert first.traceparent[:35] == second.traceparent[:35]
    assert (first.context, second.context) == ((), ("Paris has 18 degrees.", "Rain is unlikely."))


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("silent-openinference", "OPENINFERENCE_HIDE_OUTPUTS"),
        ("silent-openllmetry", "TRACELOOP_TRACE_CONTENT"),
        ("silent-otel", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
    ],
)
def test_spans_without_text_are_counted_and_not_checked(name, setting):
    *answered, failure = Reading().add(*recorded(name)[0]).calls()
    assert [(call.exchange.detail, call.exchange.output_tokens) for call in answered] == [
        ("no_content", 7)
    ] * 7
    assert setting in answered[0].content_setting
    assert (failure.exchange.outcome, failure.exchange.status) == ("upstream_error", 429)


@pytest.mark.parametrize("limit", [64, 100, 333, 1000])
@pytest.mark.parametrize("name", ["openinference", "openllmetry", "otel-attributes", "vercel"])
def test_text_that_the_exporter_cut_fails_no_check(name, limit):
    exports = copy.deepcopy(recorded(name)[0])
    long_answer = json.dumps({"city": "Paris", "sights": [f"sight {n}" for n in range(200)]}, separators=",:")
    for pair in (pair for one in spans_in(exports) for pair in one["attributes"]):
        if text := pair["value"].get("stringValue"):
            escaped = json.dumps(long_answer)[1:-1]
            is_answer = text == '{"city":"Paris"}' and "arguments" not in pair["key"]
            text = text.replace('"content":"{\\"city\\":\\"Paris\\"}', f'"content":"{escaped}')
            text = text.replace('"content": "{\\"city\\":\\"Paris\\"}', f'"content": "{escaped}')
            pair["value"]["stringValue"] = (long_answer if is_answer else text)[:limit]
    exchanges = Reading().add(*exports).exchanges()
    assert len(exchanges) == len(recorded(name)[1])
    for number, exchange in enumerate(exchanges):
        assert failed(exchange) in ([], ["truncated"] if number == 6 else [])  # the model did cut that one
    assert "cut_answer" in exchanges[5].unseen or exchanges[5].detail == "no_content"


def test_an_answer_that_is_really_empty_or_invalid_fails():
    empty = chat(answer="") | {"gen_ai.usage.output_tokens": 0}
    invalid = chat(answer='{"city": "Par') | {"gen_ai.output.type": "json"}
    exchanges = Reading().add(export(span(empty, start=1), span(invalid, start=5))).exchanges()
    assert list(map(failed, exchanges)) == [["empty"], ["json"]]


def test_openllmetrys_flattened_attributes():
    attributes = {
        "llm.request.type": "chat",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": '[{"type": "text", "text": "Weather?"}, {"type": "image_url"}]',
        "gen_ai.completion.0.finish_reason": "tool_calls",
        "gen_ai.completion.0.tool_calls.0.name": "weather",
        "gen_ai.completion.0.tool_calls.0.arguments": '{"city": "Paris"}',
        "llm.request.functions.0.name": "weather",
        "llm.request.functions.0.parameters": '{"type": "object"}',
    }
    (exchange,) = Reading().add(export(span(attributes))).exchanges()
    assert (exchange.question, exchange.unseen) == ("Weather?", ("image",))
    assert exchange.tool_calls[0].arguments == {"city": "Paris"}
    assert exchange.tools[0].parameters == {"type": "object"}


KEYS = ["role", "parts", "content", "type", "text", "name", "arguments", "tool_calls", "function", "value"]
VALUES = st.recursive(
    st.sampled_from(["", "text", "tool_call", "tool", "{", "a\0b", 3, 2**40, 1.5, True]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=8,
)


@pytest.mark.parametrize("name", ["openinference", "openllmetry", "vercel", "langgraph-openinference"])
@settings(max_examples=25)
@given(st.randoms(use_true_random=False), st.lists(VALUES, min_size=1, max_size=5))
def test_attributes_of_any_shape_give_exchanges_that_can_be_stored(name, random, values):
    exports = recorded(name)[0]
    for one in spans_in(exports):
        for value in values:
            pair = random.choice(one["attributes"])
            pair["value"] = pairs({"": json.dumps(value) if random.random() < 0.5 else value})[0]["value"]
    for exchange in Reading().add(*exports).exchanges():
        encoded = msgspec.json.encode(exchange)
        assert msgspec.json.decode(encoded, type=Exchange).id == exchange.id
        assert b"\\u0000" not in encoded.replace(b"\\\\", b"")
