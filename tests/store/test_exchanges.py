from llmguard.exchange import Choice, ToolCall
from llmguard.score import Score
from llmguard.store import exchanges, state
from tests.support.exchanges import make_exchange

REFUSED = Score("refusal", "check", "scored", 0.0, False, "opens with a refusal")


async def test_an_exchange_reads_back_whole(store):
    call = ToolCall("lookup", {"city": "Zürich", "days": [1, 2]}, id="c1")
    exchange = make_exchange(choices=[Choice(tool_calls=(call,))], scores=[REFUSED], probability=0.25)
    async with store.write() as connection:
        await exchanges.add(connection, [exchange])
    async with store.read() as connection:
        assert await exchanges.get(connection, exchange.id) == exchange
        assert await exchanges.get(connection, "missing") is None


async def test_storing_twice_stores_once(store):
    first, second = make_exchange(scores=[REFUSED]), make_exchange()
    async with store.write() as connection:
        assert await exchanges.add(connection, [first]) == [first]
        assert await exchanges.add(connection, [first, second, second]) == [second]


async def test_a_later_score_replaces_its_own_kind_only(store):
    exchange = make_exchange()
    failed = Score("accuracy", "judge", "failed", None, None, "no JSON")
    judged = Score("accuracy", "judge", "scored", 0.75, True, "right", "1", "judge-a", (1, 5))
    humans = [Score("accuracy", "human", "scored", 0.5, False, None, judge=name) for name in ("a", "b")]
    async with store.write() as connection:
        await exchanges.add(connection, [exchange])
        for score in (failed, judged, *humans):
            await exchanges.put_scores(connection, exchange, [score], 1.0)
        assert (await exchanges.get(connection, exchange.id)).scores == [*humans, judged]


async def test_scan_crosses_pages_in_order(store):
    batch = [make_exchange(str(n)) for n in range(exchanges.PAGE * 2 + 1)]
    async with store.write() as connection:
        await exchanges.add(connection, batch)
        assert [exchange async for exchange in exchanges.scan(connection)] == batch


async def test_the_hash_key_is_made_once(store):
    async with store.write() as connection:
        key = await state.hash_key(connection, None)
    async with store.write() as connection:
        assert await state.hash_key(connection, None) == key
