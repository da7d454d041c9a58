"""Finding and deleting the rows that `llmguard erase` names."""

import asyncio
import math
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct, field
from sqlalchemy import ColumnElement, delete, func, or_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.errors import LlmguardError, Unavailable
from llmguard.store import feedback, findings, golden, link_log, reviews
from llmguard.store.database import Store
from llmguard.store.exchanges import exchanges, remove
from llmguard.store.locks import WAIT_SECONDS
from llmguard.store.retention import BATCH_ROWS


class Selection(Struct, frozen=True, kw_only=True):
    """The exchanges of any of these users, sessions and ids (or of anyone), from before a time (or any)."""

    users: Sequence[str] = ()
    sessions: Sequence[str] = ()
    ids: Sequence[str] = ()
    before: float | None = None

    def __post_init__(self) -> None:
        if self.before is None and self.anyone:
            raise LlmguardError("say what to erase: --user, --session, --id or --older-than")
        if "" in (*self.users, *self.sessions, *self.ids):
            raise LlmguardError("--user, --session and --id cannot be empty")

    @property
    def anyone(self) -> bool:
        return not (self.users or self.sessions or self.ids)


class Erased(Struct):
    exchanges: int = 0
    golden_cases: list[str] = field(default_factory=list)  # promoted from them, and still in the set


def _conditions(selection: Selection) -> list[ColumnElement[bool]]:
    named = {"user": selection.users, "session": selection.sessions, "id": selection.ids}
    who = [exchanges.c[column].in_(names) for column, names in named.items() if names]
    conditions = [or_(*who)] if who else []
    if selection.before is not None:
        conditions.append(exchanges.c.time < selection.before)
    return conditions


async def survey(connection: AsyncConnection, selection: Selection) -> Erased:
    matching = select(exchanges.c.id).where(*_conditions(selection))
    cases = golden.golden_cases.c
    found = set(await connection.scalars(select(cases.id).where(cases.exchange_id.in_(matching))))
    if selection.before is None:  # a case remembers its user after retention has taken the exchange
        found.update(await golden.came_from(connection, selection.ids, selection.users, selection.sessions))
    count = await connection.scalar(select(func.count()).select_from(matching.subquery()))
    return Erased(count or 0, sorted(found))


async def erase_batch(store: Store, selection: Selection) -> int:
    batch = select(exchanges.c.id).where(*_conditions(selection)).limit(BATCH_ROWS)
    async with store.write(alone=True) as connection:
        rows = await remove(connection, list(await connection.scalars(batch)))
        await feedback.erase(connection, [name for row in rows for name in (row.id, row.response_id) if name])
    return len(rows)


async def erase_remains(store: Store, selection: Selection) -> None:
    """What does not go with an exchange's row: waiting feedback, golden cases, titles and review items."""
    async with store.write(alone=True) as connection:
        targets = [*selection.ids, *selection.sessions]
        await feedback.erase(connection, targets, selection.before if selection.anyone else None)
        await golden.erase_values_from(
            connection, selection.ids, selection.users, selection.sessions, selection.before
        )
        await findings.erase(connection)
        await connection.execute(delete(reviews.items).where(~reviews.has_members))
        await link_log.prune(connection, math.inf)  # it has fingerprints of calls that were never stored, too
    if store.file:
        await asyncio.to_thread(_scrub, store.file)


def _scrub(file: Path) -> None:
    """`secure_delete` misses the copies that a row leaves behind when it moves between pages."""
    try:
        with closing(sqlite3.connect(file, timeout=WAIT_SECONDS)) as connection:
            connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("another process is still reading it")
    except sqlite3.Error as error:
        raise Unavailable(
            f"the rows are deleted, but traces of them may remain in {file} ({error}); run this command again"
        ) from None
