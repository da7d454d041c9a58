"""Redacts the exchanges that are kept and writes them to the store in batches."""

import asyncio
import math
import time

from prometheus_client import Counter, Gauge

from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.runtime import Runtime, Stage, log
from llmguard.sampling.backlog import PLAIN_BYTES, SHORT_BYTES, Backlog
from llmguard.sampling.protection import Pending, Protection
from llmguard.sampling.truncation import truncated
from llmguard.store import erasures, state
from llmguard.store.errors import is_outage
from llmguard.store.locks import hold_each

FLUSH_SECONDS = 0.25
REMINDER_SECONDS = 60
# Large batches cost less CPU for each exchange, but one takes 15 MB while it is redacted and written.
# So they are used only with an exact `sample_rate`, or when the backlog is long.
SMALL_BATCH = 50, 256 * 2**10  # rows, bytes
LARGE_BATCH = 500, 2 * 2**20
# So that every exchange is written in time, long ones are cut, and then lose all their long texts,
# when shutdown has lasted this many seconds.
CUT_AFTER_SECONDS, EMPTY_AFTER_SECONDS = 2, 4


class Recorder(Stage):
    """Every exchange that is offered ends up counted as stored or as dropped."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._backlog = Backlog(runtime.settings.sampling.max_text)
        self._batch: list[Pending] = []  # kept until the store has it
        self._flushing = asyncio.Lock()
        self._filling: asyncio.Future[int] | None = None
        self._protection = Protection(runtime.settings)
        self._remind_at = 0.0
        self._shutdown_began = math.inf
        registry = runtime.metrics.registry
        self._offered = Counter("llmguard_sampled", "Exchanges picked for the store.", registry=registry)
        self._stored = Counter("llmguard_stored", "Exchanges written to the store.", registry=registry)
        self._truncated = Counter(
            "llmguard_truncated",
            "Exchanges whose text was cut for the store, by reason.",
            ["reason"],
            registry=registry,
        )
        for reason in ("max_text", "backlog"):
            self._truncated.labels(reason)
        waiting = Gauge("llmguard_store_backlog", "Exchanges waiting to be written.", registry=registry)
        waiting.set_function(lambda: len(self._backlog) + len(self._batch))
        for reason in ("store_backlog", "unstorable", "erased"):
            runtime.metrics.drop(reason, 0)

    def keep(self, exchange: Exchange) -> None:
        """Queues an exchange that is not yet redacted. Safe from any thread."""
        self._offered.inc()
        try:
            outcome = self._backlog.add(exchange)
        except Exception as error:
            self._unstorable(error)
            return
        if outcome == "full":
            self.runtime.metrics.drop("store_backlog")
        elif outcome != "whole":
            self._truncated.labels(outcome).inc()

    async def reload(self) -> None:
        self._backlog.max_text = self.runtime.settings.sampling.max_text

    async def run(self) -> None:
        try:
            await self.runtime.every(FLUSH_SECONDS, "store", self._step)
        finally:  # shutdown begins here and not in `close`, because stages that close earlier also flush
            self._shutdown_began = time.monotonic()

    async def _step(self) -> None:
        """A store that turns unusable after start-up stops no traffic, so the log repeats the cause."""
        try:
            await self.flush()
            while self._backlog.size >= LARGE_BATCH[1]:  # no pause while behind
                await self.flush()
        except LlmguardError as error:
            if time.monotonic() >= self._remind_at:
                self._remind_at = time.monotonic() + REMINDER_SECONDS
                log.error("nothing is stored or judged", extra={"detail": str(error)})
            raise

    async def close(self) -> None:
        try:
            await self.flush()
        finally:
            if lost := len(self._backlog) + len(self._batch):
                self.runtime.metrics.drop("shutdown", lost)
                log.warning("exchanges were not stored before shutdown", extra={"count": lost})

    async def flush(self) -> None:
        async with self._flushing:
            await self._write_backlog()

    async def _write_backlog(self) -> None:
        if not self._protection.hash_key:
            async with self.runtime.store.write() as connection:
                key = await state.hash_key(connection, self.runtime.settings.hash_key)
            self._protection.hash_key = key
        if self._filling:  # a flush that was cancelled may have left its thread at work
            await asyncio.shield(self._filling)
        # Later arrivals wait for the next flush, so that steady traffic is not written a row at a time.
        due = len(self._backlog)
        while self._batch or due > 0:
            if not self._batch:
                # Redaction is slow, and this loop also answers health checks.
                self._filling = asyncio.get_running_loop().run_in_executor(None, self._fill_batch)
                due -= await asyncio.shield(self._filling)
            try:
                await self._write(len(self._batch))
            except Exception as error:
                if is_outage(error):
                    raise
                await self._write_one_by_one()

    def _fill_batch(self) -> int:
        is_busy = self.runtime.settings.sample_rate or self._backlog.size >= PLAIN_BYTES
        most_rows, most_bytes = LARGE_BATCH if is_busy else SMALL_BATCH
        taken = batch_size = 0
        while self._backlog and taken < most_rows and batch_size < most_bytes:
            taken += 1
            try:
                exchange, size = self._backlog.take()
                stopping_for = time.monotonic() - self._shutdown_began
                if size > SHORT_BYTES and stopping_for > CUT_AFTER_SECONDS:
                    size = SHORT_BYTES if stopping_for < EMPTY_AFTER_SECONDS else 0
                    exchange = truncated(exchange, size)
                batch_size += size
                self._batch.append(self._protection.search(exchange))
            except Exception as error:
                self._unstorable(error)
        for pending in list(self._batch):
            try:
                self._protection.spread(pending)
            except Exception as error:
                self._batch.remove(pending)
                self._unstorable(error)
        return taken

    async def _write(self, count: int) -> None:
        if count:
            async with self.runtime.store.write() as connection:
                batch = self._batch[:count]
                await hold_each(connection, {pending.exchange.conversation for pending in batch})
                sifted = set(
                    map(id, await erasures.sift(connection, [pending.exchange for pending in batch]))
                )
                if allowed := [pending for pending in batch if id(pending.exchange) in sifted]:
                    await self.runtime.add_exchanges(
                        connection, await self._protection.finish(connection, allowed)
                    )
            del self._batch[:count]
            self._stored.inc(len(allowed))
            self.runtime.metrics.drop("erased", count - len(allowed))

    async def _write_one_by_one(self) -> None:
        while self._batch:
            try:
                await self._write(1)
            except Exception as error:
                if is_outage(error):
                    raise
                del self._batch[0]
                self._unstorable(error)

    def _unstorable(self, error: Exception) -> None:
        self.runtime.metrics.fault("store", error)
        self.runtime.metrics.drop("unstorable")
