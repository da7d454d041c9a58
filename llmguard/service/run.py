"""The sidecar as a process: the proxy on one port, and the admin app on another."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Self

from llmguard.config import Settings
from llmguard.console.app import create_admin
from llmguard.service.background import Background
from llmguard.service.metrics_relay import MetricsReceiver
from llmguard.service.pipeline import Pipeline
from llmguard.service.process import run_process, tune_process
from llmguard.service.proxy import make_relay, serving_proxy
from llmguard.service.reload import Reloader
from llmguard.service.sockets import listen, listen_many, local_url
from llmguard.service.supervisor import Supervisor
from llmguard.store.probe import probe_store
from llmguard_proxy.server import Server


class Sidecar:
    """Serves for the length of an `async with` block. Without `proxy`, it is a worker.

    `load` gives the settings, for a reload.
    """

    def __init__(
        self, settings: Settings, load: Callable[[], Settings] | None = None, *, proxy: bool = True
    ) -> None:
        self._relay = make_relay(settings) if proxy else None
        self.pipeline = Pipeline(settings, *([MetricsReceiver] if settings.worker else []))
        self.runtime = self.pipeline.runtime
        self.reloader = Reloader(self.pipeline, load or settings.model_copy)
        self._supervisor = Supervisor(self.runtime)
        self.runtime.stages += [self.reloader, self._supervisor]
        self.url: str | None = None
        self.store_outage: str | None = None
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        pipeline, settings = self.pipeline, self.runtime.settings
        self.store_outage = await asyncio.to_thread(probe_store, settings)
        async with AsyncExitStack() as stack:
            admin_host = settings.admin_host or settings.host
            admin_socket = stack.enter_context(listen(admin_host, settings.admin_port, "--admin-port"))
            self.admin_url = local_url(admin_socket)
            if self._relay:
                opened = listen_many(settings.host, settings.port, "--port", settings.proxy.workers)
                listeners = [stack.enter_context(listener) for listener in opened]
                self.url = local_url(listeners[0])
            app = create_admin(
                self.runtime,
                pipeline.batcher,
                pipeline.feedback,
                pipeline.reviews,
                pipeline.calibration,
                pipeline.traces,
            )
            background = Background(self.runtime, (Server(app, drain_timeout=0.5), admin_socket))
            background.start()
            stack.push_async_callback(asyncio.to_thread, background.stop)
            if self._relay and len(listeners) > 1:
                await stack.enter_async_context(self._supervisor.serving(listeners))
            elif self._relay:
                await stack.enter_async_context(serving_proxy(pipeline, self._relay, listeners[0]))
            self._stack = stack.pop_all()
        self.runtime.ready = True
        return self

    async def __aexit__(self, *_error: object) -> None:
        self.runtime.ready = False
        await self._stack.aclose()


def serve(load: Callable[[], Settings], *, proxy: bool = True, banner: Callable[[Sidecar], None]) -> None:
    """Runs until SIGTERM or Ctrl-C, then drains. A second one ends it at once. SIGHUP reloads."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    settings = load()

    async def run() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        sidecar = Sidecar(settings, load, proxy=proxy)
        loop.add_signal_handler(signal.SIGHUP, sidecar.reloader.request)
        async with sidecar:
            tune_process()
            banner(sidecar)
            await stop.wait()
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, signal.SIG_DFL)

    run_process(settings, run())
