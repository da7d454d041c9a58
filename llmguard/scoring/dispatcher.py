"""Leases jobs, has their scorers do them, and saves each result once."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

from llmguard.exchange import Exchange
from llmguard.llm.errors import ModelUnavailable
from llmguard.llm.spend import Meter, Share
from llmguard.periods import DAY
from llmguard.runtime import Runtime, log
from llmguard.scoring.batching import Batcher
from llmguard.scoring.budget import ShareSpent
from llmguard.scoring.circuit_breaker import CircuitBreaker, backoff
from llmguard.scoring.scorer import JobResult, Scorer
from llmguard.store import exchanges, jobs
from llmguard.store.jobs import Completion, Job

POLL_SECONDS = 0.4
LEASE_SECONDS = 20


class Finished(NamedTuple):
    job: Job
    exchange: Exchange
    result: JobResult


class Dispatcher:
    """Its scorers share one meter, one circuit breaker and `judge.concurrency` slots.

    A scorer that should carry on while the judge is down needs a dispatcher of its own.
    """

    def __init__(self, runtime: Runtime, scorers: Sequence[Scorer], meter: Meter) -> None:
        self.breaker = CircuitBreaker()
        self.held: set[Job] = set()
        self._runtime, self._store = runtime, runtime.store
        self._settings = runtime.settings.judge
        self._scorers = {scorer.name: scorer for scorer in scorers}
        self._meter = meter
        self._loads = Batcher(self._load)
        self._saves = Batcher(self.save)
        self._tasks: asyncio.TaskGroup
        self._has_room = asyncio.Event()
        self._stop_at_failure = False
        self._failure: Exception | None = None

    async def run(self) -> None:
        """Works until it is cancelled, and waits out any outage."""
        async with asyncio.TaskGroup() as self._tasks:
            self._keep_leases()
            await self._runtime.every(POLL_SECONDS, "judge_queue", self._dispatch)

    async def drain(self) -> None:
        """For a command: works until no job is left, even with another worker.

        After a failure it starts no more jobs, saves those under way, and raises. The rest stay queued.
        """
        self._stop_at_failure = True
        try:
            async with asyncio.TaskGroup() as self._tasks:
                renewing = self._keep_leases()
                await self._dispatch()
                while not self._failure and await self._any_left():
                    await asyncio.sleep(POLL_SECONDS)
                    await self._dispatch()
                renewing.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            await self.release_all()
        if self._failure:
            raise self._failure

    async def release_all(self) -> None:
        """Call it after cancelling `run`, so that the next worker need not wait for our leases to end."""
        if self.held:
            await self._release(list(self.held), wait=0, counts=False)
            self.held.clear()

    async def save(self, batch: list[Finished]) -> list[bool]:
        """Whether each job was still ours. The result of one that was not is discarded."""
        completions = [Completion(job, result.failed, result.input) for job, _, result in batch]
        async with self._store.write() as connection:
            ours = await jobs.complete(connection, completions)
            for job, exchange, result in compress(batch, ours):
                await self._scorers[job.key.scorer].save(connection, job, exchange, result.scores)
        return ours

    async def _dispatch(self) -> None:
        """Keeps every slot filled for as long as there is work."""
        while True:
            self._has_room.clear()
            async with self._store.read() as connection:
                with_new, any_queued = await jobs.any_due(connection, self._scorers, time.time())
            more_new = [await self._scorers[name].admit() for name in with_new]
            if (with_new or any_queued) and not self._failure:
                await self._start_jobs()
            if any(more_new):
                continue
            if not self.held:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._has_room.wait()

    async def _start_jobs(self) -> None:
        probing = self.breaker.open
        room = self.breaker.allowed_calls(self._settings.concurrency, time.time()) - len(self.held)
        if room <= 0:
            return
        async with self._store.write() as connection:
            now = time.time()
            # A probe is picked at random, so that one job which always fails cannot keep the breaker open.
            leased = await jobs.lease(
                connection, self._scorers, room, now, now + LEASE_SECONDS, at_random=probing
            )
        self.held.update(leased)
        for job in leased:
            self._tasks.create_task(self._hold(job, probing))

    async def _hold(self, job: Job, probing: bool) -> None:
        try:
            await self._work(job, probing)
        except Exception as error:  # its lease runs out, and it is tried again
            self._runtime.metrics.fault(job.key.scorer, error)
            if self._stop_at_failure:
                self._failure = error
        self.held.discard(job)
        self._has_room.set()

    async def _work(self, job: Job, probing: bool) -> None:
        exchange = await self._loads.submit(job.exchange_id)
        if exchange is None:  # erased meanwhile, and its job with it
            return
        if job.attempts > self._settings.attempts:
            await self._give_up(job, exchange, "llmguard stopped or failed each time that it tried")
            return
        scorer = self._scorers[job.key.scorer]
        meter = Meter(self._meter, Share(scorer.name, scorer.share))
        try:
            result = await scorer.score(job, exchange, meter)
        except ModelUnavailable as error:
            await self._postpone(job, exchange, error, probing)
            return
        if meter.spent.calls:
            if self.breaker.fault:
                log.info("the judge answers again")
            self.breaker.record_success()
        await self._finish(Finished(job, exchange, result))

    async def _postpone(self, job: Job, exchange: Exchange, error: ModelUnavailable, probing: bool) -> None:
        if self._stop_at_failure:
            self._failure = error
            await self._release([job], error.retry_after, counts=False)
            return
        if isinstance(error, ShareSpent):
            await self._release([job], DAY - time.time() % DAY, counts=False)
            return
        if error.reason != self.breaker.fault:
            log.warning("the judge is unavailable", extra={"reason": error.reason, "advice": str(error)})
        self.breaker.record_failure(error, job.attempts == 1, time.time())
        # A probe fails because the judge is down, which is not held against the job.
        last_attempt = job.attempts >= self._settings.attempts
        if last_attempt and not probing and not error.lasting:
            await self._give_up(job, exchange, str(error))
        else:
            wait = max(error.retry_after, 0 if probing else backoff(job.attempts))
            await self._release([job], wait, counts=not (probing or last_attempt))

    async def _give_up(self, job: Job, exchange: Exchange, why: str) -> None:
        reason = f"no verdict in {self._settings.attempts} attempts: {why}"
        await self._finish(Finished(job, exchange, self._scorers[job.key.scorer].give_up(exchange, reason)))
        self._runtime.metrics.drop("judge_attempts")

    async def _finish(self, finished: Finished) -> None:
        try:
            ours = await self._saves.submit(finished)
        except Exception:  # another job in the batch may be the cause
            (ours,) = await self.save([finished])
        if ours:
            job, exchange, result = finished
            self._scorers[job.key.scorer].saved(job, exchange, result.scores)

    def _keep_leases(self) -> asyncio.Task[None]:
        return self._tasks.create_task(self._runtime.every(LEASE_SECONDS / 4, "judge_leases", self._renew))

    async def _renew(self) -> None:
        if self.held:
            async with self._store.write() as connection:
                await jobs.renew(connection, self.held, time.time() + LEASE_SECONDS)

    async def _release(self, held: list[Job], wait: float, *, counts: bool) -> None:
        async with self._store.write() as connection:
            await jobs.release(connection, held, time.time() + wait, counts=counts)

    async def _any_left(self) -> bool:
        async with self._store.read() as connection:
            return bool(await jobs.count(connection, self._scorers, "new", "queued"))

    async def _load(self, ids: list[str]) -> list[Exchange | None]:
        async with self._store.read() as connection:
            return list(map((await exchanges.get_many(connection, ids)).get, ids))
