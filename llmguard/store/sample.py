"""Queries that choose from the stored sample, for testing, teaching and backfilling the judge."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.score import Score
from llmguard.store import state
from llmguard.store.exchanges import exchanges, score_from, scores

Spans = dict[tuple[str, ...], tuple[float, float]]  # by app, criterion, version and judge
REPLACED = "replaced_spans"
RECENT_SCORES = 5_000


async def newest_judged(connection: AsyncConnection, criterion: str, limit: int) -> list[str]:
    """The ids of recent exchanges that any judge scored on this criterion. Those that passed come first."""
    judged = (scores.c.source == "judge", scores.c.name == criterion, scores.c.status == "scored")
    newest = select(*scores.c["exchange_id", "passed", "time"]).where(*judged).order_by(scores.c.time.desc())
    recent = newest.limit(RECENT_SCORES).subquery().c
    ids = select(recent.exchange_id).order_by(recent.passed.desc(), recent.time.desc())
    return list(await connection.scalars(ids.limit(limit)))


async def newest_stored(
    connection: AsyncConnection, limit: int, *conditions: ColumnElement[bool], endings: bool = False
) -> list[str]:
    """With `endings`, only the last call of each conversation that has several."""
    newest = select(exchanges.c.id).where(*conditions).order_by(exchanges.c.time.desc()).limit(limit)
    return list(await connection.scalars(newest.where(is_ending()) if endings else newest))


def is_ending() -> ColumnElement[bool]:
    other = exchanges.alias()
    sibling = exists().where(other.c.conversation == exchanges.c.conversation, other.c.id != exchanges.c.id)
    return sibling & ~sibling.where(other.c.time > exchanges.c.time)


async def human_scores(connection: AsyncConnection, criterion: str) -> list[tuple[str, Score, float | None]]:
    """Each with its exchange's id and its weight, which only an audit's has. The newest come first."""
    given = select(scores).where(scores.c.source == "human", scores.c.name == criterion)
    rows = await connection.execute(given.order_by(scores.c.time.desc()))
    return [(row.exchange_id, score_from(row), row.weight) for row in rows]


async def subsampled_spans(connection: AsyncConnection) -> Spans:
    """The first and last time at which the judge's scores stood for stored exchanges that it left out."""
    series = (exchanges.c.app, *scores.c["name", "version", "judge"])
    spans = select(*series, func.min(scores.c.time), func.max(scores.c.time)).join_from(scores, exchanges)
    subsampled = scores.c.weight * exchanges.c.probability > 1.001
    rows = await connection.execute(spans.where(scores.c.source == "judge", subsampled).group_by(*series))
    return {tuple(key): (first, last) for *key, first, last in rows}


async def replaced_spans(connection: AsyncConnection) -> Spans:
    """The first and last time of the scores that backfills have replaced, which the roll-ups still hold."""
    return {tuple(key): (first, last) for *key, first, last in await state.get(connection, REPLACED) or ()}


async def note_replaced(connection: AsyncConnection, exchange: Exchange, replaced: Sequence[Score]) -> None:
    await state.lock(connection, REPLACED)
    spans = await replaced_spans(connection)
    for score in replaced:
        times = (*spans.get(key := span_key(exchange, score), ()), exchange.time)
        spans[key] = min(times), max(times)
    await state.put(connection, REPLACED, [(*key, *span) for key, span in spans.items()])


def span_key(exchange: Exchange, score: Score) -> tuple[str, ...]:
    return exchange.app, score.name, score.version, score.judge


async def busiest_apps(connection: AsyncConnection, since: float, limit: int) -> list[str]:
    apps = select(exchanges.c.app).where(exchanges.c.time >= since).group_by(exchanges.c.app)
    return list(await connection.scalars(apps.order_by(func.count().desc(), exchanges.c.app).limit(limit)))
