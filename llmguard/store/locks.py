"""How replicas' transactions take turns on PostgreSQL. SQLite has one writer, and needs none of this.

Transactions deadlock when they lock the same rows in different orders. To change several shared rows,
either take their `Lock` first, or use `unlocked` to skip the rows that another transaction has locked.
"""

import zlib
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from sqlalchemy import Column, ColumnElement, Select, func, select, text
from sqlalchemy.ext.asyncio import AsyncConnection

WAIT_SECONDS = 10
# A replica that is paused or cut off would keep its locks, and so stop the others, until TCP gives up.
IDLE_SECONDS = 60


class Lock(IntEnum):
    """A transaction takes those that it needs in this order, and holds them until it ends."""

    WRITERS = 0x6C6C6D67  # a number that other users of the database are unlikely to lock
    GOLDEN_SET = WRITERS + 1
    FEEDBACK_INBOX = WRITERS + 2
    REVIEW_QUEUE = WRITERS + 3
    LINK_LOG = WRITERS + 4


_LIMIT_IDLE = "set_config('idle_in_transaction_session_timeout', :idle, true)"
_WITH_OTHERS = text(f"SELECT {_LIMIT_IDLE}, pg_advisory_xact_lock_shared(:lock)")
# Every later writer queues behind this one, so it must not wait long.
_ALONE = text(f"SELECT {_LIMIT_IDLE}, set_config('lock_timeout', :wait, true), pg_advisory_xact_lock(:lock)")
_EACH = text("SELECT pg_advisory_xact_lock(CAST(:lock AS int), key) FROM unnest(CAST(:keys AS int[])) key")


async def begin_writing(connection: AsyncConnection, *, alone: bool) -> None:
    if connection.dialect.name == "postgresql":
        values = {"lock": Lock.WRITERS.value, "idle": f"{IDLE_SECONDS}s", "wait": f"{WAIT_SECONDS}s"}
        await connection.execute(_ALONE if alone else _WITH_OTHERS, values)


async def hold(connection: AsyncConnection, lock: Lock) -> None:
    if connection.dialect.name == "postgresql":
        await connection.execute(select(func.pg_advisory_xact_lock(lock.value)))


async def hold_each(connection: AsyncConnection, conversations: Iterable[str]) -> None:
    """Locks conversations, all at once, and before any `Lock` but WRITERS."""
    if connection.dialect.name == "postgresql":
        keys = sorted({zlib.crc32(name.encode()) >> 1 for name in conversations})
        await connection.execute(_EACH, {"lock": Lock.WRITERS.value, "keys": keys})


def unlocked(key: Column[Any], *conditions: ColumnElement[bool]) -> Select[Any]:
    """Locks the matching rows that no other transaction has, and so never waits."""
    return select(key).where(*conditions).with_for_update(skip_locked=True)
