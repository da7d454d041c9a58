"""The meters that the judge's calls pass through: the daily budget, and the metrics of spend."""

from llmguard.config.judge import JudgeSettings
from llmguard.llm.errors import BudgetSpent
from llmguard.llm.spend import Charge, Meter, Share, Spend
from llmguard.scoring.batching import Batcher
from llmguard.store import Store, budget
from llmguard.telemetry.judge import JudgeMetrics

BUDGET_SPENT = (
    "the judge's daily budget is spent; it renews at 00:00 UTC, or raise judge.daily_calls "
    "or judge.daily_dollars"
)
UNNAMED = Share("other")


class ShareSpent(BudgetSpent):
    """One scorer has used its part of the day's budget. The others can go on."""


class DailyBudget(Meter):
    """Shared by all replicas. A call is in the store before it is made, so that a crash cannot lose it."""

    def __init__(self, store: Store, settings: JudgeSettings) -> None:
        super().__init__()
        self._store = store
        self._limits = settings.call_limit, settings.daily_dollars
        self._writes = Batcher(self._record)

    async def reserve(self, charge: Charge) -> None:
        if refusal := await self._writes.submit((charge, charge.reservation)):
            raise refusal
        await super().reserve(charge)

    async def settle(self, charge: Charge) -> None:
        await super().settle(charge)
        if charge.cost is not None:
            await self._writes.submit((charge, charge.correction))

    async def _record(self, entries: list[tuple[Charge, Spend]]) -> list[BudgetSpent | None]:
        """Adds each entry to its day and its scorer, or gives the reason why a new call is refused."""
        days = sorted({budget.day_of(charge.time) for charge, _ in entries})
        refusals = []
        async with self._store.write() as connection:
            totals = {day: await budget.lock(connection, day) for day in days}
            parts = {day: await budget.by_scorer(connection, day) for day in days}
            changed = set()
            for charge, more in entries:
                day, share = budget.day_of(charge.time), charge.share or UNNAMED
                total, part = totals[day] + more, parts[day].get(share.name, Spend()) + more
                refusals.append(self._refusal(total, part, share) if more.calls else None)
                if not refusals[-1]:
                    totals[day], parts[day][share.name] = total, part
                    changed.add((day, share.name))
            for day, total in totals.items():
                await budget.put(connection, day, total)
            for day, scorer in changed:
                await budget.put_scorer(connection, day, scorer, parts[day][scorer])
        return refusals

    def _refusal(self, total: Spend, part: Spend, share: Share) -> BudgetSpent | None:
        if total.share_of(*self._limits) > 1:
            return BudgetSpent(BUDGET_SPENT)
        if part.share_of(*self._limits) > share.fraction:
            return ShareSpent(f"{share.name} has used its {share.fraction:.0%} of the judge's daily budget")
        return None


class MetricsMeter(Meter):
    def __init__(self, parent: Meter, metrics: JudgeMetrics, judge: str) -> None:
        super().__init__(parent)
        self._metrics, self._judge = metrics, judge

    async def reserve(self, charge: Charge) -> None:
        await super().reserve(charge)
        self._metrics.count_spend(self._judge, Spend(calls=1))

    async def settle(self, charge: Charge) -> None:
        self._metrics.count_spend(self._judge, Spend(charge.cost or 0.0, unpriced=int(charge.cost is None)))
        await super().settle(charge)
