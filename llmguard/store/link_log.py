"""The log through which processes tell each other which calls they have linked. It holds no text."""

from sqlalchemy import Column, Double, LargeBinary, Table, delete, func, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.locks import Lock, hold, unlocked
from llmguard.store.tables import Serial, metadata

PAGE = 200

link_log = Table(
    "link_log",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("time", Double, nullable=False),
    Column("body", LargeBinary, nullable=False),
    sqlite_autoincrement=True,  # readers go by the number, so it must not start again when the log is emptied
)


async def after(connection: AsyncConnection, seq: int) -> list[tuple[int, float, bytes]]:
    """A page of entries, each with its number and time."""
    query = select(link_log).where(link_log.c.seq > seq).order_by(link_log.c.seq).limit(PAGE)
    return [(row.seq, row.time, row.body) for row in await connection.execute(query)]


async def latest(connection: AsyncConnection) -> int:
    return await connection.scalar(select(func.max(link_log.c.seq))) or 0


async def take_turn(connection: AsyncConnection) -> None:
    """Call this before `append`, so that entries become visible in the order of their numbers."""
    await hold(connection, Lock.LINK_LOG)


async def append(connection: AsyncConnection, now: float, body: bytes) -> int:
    added = await connection.execute(insert(link_log).values(time=now, body=body).returning(link_log.c.seq))
    return int(added.scalar_one())


async def prune(connection: AsyncConnection, before: float, seq: int = 0) -> None:
    """Deletes the entries from before a time, and those before a number."""
    old = unlocked(link_log.c.seq, (link_log.c.time < before) | (link_log.c.seq < seq))
    await connection.execute(delete(link_log).where(link_log.c.seq.in_(old)))
