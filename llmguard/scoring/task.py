"""Has the judge score each stored conversation as a whole, once it has gone quiet."""

import time
from collections.abc import Sequence

from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config import Settings
from llmguard.config.scope import covers
from llmguard.conversation import TASK_SUCCESS
from llmguard.exchange import Exchange
from llmguard.feedback.outcomes import take_back_earlier
from llmguard.judge import Rubric
from llmguard.llm.spend import Meter
from llmguard.score import Score
from llmguard.scoring.admission import candidate
from llmguard.scoring.live import LiveScorer
from llmguard.scoring.scorer import JobResult
from llmguard.scoring.subjects import with_whole_conversation
from llmguard.store import jobs, outcomes
from llmguard.store.jobs import Job, JobKey

TASK = "task"
FEWEST_CALLS = 2


async def schedule_tasks(connection: AsyncConnection, batch: Sequence[Exchange], settings: Settings) -> None:
    """Each call replaces its conversation's job, so that the job falls due only after the last."""
    calls = {exchange.conversation: exchange for exchange in batch}
    endings = await outcomes.endings(connection, calls, FEWEST_CALLS)
    if not endings:
        return
    judged = await outcomes.placed(connection, endings, "judge", [TASK_SUCCESS])
    weights = {place.conversation: place.weight for place in judged}
    new, resumed = [], []
    for conversation, ending in endings.items():
        latest = replace(calls[conversation], id=ending.exchange_id, probability=ending.probability)
        job = candidate(latest, settings)._replace(key=JobKey(conversation, TASK))
        if conversation in weights:  # it was picked once, and its score must not go stale
            resumed.append(job._replace(weight=weights[conversation]))
        else:
            new.append(job)
    due = time.time() + settings.conversations.quiet_seconds
    await jobs.schedule(connection, new, due, new=True)
    await jobs.schedule(connection, resumed, due)


class TaskScorer(LiveScorer):
    """Its scores go on the conversation's latest call."""

    name = TASK
    share = 0.5

    async def score(self, job: Job, exchange: Exchange, meter: Meter) -> JobResult:
        if not (criteria := [rubric.name for rubric in self._rubrics(exchange)]):
            return JobResult([])
        async with self.runtime.store.read() as connection:
            whole = await with_whole_conversation(connection, exchange)
        if sum(message.role == "assistant" for message in whole.messages) < FEWEST_CALLS:
            return JobResult([])  # its calls were tries at one answer
        scores = await self._judge.evaluate(self._judge.prepare(whole, criteria), meter)
        self.admission.learn(meter.spent)
        return JobResult(scores, failed=any(score.status == "failed" for score in scores))

    def give_up(self, exchange: Exchange, reason: str) -> JobResult:
        rubrics = self._rubrics(exchange)
        return JobResult([rubric.unscored("failed", reason, self._judge.name) for rubric in rubrics], True)

    async def save(
        self, connection: AsyncConnection, job: Job, exchange: Exchange, scores: list[Score]
    ) -> None:
        for score in scores:
            await take_back_earlier(self.runtime, connection, exchange, score)
        await super().save(connection, job, exchange, scores)

    def _rubrics(self, exchange: Exchange) -> list[Rubric]:
        return [
            rubric for rubric in self._judge.choose(self._judge.task_criteria) if covers(rubric, exchange)
        ]
