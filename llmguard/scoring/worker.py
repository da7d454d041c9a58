"""The judge's stage. Every process offers what it stores, and a worker that has a judge scores it."""

import asyncio
import time
from collections.abc import Callable, Sequence

from msgspec import structs
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.calibration import self_tests
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.judge import Judge
from llmguard.llm.spend import Meter
from llmguard.periods import HOUR
from llmguard.runtime import Runtime, Stage
from llmguard.scoring import shared_state
from llmguard.scoring.admission import LIVE, can_be_judged, candidate
from llmguard.scoring.budget import DailyBudget, MetricsMeter
from llmguard.scoring.dispatcher import Dispatcher
from llmguard.scoring.functions import FunctionScorer, function_jobs, queue_name
from llmguard.scoring.live import LiveScorer
from llmguard.scoring.scorer import Scorer
from llmguard.scoring.self_test import AutomaticTest
from llmguard.scoring.shared_state import HEARTBEAT, HEARTBEAT_SECONDS, UNSUPPORTED, Heartbeat
from llmguard.scoring.summary import summarise
from llmguard.scoring.task import TASK, TaskScorer, schedule_tasks
from llmguard.store import jobs, state
from llmguard.telemetry.judge import JudgeMetrics
from llmguard.user_scorers import load_scorers

START_DELAY = 0.2  # lets the process start serving before the openai SDK is imported
WATCH_SECONDS = 2
EXPIRY_SECONDS = 60
EXPIRY_ROWS = 2000
# An older backlog would take the budget that today's traffic needs.
LONGEST_WAIT = 12 * HOUR

MakeScorer = Callable[[Runtime, Judge], Scorer]


class JudgeRunner:
    """The judge, its scorers and their dispatcher, in a process that calls the judge."""

    def __init__(self, runtime: Runtime, metrics: JudgeMetrics, more_scorers: Sequence[MakeScorer]) -> None:
        self._runtime = runtime
        self.judge = judge = Judge(runtime.settings, on_reply=metrics.count_reply)
        self.live = LiveScorer(runtime, judge, metrics)
        self.task = TaskScorer(runtime, judge, metrics)
        meter = MetricsMeter(DailyBudget(runtime.store, runtime.settings.judge), metrics, judge.name)
        if any(model.estimate(0) is not None for model in judge.models):
            metrics.expect_cost(judge.name)
        scorers = [self.live, self.task, *(make(runtime, judge) for make in more_scorers)]
        self.dispatcher = Dispatcher(runtime, scorers, meter)
        self.self_test = AutomaticTest(runtime, judge, meter, self.dispatcher.breaker)
        self._heartbeat: Heartbeat | None = None
        self._unsupported: dict[str, list[str]] = {}

    async def run(self) -> None:
        await asyncio.sleep(START_DELAY)
        async with self.judge, asyncio.TaskGroup() as tasks:
            tasks.create_task(self.self_test.run())
            await self.dispatcher.run()

    async def close(self) -> None:
        if self._heartbeat:
            await self.dispatcher.release_all()
            await self.report(running=False)

    async def report(self, running: bool = True) -> None:
        """Writes the heartbeat when it is due or has changed, and what the endpoints reject."""
        settings, last = self._runtime.settings.judge, self._heartbeat
        heartbeat = Heartbeat(
            model=self.judge.name,
            call_limit=settings.call_limit,
            dollar_limit=settings.daily_dollars,
            fault=self.dispatcher.breaker.fault,
            probability=self.live.admission.probability,
            time=time.time() if running else 0,
        )
        unsupported = {m.label: sorted(m.unsupported) for m in self.judge.models if m.unsupported}
        same = (
            last and structs.replace(heartbeat, time=last.time) == last and unsupported == self._unsupported
        )
        if last and same and 0 <= heartbeat.time - last.time < HEARTBEAT_SECONDS:
            return
        async with self._runtime.store.write() as connection:
            await state.put(connection, HEARTBEAT, heartbeat)
            if unsupported != self._unsupported:
                await state.put(connection, UNSUPPORTED, unsupported)
        self._heartbeat, self._unsupported = heartbeat, unsupported


class JudgeWorker(Stage):
    def __init__(self, runtime: Runtime, *more_scorers: MakeScorer) -> None:
        """`more_scorers` share the judge, its budget and its circuit breaker with live traffic."""
        super().__init__(runtime)
        settings = runtime.settings
        if (settings.judge.model or settings.judge.scorers) and not settings.keep_text:
            raise LlmguardError(
                "the judge reads stored text, and `keep_text: false` stores none; "
                "turn keep_text on, or remove the judge model and any judge.scorers"
            )
        self._metrics = JudgeMetrics(runtime.metrics)
        self._metrics.configured.set(bool(settings.judge.model))
        calls_judge = settings.judge.model and settings.worker
        self.runner = JudgeRunner(runtime, self._metrics, more_scorers) if calls_judge else None
        functions = load_scorers(settings.judge) if settings.worker else []
        # One dispatcher each, so that neither an outage of the judge nor a slow function holds up the others.
        self.functions = [
            Dispatcher(runtime, [FunctionScorer(runtime, function, self._metrics)], Meter())
            for function in functions
        ]
        self._joined = False

    async def stored(self, connection: AsyncConnection, batch: Sequence[Exchange]) -> None:
        """The jobs are only `new`, since this process may know nothing of the judge or its budget."""
        settings = self.runtime.settings
        if settings.keep_text:
            answered = list(filter(can_be_judged, batch))
            offered = [candidate(exchange, settings) for exchange in answered]
            await jobs.schedule(connection, offered, time.time(), new=True)
            await jobs.schedule(connection, function_jobs(answered, settings), time.time())
            await schedule_tasks(connection, batch, settings)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.runtime.every(WATCH_SECONDS, "judge_state", self._watch))
            if self.runtime.settings.worker:
                tasks.create_task(self.runtime.every(EXPIRY_SECONDS, "judge_tidying", self.expire))
            for dispatcher in self.functions:
                tasks.create_task(dispatcher.run())
            if self.runner:
                await self.runner.run()

    async def reload(self) -> None:
        if self.runner:
            settings = self.runtime.settings.judge
            self.runner.judge.configure(settings)
            for scorer in (self.runner.live, self.runner.task):
                scorer.admission.rates = settings.rates
            self.runner.self_test.hurry()

    async def close(self) -> None:
        for dispatcher in self.functions:
            await dispatcher.release_all()
        if self.runner:
            await self.runner.close()

    async def expire(self) -> None:
        """Gives up the jobs of live traffic that have waited too long."""
        functions = [queue_name(scorer.criterion) for scorer in self.runtime.settings.judge.scorers]
        for scorer in (LIVE, TASK, *functions):
            await self._expire(scorer)

    async def _expire(self, scorer: str) -> None:
        deleted = EXPIRY_ROWS
        while deleted == EXPIRY_ROWS:
            now = time.time()
            async with self.runtime.store.write() as connection:
                deleted = await jobs.delete_new(connection, scorer, now - LONGEST_WAIT, EXPIRY_ROWS)
                failed = await jobs.fail_queued(connection, scorer, now - LONGEST_WAIT, now)
                heartbeat = await shared_state.last_heartbeat(connection)
                if heartbeat and not heartbeat.is_fresh(now) and not self.runner:  # the judge was turned off
                    await state.put(connection, HEARTBEAT, None)
            if self.runner or scorer not in (LIVE, TASK):  # with the judge off, its jobs are no loss
                self.runtime.metrics.drop("judge_expired", deleted + failed)

    async def _watch(self) -> None:
        if not self._joined:
            async with self.runtime.store.write() as connection:
                await shared_state.join(connection, self.runner.judge if self.runner else None)
            self._joined = True
        if self.runner:
            await self.runner.report()
        if self.runtime.settings.judge.model:
            await self._update_metrics()

    async def _update_metrics(self) -> None:
        async with self.runtime.store.read() as connection:
            summary = await summarise(connection, self.runtime.settings)
            any_spend_left = await shared_state.any_spend_left(connection)
            tests = await self_tests.read(connection)
        if self.runner:
            judge = self.runner.judge
            self._metrics.show_test(judge.name, self_tests.results_in_force(tests, judge))
        self._metrics.set_state(summary.state)
        self._metrics.queue_size.set(summary.queued)
        self._metrics.queue_age.set(summary.oldest_seconds)
        self._metrics.failed_jobs.set(summary.failed)
        self._metrics.budget_used.set(summary.budget_used)
        if any_spend_left:
            async with self.runtime.store.write() as connection:
                left = await shared_state.take_spend(connection)
            for name, spend in left.items():
                self._metrics.count_spend(name, spend)
