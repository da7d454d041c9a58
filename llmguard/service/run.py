"""The sidecar as a process: the tap around the relay on one port, and the admin app on another."""

import asyncio
import gc
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Self
from urllib.parse import urlsplit

from llmguard.config import Settings
from llmguard.console.app import create_admin
from llmguard.errors import LlmguardError
from llmguard.service.background import Background
from llmguard.service.metrics_relay import MetricsReceiver
from llmguard.service.pipeline import Pipeline
from llmguard.service.sockets import listen, local_url
from llmguard.store.probe import probe_store
from llmguard.telemetry.logs import configure_logging
from llmguard.tls import trusting
from llmguard_proxy.relay import Relay
from llmguard_proxy.server import Server, new_event_loop
from llmguard_proxy.tap import Tap

LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


class Sidecar:
    """Serves for the length of an `async with` block. Without `proxy`, it is a worker."""

    def __init__(self, settings: Settings, *, proxy: bool = True) -> None:
        self._relay = _relay(settings) if proxy else None
        self.pipeline = Pipeline(settings, *([MetricsReceiver] if settings.worker else []))
        self.runtime = self.pipeline.runtime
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
                proxy_socket = stack.enter_context(listen(settings.host, settings.port, "--port"))
                self.url = local_url(proxy_socket)
            app = create_admin(
                self.runtime, pipeline.batcher, pipeline.feedback, pipeline.reviews, pipeline.calibration
            )
            admin = Server(app, drain_timeout=0.5)
            background = Background(self.runtime, (admin, admin_socket))
            background.start()
            stack.push_async_callback(asyncio.to_thread, background.stop)
            # So that the first requests get the app and prompt names of earlier runs.
            await asyncio.to_thread(pipeline.versions.tried_store.wait, 1)
            if self._relay:
                relay = await stack.enter_async_context(self._relay)
                server = Server(
                    Tap(relay, pipeline.observer, settings.proxy.idle_timeout), settings.proxy.drain_timeout
                )
                stack.push_async_callback(_drain, server, asyncio.create_task(server.serve([proxy_socket])))
            self._stack = stack.pop_all()
        self.runtime.ready = True
        return self

    async def __aexit__(self, *_error: object) -> None:
        self.runtime.ready = False
        await self._stack.aclose()


async def _drain(server: Server, serving: asyncio.Task[None]) -> None:
    server.should_exit = True
    await serving
    if cut_off := server.server_state.tasks:
        await asyncio.wait(cut_off, timeout=1)


def _relay(settings: Settings) -> Relay:
    upstreams = settings.routes
    if not upstreams:
        raise LlmguardError("name the LLM API to forward to, such as --upstream https://api.openai.com/v1")
    if any(
        url.hostname in LOOPBACK and url.port == settings.port for url in map(urlsplit, upstreams.values())
    ):
        raise LlmguardError(
            f"the upstream is llmguard's own port, {settings.port}; choose another with --port"
        )
    return Relay(
        upstreams,
        tls=trusting(settings.proxy.ca_file),
        connect_timeout=settings.proxy.connect_timeout,
        idle_timeout=settings.proxy.idle_timeout,
        max_in_flight=settings.proxy.max_connections,
    )


def tune_process() -> None:
    """For a process that is ours alone, so never in the middleware."""
    gc.freeze()  # what start-up made lives for ever, and need not be walked again
    gc.set_threshold(10_000, 10, 10)
    sys.setswitchinterval(0.0005)  # how long the background thread may keep the proxy waiting
    with suppress(ValueError):  # a stream takes two descriptors, and the usual limit is 1,024
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def serve(settings: Settings, *, proxy: bool = True, banner: Callable[[Sidecar], None]) -> None:
    """Runs until SIGTERM or Ctrl-C, then drains. A second signal ends it at once."""

    async def run() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        async with Sidecar(settings, proxy=proxy) as sidecar:
            tune_process()
            banner(sidecar)
            await stop.wait()
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, signal.SIG_DFL)

    configure_logging(settings.log_level)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(run())
