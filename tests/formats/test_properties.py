"""What holds in every format."""

import json
import random
import tracemalloc

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmguard.exchange import Choice, Exchange, Message, Tool, ToolCall
from llmguard.formats import FORMATS, FormatError, clean
from tests.support.upstream import request_for
from tests.support.wire import FUZZ_EXAMPLES, mutated, read, read_or_refuse, split_at_random

TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=30)
WITH_TOOLS = set(FORMATS) - {"openai-completions", "ollama-generate"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
CALL = ToolCall("weather", {"city": "Paris"}, "call_1")
CONVERSATION = [
    Message("system", "Be brief."),
    Message("user", "Weather?"),
    Message("assistant", "Looking.", (CALL,)),
    Message("tool", '{"sky":"clear"}', tool_call_id="call_1"),
    Message("user", "And tomorrow?"),
]
RICH = {"messages": CONVERSATION, "tools": (Tool("weather", "Today's.", SCHEMA),), "schema": SCHEMA}

every_format = pytest.mark.parametrize("name", FORMATS)
both_ways = pytest.mark.parametrize("stream", [False, True])


def response(name, stream, choice):
    exchange = Exchange(
        id="1", model="snapshot", stream=stream, choices=[choice], input_tokens=3, output_tokens=4
    )
    return FORMATS[name].write_response(exchange)[1]


@every_format
@settings(max_examples=30)
@given(TEXT, TEXT, st.sampled_from(["complete", "length"]), st.booleans(), st.integers(1, 300))
def test_what_is_written_reads_back_at_any_split(name, text, reasoning, stop, stream, longest):
    calls = (ToolCall("note", {"text": text}, "call_1"), ToolCall("now", {}, "call_2"))
    choice = Choice(text, reasoning, "", calls, stop=stop) if name in WITH_TOOLS else Choice(text, stop=stop)
    pieces = split_at_random(b"".join(response(name, stream, choice)), random.Random(1), longest)
    exchange = read(*request_for(name, stream=stream), pieces)
    assert exchange.choices == [msgspec.structs.replace(choice, finish=exchange.finish)]
    assert (exchange.outcome, exchange.format, exchange.stream) == ("answered", name, stream)
    assert exchange.model == ("model-a" if name == "bedrock-converse" else "snapshot")  # which names none
    assert (exchange.input_tokens, exchange.output_tokens) == (3, 4)


@pytest.mark.parametrize("name", sorted(WITH_TOOLS))
def test_a_request_reads_back(name):
    parameters = {"temperature": 0.5, "top_p": 0.9}
    if name != "ollama-chat":
        parameters["tool_choice"] = {"type": "function", "function": {"name": "weather"}}
    exchange = read(*request_for(name, parameters=parameters, **RICH))
    assert {field: getattr(exchange, field) for field in RICH} == RICH
    assert (exchange.requested_model, exchange.wants_json, exchange.unseen) == ("model-a", True, ())
    assert parameters.items() <= exchange.parameters.items()


@every_format
def test_a_stream_cut_anywhere_before_its_finish_is_broken(name):
    request = request_for(name, stream=True)
    events = response(name, True, Choice("One two.", stop="complete"))
    body = b"".join(
        events[
            : -2
            if name in ("openai-chat", "openai-completions", "anthropic-messages", "bedrock-converse")
            else -1
        ]
    )
    for length in range(len(body) + 1):
        exchange = read(*request, [body[:length]])
        assert exchange.outcome == "broken"
        assert "One two.".startswith(exchange.answer)
    assert exchange.answer


@every_format
def test_a_stream_in_flight_takes_about_the_memory_of_its_text(name):
    text = "".join(f"w{number} " for number in range(5_000))
    events = response(name, True, Choice(text, stop="complete"))
    reader = FORMATS[name].reader(Exchange(stream=True))
    tracemalloc.start()
    for event in events[:5_000]:
        reader.feed(event)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2 * len(text)
    reader.feed(b"".join(events[5_000:]))
    reader.close()
    assert reader.exchange.answer == text


@every_format
def test_started_waits_for_a_token_and_finished_for_the_end(name):
    reader = FORMATS[name].reader(Exchange(stream=True))
    body = b""
    for event in response(name, True, Choice("First second", stop="complete")):
        assert not reader.finished or b"second" in body
        reader.feed(event)
        body += event
        assert reader.started == (b"First" in body)
    assert reader.finished


@every_format
@both_ways
@pytest.mark.parametrize("bad", [rb"\u0000", rb"\ud83d", b"\xff"])
def test_text_that_would_break_a_store_is_replaced(name, stream, bad):
    if stream and name == "bedrock-converse" and len(bad) > 1:
        pytest.skip("a binary frame cannot change its length")
    choice = Choice("a@b", tool_calls=(ToolCall("f", {"key": "a@b"}),))
    path, request = request_for(name, "a@b", stream=stream)
    pieces = [piece.replace(b"@", bad) for piece in response(name, stream, choice)]
    exchange = read(path, request.replace(b"@", bad), pieces)
    assert exchange.question == exchange.answer == "a\ufffdb"
    assert [call.arguments for call in exchange.tool_calls] == [{"key": "a\ufffdb"}] * (name in WITH_TOOLS)


@every_format
@pytest.mark.parametrize("body", [b"", b"<html>Sign in</html>", b'{"data":[]}', b"[1]", b'{"id":"cut'])
def test_other_bodies_are_refused(name, body):
    path, request = request_for(name)
    with pytest.raises(FormatError):
        read(path, body)
    with pytest.raises(FormatError):
        read(path, request, body)


@every_format
@both_ways
def test_deep_nesting_is_refused(name, stream):
    def deepened(body):
        return body.replace(b"{", b'{"x":' + b"[" * 200_000 + b"]" * 200_000 + b",", 1)

    path, request = request_for(name, stream=stream)
    with pytest.raises(FormatError):
        read(path, deepened(request))
    with pytest.raises(FormatError):
        read(path, request, deepened(b"".join(response(name, stream, Choice("Yes.")))))


@pytest.mark.parametrize("name", sorted(WITH_TOOLS))
def test_a_schema_too_deep_for_later_stages_is_refused(name):
    def nested(depth):
        return json.loads('{"not":' * depth + "{}" + "}" * depth)

    assert read(*request_for(name, schema=nested(100))).schema == nested(100)
    with pytest.raises(FormatError):
        read(*request_for(name, schema=nested(200)))


@pytest.mark.parametrize(("message", "count"), [(b"{},", 250_000), (b'{"role":1},', 25_000)])
def test_a_flood_of_tiny_messages_is_refused(message, count):
    with pytest.raises(FormatError, match="too"):
        read("/v1/chat/completions", b'{"messages":[%b{}]}' % (message * count))


def test_a_flood_of_objects_in_a_response_is_refused():
    with pytest.raises(FormatError, match="too many"):
        read(*request_for("openai-chat"), b'{"choices":[%b{}]}' % (b"{}," * 500_000))


@pytest.mark.parametrize("flaw", ["", "\0", "\ud800"])
def test_json_inside_a_message_counts_toward_no_limit(flaw):
    text = '{"a": [1, "\\"]}, ' * 130_000
    body = json.dumps({"messages": [{"role": "user", "content": text + flaw}]})
    assert read("/v1/chat/completions", body.encode()).question == text + "\ufffd" * len(flaw)


def test_text_that_spells_out_a_nul_is_kept_beside_a_real_one():
    text = "\\u0000 \\\0"
    call = {"function": {"name": "f", "arguments": json.dumps([text])}}
    body = json.dumps({"messages": [{"role": "assistant", "content": text, "tool_calls": [call]}]})
    (message,) = read("/v1/chat/completions", body.encode()).messages
    assert [message.content] == message.tool_calls[0].arguments == ["\\u0000 \\\ufffd"]


@every_format
@both_ways
def test_a_damaged_body_is_read_cleanly_or_refused(name, stream):
    chance = random.Random(f"{name}{stream}")
    path, request = request_for(name, stream=stream, **RICH)
    answer = b"".join(response(name, stream, Choice("It is sunny.", "Hm.", "", (CALL,), stop="complete")))
    readable = 0
    for _ in range(FUZZ_EXAMPLES):
        bodies = chance.choice([(mutated(request, chance), answer), (request, mutated(answer, chance))])
        readable += bool(read_or_refuse(path, bodies[0], split_at_random(bodies[1], chance, 400)))
    assert readable > FUZZ_EXAMPLES / 3


def test_a_whole_exchange_can_be_cleaned():
    dirty = Exchange(app="a\0", messages=[Message("user", "\ud800")], parameters={"\0": [1.5]})
    expected = Exchange(app="a\ufffd", messages=[Message("user", "\ufffd")], parameters={"\ufffd": [1.5]})
    assert clean(dirty) == expected
