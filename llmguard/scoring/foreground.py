"""Calls the judge from a command, alongside any workers on the same store."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from llmguard.config.evals import EvalSettings
from llmguard.evals.budget import RunBudget
from llmguard.evals.journal import Journal
from llmguard.judge import Judge
from llmguard.llm.spend import Charge, Meter
from llmguard.scoring import shared_state
from llmguard.scoring.dispatcher import Dispatcher
from llmguard.scoring.scorer import Scorer
from llmguard.store import Store

COMMAND_RETRIES = 4


class _Capped(Meter):
    def __init__(self, budget: RunBudget) -> None:
        super().__init__()
        self._budget = budget

    async def reserve(self, charge: Charge) -> None:
        await self._budget.wait_for_room(charge.model, charge)
        self._budget.reserve(charge.model, charge)
        await super().reserve(charge)

    async def settle(self, charge: Charge) -> None:
        self._budget.settle(charge)
        await super().settle(charge)


@contextmanager
def run_cap(settings: EvalSettings) -> Iterator[Meter]:
    """The caps of an `eval` run, which are apart from the daily budget."""
    with Journal(None) as journal:
        yield _Capped(RunBudget(settings, journal, "command"))


@asynccontextmanager
async def calling(store: Store, judge: Judge, budget: Meter) -> AsyncIterator[Meter]:
    """Opens the judge. The calls on the meter that it gives reach a worker's metrics afterwards."""
    meter = Meter(budget)
    async with store.write() as connection:
        await shared_state.join(connection, judge)
    try:
        async with judge:
            yield meter
    finally:
        async with store.write() as connection:
            await shared_state.leave_spend(connection, judge.name, meter.spent)


async def run_jobs(scorer: Scorer, judge: Judge, budget: Meter) -> None:
    """Returns when none is left. If it raises, the rest stay queued for a worker or for the next run."""
    async with calling(scorer.runtime.store, judge, budget) as meter:
        await Dispatcher(scorer.runtime, [scorer], meter).drain()
