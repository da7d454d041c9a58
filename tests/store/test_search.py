import random

import pytest

from llmguard.exchange import Choice, ToolCall
from llmguard.store import search, walk
from llmguard.store.search import Filter
from tests.support.exchanges import make_exchange
from tests.support.reviews import RUBRICS, THUMBS_DOWN, Queue, failing, judged


async def find_all(store, limit=50, **wanted):
    """The ids, and how many searches it took."""
    ids, start, searches = [], None, 0
    while True:
        async with store.read() as connection:
            found = await search.find(connection, Filter(**wanted), limit, start)
        ids, searches = ids + [exchange.id for exchange in found.exchanges], searches + 1
        assert len(found.exchanges) <= limit
        if (start := found.more) is None:
            return ids, searches


async def test_text_is_found_as_people_read_it(store, settings):
    texts = {
        "plain": "Your Refund is on its way",
        "signs": 'Save 50% with C:\\deals\\new_year, "today"',
        "lines": "first\nsecond",
        "russian": "Возврат денег",
        "keys": "The content of your role",
    }
    call = Choice(tool_calls=(ToolCall("find_order", {"city": "Zürich"}),))
    await Queue(store, settings).add(
        *(make_exchange(text, id=name) for name, text in texts.items()),
        make_exchange(id="call", choices=[call], response_id="chatcmpl-7"),
    )
    expected = {
        "REFUND": ["plain"],
        "way refund": ["plain"],
        '"on its way"': ["plain"],
        '"its on way"': [],
        "%": ["signs"],
        "C:\\deals\\new_year": ["signs"],
        "r_fund": [],
        "second": ["lines"],
        "nsecond": [],
        "ВОЗВРАТ": ["russian"],
        "content": ["keys"],
        "zürich find_order": ["call"],
        "chatcmpl-7": ["call"],
        " lines ": ["lines"],
        "'; DROP TABLE exchanges; --": [],
    }
    assert {q: (await find_all(store, q=q))[0] for q in expected} == expected


@pytest.mark.parametrize("seconds", [0, 60])
async def test_every_filter_agrees_with_a_plain_scan_however_often_it_stops(
    store, settings, monkeypatch, seconds
):
    monkeypatch.setattr(walk, "SECONDS", seconds)
    monkeypatch.setattr(walk, "FIRST_STRETCH", 8)
    rng, queue = random.Random(1), Queue(store, settings, keep_text=False)
    stored = [
        rng.choice([failing, make_exchange])(
            rng.choice(["apple", "pear"]),
            time=1000.0 + rng.randrange(25),  # so that many share a time
            app=rng.choice("ab"),
            model=rng.choice("mn"),
            prompt=rng.choice("pq"),
        )
        for _ in range(90)
    ]
    await queue.add(*stored)
    points = {exchange.id: rng.randint(1, 5) for exchange in stored[:60]}
    async with store.write() as connection:
        for exchange in stored[:60]:
            await queue.runtime.add_scores(connection, exchange, judged(points[exchange.id]), 1.0)
    await queue.score(stored[7], [THUMBS_DOWN], None)

    await queue.score(stored[8], [RUBRICS["clarity"].score(1, None, name, "human") for name in "ab"], None)

    def low(exchange):
        return points.get(exchange.id, 9) <= 2

    newest_first = sorted(stored, key=lambda exchange: (exchange.time, exchange.id), reverse=True)
    for wanted, holds in [
        ({}, lambda e: True),
        ({"since": 1005, "until": 1010}, lambda e: 1005 <= e.time < 1010),
        ({"app": "a", "model": "m", "prompt": "q"}, lambda e: (e.app, e.model, e.prompt) == ("a", "m", "q")),
        ({"check": "any", "q": "pear"}, lambda e: e.failed_checks and e.answer == "pear"),
        ({"check": "refusal", "max_score": 2}, lambda e: e.failed_checks and low(e)),
        ({"check": "any", "max_score": 2, "app": "b"}, lambda e: e.failed_checks and low(e) and e.app == "b"),
        ({"check": "links"}, lambda e: False),
        ({"criterion": "accuracy", "min_score": 4, "max_score": 4}, lambda e: points.get(e.id) == 4),
        ({"source": "user", "max_score": 0}, lambda e: e is stored[7]),
        ({"source": "human", "criterion": "clarity"}, lambda e: e is stored[8]),
    ]:
        assert (await find_all(store, 7, **wanted))[0] == [e.id for e in newest_first if holds(e)], wanted
    assert ((await find_all(store, q="plum"))[1] > 1) == (seconds == 0)


async def test_choices_list_each_value_once(store, settings):
    queue = Queue(store, settings)
    await queue.add(failing(app="b", prompt=""), failing(check="json", app="a"), failing(app="b"))
    await queue.add_judged(5, app="a")
    async with store.read() as connection:
        assert await search.choices(connection) == {
            "app": ["a", "b"],
            "model": ["model-a"],
            "prompt": ["v1"],
            "check": ["json", "refusal"],
            "criterion": ["accuracy", "overall"],
        }
