"""Runs users' own scorers on the stored sample. They need no judge, and take nothing from its budget."""

from collections.abc import Sequence

from llmguard.config import Settings
from llmguard.config.scope import covers
from llmguard.exchange import Exchange
from llmguard.llm.spend import Meter
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.scoring.admission import candidate
from llmguard.scoring.scorer import JobResult, Scorer
from llmguard.store.jobs import Candidate, Job, JobKey
from llmguard.telemetry.judge import JudgeMetrics
from llmguard.user_scorers import UserScorer


def queue_name(criterion: str) -> str:
    return f"function {criterion}"


def function_jobs(batch: Sequence[Exchange], settings: Settings) -> list[Candidate]:
    return [
        candidate(exchange, settings)._replace(key=JobKey(exchange.id, queue_name(scorer.criterion)))
        for scorer in settings.judge.scorers
        for exchange in batch
        if covers(scorer, exchange)
    ]


class FunctionScorer(Scorer):
    def __init__(self, runtime: Runtime, function: UserScorer, metrics: JudgeMetrics) -> None:
        super().__init__(runtime)
        self.name = queue_name(function.name)
        self._function, self._metrics = function, metrics

    async def score(self, job: Job, exchange: Exchange, meter: Meter) -> JobResult:
        score = await self._function.score(exchange)
        return JobResult([score], score.status == "failed") if score else JobResult([])

    def give_up(self, exchange: Exchange, reason: str) -> JobResult:
        return JobResult([self._function.unscored("failed", reason)], failed=True)

    def saved(self, job: Job, exchange: Exchange, scores: list[Score]) -> None:
        self._metrics.count_scores(exchange, scores, job.weight)
