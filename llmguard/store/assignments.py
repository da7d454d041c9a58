"""Handing the queue's items to reviewers, and recording what they did."""

import math
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Row, delete, exists, func, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.exchanges import scores
from llmguard.store.review_queue import held_since, lock
from llmguard.store.reviews import assignments, has_members, is_open, items, members, usefulness

AssignmentRow = Row[Any]

_labelled = assignments.c.criterion.is_not(None)


def _by(reviewer: str) -> ColumnElement[bool]:
    """`Ana` in the browser and `ana` in the terminal are one person, who cannot give a second opinion."""
    return func.lower(assignments.c.reviewer) == func.lower(reviewer)


def _unanswered_by(reviewer: str) -> ColumnElement[bool]:
    answered = exists().where(
        assignments.c.item_id == items.c.id, assignments.c.state != "held", _by(reviewer)
    )
    return is_open & ~answered


async def get(connection: AsyncConnection, assignment_id: int) -> AssignmentRow | None:
    return (await connection.execute(select(assignments).where(assignments.c.id == assignment_id))).first()


async def latest(connection: AsyncConnection, reviewer: str, *states: str) -> AssignmentRow | None:
    query = (
        select(assignments)
        .where(_by(reviewer), assignments.c.state.in_(states))
        .order_by(assignments.c.time.desc())
    )
    return (await connection.execute(query.limit(1))).first()


async def count(connection: AsyncConnection, reviewer: str, *states: str, since: float = 0.0) -> int:
    query = select(func.count()).where(
        _by(reviewer), assignments.c.state.in_(states), assignments.c.time >= since
    )
    return await connection.scalar(query) or 0


async def left_for(connection: AsyncConnection, reviewer: str) -> int:
    query = select(func.count()).select_from(items).where(_unanswered_by(reviewer), has_members)
    return await connection.scalar(query) or 0


async def copies(connection: AsyncConnection, assignment: AssignmentRow) -> int:
    return await connection.scalar(select(func.count()).where(members.c.item_id == assignment.item_id)) or 1


async def held(connection: AsyncConnection, reviewer: str, exchange_ids: Collection[str]) -> set[str]:
    """Those of the exchanges that the reviewer has open."""
    query = select(assignments.c.exchange_id).where(assignments.c.exchange_id.in_(exchange_ids))
    return set(await connection.scalars(query.where(_by(reviewer), assignments.c.state == "held")))


async def may_meet(connection: AsyncConnection, reviewer: str, exchange_id: str) -> bool:
    """Whether the exchange is in an item that the reviewer has yet to answer."""
    query = select(items.c.id).join(members).where(members.c.exchange_id == exchange_id)
    return await connection.scalar(query.where(_unanswered_by(reviewer)).limit(1)) is not None


async def release(connection: AsyncConnection, reviewer: str, before: float = math.inf) -> None:
    """Give back the items that the reviewer opened before a time and never answered."""
    await lock(connection)
    await connection.execute(
        delete(assignments).where(
            _by(reviewer), assignments.c.state == "held", ~_labelled, assignments.c.time < before
        )
    )


async def take(
    connection: AsyncConnection, reviewer: str, kind: str, now: float, held: float
) -> AssignmentRow | None:
    """Assign the next free item of a kind, showing the worst exchange in it.

    Audits come at random, since any order that followed their scores would bias calibration; those that
    wait for a second opinion come first.
    """
    has_opinion = exists().where(assignments.c.item_id == items.c.id, _labelled)
    order: tuple[Any, ...] = (usefulness.desc(), items.c.id)
    if kind == "audit":
        order = (has_opinion.desc(), func.random())
    free = select(items).where(items.c.kind == kind, _unanswered_by(reviewer), has_members, ~held_since(held))
    item = (await connection.execute(free.order_by(*order).limit(1))).first()
    if item is None:
        return None
    worst = select(members.c.exchange_id).where(members.c.item_id == item.id)
    started = insert(assignments).values(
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
    return (await connection.execute(started.returning(assignments))).one()


async def change(connection: AsyncConnection, assignment: AssignmentRow, **values: Any) -> AssignmentRow:
    """Update an assignment, and keep its item's count of wanted reviews in step."""
    changing = update(assignments).where(assignments.c.id == assignment.id).values(**values)
    changed = (await connection.execute(changing.returning(assignments))).one()
    if gained := (changed.criterion is not None) - (assignment.criterion is not None):
        item = update(items).where(items.c.id == assignment.item_id)
        await connection.execute(item.values(wanted=items.c.wanted - gained, key=None))
    return changed


async def remove_label(connection: AsyncConnection, assignment: AssignmentRow) -> AssignmentRow:
    label = (scores.c.exchange_id == assignment.exchange_id, scores.c.source == "human")
    await connection.execute(
        delete(scores).where(
            *label, scores.c.name == assignment.criterion, scores.c.reviewer == assignment.reviewer
        )
    )
    return await change(connection, assignment, criterion=None)
