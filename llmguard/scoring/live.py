"""The scorer of live traffic: the judge, on as many stored exchanges as the budget allows."""

import time

from llmguard.config.scope import covers
from llmguard.exchange import Exchange
from llmguard.judge import OVERALL, Judge
from llmguard.llm.spend import Meter
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.scoring.admission import LIVE, Admission
from llmguard.scoring.batching import Batcher
from llmguard.scoring.scorer import JobResult, Scorer
from llmguard.store import jobs
from llmguard.store.jobs import Job
from llmguard.telemetry.judge import JudgeMetrics


class LiveScorer(Scorer):
    name = LIVE

    def __init__(self, runtime: Runtime, judge: Judge, metrics: JudgeMetrics) -> None:
        super().__init__(runtime)
        self.admission = Admission(runtime.settings.judge, judge, self.name, self.share)
        self._judge, self._metrics = judge, metrics
        self._lookups = Batcher(self._earlier_scores)

    async def admit(self) -> bool:
        before = self.admission.turned_away
        async with self.runtime.store.write() as connection:
            more = await self.admission.admit(connection, time.time())
        self.runtime.metrics.drop("judge_budget", self.admission.turned_away - before)
        return more

    async def score(self, job: Job, exchange: Exchange, meter: Meter) -> JobResult:
        input = self._judge.prepare(exchange)
        if not input.rubrics:
            return JobResult([])  # no rubric covers it
        reusable = self.runtime.settings.judge.repeats == 1
        scores = await self._lookups.submit(input.key) if reusable else []
        scores = scores or await self._judge.evaluate(input, meter)
        self.admission.learn(meter.spent)
        if not meter.spent.calls:
            self._metrics.reused.inc()
        return _result(exchange, scores, input.key if reusable and meter.spent.calls else None)

    def give_up(self, exchange: Exchange, reason: str) -> JobResult:
        judge = self._judge
        rubrics = [
            rubric
            for rubric in judge.choose(judge.criteria)
            if not rubric.only_with and covers(rubric, exchange)
        ]
        return _result(exchange, [rubric.unscored("failed", reason, judge.name) for rubric in rubrics], None)

    def saved(self, job: Job, exchange: Exchange, scores: list[Score]) -> None:
        self._metrics.count_scores(exchange, scores, job.weight)

    async def _earlier_scores(self, inputs: list[str]) -> list[list[Score]]:
        async with self.runtime.store.read() as connection:
            return await jobs.earlier_scores(connection, inputs, [*self._judge.criteria, OVERALL])


def _result(exchange: Exchange, scores: list[Score], input: str | None) -> JobResult:
    # A job that is retried may have some of its scores, and they are in the estimates already.
    counted = {s.name for s in exchange.scores if s.source == "judge" and s.status == "scored"}
    counted &= {score.name for score in scores}
    scores = [score for score in scores if score.name not in counted]
    failed = any(score.status == "failed" for score in scores)
    return JobResult(scores, failed, None if failed or counted else input)
