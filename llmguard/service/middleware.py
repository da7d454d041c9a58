"""The sidecar's checks, store and metrics inside any ASGI app."""

import asyncio
import atexit
from pathlib import Path
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from llmguard.config import load_settings
from llmguard.service.background import Background
from llmguard.service.metrics_relay import MetricsSender
from llmguard.service.pipeline import Pipeline
from llmguard.store.probe import probe_store
from llmguard_proxy.tap import Tap


class Middleware:
    """Checks and samples the LLM API that `app` serves. It adds no route and opens no port.

    Settings come from keywords, then `LLMGUARD_*` variables, then `llmguard.yaml`. Run `llmguard worker`
    on the same store for the judge, the console and `/metrics`.
    """

    def __init__(self, app: ASGIApp, *, config: str | Path | None = None, **settings: Any) -> None:
        self._app = app
        self._settings = load_settings(Path(config) if config else None, **settings | {"worker": False})
        # A bad rule or an unusable store should stop the app at start, not at its first request.
        Pipeline(self._settings)
        probe_store(self._settings)
        self._running: tuple[Tap, Background] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        tap, _ = self._running or self._start()
        if scope["type"] != "lifespan":
            await tap(scope, receive, send)
            return

        async def send_after_closing(message: Message) -> None:
            if message["type"].startswith("lifespan.shutdown."):
                await asyncio.to_thread(self.close)
            await send(message)

        await self._app(scope, receive, send_after_closing)

    def _start(self) -> tuple[Tap, Background]:
        """Waits for the first call, because a server may fork its workers after it has built the app."""
        pipeline = Pipeline(self._settings, MetricsSender)
        background = Background(pipeline.runtime)
        background.start()
        atexit.register(self.close)
        self._running = Tap(self._app, pipeline.observer, self._settings.proxy.idle_timeout), background
        return self._running

    def close(self) -> None:
        """Writes out what is in memory. The app's shutdown calls this, and so does the process's exit."""
        running, self._running = self._running, None
        if running:
            atexit.unregister(self.close)
            running[1].stop()
