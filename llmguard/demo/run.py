"""Starts the demo's parts, and sums up when it ends."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2

from llmguard.console.auth import admin_token
from llmguard.demo.history import write_history
from llmguard.demo.provider import Provider
from llmguard.demo.settings import demo_settings, forget_the_environment
from llmguard.demo.story import Story
from llmguard.runtime import log
from llmguard.service.banner import print_banner
from llmguard.service.process import tune_process
from llmguard.service.run import Sidecar
from llmguard.service.sockets import listen, local_url
from llmguard.store import Store, alarms
from llmguard.telemetry.logs import configure_logging
from llmguard_proxy.server import Server, new_event_loop

NOTICE = """\
This is a demo. The models, the judge, the users and the reviewers are simulated; llmguard itself is real.
It needs no key and no network, and its store is deleted at the end. Ctrl-C ends it.
"""


def run(seconds: float | None, **addresses: Any) -> None:
    """Runs for so long, or until Ctrl-C. `addresses` are the host and port settings, and the `webhook`."""
    forget_the_environment()
    configure_logging("warning")
    log.addFilter(lambda record: not hasattr(record, "alarm"))  # the story tells of those
    with (
        TemporaryDirectory(prefix="llmguard-demo-") as folder,
        asyncio.Runner(loop_factory=new_event_loop) as runner,
    ):
        runner.run(_run(seconds, Path(folder), addresses))


async def _run(seconds: float | None, folder: Path, addresses: dict[str, Any]) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    provider = Provider()
    async with _serving(provider) as url:
        settings = demo_settings(url, folder, **addresses)
        print(NOTICE, "Simulating the past...", sep="\n", flush=True)
        await write_history(settings)
        async with Sidecar(settings) as sidecar:
            tune_process()
            print_banner(sidecar)
            print()
            await _play(sidecar, provider, seconds, stop)
    print(await _summary(sidecar))


@asynccontextmanager
async def _serving(provider: Provider) -> AsyncIterator[str]:
    server = Server(provider, drain_timeout=0.5)
    with listen("127.0.0.1", 0, "") as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield local_url(listener)
        finally:
            server.stop()
            await serving


async def _play(sidecar: Sidecar, provider: Provider, seconds: float | None, stop: asyncio.Event) -> None:
    async with (
        httpx2.AsyncClient(base_url=sidecar.url or "", timeout=30) as proxy,
        httpx2.AsyncClient(base_url=sidecar.admin_url, timeout=30) as admin,
        Store(sidecar.runtime.settings) as store,
        asyncio.TaskGroup() as tasks,
    ):
        admin.headers["authorization"] = f"Bearer {admin_token(sidecar.runtime.settings)}"
        playing = tasks.create_task(Story(provider, proxy, admin).play(store, seconds))
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), seconds)
        playing.cancel()


async def _summary(sidecar: Sidecar) -> str:
    samples = [sample for family in sidecar.runtime.metrics.collect() for sample in family.samples]

    def total(name: str, **labels: str) -> str:
        found = (
            s.value for s in samples if s.name == f"llmguard_{name}" and labels.items() <= s.labels.items()
        )
        return f"{sum(found):,.0f}"

    async with Store(sidecar.runtime.settings) as store, store.read() as connection:
        raised = [alarm for alarm in await alarms.recent(connection) if alarm.kind == "quality"]
    suspects = ", ".join(sorted({alarm.cause["model"] for alarm in raised if "model" in alarm.cause}))
    verdict = f"{len(raised)}" + (f", naming the model {suspects}" if suspects else "")
    return f"""
Summary of the simulated traffic
  Requests   {total("requests_total")}, with {total("checks_total", result="fail")} failed checks
  Stored     {total("stored_total")}, of which {total("judge_score_count", criterion="overall")} were judged
  Reviews    {total("reviews_total")} done, {total("review_queue_size")} waiting
  Alarms     {verdict if raised else "none yet; a run of 30 seconds gives it enough answers to be sure"}

For your own app: llmguard serve --upstream https://api.openai.com/v1"""
