"""Sums of scores by period and slice. They hold no text, so they outlive the exchanges.

Each score is added at four resolutions. The fine ones are deleted as they age, and a query takes the
coarsest rows that fit, so a year costs about as much to read as a day.
"""

import math
import time
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from msgspec.structs import astuple
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Double,
    Integer,
    Table,
    Text,
    func,
    select,
    union_all,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.periods import DAY, HOUR, MINUTE, MONTH
from llmguard.score import Score
from llmguard.stats.estimate import Sums
from llmguard.store.tables import metadata, upsert

KEPT_FOR = {MINUTE: 26 * HOUR, HOUR: 15 * DAY, DAY: 400 * DAY, MONTH: math.inf}

Field = Literal["source", "signal", "version", "app", "model", "prompt"]
Wanted = str | Sequence[str] | None  # a field's value, any of several, or any at all


class Series(NamedTuple):
    source: str
    signal: str
    version: str  # of the check, or of the rubric and its judge
    app: str
    model: str
    prompt: str


def version_of(score: Score) -> str:
    return f"{score.version}/{score.judge}" if score.source == "judge" else score.version


# The columns that hold a `Sums`, in the order of its fields.
ADDED = ("count", "w", "wv", "ww", "wwv", "wwvv", "failed")
SCALE = ("scale_low", "scale_high")

rollups = Table(
    "rollups",
    metadata,
    Column("span", Integer, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    *(Column(name, Text, primary_key=True) for name in Series._fields),
    *(Column(name, Double, nullable=False) for name in ADDED),
    *(Column(name, Integer) for name in SCALE),
    sqlite_with_rowid=False,
)


async def add(connection: AsyncConnection, found: Iterable[tuple[float, Series, Sums]]) -> None:
    """Adds sums to the periods that hold their times, however long ago those were."""
    merged: dict[tuple[int, Series], Sums] = {}
    for when, series, sums in found:
        merged.setdefault((int(when // MINUTE) * MINUTE, series), Sums()).merge(sums)
    rows: dict[tuple[Any, ...], Sums] = {}
    for (start, series), sums in merged.items():
        for span in KEPT_FOR:
            rows.setdefault((span, start - start % span, *series), Sums()).merge(sums)
    if not rows:
        return
    insert = upsert(connection, rollups)
    adding = insert.on_conflict_do_update(
        index_elements=list(rollups.primary_key),
        set_={name: rollups.c[name] + insert.excluded[name] for name in ADDED},
    )
    names = rollups.c.keys()
    await connection.execute(
        adding, [dict(zip(names, key + astuple(sums), strict=True)) for key, sums in rows.items()]
    )


async def compact(connection: AsyncConnection, now: float) -> None:
    """Deletes the old rows that coarser ones repeat."""
    for span in (MINUTE, HOUR, DAY):
        oldest = int(now - KEPT_FOR[span]) - span
        await connection.execute(rollups.delete().where(rollups.c.span == span, rollups.c.start < oldest))


def _finest(when: float) -> int:
    return next(span for span, kept in KEPT_FOR.items() if when >= time.time() - kept)


def period_of(when: float) -> int:
    """The start of the shortest period that holds this time and whose row is still kept."""
    span = _finest(when)
    return int(when // span) * span


def _cover(start: int, end: int, spans: Sequence[int]) -> list[ColumnElement[bool]]:
    """The fewest rows that tile the period: whole coarse ones, and finer ones at each end."""
    if start >= end:
        return []
    span, finer = spans[-1], spans[:-1]
    first, last = -(-start // span) * span, end // span * span
    if first >= last:
        return _cover(start, end, finer)
    whole = (rollups.c.span == span) & (rollups.c.start >= first) & (rollups.c.start < last)
    return [*_cover(start, first, finer), whole, *_cover(last, end, finer)]


async def _grouped(
    connection: AsyncConnection, parts: Sequence[ColumnElement[bool]], by: Sequence[str], only: dict[str, Any]
) -> dict[tuple[Any, ...], Sums]:
    filters = [
        rollups.c[name].in_([value] if isinstance(value, str) else value)
        for name, value in only.items()
        if value is not None
    ]
    rows = union_all(*(select(rollups).where(part, *filters) for part in parts)).subquery()
    keys = [rows.c[name] for name in by]
    sums = [*(func.sum(rows.c[name]) for name in ADDED), *(func.max(rows.c[name]) for name in SCALE)]
    found = await connection.execute(select(*keys, *sums).group_by(*keys).order_by(*keys))
    n = len(by)
    return {tuple(row[:n]): Sums(int(row[n]), *row[n + 1 :]) for row in found if (row[n] or 0) > 0}


async def totals(
    connection: AsyncConnection,
    since: float,
    until: float | None = None,
    by: Sequence[Field] = ("source", "signal", "version"),
    **only: Wanted,
) -> dict[tuple[str, ...], Sums]:
    """Sums for each value of the fields `by`, among the rows whose fields match `only`.

    The period is widened to whole minutes, or to the hours or days that are left of an older time.
    """
    start = period_of(since)
    if until is None:
        end = (int(time.time() // MONTH) + 2) * MONTH
    else:
        span = _finest(until)
        end = math.ceil(until / span) * span
    parts = _cover(start, end, list(KEPT_FOR))
    return await _grouped(connection, parts, by, only) if parts else {}


async def over_time(
    connection: AsyncConnection,
    since: float,
    by: Sequence[Field] = ("source", "signal", "version"),
    points: int = 200,
    **only: Wanted,
) -> dict[tuple[str, ...], list[tuple[int, Sums]]]:
    """As `totals` up to now, for each minute, hour, day or month: the finest that gives at most `points`."""
    fitting = (span for span in KEPT_FOR if span >= _finest(since) and time.time() - since <= span * points)
    span = next(fitting, MONTH)
    part = (rollups.c.span == span) & (rollups.c.start > int(since) - span)
    lines: dict[tuple[str, ...], list[tuple[int, Sums]]] = {}
    for (*key, start), sums in (await _grouped(connection, [part], [*by, "start"], only)).items():
        lines.setdefault(tuple(key), []).append((start, sums))
    return lines
