"""The judge's stage. Every process offers what it stores; a worker that has a judge scores it."""

import asyncio
import secrets
import time
from collections.abc import Sequence

from msgspec import structs
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.judge.marks import adopt_mark
from llmguard.runtime import Runtime, Stage
from llmguard.scoring.admission import candidate
from llmguard.scoring.dispatcher import Dispatcher
from llmguard.scoring.summary import REPORT, REPORT_SECONDS, Report, last_report, summarise
from llmguard.stats.pace import HOUR
from llmguard.store import jobs, state
from llmguard.telemetry.judge import JudgeMetrics

START_DELAY = 0.2  # lets the process start serving before the openai SDK is imported
WATCH_SECONDS = 2
TIDY_SECONDS = 60
TIDY_ROWS = 2000
# An older backlog would take the budget that today's traffic needs.
LONGEST_WAIT = 12 * HOUR
REFUSALS = "judge_refusals"


async def shared_mark(connection: AsyncConnection) -> str:
    """The mark by which every process on this store knows the others' judge calls."""
    return str(await state.lock(connection, "judge_mark", secrets.token_hex(16)))


def _can_be_judged(exchange: Exchange) -> bool:
    # A pending answer comes in a later exchange, and one brought in by feedback may have lost its text.
    lost_text = exchange.probability is None and not exchange.messages
    return exchange.generated and exchange.detail != "pending" and not lost_text


class JudgeWorker(Stage):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        settings = runtime.settings
        if settings.judge.model and not settings.keep_text:
            raise LlmguardError(
                "the judge reads stored text, and `keep_text: false` stores none; "
                "turn keep_text on, or remove the judge model"
            )
        self._metrics = JudgeMetrics(runtime.metrics)
        self._metrics.configured.set(bool(settings.judge.model))
        self.dispatcher = (
            Dispatcher(runtime, self._metrics) if settings.judge.model and settings.worker else None
        )
        self._joined = False
        self._reported: Report | None = None
        self._refusals: dict[str, list[str]] = {}

    async def stored(self, connection: AsyncConnection, batch: Sequence[Exchange]) -> None:
        settings = self.runtime.settings
        offered = [candidate(exchange, settings) for exchange in batch if _can_be_judged(exchange)]
        if offered and settings.keep_text:
            await jobs.propose(connection, offered, time.time())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.runtime.every(WATCH_SECONDS, "judge_state", self._watch))
            if self.runtime.settings.worker:
                tasks.create_task(self.runtime.every(TIDY_SECONDS, "judge_tidying", self._tidy))
            if self.dispatcher:
                await asyncio.sleep(START_DELAY)
                await self.dispatcher.run()

    async def close(self) -> None:
        if self.dispatcher and self._reported:
            await self.dispatcher.hand_back()
            await self._report(self.dispatcher, running=False)

    async def _watch(self) -> None:
        if not self._joined:
            await self._join()
        if self.dispatcher:
            await self._report(self.dispatcher)
        if self.runtime.settings.judge.model:
            async with self.runtime.store.read() as connection:
                summary = await summarise(connection, self.runtime.settings)
            self._metrics.set_state(summary.state)
            self._metrics.queue_size.set(summary.queued)
            self._metrics.queue_age.set(summary.oldest_seconds)
            self._metrics.failed_jobs.set(summary.failed)
            self._metrics.budget_used.set(summary.budget_used)

    async def _join(self) -> None:
        """Takes on the mark that all processes share, and what the endpoints are known to reject."""
        async with self.runtime.store.write() as connection:
            mark = await shared_mark(connection)
            self._refusals = await state.get(connection, REFUSALS) or {}
        adopt_mark(mark)
        for endpoint in self.dispatcher.judge.endpoints if self.dispatcher else ():
            endpoint.refuses.update(self._refusals.get(endpoint.name, ()))
        self._joined = True

    async def _report(self, dispatcher: Dispatcher, running: bool = True) -> None:
        judge, last = self.runtime.settings.judge, self._reported
        report = Report(
            model=dispatcher.judge.name,
            call_limit=judge.call_limit,
            dollar_limit=judge.daily_dollars,
            fault=dispatcher.gate.fault,
            probability=dispatcher.admission.probability,
            time=time.time() if running else 0,
        )
        refusals = {endpoint.name: sorted(endpoint.refuses) for endpoint in dispatcher.judge.endpoints}
        unchanged = last and structs.replace(report, time=last.time) == last and refusals == self._refusals
        if last and unchanged and 0 <= report.time - last.time < REPORT_SECONDS:
            return
        async with self.runtime.store.write() as connection:
            await state.put(connection, REPORT, report)
            if refusals != self._refusals and any(refusals.values()):
                await state.put(connection, REFUSALS, refusals)
        self._reported, self._refusals = report, refusals

    async def _tidy(self) -> None:
        forgotten = TIDY_ROWS
        while forgotten == TIDY_ROWS:
            now = time.time()
            async with self.runtime.store.write() as connection:
                forgotten = await jobs.forget_new(connection, now - LONGEST_WAIT, TIDY_ROWS)
                expired = await jobs.fail_queued(connection, now - LONGEST_WAIT, now)
                report = await last_report(connection)
                if report and not report.is_fresh(now) and not self.dispatcher:  # the judge was turned off
                    await state.put(connection, REPORT, None)
            if self.dispatcher:
                self.runtime.metrics.drop("judge_expired", forgotten + expired)
