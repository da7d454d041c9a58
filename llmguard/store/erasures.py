"""What has been erased, so that a copy in some process's memory is never stored afterwards."""

import hashlib
import re
import time
from collections.abc import Iterable, Sequence

from sqlalchemy import Column, Double, Table, Text, delete, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.store import feedback
from llmguard.store.database import Store
from llmguard.store.locks import unlocked
from llmguard.store.tables import metadata, upsert

ANYONE = "anyone"

erasures = Table(
    "erasures",
    metadata,
    Column("mark", Text, primary_key=True),  # a hash of an id, or of a user's or session's keyed hash
    Column("before", Double, nullable=False),  # later exchanges of the same user or session are stored
)

PSEUDONYM = re.compile("[0-9a-f]{32}")


def _marks(users: Iterable[str], sessions: Iterable[str], ids: Iterable[str]) -> set[str]:
    # Only pseudonyms are recorded, because a user's real id could be guessed from this unkeyed hash.
    names = [f"user {user}" for user in users if PSEUDONYM.fullmatch(user)]
    names += [f"session {session}" for session in sessions if PSEUDONYM.fullmatch(session)]
    names += [f"id {exchange_id}" for exchange_id in ids]
    return {hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32] for name in names}


async def record(
    store: Store, users: Sequence[str], sessions: Sequence[str], ids: Sequence[str], before: float | None
) -> None:
    """Call this before deleting. Once it returns, each exchange is either in the store or will be refused."""
    marks = _marks(users, sessions, ids) if users or sessions or ids else {ANYONE}
    # Alone, so that no transaction which has already passed `sift` commits afterwards.
    async with store.write(alone=True) as connection:
        insert = upsert(connection, erasures).values(before=time.time() if before is None else before)
        extending = insert.on_conflict_do_update(
            index_elements=["mark"],
            set_={"before": insert.excluded.before},
            where=erasures.c.before < insert.excluded.before,
        )
        await connection.execute(extending, [{"mark": mark} for mark in marks])


async def sift(connection: AsyncConnection, batch: Sequence[Exchange]) -> list[Exchange]:
    """The exchanges that have not been erased. Feedback that waits for an erased one is deleted."""
    marks = [_marks([e.user], [e.session], [e.id]) | {ANYONE} for e in batch]
    found = await connection.execute(select(erasures).where(erasures.c.mark.in_(set().union(*marks))))
    before = {row.mark: row.before for row in found}
    allowed, refused = [], []
    for exchange, its_marks in zip(batch, marks, strict=True):
        if any(exchange.time < before[mark] for mark in its_marks if mark in before):
            refused += [exchange.id, exchange.response_id]
        else:
            allowed.append(exchange)
    if refused:
        await feedback.erase(connection, refused)
    return allowed


async def forget(connection: AsyncConnection, before: float) -> None:
    """Drop the erasures older than the retention period, since retention deletes their exchanges anyway."""
    old = unlocked(erasures.c.mark, erasures.c.before < before)
    await connection.execute(delete(erasures).where(erasures.c.mark.in_(old)))
