"""A conversation in the store: shared messages, one set of placeholders, rebuilt histories and erasure."""

import math

import pytest
from sqlalchemy import select

from llmguard.exchange import UNSEEN_HISTORY, Message
from llmguard.runtime import Runtime
from llmguard.sampling.erasure import erase
from llmguard.sampling.recorder import Recorder
from llmguard.score import Score
from llmguard.store import conversations, exchanges, retention, search
from llmguard.store.erase import Selection
from llmguard.store.migrate import all_tables
from tests.support.exchanges import make_exchange

TURNS = ["Tell Quillon about the parcel.", "I will tell Quillon.", "Who am I?", "Let me see."]
RECORD = '{"first_name": "Quillon", "email": "q@corp-mail.com"}'


def call(number, answer, *turns, **fields):
    messages = [Message("assistant" if n % 2 else "user", text) for n, text in enumerate(turns)]
    fields = {"conversation": "c1", "parent": f"c{number - 1}" * (number > 1), "time": number} | fields
    return make_exchange(answer, id=f"c{number}", messages=messages, **fields)


def three_calls():
    return [call(1, TURNS[1], TURNS[0]), call(2, TURNS[3], *TURNS[:3]), call(3, "Bye.", *TURNS, RECORD)]


@pytest.fixture
def record(settings, store):
    async def record(*calls):
        """Each goes through a replica of its own."""
        for exchange in calls:
            recorder = Recorder(Runtime(settings, store))
            recorder.keep(exchange)
            await recorder.flush()
        async with store.read() as connection:
            return await conversations.get(connection, "c1")

    return record


async def everything_in(store):
    async with store.read() as connection:
        return str([(await connection.execute(select(t))).all() for t in all_tables().tables.values()])


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (0, 2, 1)])
async def test_a_value_found_later_leaves_every_call_in_any_order(record, store, order):
    conversation = await record(*(three_calls()[n] for n in order))
    assert [len(exchange.messages) for exchange in conversation.exchanges] == [1, 3, 5]
    assert conversation.exchanges[0].answer == "I will tell [NAME_1]."
    assert len(conversation.messages) == 6
    stored = await everything_in(store)
    assert "Quillon" not in stored
    assert stored.count("about the parcel") == 1


async def test_a_value_found_later_leaves_the_judges_words(record, store):
    first, *later = three_calls()
    await record(first)
    verdict = Score("accuracy", "judge", "scored", 1, True, "Names Quillon.", quotes=("tell Quillon",))
    async with store.write() as connection:
        await exchanges.put_scores(connection, first, [verdict], 1)
    (score,) = (await record(*later)).exchanges[0].scores
    assert (score.reason, score.quotes) == ("Names [NAME_1].", ("tell [NAME_1]",))


async def test_placeholders_keep_their_numbers_when_the_history_is_trimmed(record):
    calls = (
        call(1, "Noted.", "Use a@corp-mail.com"),
        call(2, "Noted.", "Not b@corp-mail.com but a@corp-mail.com"),
    )
    assert (await record(*calls)).exchanges[1].question == "Not [EMAIL_2] but [EMAIL_1]"


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
async def test_a_history_that_other_replicas_saw_is_rebuilt(record, order):
    unseen = {"unseen": (UNSEEN_HISTORY,)}
    calls = [
        call(1, "A1", "Q1"),
        *(call(n, f"A{n}", f"Q{n}", previous_response="r", **unseen) for n in (2, 3)),
    ]
    last = (await record(*(calls[n] for n in order))).exchanges[-1]
    assert ([message.content for message in last.messages], last.unseen) == (
        ["Q1", "A1", "Q2", "A2", "Q3"],
        (),
    )


async def test_search_finds_the_calls_that_have_a_shared_message(record, store):
    await record(*three_calls())
    async with store.read() as connection:
        found = await search.find(connection, search.Filter(q='parcel "who am"'), 10)
    assert [exchange.id for exchange in found.exchanges] == ["c3", "c2"]


async def test_erasure_and_retention_leave_only_what_the_other_calls_need(record, store):
    await record(*three_calls())
    await erase(store, Selection(ids=["c3"]), None)
    assert "first_name" not in await everything_in(store)
    assert len((await record()).messages) == 4
    assert (await retention.prune(store, math.inf)).rows == 2
    stored = await everything_in(store)
    assert "parcel" not in stored
    assert "'c1'" not in stored
