"""Collects checked exchanges and passes them to the stages in batches, which costs less than one by one."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence

from llmguard.exchange import Exchange
from llmguard.runtime import Runtime, Stage

FLUSH_SECONDS = 0.25
BATCH_BYTES = 256 * 2**10
MAX_PENDING_BYTES = 4 * 2**20  # stages copy a batch, so many large exchanges must not pile up
EXCHANGE_OVERHEAD = 2**10


class ExchangeBatcher(Stage):
    """`add` and `flush` are safe on any thread."""

    def __init__(self, runtime: Runtime, pass_on: Callable[[Sequence[Exchange]], None]) -> None:
        super().__init__(runtime)
        self._pass_on = pass_on
        self._pending: deque[Exchange] = deque()
        self._bytes = 0
        self._flushing = threading.RLock()

    def add(self, exchange: Exchange, size: int) -> None:
        if size > MAX_PENDING_BYTES:  # on this thread, so that it never falls to the proxy's loop
            with self._flushing:
                self._pending.append(exchange)
                self.flush()
            return
        self._pending.append(exchange)
        before, self._bytes = self._bytes, self._bytes + size + EXCHANGE_OVERHEAD
        if before > MAX_PENDING_BYTES:
            self.flush()
        elif before <= BATCH_BYTES < self._bytes:
            self._flush_soon()

    def _flush_soon(self) -> None:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:  # this thread has no event loop, so it is not serving a response
            self.flush()
        else:
            # The response is sent in the turn between.
            loop.call_soon(loop.call_soon, self._flush_unless_busy)

    def _flush_unless_busy(self) -> None:
        """Another thread may be passing on a large exchange. The timer then takes this batch."""
        if self._flushing.acquire(blocking=False):
            try:
                self.flush()
            finally:
                self._flushing.release()

    def flush(self) -> None:
        with self._flushing:
            self._bytes = 0
            if batch := [self._pending.popleft() for _ in range(len(self._pending))]:
                self._pass_on(batch)

    async def run(self) -> None:
        await self.runtime.every(FLUSH_SECONDS, "batching", self.close)

    async def close(self) -> None:
        self.flush()
