"""Users' complaints in the review queue. None is closed before a reviewer has been shown it."""

import time

from msgspec import Struct
from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store import review_queue
from llmguard.store.exchanges import scores
from llmguard.store.reviews import assignments, items, members
from llmguard.store.tables import upsert

SHOWN_AT_ONCE = 50

_complains = members.c.complained.is_not(None)
_commented = (scores.c.source == "user") & scores.c.passed.is_not(True) & scores.c.reason.is_not(None)


class Comment(Struct, frozen=True):
    exchange_id: str
    text: str


class Complaints(Struct, frozen=True):
    count: int
    comments: list[Comment]  # the newest first
    later: int  # comments that did not fit, which come back as another item


def _member(exchange_id: str) -> ColumnElement[bool]:
    return (members.c.exchange_id == exchange_id) & (members.c.kind == "flagged")


async def renew(connection: AsyncConnection, exchange_id: str) -> None:
    """Marks a flagged exchange as complained of just now, and queues it again if it has been reviewed."""
    await review_queue.lock(connection)
    marking = update(members).where(_member(exchange_id)).values(complained=time.time(), shown_in=None)
    item_id = await connection.scalar(marking.returning(members.c.item_id))
    if item_id is None:
        return
    if await connection.scalar(select(items.c.wanted).where(items.c.id == item_id)):
        # Those who skipped the item had not seen this.
        skips = (assignments.c.item_id == item_id, assignments.c.state == "skipped")
        await connection.execute(delete(assignments).where(*skips))
    else:
        await _carry_over(connection, item_id, _member(exchange_id))


async def withdraw(connection: AsyncConnection, exchange_id: str, severity: float) -> None:
    """The user is content after all. `severity` is what still counts against the exchange."""
    await review_queue.lock(connection)
    member = (await connection.execute(select(members).where(_member(exchange_id), _complains))).first()
    if member is None:
        return
    if severity and not member.reviewed:
        await connection.execute(
            update(members).where(_member(exchange_id)).values(complained=None, severity=severity)
        )
    else:
        await connection.execute(delete(members).where(_member(exchange_id)))
        own = (assignments.c.item_id == member.item_id, assignments.c.exchange_id == exchange_id)
        await connection.execute(delete(assignments).where(*own, assignments.c.state == "held"))
    await _recount(connection, member.item_id)


async def show(connection: AsyncConnection, item_id: int | None, assignment_id: int) -> Complaints:
    """The item's complaints. Scoring the assignment closes these and no others."""
    in_item = members.c.item_id == item_id
    query = select(members.c.exchange_id, scores.c.reason).where(
        in_item, scores.c.exchange_id == members.c.exchange_id, _commented
    )
    newest = (members.c.complained.desc().nulls_last(), members.c.exchange_id)
    comments = [Comment(*row) for row in await connection.execute(query.order_by(*newest))]
    shown, later = comments[:SHOWN_AT_ONCE], comments[SHOWN_AT_ONCE:]
    silent = ~select(scores).where(scores.c.exchange_id == members.c.exchange_id, _commented).exists()
    seen = silent | members.c.exchange_id.in_([comment.exchange_id for comment in shown])
    await connection.execute(update(members).where(in_item, _complains, seen).values(shown_in=assignment_id))
    count = await connection.scalar(select(func.count()).where(in_item, _complains))
    return Complaints(count or 0, shown, len(later))


async def keep_unseen(connection: AsyncConnection, item_id: int, assignment_id: int) -> None:
    """As an item closes, the complaints that its reviewer was not shown go on waiting."""
    await _carry_over(connection, item_id, _complains & members.c.shown_in.is_distinct_from(assignment_id))


async def _carry_over(connection: AsyncConnection, item_id: int, which: ColumnElement[bool]) -> None:
    """Moves members of a reviewed item to an open one like it."""
    moving = (members.c.item_id == item_id) & which
    if not await connection.scalar(select(func.count()).where(moving)):
        return
    same = select(*items.c["kind", "family", "sketch", "rubric"]).where(items.c.id == item_id)
    key = f"after {item_id}"
    adding = upsert(connection, items).values(
        **(await connection.execute(same)).one()._asdict(), key=key, severity=0.0, copies=0, repeat=True
    )
    successor = await connection.scalar(
        adding.on_conflict_do_update(index_elements=["key"], set_={"key": key}).returning(items.c.id)
    )
    await connection.execute(update(members).where(moving).values(item_id=successor, reviewed=True))
    await _recount(connection, successor)


async def _recount(connection: AsyncConnection, item_id: int) -> None:
    query = select(func.coalesce(func.max(members.c.severity), 0.0), func.count())
    severity, copies = (await connection.execute(query.where(members.c.item_id == item_id))).one()
    await connection.execute(
        update(items).where(items.c.id == item_id).values(severity=severity, copies=copies)
    )
