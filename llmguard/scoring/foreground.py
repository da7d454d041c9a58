"""Runs one scorer's jobs in a command, alongside any workers on the same store."""

from llmguard.judge import Judge
from llmguard.llm.spend import Meter
from llmguard.scoring import shared_state
from llmguard.scoring.dispatcher import Dispatcher
from llmguard.scoring.scorer import Scorer


async def run_jobs(scorer: Scorer, judge: Judge, budget: Meter) -> None:
    """Returns when none is left. If it raises, the rest stay queued for a worker or for the next run."""
    store, meter = scorer.runtime.store, Meter(budget)
    async with store.write() as connection:
        await shared_state.join(connection, judge)
    try:
        async with judge:
            await Dispatcher(scorer.runtime, [scorer], meter).drain()
    finally:
        async with store.write() as connection:
            await shared_state.leave_spend(connection, judge.name, meter.spent)
