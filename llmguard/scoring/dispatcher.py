"""Works off the judge's queue: leases jobs, judges them, and writes each exchange's scores once."""

import asyncio
import time
from contextlib import suppress
from itertools import compress

from llmguard.exchange import Exchange
from llmguard.judge import Judge, JudgeResult, JudgeUnavailable, Settle
from llmguard.runtime import Runtime, log
from llmguard.score import Score
from llmguard.scoring.admission import Admission
from llmguard.scoring.circuit_breaker import CircuitBreaker, backoff
from llmguard.store import exchanges, jobs
from llmguard.store.batching import Batcher
from llmguard.store.budget import DailyBudget
from llmguard.store.jobs import Ending, Job
from llmguard.telemetry.judge import JudgeMetrics

POLL_SECONDS = 0.4
LEASE_SECONDS = 20


class Dispatcher:
    def __init__(self, runtime: Runtime, metrics: JudgeMetrics) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._settings = runtime.settings.judge
        self._metrics = metrics
        self._budget = DailyBudget(runtime.store, self._settings)
        self.judge = Judge(runtime.settings, meter=self)
        self.judge.on_reply = metrics.count_reply
        self.admission = Admission(self._settings, self.judge)
        self.gate = CircuitBreaker()
        self._loads = Batcher(self._load)
        self._lookups = Batcher(self._look_up)
        self._writes = Batcher(self._write)
        self._held: set[Job] = set()
        self._tasks: asyncio.TaskGroup
        self._has_room = asyncio.Event()

    async def run(self) -> None:
        async with self.judge, asyncio.TaskGroup() as self._tasks:
            self._tasks.create_task(self._runtime.every(LEASE_SECONDS / 4, "judge_leases", self._renew))
            await self._runtime.every(POLL_SECONDS, "judge_queue", self._dispatch)

    async def hand_back(self) -> None:
        """After `run` has been cancelled, so that the next worker need not wait for our leases."""
        if self._held:
            async with self._store.write() as connection:
                await jobs.hand_back(connection, list(self._held), time.time())
            self._held.clear()

    async def reserve(self, dollars: float | None) -> Settle:
        """The judge's meter: the daily budget, and the metrics of spend."""
        settle_budget = await self._budget.reserve(dollars)
        self._metrics.calls.inc()

        async def settle(cost: float | None) -> None:
            if cost is None:
                self._metrics.unpriced.inc()
            elif cost or dollars is not None:  # a free error does not make an unknown price zero
                self._metrics.cost.labels(self.judge.name).inc(cost)
            await settle_budget(cost)

        return settle

    async def _dispatch(self) -> None:
        """Keeps every slot filled for as long as there is work."""
        while True:
            self._has_room.clear()
            async with self._store.read() as connection:
                any_new, any_due = await jobs.pending(connection, time.time())
            more_new = any_new and await self._admit()
            if any_new or any_due:
                await self._start_jobs()
            if more_new:
                continue
            if not self._held:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._has_room.wait()

    async def _admit(self) -> bool:
        before = self.admission.turned_away
        async with self._store.write() as connection:
            more = await self.admission.admit(connection, time.time())
        self._runtime.metrics.drop("judge_budget", self.admission.turned_away - before)
        return more

    async def _start_jobs(self) -> None:
        probing = self.gate.shut
        room = self.gate.width(self._settings.concurrency, time.time()) - len(self._held)
        if room <= 0:
            return
        async with self._store.write() as connection:
            now = time.time()
            # A probe is any job, lest one that the judge chokes on keep the gate shut.
            leased = await jobs.lease(connection, room, now, now + LEASE_SECONDS, at_random=probing)
        self._held.update(leased)
        for job in leased:
            self._tasks.create_task(self._hold(job, probing))

    async def _renew(self) -> None:
        if self._held:
            async with self._store.write() as connection:
                await jobs.renew(connection, self._held, time.time() + LEASE_SECONDS)

    async def _hold(self, job: Job, probing: bool) -> None:
        try:
            await self._work(job, probing)
        except Exception as error:  # its lease runs out, and it is tried again
            self._runtime.metrics.fault("judge", error)
        self._held.discard(job)
        self._has_room.set()

    async def _work(self, job: Job, probing: bool) -> None:
        exchange = await self._loads.submit(job.exchange_id)
        if exchange is None:  # erased meanwhile
            return
        if job.attempts > self._settings.attempts:
            await self._give_up(job, exchange, "llmguard stopped or failed each time that it tried")
            return
        brief = self.judge.brief(exchange)
        reusable = self._settings.repeats == 1
        earlier = await self._lookups.submit(brief.key) if reusable else []
        try:
            verdict = JudgeResult(earlier, 0, 0.0) if earlier else await self.judge.decide(brief)
        except JudgeUnavailable as error:
            await self._postpone(job, exchange, error, probing)
            return
        self.admission.learn(verdict)
        if not verdict.calls:
            self._metrics.reused.inc()
        else:
            if self.gate.fault:
                log.info("the judge answers again")
            self.gate.answered()
        await self._finish(job, exchange, verdict.scores, brief.key if reusable and verdict.calls else None)

    async def _postpone(self, job: Job, exchange: Exchange, error: JudgeUnavailable, probing: bool) -> None:
        if error.reason != self.gate.fault:
            log.warning("the judge is unavailable", extra={"reason": error.reason, "advice": str(error)})
        now = time.time()
        self.gate.failed(error, job.attempts == 1, now)
        # A probe fails because the judge is down, which is not held against the job.
        if not probing and not error.lasting and job.attempts >= self._settings.attempts:
            await self._give_up(job, exchange, str(error))
            return
        wait = max(error.retry_after, 0 if probing else backoff(job.attempts))
        counts = not probing and job.attempts < self._settings.attempts
        async with self._store.write() as connection:
            await jobs.release(connection, job, now + wait, counts=counts)

    async def _give_up(self, job: Job, exchange: Exchange, why: str) -> None:
        reason = f"no verdict in {self._settings.attempts} attempts: {why}"
        rubrics = [rubric for rubric in self.judge.choose(self.judge.criteria) if not rubric.only_with]
        await self._finish(
            job, exchange, [r.unscored("failed", reason, self.judge.name) for r in rubrics], None
        )
        self._runtime.metrics.drop("judge_attempts")

    async def _finish(self, job: Job, exchange: Exchange, scores: list[Score], input: str | None) -> None:
        # A job that is retried may have some of its scores, and they are in the estimates already.
        counted = {s.name for s in exchange.scores if s.source == "judge" and s.status == "scored"}
        scores = [score for score in scores if score.name not in counted]
        failed = any(score.status == "failed" for score in scores)
        ending = Ending(job, failed, None if failed or counted else input)
        try:
            ours = await self._writes.submit((ending, exchange, scores))
        except Exception:  # another job may have sunk the batch
            (ours,) = await self._write([(ending, exchange, scores)])
        if ours:
            self._metrics.count_scores(exchange, scores, job.weight)

    async def _load(self, ids: list[str]) -> list[Exchange | None]:
        async with self._store.read() as connection:
            return list(map((await exchanges.get_many(connection, ids)).get, ids))

    async def _look_up(self, inputs: list[str]) -> list[list[Score]]:
        async with self._store.read() as connection:
            return await jobs.earlier_scores(connection, inputs)

    async def _write(self, results: list[tuple[Ending, Exchange, list[Score]]]) -> list[bool]:
        async with self._store.write() as connection:
            ours = await jobs.finish(connection, [ending for ending, _, _ in results])
            for ending, exchange, scores in compress(results, ours):
                if scores:
                    await self._runtime.add_scores(connection, exchange, scores, ending.job.weight)
        return ours
