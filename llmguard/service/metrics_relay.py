"""The middleware has no port to be scraped on, so a worker exports its metrics, by way of the store."""

import msgspec

from llmguard.runtime import Runtime, Stage
from llmguard.store import state
from llmguard.telemetry.increments import Increment, Received

SECONDS = 1.0
STATE = "metric_increments"


class MetricsSender(Stage):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._sent = Received()

    async def run(self) -> None:
        await self.runtime.every(SECONDS, "metrics_relay", self.close)

    async def close(self) -> None:
        increments = self._sent.missing_from(self.runtime.metrics.registry.collect())
        if not increments:
            return
        async with self.runtime.store.write() as connection:
            waiting = Received(msgspec.convert(await state.lock(connection, STATE, []), list[Increment]))
            waiting.add(increments)
            await state.put(connection, STATE, waiting.total())
        self._sent.add(increments)


class MetricsReceiver(Stage):
    """Removes the increments that it reads, so that exactly one worker exports each of them."""

    async def run(self) -> None:
        await self.runtime.every(SECONDS, "metrics_relay", self._receive)

    async def _receive(self) -> None:
        if not await self.runtime.store.poll(state.get, STATE):
            return
        async with self.runtime.store.write() as connection:
            waiting = await state.lock(connection, STATE, [])
            await state.put(connection, STATE, [])
        self.runtime.metrics.received.add(msgspec.convert(waiting, list[Increment]))
