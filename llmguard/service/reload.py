"""Applies a changed config to a running process, or reports why it cannot."""

import asyncio
import socket
import threading
import time
from collections.abc import Callable

from prometheus_client import Gauge

from llmguard.config import Settings
from llmguard.config.changes import reloaded
from llmguard.errors import LlmguardError
from llmguard.runtime import Stage, log
from llmguard.service.pipeline import Pipeline
from llmguard.store import reloads

POLL_SECONDS = 0.25


class Reloader(Stage):
    def __init__(self, pipeline: Pipeline, load: Callable[[], Settings]) -> None:
        super().__init__(pipeline.runtime)
        self._pipeline = pipeline
        self._load = load
        self._requested = threading.Event()
        self._process = f"{socket.gethostname()}:{self.runtime.settings.admin_port}"
        self._problem: reloads.Problem | None = None
        self._unsaved = True  # so that a restart clears what the last run reported
        registry = self.runtime.metrics.registry
        self._successful = Gauge(
            "llmguard_config_reload_successful",
            "0 if the last reload of the config was refused, else 1.",
            registry=registry,
        )
        self._need_restart = Gauge(
            "llmguard_config_restart_needed", "Changed settings that wait for a restart.", registry=registry
        )
        self._successful.set(1)

    def request(self) -> None:
        """Safe on any thread."""
        self._requested.set()

    async def run(self) -> None:
        # Apart, so that a store which is down does not hold up a reload.
        await asyncio.gather(
            self.runtime.every(POLL_SECONDS, "reload", self._reload_if_requested),
            self.runtime.every(1, "reload_status", self._save),
        )

    async def _reload_if_requested(self) -> None:
        if not self._requested.is_set():
            return
        self._requested.clear()
        try:
            settings, need_restart = await asyncio.to_thread(self._validated)
        except LlmguardError as error:
            log.error("the config was not reloaded, and nothing has changed", extra={"detail": str(error)})
            self._successful.set(0)
            self._report(reloads.Problem(time.time(), error=str(error)))
            return
        await self._pipeline.reload(settings)
        log.info("the config was reloaded")
        if need_restart:
            log.warning("these changed settings need a restart", extra={"detail": ", ".join(need_restart)})
        self._successful.set(1)
        self._need_restart.set(len(need_restart))
        self._report(reloads.Problem(time.time(), need_restart=need_restart) if need_restart else None)

    def _validated(self) -> tuple[Settings, list[str]]:
        settings, need_restart = reloaded(self.runtime.settings, self._load())
        Pipeline(settings)  # reads every rule and rubric, as start-up does
        return settings, need_restart

    def _report(self, problem: reloads.Problem | None) -> None:
        self._problem, self._unsaved = problem, True

    async def _save(self) -> None:
        if self._unsaved:
            problem = self._problem
            async with self.runtime.store.write() as connection:
                await reloads.put(connection, self._process, problem)
            self._unsaved = self._problem is not problem
