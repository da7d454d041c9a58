"""The rules by which calls join, and the draw that they share."""

import itertools
import time

import pytest

from llmguard.config import Settings
from llmguard.conversation import Conversation
from llmguard.conversations.linker import Linker
from llmguard.exchange import Choice, Message, ToolCall
from llmguard.quality.buckets import BucketBuilder, ScoreGroup
from llmguard.runtime import Runtime
from llmguard.sampling.sampler import Sampler
from llmguard.score import Score
from llmguard.store import Store
from tests.support.exchanges import make_exchange

TRACE = "00-" + "a" * 32 + "-" + "b" * 16 + "-01"
FAILED = Score("tool_loop", "check", "scored", 0, False, "again")


class Process:
    def __init__(self, settings=None, store=None, **fields):
        settings = settings or Settings(**fields)
        runtime = Runtime(settings, store or Store(settings))
        self.kept, self._seen = [], {}
        sampler = Sampler(runtime, self.kept.append)
        sampler.random.seed(1)
        runtime.stages = [sampler]
        self.linker = Linker(runtime, sampler, self._seen.get)

    def call(self, *turns, system="Be brief.", **fields):
        """Turns alternate from the user's, and the last is the answer."""
        roles = itertools.cycle(("user", "assistant"))
        *history, answer = [
            Message(r, t) if isinstance(t, str) else t for t, r in zip(turns, roles, strict=False)
        ]
        choices = [Choice(answer.content, tool_calls=answer.tool_calls)]
        exchange = make_exchange(messages=[Message("system", system), *history], choices=choices, **fields)
        self._seen[exchange.id] = exchange
        self.linker.link([exchange])
        return exchange


def calling(call_id, **arguments):
    return Message("assistant", "", (ToolCall("look_up", arguments, call_id),))


@pytest.mark.parametrize(
    ("answer", "repeated"),
    [
        ("Hello.", "Hello."),
        ('{"a": 1,\n "b": 2}\n', '{"a":1,"b":2}'),
        ("<think>A greeting.</think>Hello.", "Hello."),
        (calling("call_1", a=1, b=2), calling("made-up", b=2, a=1, c=None)),
        (Message("assistant", "One moment.", calling("1").tool_calls), calling("1")),
    ],
)
def test_a_history_is_known_however_the_sdk_rewrites_it(answer, repeated):
    call = Process().call
    first = call("Hi", answer, system="It is 10:00.")
    second = call("Hi ", repeated, "Next", "Done.", system="It is 10:01.")
    assert (second.conversation, second.parent) == (first.id, first.id)


def test_another_question_or_answer_is_another_conversation():
    call = Process().call
    call("Hi", "Hello.")
    for other in (call("Hey", "Hello.", "Next", "Done."), call("Hi", "Welcome.", "Next", "Done.")):
        assert other.conversation == other.id


def test_conversations_that_open_alike_stay_apart():
    call = Process().call
    firsts = [call("Hi", "Hello.") for _ in range(100)]
    seconds = [call("Hi", "Hello.", f"Question {n}", "Answer.") for n in range(100)]
    assert [second.conversation for second in seconds] == [first.id for first in firsts]


def test_tool_call_ids_tell_twins_apart():
    call = Process().call
    firsts = [call("Hi", calling(f"call_{n}")) for n in range(3)]
    assert call("Hi", calling("call_2"), "Result", "Done.").conversation == firsts[2].id


def test_a_regenerated_answer_stays_in_its_conversation_and_out_of_the_transcript():
    call = Process().call
    calls = [call("Hi", "Hello."), call("Hi", "Hello.", "A joke?", "No.")]
    call("Hi", "Hello.")
    call("Hi", "Hello.", "Something else", "Yes.")
    calls += [
        call("Hi", "Hello.", "A joke?", "Knock."),
        call("Hi", "Hello.", "A joke?", "Knock.", "Who?", "Me."),
    ]
    assert {one.conversation for one in calls} == {calls[0].id}
    said = [message.content for message in Conversation(calls[0].id, calls).messages]
    assert said == ["Be brief.", "Hi", "Hello.", "A joke?", "Knock.", "Who?", "Me."]


@pytest.mark.parametrize("label", ["user", "session"])
@pytest.mark.parametrize("shared", [{}, {"traceparent": TRACE}, {"previous_response": "resp_1"}])
def test_calls_of_different_users_or_sessions_never_join(label, shared):
    call = Process().call
    call("Hi", "Hello.", response_id="resp_1", traceparent=TRACE, **{label: "ana"})
    other = call("Hi", "Hello.", "Next", "Done.", **{label: "bo"}, **shared)
    assert other.conversation == other.id


@pytest.mark.parametrize("shared", [{"session": "s"}, {"traceparent": TRACE}, {"thread": "conv_1"}])
def test_a_header_joins_calls_that_share_no_history(shared):
    call = Process().call
    first = call("Plan a trip", "Asking.", **shared)
    assert call("Find flights", "Found.", system="You find flights.", **shared).conversation == first.id


def test_a_conversation_is_drawn_once_with_honest_weights():
    process = Process(sample_rate=0.2)
    for n in range(1000):
        process.call(f"Hi {n}", "Hello.")
        process.call(f"Hi {n}", "Hello.", "Next", "Done.")
    assert [one.conversation for one in process.kept[::2]] == [one.conversation for one in process.kept[1::2]]
    assert sum(1 / one.probability for one in process.kept) == pytest.approx(2000, rel=0.15)


def test_a_failure_keeps_the_calls_before_and_after_it():
    process = Process(sample_rate=0)
    first = process.call("Hi", "Hello.")
    assert process.kept == []
    failing = process.call("Hi", "Hello.", "Next", "Oops.", scores=[FAILED])
    last = process.call("Hi", "Hello.", "Next", "Oops.", "Well?", "Done.")
    assert {one.id: one.probability for one in process.kept} == {first.id: None, failing.id: 1, last.id: 1}


async def test_a_wanted_conversation_is_kept_by_every_process_that_saw_it(settings, store):
    settings = settings.model_copy(update={"sample_rate": 0})
    one, other = Process(settings, store), Process(settings, store)
    first = one.call("Hi", "Hello.")
    await one.linker.take_turn()
    await other.linker.take_turn()
    second = other.call("Hi", "Hello.", "Next", "Done.")
    await other.linker.take_turn()
    other.linker.keep(second)
    await other.linker.take_turn()
    await one.linker.take_turn()
    assert (one.kept, other.kept) == ([first], [second])
    totals = [progress for process in (one, other) for progress in process.linker.finished(time.time() + 1)]
    assert [(progress.id, progress.calls) for progress in totals] == [(first.id, 2)]


def test_the_calls_of_a_conversation_count_as_one_in_an_interval():
    call, builder = Process().call, BucketBuilder(60)
    for n in range(20):
        exchange = call("Go", "Done.", session=f"s{n % 2}")
        builder.add(0, ScoreGroup("a", "m", "p", (FAILED,)), earlier_calls=exchange.earlier_calls)
    builder.close(1)
    estimate = builder.closed[0].cells[0].sums.estimate()
    assert (estimate.count, estimate.effective) == (20, 2)


def test_the_oldest_calls_are_forgotten():
    call = Process(conversations={"memory_mb": 1}).call
    firsts = [call(f"Hi {n}", "Hello.") for n in range(2000)]
    assert call("Hi 0", "Hello.", "Next", "Done.").parent == ""
    assert call("Hi 1999", "Hello.", "Next", "Done.").parent == firsts[-1].id
