"""The scorer that judges the frozen set again. `calibration/rejudging.py` starts and ends its rounds."""

from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.calibration import rejudging
from llmguard.config import Settings
from llmguard.exchange import Exchange
from llmguard.judge import Judge
from llmguard.llm.spend import Meter
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.scoring.budget import DailyBudget
from llmguard.scoring.foreground import run_jobs
from llmguard.scoring.scorer import JobResult, Scorer
from llmguard.store import Store, calibration
from llmguard.store.jobs import Job

REPEATS = 2  # the second shows whether the judge agrees with itself


class RejudgeScorer(Scorer):
    """Its scores go to the frozen set only. A job never fails: the round just has fewer scores."""

    name = rejudging.SCORER

    def __init__(self, runtime: Runtime, judge: Judge) -> None:
        super().__init__(runtime)
        self._judge = judge

    async def score(self, job: Job, exchange: Exchange, meter: Meter) -> JobResult:
        input, scores = self._judge.prepare(exchange), []
        for _ in range(REPEATS):
            scores += await self._judge.evaluate(input, meter, fresh=True)
        return JobResult(scores)

    def give_up(self, exchange: Exchange, reason: str) -> JobResult:
        return JobResult([])

    async def save(
        self, connection: AsyncConnection, job: Job, exchange: Exchange, scores: list[Score]
    ) -> None:
        await calibration.record(connection, exchange.id, scores)


async def rejudge_now(store: Store, settings: Settings, retries: int = 0) -> None:
    """Runs a round to its end, or the rest of the one under way. Raises ModelUnavailable."""
    judge = Judge(settings, retries)
    await rejudging.request(store, settings)
    scorer = RejudgeScorer(Runtime(settings, store), judge)
    await run_jobs(scorer, judge, DailyBudget(store, settings.judge))
    await rejudging.finish_if_done(store, settings)
