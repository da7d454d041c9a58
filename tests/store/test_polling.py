"""A poll gives what a fresh query would, and on SQLite runs it only when the answer may have changed."""

import pytest
from sqlalchemy import delete, func, select

from llmguard.exchange import Exchange
from llmguard.score import Score
from llmguard.store import Store, exchanges, state


class Counted:
    def __init__(self, query):
        self.query, self.runs = query, 0

    async def __call__(self, connection):
        self.runs += 1
        return await self.query(connection)


async def put(store, name, value):
    async with store.write() as connection:
        await state.put(connection, name, value)


async def test_only_a_write_to_what_it_read_repeats_a_query(store):
    query = Counted(lambda connection: state.get(connection, "watched"))
    await put(store, "watched", 1)
    assert await store.poll(query) == 1
    await put(store, "other", 2)
    async with store.write() as connection:
        await exchanges.add(connection, [Exchange(id="a")])
    assert await store.poll(query) == 1
    assert query.runs == (1 if store.file else 2)
    await put(store, "watched", 3)
    assert await store.poll(query) == 3


async def test_another_processs_write_is_seen_at_once(settings, store):
    await put(store, "watched", 0)
    async with Store(settings) as other:
        for value in range(1, 4):
            assert await store.poll(state.get, "watched") == value - 1
            await put(other, "watched", value)
    assert await store.poll(state.get, "watched") == 3


async def test_a_poll_during_a_write_is_not_kept(store):
    await put(store, "watched", 1)
    async with store.write() as connection:
        await state.put(connection, "watched", 2)
        assert await store.poll(state.get, "watched") == 1
    assert await store.poll(state.get, "watched") == 2


async def test_a_write_in_plain_sql_is_seen(store):
    await put(store, "watched", 1)
    assert await store.poll(state.get, "watched") == 1
    async with store.write() as connection:
        await connection.exec_driver_sql("UPDATE state SET value = '2' WHERE name = 'watched'")
    assert await store.poll(state.get, "watched") == 2


SCORES = exchanges.scores


@pytest.mark.parametrize(
    "count",
    [
        select(func.count()).select_from(SCORES),
        select(func.count(SCORES.alias().c.name)),
        select(select(func.count(SCORES.c.name)).scalar_subquery()),
    ],
    ids=["table", "alias", "subquery"],
)
async def test_rows_that_come_and_go_with_their_exchange_are_seen(store, count):
    query = Counted(lambda connection: connection.scalar(count))
    await put(store, "other", 1)
    assert await store.poll(query) == 0
    async with store.write() as connection:
        await exchanges.add(connection, [Exchange(id="a")])
        await exchanges.put_scores(
            connection, Exchange(id="a"), [Score("tone", "judge", "scored", 1, True, None)], 1
        )
    assert await store.poll(query) == 1
    async with store.write() as connection:
        await connection.execute(delete(exchanges.exchanges))
    assert await store.poll(query) == 0
