"""Gathers finished exchanges and shows them to the stages in batches, which costs less than one by one."""

import asyncio
import threading
from collections import deque

from llmguard.exchange import Exchange
from llmguard.runtime import Runtime

BATCH_BYTES = 256 * 2**10
EXCHANGE_OVERHEAD = 2**10


class ExchangeBatcher:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._pending: deque[Exchange] = deque()
        self._bytes = 0
        self._settling = threading.Lock()
        runtime.metrics.drop("internal_error", 0)

    def add(self, exchange: Exchange, size: int) -> None:
        self._pending.append(exchange)
        self._bytes += size + EXCHANGE_OVERHEAD
        if self._bytes > BATCH_BYTES:
            self._bytes = 0
            asyncio.get_running_loop().call_soon(self.settle)  # after the response has gone

    def settle(self) -> None:
        """Safe from any thread."""
        with self._settling:
            self._bytes = 0
            batch = [self._pending.popleft() for _ in range(len(self._pending))]
            for stage in self._runtime.stages if batch else ():
                try:
                    stage.observe(batch)
                except Exception as error:
                    self._runtime.metrics.fault(type(stage).__name__, error)
                    self._runtime.metrics.drop("internal_error", len(batch))
