"""The meters that the judge's calls pass through: the daily budget, and the metrics of spend."""

from llmguard.config.judge import JudgeSettings
from llmguard.llm.errors import BudgetSpent
from llmguard.llm.spend import Charge, Meter, Spend
from llmguard.scoring.batching import Batcher
from llmguard.store import Store, budget
from llmguard.telemetry.judge import JudgeMetrics

BUDGET_SPENT = (
    "the judge's daily budget is spent; it renews at 00:00 UTC, or raise judge.daily_calls "
    "or judge.daily_dollars"
)


class DailyBudget(Meter):
    """Shared by all replicas. A call is in the store before it is made, so that a crash cannot lose it."""

    def __init__(self, store: Store, settings: JudgeSettings) -> None:
        super().__init__()
        self._store = store
        self._limits = settings.call_limit, settings.daily_dollars
        self._writes = Batcher(self._record)

    async def reserve(self, charge: Charge) -> None:
        if not await self._writes.submit((budget.day_of(charge.time), charge.reservation)):
            raise BudgetSpent(BUDGET_SPENT)
        await super().reserve(charge)

    async def settle(self, charge: Charge) -> None:
        await super().settle(charge)
        if charge.cost is not None:
            await self._writes.submit((budget.day_of(charge.time), charge.correction))

    async def _record(self, entries: list[tuple[int, Spend]]) -> list[bool]:
        """Adds each entry to its day, except for new calls that would exceed a limit."""
        accepted = []
        async with self._store.write() as connection:
            totals = {day: await budget.lock(connection, day) for day in sorted({day for day, _ in entries})}
            for day, more in entries:
                total = totals[day] + more
                accepted.append(not more.calls or total.share_of(*self._limits) <= 1)
                if accepted[-1]:
                    totals[day] = total
            for day, total in totals.items():
                await budget.put(connection, day, total)
        return accepted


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
