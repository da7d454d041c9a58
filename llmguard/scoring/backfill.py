"""Gives stored traffic the scores that it lacks under the rubrics in force."""

import time
from collections.abc import AsyncIterator, Callable

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.config import Settings
from llmguard.exchange import Exchange
from llmguard.feedback.outcomes import take_back_earlier
from llmguard.judge import OVERALL, Judge, JudgeInput
from llmguard.llm.errors import ModelUnavailable
from llmguard.llm.spend import Meter, Spend
from llmguard.quality.aggregator import Aggregator
from llmguard.quality.rollup_writer import RollupWriter
from llmguard.review.queue import ReviewQueue
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.scoring.admission import LIVE, can_be_judged, candidate
from llmguard.scoring.foreground import COMMAND_RETRIES, run_cap, run_jobs
from llmguard.scoring.scorer import JobResult, Scorer
from llmguard.scoring.subjects import with_whole_conversation
from llmguard.scoring.task import TASK
from llmguard.store import Store, exchanges, jobs, sample
from llmguard.store.filters import ExchangeFilter
from llmguard.store.jobs import Candidate, Job, JobKey

BACKFILL = "backfill"

Progress = Callable[[int, int, Spend], None]


class Backfilled(Struct):
    scored: int = 0
    up_to_date: int = 0
    unusable: int = 0  # exchanges for which the judge's reply was no verdict
    left: int = 0
    calls: int = 0
    cost: float | None = None
    stopped: str | None = None  # why it did not reach its end


def _missing(judge: Judge, exchange: Exchange, criteria: list[str] | None = None) -> JudgeInput | None:
    """What to ask. A new overall score takes all its parts, including those that the exchange has."""
    input, current = judge.prepare(exchange, criteria), judge.current_scores(exchange)
    rubrics = [rubric for rubric in input.rubrics if rubric.name not in input.out_of_scope]
    lacking = [rubric for rubric in rubrics if rubric.name not in current]
    whole = OVERALL not in current or any(rubric.weight for rubric in lacking)
    asked = [rubric for rubric in rubrics if rubric in lacking or (whole and rubric.weight)]
    return replace(input, rubrics=asked) if asked else None


class BackfillScorer(Scorer):
    name = BACKFILL

    def __init__(self, runtime: Runtime, judge: Judge, on_saved: Callable[[], None]) -> None:
        super().__init__(runtime)
        self.result = Backfilled()
        self._judge, self._on_saved = judge, on_saved
        self._represented: list[sample.Spans] = []

    async def _work(self, connection: AsyncConnection, wanted: ExchangeFilter) -> AsyncIterator[Candidate]:
        """A job's version says which live scorer it stands in for: that of answers, or of conversations."""
        settings, conditions = self.runtime.settings, wanted.conditions(connection.dialect.name)
        quiet = exchanges.exchanges.c.time < time.time() - settings.conversations.quiet_seconds
        kinds = {LIVE: conditions}
        if self._judge.task_criteria:
            kinds[TASK] = [*conditions, quiet, sample.is_ending()]
        for kind, among in kinds.items():
            async for exchange in exchanges.scan(connection, *among):
                if not can_be_judged(exchange):
                    continue
                if _missing(self._judge, exchange, self._criteria(kind)):
                    yield candidate(exchange, settings)._replace(key=JobKey(exchange.id, BACKFILL, kind))
                else:
                    self.result.up_to_date += 1

    def _criteria(self, kind: str) -> list[str] | None:
        return self._judge.task_criteria if kind == TASK else None

    async def schedule(self, wanted: ExchangeFilter) -> None:
        async with self.runtime.store.write() as connection:
            await jobs.delete_all(connection, BACKFILL)
        page: list[Candidate] = []
        async with self.runtime.store.read() as connection:
            self._represented = [
                await sample.subsampled_spans(connection),
                await sample.replaced_spans(connection),
            ]
            async for job in self._work(connection, wanted):
                page.append(job)
                if len(page) == exchanges.PAGE:
                    await self._queue(page)
                    page = []
        await self._queue(page)

    async def _queue(self, page: list[Candidate]) -> None:
        self.result.left += len(page)
        async with self.runtime.store.write() as connection:
            await jobs.schedule_existing(connection, page, time.time())

    async def score(self, job: Job, exchange: Exchange, meter: Meter) -> JobResult:
        kind = job.key.version
        # With its live job gone, no worker can add the same scores while the judge is being asked.
        async with self.runtime.store.write() as connection:
            await jobs.cancel(
                connection, JobKey(exchange.conversation if kind == TASK else exchange.id, kind)
            )
            exchange = await exchanges.get(connection, exchange.id) or exchange
            if kind == TASK:
                exchange = await with_whole_conversation(connection, exchange)
        if not (input := _missing(self._judge, exchange, self._criteria(kind))):
            return JobResult([])
        current = self._judge.current_scores(exchange)
        return JobResult([s for s in await self._judge.evaluate(input, meter) if s.name not in current])

    async def save(
        self, connection: AsyncConnection, job: Job, exchange: Exchange, scores: list[Score]
    ) -> None:
        if any(score.status == "failed" for score in scores):
            return
        for score in scores if job.key.version == TASK else ():
            await take_back_earlier(self.runtime, connection, exchange, score)
        # The scores that these replace stay in the charts, under their own version.
        replaced = {("judge", score.name) for score in scores}
        kept = [score for score in exchange.scores if (score.source, score.name) not in replaced]
        past = replace(exchange, past=True, scores=kept)
        represented = [score for score in scores if self._is_represented(exchange, score)]
        for some, weight in ((represented, None), ([s for s in scores if s not in represented], job.weight)):
            if some:
                await self.runtime.add_scores(connection, past, some, weight)
        if charted := [score for score in exchange.scores if score not in kept and score.value is not None]:
            await sample.note_replaced(connection, exchange, charted)

    def _is_represented(self, exchange: Exchange, score: Score) -> bool:
        """Whether the charts cover it already: by live scores of part of the sample, or by replaced ones."""
        spans = (found.get(sample.span_key(exchange, score)) for found in self._represented)
        return any(first <= exchange.time <= last for first, last in filter(None, spans))

    def saved(self, job: Job, exchange: Exchange, scores: list[Score]) -> None:
        failed = any(score.status == "failed" for score in scores)
        self.result.unusable += failed
        self.result.scored += not failed
        self.result.left -= 1
        self._on_saved()


async def backfill(
    store: Store, settings: Settings, wanted: ExchangeFilter, progress: Progress
) -> Backfilled:
    """Each score is saved as it comes, so a second run goes on from where the first stopped."""
    judge = Judge(settings, COMMAND_RETRIES)
    runtime = Runtime(settings.model_copy(update={"worker": True}), store)
    runtime.stages = [Aggregator(runtime), ReviewQueue(runtime)]

    def show_progress() -> None:
        done = result.scored + result.unusable
        progress(done, done + result.left, budget.spent)

    scorer = BackfillScorer(runtime, judge, show_progress)
    result = scorer.result
    await scorer.schedule(wanted)
    with run_cap(settings.eval) as budget:
        show_progress()
        try:
            await run_jobs(scorer, judge, budget)
        except ModelUnavailable as error:
            result.stopped = str(error)
        finally:
            await RollupWriter(runtime).step()
    result.calls, result.cost = budget.spent.calls, budget.spent.cost
    return result
