"""The frozen set of audited exchanges that the judge scores again, to show whether the judge has changed."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct
from sqlalchemy import Column, Double, ForeignKey, Table, Text, func, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.score import Score
from llmguard.store.exchanges import score_from, scores
from llmguard.store.tables import metadata

frozen = Table(
    "calibration_frozen",
    metadata,
    Column("exchange_id", ForeignKey("exchanges.id", ondelete="CASCADE"), primary_key=True),
    Column("baseline", Text, nullable=False),  # Scores as JSON, without their reasons
    Column("again", Text),  # a list of those for each repeat; NULL until this round has reached the exchange
    Column("leased_until", Double, nullable=False, default=0),
)


class Member(Struct, frozen=True):
    exchange_id: str
    baseline: list[Score]
    again: list[list[Score]]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _bare(given: Iterable[Score]) -> list[Score]:
    judged = (score for score in given if (score.source, score.status) == ("judge", "scored"))
    return [msgspec.structs.replace(score, reason=None) for score in judged]


async def members(connection: AsyncConnection) -> list[Member]:
    return [
        Member(
            row.exchange_id,
            msgspec.json.decode(row.baseline, type=list[Score]),
            msgspec.json.decode(row.again or "[]", type=list[list[Score]]),
        )
        for row in await connection.execute(select(frozen).order_by(frozen.c.exchange_id))
    ]


async def freeze(connection: AsyncConnection, baselines: Mapping[str, Sequence[Score]]) -> None:
    if rows := [{"exchange_id": id_, "baseline": _json(_bare(given))} for id_, given in baselines.items()]:
        await connection.execute(insert(frozen), rows)


async def rebase(connection: AsyncConnection, exchange_id: str, baseline: Sequence[Score]) -> None:
    member = update(frozen).where(frozen.c.exchange_id == exchange_id)
    await connection.execute(member.values(baseline=_json(_bare(baseline))))


async def start_round(connection: AsyncConnection) -> None:
    await connection.execute(update(frozen).values(again=None, leased_until=0))


async def remaining(connection: AsyncConnection) -> int:
    return await connection.scalar(select(func.count()).where(frozen.c.again.is_(None))) or 0


async def next_free(connection: AsyncConnection, now: float) -> str | None:
    free = select(frozen.c.exchange_id).where(frozen.c.again.is_(None), frozen.c.leased_until <= now)
    found: str | None = await connection.scalar(free.order_by(frozen.c.leased_until).limit(1))
    return found


async def lease(connection: AsyncConnection, exchange_id: str, until: float) -> None:
    await connection.execute(
        update(frozen).where(frozen.c.exchange_id == exchange_id).values(leased_until=until)
    )


async def record(connection: AsyncConnection, exchange_id: str, again: Sequence[Sequence[Score]]) -> None:
    member = update(frozen).where(frozen.c.exchange_id == exchange_id)
    await connection.execute(member.values(again=_json([_bare(repeat) for repeat in again])))


async def latest_judge_score(connection: AsyncConnection, criterion: str) -> Score | None:
    """It tells which rubric and judge are in use, with no need for the settings."""
    judged = (scores.c.source == "judge", scores.c.name == criterion, scores.c.status == "scored")
    query = select(scores).where(*judged).order_by(scores.c.time.desc()).limit(1)
    row = (await connection.execute(query)).first()
    return score_from(row) if row else None
