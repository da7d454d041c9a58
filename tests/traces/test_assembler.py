"""When a call is read, and that it is read once."""

import random

from llmguard.capture.traces.sightings import PROXY, outline, sighting
from llmguard.exchange import Choice, Exchange, Message
from tests.traces.spans import Reading, chat, export, pairs, span

RETRIEVER = {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "A passage."}


def proxied(response_id, start=100.1):
    messages = [Message("user", "What is the capital of France?")]
    exchange = Exchange(
        time=start, latency=0.5, response_id=response_id, messages=messages, choices=[Choice("Paris.")]
    )
    return sighting(PROXY, outline(exchange))


def test_a_call_waits_for_the_rest_of_its_trace_in_any_order():
    root = span({"session.id": "s-1", "user.id": 7}, start=90, seconds=20)
    spans = [
        root,
        span(RETRIEVER, root, start=95),
        span(chat(), root, start=100),
        span(RETRIEVER | {"retrieval.documents.0.document.content": "Too late."}, root, start=105),
    ]
    for seed in range(10):
        reading = Reading()
        for number, one in enumerate(random.Random(seed).sample(spans, 4)):
            assert reading.add(export(one), now=8 * number).exchanges(8 * number + 7) == []
        (exchange,) = reading.exchanges(35)
        assert (exchange.session, exchange.user, exchange.context) == ("s-1", "7", ("A passage.",))


def test_a_call_whose_root_never_comes_is_read_within_a_minute():
    reading = Reading().add(export(span(chat(), span({}))))
    assert (len(reading.exchanges(39)), len(reading.exchanges(40))) == (0, 1)


def test_a_resent_span_or_a_late_second_instrumentation_adds_nothing():
    attributes = chat()
    first = span(attributes, start=100)
    reading = Reading().add(export(first))
    assert len(reading.exchanges()) == 1  # which also forgets the trace
    assert reading.add(export(first), export(span(attributes, start=100), scope="another")).exchanges() == []


def test_like_calls_at_one_time_stay_apart_though_each_has_two_spans():
    for response_id in ("", "always-the-same"):
        spans = [[span(chat(response_id=response_id), start=100) for _ in range(5)] for _ in range(2)]
        assert len(Reading().add(export(*spans[0]), export(*spans[1], scope="another")).exchanges()) == 5


def test_a_span_inside_another_is_one_call_unless_the_answers_differ():
    outer = span(chat(response_id=""), start=100, seconds=5)
    assert len(Reading().add(export(span(chat(), outer, start=101), outer)).exchanges()) == 1
    assert len(Reading().add(export(span(chat(answer="Lyon."), outer, start=101), outer)).exchanges()) == 2


def test_a_call_that_the_proxy_saw_is_left_to_it_whichever_tells_first():
    spans = export(
        span(chat(response_id="a"), start=100),
        span(chat(response_id="b"), start=100),
        span(chat(response_id=""), start=200),
    )
    seen = [proxied("a"), proxied("c", start=200.1)]
    early, late = Reading(), Reading().add(spans)
    early.assembler.add_counted(seen)
    late.assembler.add_counted(seen)
    for reading in (early.add(spans), late):
        assert [exchange.response_id for exchange in reading.exchanges()] == ["b"]


def test_our_own_spans_and_those_of_other_operations_are_not_calls():
    others = [
        chat() | {"llmguard.id": "1"},
        chat() | {"gen_ai.operation.name": "invoke_agent"},
        {"url.path": "/"},
    ]
    assert Reading().add(export(*map(span, others))).exchanges() == []


def test_repeated_messages_in_log_events_survive_a_resend():
    call = span({"gen_ai.operation.name": "chat"})
    bodies = [("gen_ai.user.message", {"content": "Yes."})] * 2 + [
        ("gen_ai.choice", {"message": {"content": "Good."}})
    ]
    records = [
        {
            "traceId": call["traceId"],
            "spanId": call["spanId"],
            "eventName": name,
            "body": pairs({"": body})[0]["value"],
        }
        for name, body in bodies
    ]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    (exchange,) = Reading().add(logs, export(call), logs).exchanges()
    assert ([message.content for message in exchange.messages], exchange.answer) == (
        ["Yes.", "Yes."],
        "Good.",
    )


def test_calls_are_read_early_when_memory_is_short():
    reading = Reading(max_bytes=2**20).add(export(*[span(chat(answer="word " * 2000)) for _ in range(100)]))
    assert reading.assembler.full
    early = reading.exchanges(0)
    assert not reading.assembler.full
    assert 0 < len(early) == 100 - len(reading.exchanges())
