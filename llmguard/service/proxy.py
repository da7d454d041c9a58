"""The proxy's port in one process: the tap around the relay, on a listening socket."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.service.pipeline import Pipeline
from llmguard.tls import trusting
from llmguard_proxy.relay import Capacity, Relay
from llmguard_proxy.server import Server
from llmguard_proxy.tap import Tap

LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def make_relay(settings: Settings, capacity: Capacity | None = None) -> Relay:
    """Raises LlmguardError for upstreams that cannot work."""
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
        capacity=capacity or Capacity(settings.proxy.max_connections),
    )


@asynccontextmanager
async def serving_proxy(pipeline: Pipeline, relay: Relay, listener: socket.socket) -> AsyncIterator[None]:
    """Serves for the length of the block, and then lets the requests in flight finish."""
    limits = pipeline.runtime.settings.proxy
    # So that the first requests get the app and prompt names of earlier runs.
    await asyncio.to_thread(pipeline.versions.tried_store.wait, 1)
    async with relay:
        server = Server(Tap(relay, pipeline.observer, limits.idle_timeout), limits.drain_timeout)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield
        finally:
            server.stop()
            await serving
            if cut_off := server.server_state.tasks:
                await asyncio.wait(cut_off, timeout=1)
