"""`serve --workers N`: runs N proxy processes, replaces one that dies, and exports their metrics.

To the store, each is a replica that does no background work. `proxy_process.py` is the other end.
"""

import asyncio
import mmap
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from prometheus_client import Counter, Gauge

from llmguard.errors import LlmguardError
from llmguard.runtime import Runtime, Stage, log
from llmguard.telemetry.increments import Received

RESTART_SECONDS = 1  # only after a process that never got as far as serving


class Supervisor(Stage):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._running: dict[subprocess.Popen[bytes], Connection] = {}
        self._stopping = False
        registry = runtime.metrics.registry
        self._serving = Gauge("llmguard_proxy_workers", "Proxy processes that serve.", registry=registry)
        self._restarts = Counter(
            "llmguard_proxy_worker_restarts",
            "Proxy processes that died and were replaced.",
            registry=registry,
        )

    async def reload(self) -> None:
        for pipe in list(self._running.values()):
            with suppress(OSError):  # its replacement starts with these settings
                pipe.send(self.runtime.settings)

    @asynccontextmanager
    async def serving(self, listeners: Sequence[socket.socket]) -> AsyncIterator[None]:
        """Runs a process for each socket. This process keeps them open, so clients wait for a replacement."""
        with tempfile.TemporaryFile() as counts_file:
            counts_file.truncate(8 * len(listeners))
            self._counts_file, self._counts = counts_file.fileno(), shared_counts(counts_file.fileno())
            started = [asyncio.get_running_loop().create_future() for _ in listeners]
            slots = [
                asyncio.create_task(self._keep_running(slot, listener, started[slot]))
                for slot, listener in enumerate(listeners)
            ]
            try:
                if not all(await asyncio.gather(*started)):
                    raise LlmguardError("a proxy process stopped while starting; its log is above")
                yield
            finally:
                self._stopping = True
                for listener in listeners:
                    listener.close()
                for process in self._running:
                    process.terminate()
                await asyncio.gather(*slots)

    async def _keep_running(self, slot: int, listener: socket.socket, started: asyncio.Future[bool]) -> None:
        while not self._stopping:
            code, served = None, False
            try:
                code, served = await self._run(slot, listener, started)
            except OSError as error:
                self.runtime.metrics.fault("proxy_worker", error)
            if not started.done():
                started.set_result(False)
                return
            if not self._stopping:
                log.error(
                    "a proxy process died, and is being replaced", extra={"detail": f"exit code {code}"}
                )
                self._restarts.inc()
                await asyncio.sleep(0 if served else RESTART_SECONDS)

    async def _run(
        self, slot: int, listener: socket.socket, started: asyncio.Future[bool]
    ) -> tuple[int, bool]:
        """Follows one process to its end. Returns its exit code, and whether it had begun to serve."""
        pipe, their_end = Pipe()
        descriptors = [their_end.fileno(), listener.fileno(), self._counts_file]
        # -P keeps the working folder from hiding modules. A group of its own keeps Ctrl-C from reaching it.
        command = [sys.executable, "-P", "-m", "llmguard.service.proxy_process", *descriptors, slot]
        with their_end:
            process = subprocess.Popen(list(map(str, command)), pass_fds=descriptors, process_group=0)  # noqa: ASYNC220
        self._running[process] = pipe
        reported, served = Received(), False
        loop = asyncio.get_running_loop()
        with pipe, ThreadPoolExecutor(1) as reader, suppress(EOFError, OSError):
            pipe.send(self.runtime.settings)
            while True:
                increments = await loop.run_in_executor(reader, pipe.recv)
                reported.add(increments)
                self.runtime.metrics.received.add(increments)
                if not served:  # it reports once it serves
                    served = True
                    self._serving.inc()
                    if not started.done():
                        started.set_result(True)
        del self._running[process]
        self._counts[slot] = 0
        self._serving.dec(served)
        self.runtime.metrics.received.add(reported.gauges_undone())
        return await asyncio.to_thread(process.wait), served


def shared_counts(descriptor: int) -> "memoryview[int]":
    """Each process's requests in flight, in memory that all of them see."""
    return memoryview(mmap.mmap(descriptor, 0)).cast("q")
