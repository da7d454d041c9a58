"""What happens in the demo: good traffic, a model that changes for the worse, and the alarms that follow."""

import asyncio
import time
from contextlib import suppress
from math import inf
from random import Random

import httpx2

from llmguard.demo.people import SUPPORT, Customers, review
from llmguard.demo.provider import LARGE, NEW_SNAPSHOT, OLD_SNAPSHOT, Provider
from llmguard.store import Store, alarms

LONGEST_CALM = 25  # seconds before the change
VISITS_IN_CALM = 1300  # enough for the judge's scores to have a baseline too
BASELINE_ANSWERS = 400  # on a slow machine, the change waits for these
MOST_VISITS_A_SECOND = 250
MOST_VISITS_AT_ONCE = 80
RUSH_SECONDS = 120
QUIET_VISITS_A_SECOND = 5  # after the rush, so that the demo can be left running


class Story:
    def __init__(
        self, provider: Provider, proxy: httpx2.AsyncClient, admin: httpx2.AsyncClient, seconds: float | None
    ) -> None:
        self._provider = provider
        self._admin = admin
        self._customers = Customers(proxy, admin)
        self._seconds = seconds or inf
        self._calm = min(LONGEST_CALM, self._seconds * 0.4)
        self._began = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    async def play(self, store: Store) -> None:
        """Until cancelled."""
        self._tell(f"Two apps are sending traffic. {LARGE} is {OLD_SNAPSHOT}; llmguard learns its baseline.")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._send_traffic(tasks))
            tasks.create_task(self._change_the_model())
            tasks.create_task(self._announce_alarms(store))
            for number in (1, 2):
                tasks.create_task(review(self._admin, f"simulated reviewer {number}"))

    async def _send_traffic(self, tasks: asyncio.TaskGroup) -> None:
        room, chance = asyncio.Semaphore(MOST_VISITS_AT_ONCE), Random(3)
        rush = min(VISITS_IN_CALM / self._calm, MOST_VISITS_A_SECOND)

        async def visit() -> None:
            with suppress(httpx2.HTTPError):
                await self._customers.visit()
            room.release()

        due = 0.0
        while True:
            rate = rush if self.elapsed < RUSH_SECONDS else QUIET_VISITS_A_SECOND
            due = max(due, self.elapsed - 1) + chance.expovariate(rate)
            await asyncio.sleep(due - self.elapsed)
            await room.acquire()
            tasks.create_task(visit())

    async def _change_the_model(self) -> None:
        await asyncio.sleep(self._calm)
        while self._customers.answers[SUPPORT] < BASELINE_ANSWERS and self.elapsed < self._seconds * 0.7:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        self._provider.snapshot = NEW_SNAPSHOT
        self._tell(f"The provider quietly points {LARGE} at {NEW_SNAPSHOT}, which refuses and invents more.")

    async def _announce_alarms(self, store: Store) -> None:
        told = set()
        while True:
            await asyncio.sleep(0.5)
            async with store.read() as connection:
                active = await alarms.active(connection)
            for alarm in active:
                if alarm.id not in told:
                    told.add(alarm.id)
                    self._tell(f"ALARM  {alarm.summary}")

    def _tell(self, news: str) -> None:
        print(f"{self.elapsed:4.0f} s  {news}", flush=True)
