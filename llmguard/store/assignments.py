"""Handing the queue's items to reviewers, and recording what they did."""

import time
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, and_, delete, exists, func, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store.exchanges import exchanges, scores
from llmguard.store.review_queue import held_since, lock
from llmguard.store.reviews import (
    assignments,
    has_members,
    is_open,
    items,
    last_complaint,
    members,
    usefulness,
)

AssignmentRow = Row[Any]

_LAPSED = 0.0  # the time of a hold that was given up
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


def hidden_from(reviewer: str, exchange_id: ColumnElement[str]) -> ColumnElement[bool]:
    """True of the exchanges that the reviewer has open, may yet audit, or may still change an audit of."""
    audited = exists().where(assignments.c.item_id == items.c.id, _by(reviewer), _labelled)
    audits = select(members.c.exchange_id).join(items).where(items.c.kind == "audit", is_open, ~audited)
    holding = (assignments.c.state == "held") & ~_labelled & (assignments.c.time > _LAPSED)
    own = select(assignments.c.exchange_id).where(
        _by(reviewer), holding | (assignments.c.revealed > time.time())
    )
    return exchange_id.in_(audits.union(own))


async def hidden(connection: AsyncConnection, reviewer: str, exchange_ids: Collection[str]) -> set[str]:
    """Those of the exchanges whose scores the reviewer must not see."""
    query = select(exchanges.c.id).where(exchanges.c.id.in_(exchange_ids))
    return set(await connection.scalars(query.where(hidden_from(reviewer, exchanges.c.id))))


async def has_audited(connection: AsyncConnection, reviewer: str, exchange_id: str, criterion: str) -> bool:
    same = assignments.c.exchange_id == exchange_id, assignments.c.criterion == criterion
    return bool(
        await connection.scalar(select(exists().where(_by(reviewer), assignments.c.kind == "audit", *same)))
    )


async def since_audit(connection: AsyncConnection, reviewer: str) -> int:
    """The number of flagged items that the reviewer has answered since their last audit."""
    answered = (_by(reviewer), assignments.c.state != "held")
    last = await connection.scalar(
        select(func.max(assignments.c.id)).where(*answered, assignments.c.kind == "audit")
    )
    return await connection.scalar(select(func.count()).where(*answered, assignments.c.id > (last or 0))) or 0


async def may_meet(connection: AsyncConnection, reviewer: str, exchange_id: str) -> bool:
    """Whether the exchange is in an item that the reviewer has yet to answer."""
    query = select(items.c.id).join(members).where(members.c.exchange_id == exchange_id)
    return await connection.scalar(query.where(_unanswered_by(reviewer)).limit(1)) is not None


async def release(connection: AsyncConnection, reviewer: str) -> None:
    """Frees the items that the reviewer has open. They come back to those that nobody else takes."""
    await lock(connection)
    own = update(assignments).where(_by(reviewer), assignments.c.state == "held")
    await connection.execute(own.where(_labelled).values(state="scored"))
    await connection.execute(own.values(time=_LAPSED))


def _free(reviewer: str, kind: str, held: float) -> Select[Any]:
    return select(items).where(items.c.kind == kind, _unanswered_by(reviewer), has_members, ~held_since(held))


async def complaint_waits(connection: AsyncConnection, reviewer: str, held: float) -> bool:
    return (
        await connection.scalar(_free(reviewer, "flagged", held).where(last_complaint > 0).limit(1))
        is not None
    )


async def claim(connection: AsyncConnection, item_id: int | None, held: float) -> bool:
    """Whether an item is free. If so, whoever let a hold on it run out has lost it now."""
    if not await connection.scalar(
        select(items.c.id).where(items.c.id == item_id, is_open, ~held_since(held))
    ):
        return False
    lapsed = (assignments.c.item_id == item_id, assignments.c.state == "held")
    await connection.execute(update(assignments).where(*lapsed, _labelled).values(state="scored"))
    await connection.execute(delete(assignments).where(*lapsed))
    return True


async def take(
    connection: AsyncConnection, reviewer: str, kind: str, now: float, held: float
) -> AssignmentRow | None:
    """Assign the next free item of a kind, showing its latest complaint, or else its worst exchange.

    Audits come at random, since any order that followed their scores would bias calibration; those that
    wait for a second opinion come first.
    """
    has_opinion = exists().where(assignments.c.item_id == items.c.id, _labelled)
    order: tuple[Any, ...] = (last_complaint.desc(), usefulness.desc(), items.c.id)
    if kind == "audit":
        order = (has_opinion.desc(), func.random())
    item = (await connection.execute(_free(reviewer, kind, held).order_by(*order).limit(1))).first()
    if item is None or not await claim(connection, item.id, held):
        return None
    worst = select(members.c.exchange_id).where(members.c.item_id == item.id)
    worst = worst.order_by(members.c.complained.desc().nulls_last(), members.c.severity.desc())
    started = insert(assignments).values(
        item_id=item.id,
        exchange_id=worst.limit(1).scalar_subquery(),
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


def _label_of(assignment: AssignmentRow) -> ColumnElement[bool]:
    return and_(
        scores.c.exchange_id == assignment.exchange_id,
        scores.c.source == "human",
        scores.c.name == assignment.criterion,
        scores.c.reviewer == assignment.reviewer,
    )


async def annotate_label(connection: AsyncConnection, assignment: AssignmentRow, note: str) -> None:
    await connection.execute(update(scores).where(_label_of(assignment)).values(reason=note or None))


async def remove_label(connection: AsyncConnection, assignment: AssignmentRow) -> AssignmentRow:
    await connection.execute(delete(scores).where(_label_of(assignment)))
    return await change(connection, assignment, criterion=None, points=None, revealed=0.0)


async def earlier_review(connection: AsyncConnection, assignment: AssignmentRow) -> AssignmentRow | None:
    """The same reviewer's score on the same question, from before a complaint brought the exchange back."""
    query = select(assignments).where(
        assignments.c.exchange_id == assignment.exchange_id,
        assignments.c.criterion == assignment.criterion,
        assignments.c.id != assignment.id,
        _by(assignment.reviewer),
    )
    return (await connection.execute(query.order_by(assignments.c.time.desc()).limit(1))).first()
