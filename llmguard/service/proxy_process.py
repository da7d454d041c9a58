"""One of the proxy processes of `serve --workers N`. `supervisor.py` starts it."""

import asyncio
import signal
import socket
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from llmguard.config import Settings
from llmguard.runtime import Stage
from llmguard.service.background import Background
from llmguard.service.pipeline import Pipeline
from llmguard.service.process import run_process, tune_process
from llmguard.service.proxy import make_relay, serving_proxy
from llmguard.service.supervisor import shared_counts
from llmguard.telemetry.increments import Received
from llmguard_proxy.relay import Capacity

REPORT_SECONDS = 0.5


def _share_of(settings: Settings) -> Settings:
    proxy = settings.proxy.model_copy(
        update={"buffer_limit": settings.proxy.buffer_limit // settings.proxy.workers}
    )
    return settings.model_copy(update={"worker": False, "proxy": proxy})


class SupervisorLink(Stage):
    """Sends metrics to the supervisor, and takes new settings from it."""

    def __init__(self, pipeline: Pipeline, pipe: Connection) -> None:
        super().__init__(pipeline.runtime)
        self._pipeline = pipeline
        self._pipe = pipe
        self._sent = Received()

    async def run(self) -> None:
        await self.runtime.every(REPORT_SECONDS, "proxy_worker", self._step)

    async def _step(self) -> None:
        try:
            while self._pipe.poll():
                await self._pipeline.reload(_share_of(self._pipe.recv()))
        except (EOFError, ConnectionError):  # the supervisor was killed, and nobody else would stop us
            signal.raise_signal(signal.SIGTERM)
        if self.runtime.ready:
            await self.close()

    async def close(self) -> None:
        self._pipeline.batcher.flush()
        increments = self._sent.missing_from(self.runtime.metrics.registry.collect(), with_process=True)
        with suppress(ConnectionError):
            self._pipe.send(increments)
        self._sent.add(increments)


async def _serve(settings: Settings, pipe: Connection, listener: socket.socket, capacity: Capacity) -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    pipeline = Pipeline(settings)
    pipeline.runtime.stages.append(SupervisorLink(pipeline, pipe))
    background = Background(pipeline.runtime)
    background.start()
    try:
        async with serving_proxy(pipeline, make_relay(settings, capacity), listener):
            tune_process()
            pipeline.runtime.ready = True
            await stop.wait()
    finally:
        await asyncio.to_thread(background.stop)


def main(pipe_descriptor: int, socket_descriptor: int, counts_descriptor: int, slot: int) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the supervisor reloads for all
    pipe = Connection(pipe_descriptor)
    settings = _share_of(pipe.recv())
    capacity = Capacity(settings.proxy.max_connections, shared_counts(counts_descriptor), slot)
    run_process(settings, _serve(settings, pipe, socket.socket(fileno=socket_descriptor), capacity))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
