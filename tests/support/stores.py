"""Filling a store, and looking at all of it."""

from sqlalchemy import func, select

from llmguard.score import Score
from llmguard.store import exchanges
from llmguard.store.migrate import all_tables

LABEL = Score("overall", "human", "scored", 0.25, False, "Wrong city.", judge="ana")
JUDGED = Score("relevance", "judge", "scored", 1.0, True, "On topic.", judge="judge-a")


async def put(store, batch, *scores):
    async with store.write() as connection:
        await exchanges.add(connection, batch)
        for exchange in batch if scores else ():
            await exchanges.put_scores(connection, exchange, scores, 1.0)


async def stored_ids(store):
    async with store.read() as connection:
        return set(await connection.scalars(select(exchanges.exchanges.c.id)))


async def count(store, table):
    async with store.read() as connection:
        return await connection.scalar(select(func.count()).select_from(table))


async def contents(store):
    """Every row of every table."""
    async with store.read() as connection:
        return {
            table.name: sorted(map(tuple, await connection.execute(select(table))), key=repr)
            for table in all_tables().sorted_tables
        }


def bytes_on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.glob("*.db*"))
