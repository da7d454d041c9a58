import asyncio
import time

import pytest

from llmguard.exchange import Message
from llmguard.feedback import implicit
from llmguard.feedback.collector import Feedback
from llmguard.feedback.given import Given
from llmguard.quality.aggregator import Aggregator
from llmguard.quality.rollup_writer import RollupWriter
from llmguard.review.queue import ReviewQueue
from llmguard.runtime import Runtime
from llmguard.sampling.erasure import erase
from llmguard.sampling.recorder import Recorder
from llmguard.score import Score
from llmguard.store import exchanges, feedback, reviews, rollups
from llmguard.store.erase import Selection
from tests.support.exchanges import make_exchange
from tests.support.stages import feedback_and_recorder, stage_of
from tests.support.stores import contents

REFUSED = [Score("refusal", "check", "scored", 0.0, False, None)]


class Replica:
    def __init__(self, settings, store):
        self.runtime = runtime = Runtime(settings, store)
        runtime.stages = [
            Aggregator(runtime),
            *feedback_and_recorder(runtime),
            ReviewQueue(runtime),
            RollupWriter(runtime),
        ]
        self.feedback = stage_of(runtime, Feedback)
        runtime.metrics.labels.model.admit("model-a")

    def saw(self, *arguments, **fields):
        exchange = make_exchange(*arguments, **{"probability": None} | fields)
        self.feedback.observe([exchange])
        if exchange.probability:
            stage_of(self.runtime, Recorder).keep(exchange)
        return exchange

    async def work(self):
        await self.feedback.deliver()
        await stage_of(self.runtime, Recorder).close()
        await self.feedback.deliver()

    async def post(self, target, **fields):
        await self.feedback.receive(Given(target, **fields))
        await self.work()

    async def stored(self, exchange):
        async with self.runtime.store.read() as connection:
            return await exchanges.get(connection, exchange.id)

    async def watched(self):
        """The count and sum of each signal that the drift detector was given."""
        await stage_of(self.runtime, Aggregator).close()
        await stage_of(self.runtime, RollupWriter).step()
        async with self.runtime.store.read() as connection:
            totals = await rollups.totals(connection, time.time() - 3600, by=["signal", "app"])
        return {key: (sums.count, sums.wy) for key, sums in totals.items()}

    def metric(self, name, **labels):
        version = {"app": "default", "model": "model-a", "prompt": "v1"} if labels else {}
        return self.runtime.metrics.registry.get_sample_value(name, version | labels)


@pytest.fixture
def replica(settings, store):
    return Replica(settings, store)


async def test_feedback_brings_in_an_unsampled_exchange_for_review_and_drift_but_no_estimate(replica, store):
    exchange = replica.saw(question="I am ana@example.com", response_id="chatcmpl-1", session="s1")
    ignored = replica.saw()

    await replica.post("chatcmpl-1", thumb="down", comment="Ask bob@example.com, not ana@example.com")

    stored = await replica.stored(exchange)
    assert (stored.question, stored.probability) == ("I am [EMAIL_1]", None)
    assert stored.scores == [Score("feedback", "user", "scored", 0, False, "Ask [EMAIL_2], not [EMAIL_1]")]
    assert await replica.stored(ignored) is None
    assert (await replica.watched())["feedback", "default"] == (1, 0)
    async with store.read() as connection:
        assert [waiting.id async for waiting in reviews.waiting(connection)] == [exchange.id]
        assert (
            await connection.scalar(exchanges.scores.select().with_only_columns(exchanges.scores.c.weight))
            is None
        )
    assert "example.com" not in repr(await contents(store))


async def test_a_sampled_exchange_keeps_its_place_in_the_sample_if_feedback_beats_it_to_the_store(replica):
    exchange = replica.saw(probability=0.25)
    await replica.post(exchange.id, score=4)
    stored = await replica.stored(exchange)
    assert (stored.probability, stored.scores[0].value, stored.scores[0].passed) == (0.25, 0.75, True)


async def test_feedback_may_arrive_at_any_replica_and_is_attached_once(replica, settings, store):
    others = [Replica(settings, store) for _ in range(2)]
    exchange = replica.saw(response_id="msg_1")
    await others[0].post("msg_1", thumb="up", comment="Mail me: ana@example.com")
    assert await replica.stored(exchange) is None
    assert "example.com" not in repr(await contents(store))

    await replica.feedback.close()
    await stage_of(replica.runtime, Recorder).close()
    await asyncio.gather(*(other.feedback.deliver() for other in others))

    assert (await replica.stored(exchange)).scores[0].reason == "Mail me: [EMAIL_1]"
    assert (await replica.watched())["feedback", "default"] == (1, 1)
    assert await others[0].feedback.token() == await replica.feedback.token()


async def test_posting_again_is_one_vote_and_a_comment_keeps_the_thumb(replica):
    exchange = replica.saw()
    for fields in (
        {"comment": "Hm"},
        {"thumb": "up"},
        {"thumb": "up"},
        {"thumb": "down"},
        {"comment": "Wrong"},
    ):
        await replica.feedback.receive(Given(exchange.id, **fields))
    await replica.work()
    await replica.post(exchange.id, thumb="down")

    assert (await replica.stored(exchange)).scores == [Score("feedback", "user", "scored", 0, False, "Wrong")]
    assert (await replica.watched())["feedback", "default"] == (1, 0)
    assert replica.metric("llmguard_feedback_total", rating="down") == 1


async def test_a_reused_response_id_means_the_latest_exchange(replica):
    old = replica.saw(response_id="chatcmpl-7", time=time.time() - 9)
    new = replica.saw(response_id="chatcmpl-7", probability=1)
    await replica.work()
    await replica.post("chatcmpl-7", thumb="down")
    assert (await replica.stored(old), len((await replica.stored(new)).scores)) == (None, 1)


async def test_feedback_on_a_forgotten_exchange_is_kept_counted_and_watched(replica, store):
    async def unmatched():
        async with store.read() as connection:
            return [entry.comment for entry in await feedback.unmatched(connection, 10)]

    await replica.post("gone", thumb="down", comment="Bad")
    await replica.feedback.tidy(time.time() + 30)
    assert await unmatched() == []

    for _ in range(2):
        await replica.feedback.tidy(time.time() + 61)
    assert (await unmatched(), replica.metric("llmguard_feedback_unmatched_total")) == (["Bad"], 1)
    assert (await replica.watched())["feedback", "unknown"] == (1, 0)

    await replica.feedback.tidy(time.time() + 31 * 86_400)
    assert await unmatched() == []


async def test_unmatched_feedback_is_bounded_and_can_be_erased(store):
    async with store.write() as connection:
        for n in range(1, 6):
            await feedback.add(connection, feedback.Entry(f"id{n}", n, 1.0, None))
        await feedback.give_up(connection, before=9)
        await feedback.prune(connection, before=0, keep=3)
        await feedback.erase(connection, ids=["id4"])
        assert [entry.target for entry in await feedback.unmatched(connection, 10)] == ["id5", "id3"]


async def test_no_comment_is_stored_when_no_text_is(settings, store):
    settings.keep_text = False
    replica = Replica(settings, store)
    exchange = replica.saw()
    await replica.post(exchange.id, thumb="down", comment="Canary")
    await replica.post("gone", comment="Canary")
    assert (await replica.stored(exchange)).scores[0].passed is False
    assert "Canary" not in repr(await contents(store))


@pytest.mark.parametrize("database", ["sqlite:///store.db"])
class TestSessions:
    async def test_the_same_request_again_in_a_session_is_a_regeneration(self, replica):
        replica.saw(session="s1", system="It is 10:01.")
        replica.saw(question="Give this chat a title.", session="s1")
        replica.saw(session="s1", system="It is 10:02.")
        assert (await replica.watched())["regeneration", "default"] == (3, 2)

    @pytest.mark.parametrize(
        ("first", "second"),
        [
            ({}, {"session": "s2"}),
            ({"session": ""}, {"session": ""}),
            ({"outcome": "upstream_error"}, {}),
            ({"enforced": "retried"}, {}),
            ({"latency": 60}, {}),
            ({"unseen": ("image",)}, {"unseen": ("image",)}),
            ({}, {"messages": [Message("assistant", "Hi"), *make_exchange().messages]}),
        ],
    )
    async def test_other_repeats_are_not(self, replica, first, second):
        replica.saw(**{"session": "s1"} | first)
        replica.saw(**{"session": "s1"} | second)
        count, passed = (await replica.watched()).get(("regeneration", "default"), (0, 0))
        assert count == passed

    async def test_leaving_right_after_a_failed_answer_is_abandonment(self, replica):
        replica.saw(session="left", scores=REFUSED)
        replica.saw(session="went on", scores=REFUSED)
        replica.saw(session="went on", question="Why not?")
        replica.saw(session="stopped", scores=REFUSED)
        replica.saw(session="stopped", outcome="cancelled")
        replica.saw(session="never answered", outcome="upstream_error")

        await replica.feedback.tidy(time.time() + 500)
        assert replica.metric("llmguard_conversations_total", ending="abandoned") is None
        await replica.feedback.tidy(time.time() + 601)

        assert replica.metric("llmguard_conversations_total", ending="abandoned") == 1
        assert (await replica.watched())["abandonment", "default"] == (3, 2)

    async def test_a_flood_of_sessions_is_bounded_and_is_no_abandonment(self, replica, monkeypatch):
        monkeypatch.setattr(implicit, "MOST_SESSIONS", 5)
        for n in range(20):
            replica.saw(session=f"s{n}", scores=REFUSED)
        replica.saw(session="s0", question="Why not?")
        await replica.feedback.tidy(time.time() + 601)
        assert (await replica.watched())["abandonment", "default"] == (5, 1)


async def test_an_outcome_for_an_unknown_session_waits_under_a_keyed_hash(replica, store):
    await replica.post("", conversation="session-of-ann", name="resolved", thumb="down")
    async with store.read() as connection:
        [(_, target, _)] = await feedback.waiting(connection)
    assert target == await replica.feedback.stored_session("session-of-ann") != "session-of-ann"
    await erase(store, Selection(sessions=["session-of-ann"]), None)
    async with store.read() as connection:
        assert await feedback.waiting(connection) == []


@pytest.mark.parametrize("probability", [None, 1])
@pytest.mark.parametrize("name", ["id", "response_id", "session"])
async def test_an_outcome_finds_a_call_that_another_replica_saw(replica, settings, store, name, probability):
    other, linked = Replica(settings, store), {}
    replica.feedback._conversation_of_session = linked.get
    exchange = other.saw(response_id="chatcmpl-7", session="session-of-ann", probability=probability)
    await replica.post("", conversation=getattr(exchange, name), name="resolved", thumb="down")
    linked["session-of-ann"] = exchange.id
    for worker in (other, replica, other):
        await worker.work()
    assert [(score.name, score.value) for score in (await other.stored(exchange)).scores] == [("resolved", 0)]
