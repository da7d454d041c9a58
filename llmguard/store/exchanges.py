"""Stored exchanges and their scores."""

from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any

import msgspec
from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    Integer,
    Row,
    Table,
    Text,
    select,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.exchange import Exchange
from llmguard.score import Score
from llmguard.store.tables import Serial, metadata, upsert

PAGE = 200

exchanges = Table(
    "exchanges",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("time", Double, nullable=False, index=True),
    Column("app", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("prompt", Text, nullable=False),
    Column("session", Text, index=True),
    Column("user", Text, index=True),
    Column("response_id", Text, index=True),
    Column("probability", Double),
    Column("body", Text, nullable=False),  # the Exchange as JSON, with the scores of its checks
)

# Scores that arrive later, and a copy of each failed check so that failures can be searched.
scores = Table(
    "scores",
    metadata,
    Column("exchange_id", ForeignKey("exchanges.id", ondelete="CASCADE"), primary_key=True),
    Column("source", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("reviewer", Text, primary_key=True),  # empty unless a human scored
    Column("time", Double, nullable=False),  # of the exchange
    Column("status", Text, nullable=False),
    Column("value", Double),
    Column("passed", Boolean),
    Column("reason", Text),
    Column("version", Text, nullable=False),
    Column("judge", Text, nullable=False),
    Column("scale_low", Integer),
    Column("scale_high", Integer),
    Column("weight", Double),  # exchanges that it stands for; NULL keeps it out of every estimate
)

_decode = msgspec.json.Decoder(Exchange).decode


def _score_row(exchange: Exchange, score: Score, weight: float | None) -> dict[str, Any]:
    row = msgspec.structs.asdict(score)
    row["scale_low"], row["scale_high"] = row.pop("scale") or (None, None)
    reviewer = score.judge if score.source == "human" else ""
    return row | {"exchange_id": exchange.id, "reviewer": reviewer, "time": exchange.time, "weight": weight}


def score_from(row: Row[Any]) -> Score:
    scale = None if row.scale_low is None else (row.scale_low, row.scale_high)
    return Score(
        row.name, row.source, row.status, row.value, row.passed, row.reason, row.version, row.judge, scale
    )


async def add(connection: AsyncConnection, batch: Sequence[Exchange]) -> list[Exchange]:
    """Store exchanges that are already redacted, and return those that were not there before."""
    rows = [
        {
            "id": exchange.id,
            "time": exchange.time,
            "app": exchange.app,
            "model": exchange.model,
            "prompt": exchange.prompt,
            "session": exchange.session or None,
            "user": exchange.user or None,
            "response_id": exchange.response_id or None,
            "probability": exchange.probability,
            "body": msgspec.json.encode(exchange).decode(),
        }
        for exchange in batch
    ]
    insert = upsert(connection, exchanges).on_conflict_do_nothing().returning(exchanges.c.id)
    new_ids = set((await connection.execute(insert, rows)).scalars())
    added = list({exchange.id: exchange for exchange in batch if exchange.id in new_ids}.values())
    failures = [
        _score_row(exchange, score, 1 / exchange.probability if exchange.probability else None)
        for exchange in added
        for score in exchange.scores
        if score.passed is False and score.source == "check"
    ]
    if failures:
        await connection.execute(upsert(connection, scores).on_conflict_do_nothing(), failures)
    return added


async def put_scores(
    connection: AsyncConnection, exchange: Exchange, given: Sequence[Score], weight: float | None
) -> None:
    """Each replaces the earlier score of the same name from the same source (and reviewer), if any."""
    insert = upsert(connection, scores)
    replacing = insert.on_conflict_do_update(
        index_elements=list(scores.primary_key),
        set_={column.name: insert.excluded[column.name] for column in scores.c if not column.primary_key},
    )
    await connection.execute(replacing, [_score_row(exchange, score, weight) for score in given])


async def get_many(connection: AsyncConnection, ids: Collection[str]) -> dict[str, Exchange]:
    """The exchanges that exist, with all their scores, by id. Meant for a page of ids at a time."""
    bodies = await connection.scalars(select(exchanges.c.body).where(exchanges.c.id.in_(ids)))
    found = {exchange.id: exchange for exchange in map(_decode, bodies)}
    later = select(scores).where(scores.c.exchange_id.in_(found), scores.c.source != "check")
    for row in await connection.execute(later.order_by(*scores.primary_key)):
        found[row.exchange_id].scores.append(score_from(row))
    return found


async def get(connection: AsyncConnection, exchange_id: str) -> Exchange | None:
    return (await get_many(connection, [exchange_id])).get(exchange_id)


async def scan(connection: AsyncConnection, *conditions: ColumnElement[bool]) -> AsyncIterator[Exchange]:
    """Every exchange that meets the conditions, in the order stored, a page in memory at a time."""
    page = select(exchanges.c.seq, exchanges.c.id).where(*conditions).order_by(exchanges.c.seq).limit(PAGE)
    last = 0
    while rows := (await connection.execute(page.where(exchanges.c.seq > last))).all():
        found = await get_many(connection, [row.id for row in rows])
        for row in rows:
            if row.id in found:
                yield found[row.id]
        last = rows[-1].seq
