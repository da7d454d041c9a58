"""Finds stored conversations for the console's list."""

from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, Row, Select, and_, or_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.conversation import TASK_SUCCESS, is_outcome
from llmguard.score import Score
from llmguard.store.assignments import hidden_from
from llmguard.store.conversations import conversations, newest
from llmguard.store.exchanges import exchanges, get_many, score_from, scores

TOOLS_FROM = 1_000  # the latest conversations, whose tools the filter offers
NOT = "not "


class Filter(Struct, forbid_unknown_fields=True):
    app: str = ""
    outcome: str = ""  # the name of an outcome or check that passed, or `not NAME` for one that failed
    tool: str = ""
    session: str = ""
    trace: str = ""


class Summary(NamedTuple):
    id: str
    app: str
    started: float
    ended: float
    calls: int
    cost: float | None
    tools: list[str]
    question: str  # the user's first words
    scores: list[Score]  # of the whole conversation
    failed_checks: list[str]


def _having(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return conversations.c.id.in_(select(exchanges.c.conversation).where(*conditions))


def _scored(reviewer: str | None) -> Select[Any]:
    """Without the verdicts that this reviewer may yet audit blind."""
    query = select(exchanges.c.conversation).join_from(exchanges, scores)
    if reviewer is None:
        return query
    return query.where(scores.c.source.in_(("check", "user")) | ~hidden_from(reviewer, exchanges.c.id))


def _conditions(wanted: Filter, session_hash: str, reviewer: str | None) -> list[ColumnElement[bool]]:
    row, found = conversations.c, []
    if wanted.app:
        found.append(row.app == wanted.app)
    if wanted.tool:
        found.append(row.tools.contains(f"\n{wanted.tool}\n", autoescape=True))
    if wanted.session:
        found.append(_having(exchanges.c.session.in_((wanted.session, session_hash))))
    if wanted.trace:
        found.append(_having(exchanges.c.trace == wanted.trace))
    if wanted.outcome:
        name = wanted.outcome.removeprefix(NOT)
        verdict = (
            scores.c.name == name,
            scores.c.passed == (name == wanted.outcome),
            scores.c.source != "human",
        )
        found.append(row.id.in_(_scored(reviewer).where(*verdict)))
    # Lone calls are on the list of exchanges, but whoever has an id wants whatever bears it.
    return found if wanted.session or wanted.trace else [*found, row.calls > 1]


async def find(
    connection: AsyncConnection,
    wanted: Filter,
    session_hash: str,
    reviewer: str | None,
    limit: int,
    after: tuple[float, str] | None,
) -> list[Summary]:
    """The latest first. `after` is the end and id of the last conversation on the page before."""
    row, conditions = conversations.c, _conditions(wanted, session_hash, reviewer)
    if after:
        conditions.append(or_(row.ended < after[0], and_(row.ended == after[0], row.id > after[1])))
    rows = await newest(connection, *conditions, limit=limit)
    questions = await _questions(connection, rows)
    summaries = {
        r.id: Summary(*(r.id, r.app, r.started, r.ended, r.calls, r.cost), _names(r.tools), question, [], [])
        for r, question in zip(rows, questions, strict=True)
    }
    given = _scored(reviewer).add_columns(*scores.c).where(exchanges.c.conversation.in_(summaries))
    notable = scores.c.source.in_(("check", "user")) | (scores.c.name == TASK_SUCCESS)
    for found in await connection.execute(given.where(notable).order_by(scores.c.source, scores.c.name)):
        score, summary = score_from(found), summaries[found.conversation]
        if is_outcome(score):
            summary.scores.append(score)
        elif score.source == "check" and score.name not in summary.failed_checks:
            summary.failed_checks.append(score.name)
    return list(summaries.values())


async def _questions(connection: AsyncConnection, rows: list[Row[Any]]) -> list[str]:
    calls = select(exchanges.c.id).where(exchanges.c.conversation == conversations.c.id)
    first = calls.order_by(exchanges.c.time).limit(1).scalar_subquery()
    ids = await connection.scalars(select(first).where(conversations.c.id.in_([row.id for row in rows])))
    opening = {
        exchange.conversation: next((m.content for m in exchange.messages if m.role == "user"), "")
        for exchange in (await get_many(connection, ids.all())).values()
    }
    return [opening.get(row.id, "") for row in rows]


def _names(tools: str) -> list[str]:
    return [name for name in tools.split("\n") if name]


async def apps_and_tools(connection: AsyncConnection) -> tuple[list[str], list[str]]:
    recent = select(*conversations.c["app", "tools"]).where(conversations.c.calls > 1)
    rows = (await connection.execute(recent.order_by(conversations.c.ended.desc()).limit(TOOLS_FROM))).all()
    return sorted({row.app for row in rows}), sorted({name for row in rows for name in _names(row.tools)})
