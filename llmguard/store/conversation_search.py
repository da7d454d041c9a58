"""Finds stored conversations for the console's list."""

from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, Index, Select, func, literal_column, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.conversation import TASK_SUCCESS, is_outcome
from llmguard.score import Score
from llmguard.store.assignments import hidden, hidden_from
from llmguard.store.conversations import conversations
from llmguard.store.exchanges import exchanges, get_many, score_from, scores
from llmguard.store.walk import NEWEST, Condition, Place, Walk, unindexed

TOOLS_FROM = 1_000  # the latest conversations, whose tools the filter offers
FEW_SCORES = 1_000  # the conversations of so few are looked up, rather than searched for
NOT = "not "
_NEVER_HIDDEN = ("check", "user")  # the sources of scores that a blind audit leaves in view

# A planner sees that the index applies only if the query has the same literal.
_continued = conversations.c.calls > literal_column("1")
Index(
    "ix_conversations_continued", conversations.c.ended, sqlite_where=_continued, postgresql_where=_continued
)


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


class Found(NamedTuple):
    conversations: list[Summary]
    more: Place | None  # None once every stored conversation has been looked at


def _having(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return conversations.c.id.in_(select(exchanges.c.conversation).where(*conditions))


def _scored(reviewer: str | None) -> Select[Any]:
    """Without the verdicts that this reviewer may yet audit blind."""
    query = select(exchanges.c.conversation).join_from(exchanges, scores)
    if reviewer is None:
        return query
    return query.where(scores.c.source.in_(_NEVER_HIDDEN) | ~hidden_from(reviewer, exchanges.c.id))


async def _plan(connection: AsyncConnection, wanted: Filter, session_hash: str, reviewer: str | None) -> Walk:
    row = conversations.c
    within: list[Condition] = []
    tests: list[Condition] = []
    if wanted.app:
        tests.append(row.app == wanted.app)
    if wanted.tool:
        tests.append(row.tools.contains(f"\n{wanted.tool}\n", autoescape=True))
    if wanted.session:
        within.append(_having(exchanges.c.session.in_((wanted.session, session_hash))))
    if wanted.trace:
        within.append(_having(exchanges.c.trace == wanted.trace))
    # Lone calls are on the list of exchanges, but whoever has an id wants whatever bears it.
    among = [] if within else [_continued]
    if wanted.outcome:
        name = wanted.outcome.removeprefix(NOT)
        verdict = unindexed([scores.c.passed == (name == wanted.outcome), scores.c.source != "human"])
        given = _scored(reviewer).where(verdict)
        first_few = select(scores.c.time).where(scores.c.name == name).limit(FEW_SCORES).subquery()
        if not within and await connection.scalar(select(func.count()).select_from(first_few)) != FEW_SCORES:
            return Walk(row.ended, row.id, [row.id.in_(given.where(scores.c.name == name))], tests + among)
        tests.append(
            given.where(exchanges.c.conversation == row.id, unindexed([scores.c.name == name])).exists()
        )
    return Walk(row.ended, row.id, within + among, tests)


async def find(
    connection: AsyncConnection,
    wanted: Filter,
    session_hash: str,
    reviewer: str | None,
    limit: int,
    after: Place | None,
) -> Found:
    """Up to `limit`, the latest first. There are fewer, with `more` set, when the time ran out first."""
    walk, reached = await _plan(connection, wanted, session_hash, reviewer), after
    found: list[Place] = []
    async for places, more in walk.matches(connection, after or NEWEST, limit + 1):
        found, reached = found + places, more
        if len(found) > limit:
            found, reached = found[:limit], found[limit - 1]
            break
    return Found(await _summaries(connection, [place.id for place in found], reviewer), reached)


async def _summaries(connection: AsyncConnection, ids: list[str], reviewer: str | None) -> list[Summary]:
    rows = await connection.execute(select(conversations).where(conversations.c.id.in_(ids)))
    questions = await _questions(connection, ids)
    summaries = {
        r.id: Summary(
            *(r.id, r.app, r.started, r.ended, r.calls, r.cost),
            _names(r.tools),
            questions.get(r.id, ""),
            [],
            [],
        )
        for r in rows
    }
    given = select(exchanges.c.conversation, scores).join_from(exchanges, scores)
    notable = scores.c.source.in_(_NEVER_HIDDEN) | (scores.c.name == TASK_SUCCESS)
    given = given.where(exchanges.c.conversation.in_(ids), notable).order_by(scores.c.source, scores.c.name)
    scored = (await connection.execute(given)).all()
    held = () if reviewer is None else await hidden(connection, reviewer, {row.exchange_id for row in scored})
    for found in scored:
        if found.exchange_id in held and found.source not in _NEVER_HIDDEN:
            continue
        score, summary = score_from(found), summaries[found.conversation]
        if is_outcome(score):
            summary.scores.append(score)
        elif score.source == "check" and score.name not in summary.failed_checks:
            summary.failed_checks.append(score.name)
    return [summaries[name] for name in ids if name in summaries]


async def _questions(connection: AsyncConnection, ids: list[str]) -> dict[str, str]:
    calls = select(exchanges.c.id).where(exchanges.c.conversation == conversations.c.id)
    first = calls.order_by(exchanges.c.time).limit(1).scalar_subquery()
    openings = await connection.scalars(select(first).where(conversations.c.id.in_(ids)))
    return {
        exchange.conversation: next((m.content for m in exchange.messages if m.role == "user"), "")
        for exchange in (await get_many(connection, openings.all())).values()
    }


def _names(tools: str) -> list[str]:
    return [name for name in tools.split("\n") if name]


async def apps_and_tools(connection: AsyncConnection) -> tuple[list[str], list[str]]:
    recent = select(*conversations.c["app", "tools"]).where(_continued)
    rows = (await connection.execute(recent.order_by(conversations.c.ended.desc()).limit(TOOLS_FROM))).all()
    return sorted({row.app for row in rows}), sorted({name for row in rows for name in _names(row.tools)})
