"""Filling the review queue, and keeping it to size."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, case, delete, exists, func, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store import locks
from llmguard.store.reviews import (
    assignments,
    has_members,
    is_open,
    items,
    last_complaint,
    members,
    usefulness,
)
from llmguard.store.tables import upsert

DROPPED_AT_ONCE = 5_000


class Size(NamedTuple):
    items: int
    oldest: float | None  # when the oldest item was added


async def lock(connection: AsyncConnection) -> None:
    """Until the transaction ends, no other replica adds to, hands out or drops an item."""
    await locks.hold(connection, locks.Lock.REVIEW_QUEUE)


def held_since(moment: float) -> ColumnElement[bool]:
    return exists().where(
        assignments.c.item_id == items.c.id, assignments.c.state == "held", assignments.c.time >= moment
    )


def _larger(first: Any, second: Any) -> ColumnElement[float]:
    return case((first > second, first), else_=second)


async def groups(connection: AsyncConnection, families: Collection[str], limit: int) -> Sequence[Row[Any]]:
    """The `key`, `family` and `sketch` of flagged items, those that still take copies first."""
    query = select(*items.c["key", "family", "sketch"]).where(items.c.kind == "flagged")
    query = query.where(items.c.family.in_(families)).order_by(items.c.key.is_(None), items.c.id.desc())
    return (await connection.execute(query.limit(limit))).all()


async def add(connection: AsyncConnection, severities: dict[str, float], role: str = "", **item: Any) -> None:
    """Put exchanges, given by id, in the item that has this key. It is made from `item` if there is none.

    An exchange can be in one item for each `role`, which by default is the item's kind.
    """
    await add_many(connection, [(severities, item)], role)


async def add_many(
    connection: AsyncConnection, additions: Sequence[tuple[dict[str, float], dict[str, Any]]], role: str = ""
) -> None:
    """`add` for several items, which have different keys and the same fields."""
    insert = upsert(connection, items)
    joining = insert.on_conflict_do_update(
        index_elements=["key"],
        set_={
            "copies": items.c.copies + insert.excluded.copies,
            "severity": _larger(items.c.severity, insert.excluded.severity),
        },
    )
    new_items = [
        item | {"severity": max(severities.values()), "copies": len(severities)}
        for severities, item in additions
    ]
    ids = {
        row.key: row.id
        for row in await connection.execute(joining.returning(*items.c["key", "id"]), new_items)
    }
    rows = [
        {
            "exchange_id": exchange_id,
            "kind": role or item["kind"],
            "item_id": ids[item["key"]],
            "severity": severity,
        }
        for severities, item in additions
        for exchange_id, severity in severities.items()
    ]
    await connection.execute(upsert(connection, members).on_conflict_do_nothing(), rows)


async def single_out(connection: AsyncConnection, exchange_id: str, severity: float, rubric: str) -> None:
    """Give an exchange an item of its own, even if it waits among copies of its failure."""
    key = f"requested {exchange_id}"
    await add(connection, {exchange_id: severity}, key=key, kind="flagged", rubric=rubric)
    own_item = select(items.c.id).where(items.c.key == key).scalar_subquery()
    member = update(members).where(members.c.exchange_id == exchange_id, members.c.kind == "flagged")
    await connection.execute(member.values(item_id=own_item))


async def worsen(connection: AsyncConnection, exchange_id: str, severity: float) -> bool:
    """Raise the severity of an exchange that is flagged already. False if it is not."""
    member = update(members).where(members.c.exchange_id == exchange_id, members.c.kind == "flagged")
    raised = member.values(severity=_larger(members.c.severity, severity)).returning(members.c.item_id)
    item_id = await connection.scalar(raised)
    if item_id is None:
        return False
    item = update(items).where(items.c.id == item_id)
    await connection.execute(item.values(severity=_larger(items.c.severity, severity)))
    return True


async def size(connection: AsyncConnection) -> Size:
    query = select(func.count(), func.min(items.c.added)).where(is_open, has_members)
    return Size(*(await connection.execute(query)).one())


async def _drop(connection: AsyncConnection, ids: Sequence[int]) -> int:
    ids = ids[-DROPPED_AT_ONCE:]
    waiting = select(func.count()).select_from(members.join(items)).where(items.c.id.in_(ids), is_open)
    dropped = await connection.scalar(waiting)
    await connection.execute(delete(items).where(items.c.id.in_(ids)))
    return dropped or 0


async def expire(connection: AsyncConnection, before: float, held: float) -> int:
    """Remove old or emptied items, and count the exchanges in them that still waited."""
    old = (items.c.added < before) & (last_complaint < before)
    stale = select(items.c.id).where(old | ~has_members, ~held_since(held))
    return await _drop(connection, (await connection.scalars(stale)).all())


async def cap(connection: AsyncConnection, most: int, audits: int, held: float) -> int:
    """Remove the items beyond the `most` that may wait, and count the exchanges in them.

    Flagged items go least useful first. Audits go oldest first, which has nothing to do with their scores,
    and only as far as they take more than their `audits` places.
    """
    ranked = select(items.c.id).where(is_open, has_members)
    ranked = ranked.order_by(
        held_since(held).desc(), last_complaint.desc(), usefulness.desc(), items.c.id.desc()
    )
    drawn = (await connection.scalars(ranked.where(items.c.kind == "audit"))).all()
    flagged = (await connection.scalars(ranked.where(items.c.kind == "flagged"))).all()
    audits_kept = min(len(drawn), max(audits, most - len(flagged)))
    return await _drop(connection, [*drawn[audits_kept:], *flagged[most - audits_kept :]])
