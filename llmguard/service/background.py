"""The thread that runs the stages and the admin port, so that their work never delays a response."""

import asyncio
import socket
import threading
from collections.abc import Coroutine
from concurrent.futures import Future

from llmguard.runtime import Runtime, Stage
from llmguard_proxy.server import Server, new_event_loop

CLOSE_SECONDS = 9  # to write out what is in memory; our deployments allow 35, and draining may take 25
RESTART_SECONDS = 5


async def _run_until(deadline: float, work: Coroutine[None, None, None]) -> None:
    """Cancels repeatedly at the end, since a driver reacts to the first by waiting for its server."""
    task = asyncio.create_task(work)
    await asyncio.wait([task], timeout=deadline - asyncio.get_running_loop().time())
    while task.cancel():
        await asyncio.wait([task], timeout=0.01)
    if task.cancelled():
        raise TimeoutError
    task.result()


class Background:
    def __init__(self, runtime: Runtime, admin: tuple[Server, socket.socket] | None = None) -> None:
        self._runtime = runtime
        self._admin = admin
        self._stopping: Future[None] = Future()
        self._thread = threading.Thread(target=self._main, name="llmguard", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Blocks until the stages have closed, or their time is up."""
        if not self._stopping.done():
            self._stopping.set_result(None)
        self._thread.join(CLOSE_SECONDS + 0.5)

    def _main(self) -> None:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(self._work())

    async def _work(self) -> None:
        runtime = self._runtime
        serving = asyncio.create_task(self._admin[0].serve([self._admin[1]])) if self._admin else None
        jobs = [asyncio.create_task(self._run(stage)) for stage in runtime.stages]
        await asyncio.wrap_future(self._stopping)
        if self._admin:
            self._admin[0].stop()
        for job in jobs:
            job.cancel()
        await asyncio.wait([*jobs, serving] if serving else jobs, timeout=1)
        deadline = asyncio.get_running_loop().time() + CLOSE_SECONDS - 1
        for stage in runtime.stages:
            try:
                await _run_until(deadline, stage.close())
            except Exception as error:
                runtime.metrics.fault(type(stage).__name__, error)
        await runtime.store.close()

    async def _run(self, stage: Stage) -> None:
        while True:
            try:
                return await stage.run()
            except Exception as error:
                self._runtime.metrics.fault(type(stage).__name__, error)
                await asyncio.sleep(RESTART_SECONDS)
