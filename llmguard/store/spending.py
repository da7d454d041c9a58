"""What the judge and the apps spent on models in a period."""

from typing import NamedTuple

from sqlalchemy import JSON, case, cast, func, select, type_coerce
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.store import budget
from llmguard.store.exchanges import exchanges


class Cost(NamedTuple):
    dollars: float  # of the calls whose cost is known
    calls: float
    unpriced: float


async def of_judge(connection: AsyncConnection, days: range) -> Cost:
    spend = budget.spend.c
    sums = (
        func.coalesce(func.sum(column), 0) for column in (spend.dollars, spend.calls, spend.unpriced_calls)
    )
    in_period = select(*sums).where(spend.day >= days.start, spend.day < days.stop)
    return Cost(*(await connection.execute(in_period)).one())


async def of_apps(connection: AsyncConnection, since: float, until: float) -> dict[str, Cost]:
    """Estimated from the stored sample, with its weights undone."""
    stored = exchanges.c
    body = (type_coerce if connection.dialect.name == "sqlite" else cast)(stored.body, JSON)
    cost, weight = body["cost"].as_float(), 1 / stored.probability
    sums = (func.coalesce(func.sum(x), 0) for x in (cost * weight, weight, case((cost.is_(None), weight))))
    in_period = select(stored.app, *sums).where(
        stored.time >= since, stored.time < until, stored.probability > 0
    )
    return {app: Cost(*totals) for app, *totals in await connection.execute(in_period.group_by(stored.app))}
