"""Handing the queue's items to reviewers, and recording what they did."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Row, delete, exists, func, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.exchanges import scores
from llmguard.store.review_queue import held_since
from llmguard.store.reviews import has_members, is_open, items, members, turns, usefulness

TurnRow = Row[Any]

_labelled = turns.c.criterion.is_not(None)


def _by(reviewer: str) -> ColumnElement[bool]:
    """`Ana` in the browser and `ana` in the terminal are one person, who cannot give a second opinion."""
    return func.lower(turns.c.reviewer) == func.lower(reviewer)


def _unanswered_by(reviewer: str) -> ColumnElement[bool]:
    answered = exists().where(turns.c.item_id == items.c.id, turns.c.state != "held", _by(reviewer))
    return is_open & ~answered


async def get(connection: AsyncConnection, turn_id: int) -> TurnRow | None:
    return (await connection.execute(select(turns).where(turns.c.id == turn_id))).first()


async def latest(connection: AsyncConnection, reviewer: str, *states: str) -> TurnRow | None:
    query = select(turns).where(_by(reviewer), turns.c.state.in_(states)).order_by(turns.c.time.desc())
    return (await connection.execute(query.limit(1))).first()


async def count(connection: AsyncConnection, reviewer: str, *states: str, since: float = 0.0) -> int:
    query = select(func.count()).where(_by(reviewer), turns.c.state.in_(states), turns.c.time >= since)
    return await connection.scalar(query) or 0


async def left_for(connection: AsyncConnection, reviewer: str) -> int:
    query = select(func.count()).select_from(items).where(_unanswered_by(reviewer), has_members)
    return await connection.scalar(query) or 0


async def copies(connection: AsyncConnection, turn: TurnRow) -> int:
    return await connection.scalar(select(func.count()).where(members.c.item_id == turn.item_id)) or 1


async def held(connection: AsyncConnection, reviewer: str, exchange_ids: Collection[str]) -> set[str]:
    """Those of the exchanges that the reviewer has open."""
    query = select(turns.c.exchange_id).where(turns.c.exchange_id.in_(exchange_ids))
    return set(await connection.scalars(query.where(_by(reviewer), turns.c.state == "held")))


async def may_meet(connection: AsyncConnection, reviewer: str, exchange_id: str) -> bool:
    """Whether the exchange is in an item that the reviewer has yet to answer."""
    query = select(items.c.id).join(members).where(members.c.exchange_id == exchange_id)
    return await connection.scalar(query.where(_unanswered_by(reviewer)).limit(1)) is not None


async def release(connection: AsyncConnection, reviewer: str, before: float) -> None:
    """Give back the items that the reviewer opened before a time and never answered."""
    await connection.execute(
        delete(turns).where(_by(reviewer), turns.c.state == "held", ~_labelled, turns.c.time < before)
    )


async def take(
    connection: AsyncConnection, reviewer: str, kind: str, now: float, held: float
) -> TurnRow | None:
    """Start a turn at the next free item of a kind, showing the worst exchange in it.

    Audits come at random, since any order that followed their scores would bias calibration; those that
    wait for a second opinion come first.
    """
    has_opinion = exists().where(turns.c.item_id == items.c.id, _labelled)
    order: tuple[Any, ...] = (usefulness.desc(), items.c.id)
    if kind == "audit":
        order = (has_opinion.desc(), func.random())
    free = select(items).where(items.c.kind == kind, _unanswered_by(reviewer), has_members, ~held_since(held))
    item = (await connection.execute(free.order_by(*order).limit(1))).first()
    if item is None:
        return None
    worst = select(members.c.exchange_id).where(members.c.item_id == item.id)
    started = insert(turns).values(
        item_id=item.id,
        exchange_id=worst.order_by(members.c.severity.desc()).limit(1).scalar_subquery(),
        reviewer=reviewer,
        state="held",
        time=now,
        kind=kind,
        rubric=item.rubric,
        weight=item.weight,
        audit_probability=item.audit_probability,
    )
    return (await connection.execute(started.returning(turns))).one()


async def change(connection: AsyncConnection, turn: TurnRow, **values: Any) -> TurnRow:
    """Update a turn, and keep its item's count of wanted reviews in step."""
    changing = update(turns).where(turns.c.id == turn.id).values(**values)
    changed = (await connection.execute(changing.returning(turns))).one()
    if gained := (changed.criterion is not None) - (turn.criterion is not None):
        item = update(items).where(items.c.id == turn.item_id)
        await connection.execute(item.values(wanted=items.c.wanted - gained, key=None))
    return changed


async def remove_label(connection: AsyncConnection, turn: TurnRow) -> TurnRow:
    label = (scores.c.exchange_id == turn.exchange_id, scores.c.source == "human")
    await connection.execute(
        delete(scores).where(*label, scores.c.name == turn.criterion, scores.c.reviewer == turn.reviewer)
    )
    return await change(connection, turn, criterion=None)
