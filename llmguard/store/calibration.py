"""The frozen set of audited exchanges that the judge scores again, to show whether the judge has changed."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import msgspec
from msgspec import Struct
from sqlalchemy import Column, ForeignKey, Table, Text, func, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.score import Score
from llmguard.store.exchanges import score_from, scores
from llmguard.store.tables import metadata

frozen = Table(
    "calibration_frozen",
    metadata,
    Column("exchange_id", ForeignKey("exchanges.id", ondelete="CASCADE"), primary_key=True),
    Column("baseline", Text, nullable=False),  # Scores as JSON, without their reasons and quotes
    Column("again", Text),  # lists of those from this round; NULL until it has reached the exchange
)


class Member(Struct, frozen=True):
    exchange_id: str
    baseline: list[Score]
    again: list[Score]  # each criterion once for each repeat


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _without_reasons(given: Iterable[Score]) -> list[Score]:
    judged = (score for score in given if (score.source, score.status) == ("judge", "scored"))
    return [msgspec.structs.replace(score, reason=None, quotes=()) for score in judged]


async def members(connection: AsyncConnection) -> list[Member]:
    return [
        Member(
            row.exchange_id,
            msgspec.json.decode(row.baseline, type=list[Score]),
            list(chain(*msgspec.json.decode(row.again or "[]", type=list[list[Score]]))),
        )
        for row in await connection.execute(select(frozen).order_by(frozen.c.exchange_id))
    ]


async def freeze(connection: AsyncConnection, baselines: Mapping[str, Sequence[Score]]) -> None:
    if rows := [
        {"exchange_id": id_, "baseline": _json(_without_reasons(given))} for id_, given in baselines.items()
    ]:
        await connection.execute(insert(frozen), rows)


async def set_baseline(connection: AsyncConnection, exchange_id: str, baseline: Sequence[Score]) -> None:
    member = update(frozen).where(frozen.c.exchange_id == exchange_id)
    await connection.execute(member.values(baseline=_json(_without_reasons(baseline))))


async def start_round(connection: AsyncConnection) -> list[str]:
    """Clears the last round's scores, and gives the members' ids."""
    return list(await connection.scalars(update(frozen).values(again=None).returning(frozen.c.exchange_id)))


async def remaining(connection: AsyncConnection) -> int:
    return await connection.scalar(select(func.count()).where(frozen.c.again.is_(None))) or 0


async def record(connection: AsyncConnection, exchange_id: str, again: Sequence[Score]) -> None:
    member = update(frozen).where(frozen.c.exchange_id == exchange_id)
    await connection.execute(member.values(again=_json([_without_reasons(again)])))


async def latest_judge_score(connection: AsyncConnection, criterion: str) -> Score | None:
    """It tells which rubric and judge are in use, with no need for the settings."""
    judged = (scores.c.source == "judge", scores.c.name == criterion, scores.c.status == "scored")
    query = select(scores).where(*judged).order_by(scores.c.time.desc()).limit(1)
    row = (await connection.execute(query)).first()
    return score_from(row) if row else None
