"""What happens in the demo: good traffic, a model that changes for the worse, and the alarms that follow."""

import asyncio
import time
from contextlib import suppress
from random import Random

import httpx2

from llmguard.demo.history import MINUTES
from llmguard.demo.models import LARGE, NEW_SNAPSHOT, OLD_SNAPSHOT
from llmguard.demo.people import REVIEWERS, Customers, review
from llmguard.demo.provider import Provider
from llmguard.display import percent
from llmguard.notify import wording
from llmguard.store import Store, conversation_search, findings, incidents

CALM_SECONDS = 15  # before the change; a short run has it after a third of its time
RUSH_SECONDS = 120  # after these, traffic slows down so that the demo can be left running
RUSH_RATE, QUIET_RATE = 30, 5  # visits a second
MOST_VISITS_AT_ONCE = 50


class Story:
    def __init__(self, provider: Provider, proxy: httpx2.AsyncClient, admin: httpx2.AsyncClient) -> None:
        self._provider = provider
        self._admin = admin
        self._customers = Customers(proxy, admin)
        self._began = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    async def play(self, store: Store, seconds: float | None) -> None:
        """Until cancelled, which is expected after `seconds`."""
        self._tell(f"Three apps have had {MINUTES} good minutes. The model {LARGE} is {OLD_SNAPSHOT}.")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._send_traffic(tasks))
            tasks.create_task(self._announce_incidents(store))
            tasks.create_task(self._announce_a_topic(store))
            tasks.create_task(self._announce_a_loop(store))
            for reviewer in REVIEWERS:
                tasks.create_task(review(self._admin, reviewer))
            await asyncio.sleep(min(CALM_SECONDS, seconds / 3) if seconds else CALM_SECONDS)
            self._provider.snapshot = NEW_SNAPSHOT
            self._tell(f"The provider quietly swaps in {NEW_SNAPSHOT}, which refuses and invents more.")

    async def _send_traffic(self, tasks: asyncio.TaskGroup) -> None:
        room, chance = asyncio.Semaphore(MOST_VISITS_AT_ONCE), Random(3)

        async def visit() -> None:
            with suppress(httpx2.HTTPError):
                await self._customers.visit()
            room.release()

        due = 0.0
        while True:
            rate = RUSH_RATE if self.elapsed < RUSH_SECONDS else QUIET_RATE
            due = max(due, self.elapsed - 1) + chance.expovariate(rate)
            await asyncio.sleep(due - self.elapsed)
            await room.acquire()
            tasks.create_task(visit())

    async def _announce_incidents(self, store: Store) -> None:
        told: set[str] = set()
        while True:
            await asyncio.sleep(0.5)
            async with store.read() as connection:
                active = await incidents.active(connection)
            for incident in active:
                news = {incident.id: f"INCIDENT  {wording.headline(incident)}"}
                news |= {alarm.id: f"ALARM  {wording.summary(alarm)}" for alarm in incident.alarms}
                for name, line in news.items():
                    if name not in told:
                        told.add(name)
                        self._tell(line)

    async def _announce_a_topic(self, store: Store) -> None:
        topics: list[findings.Finding] = []
        while not topics:
            await asyncio.sleep(1)
            async with store.read() as connection:
                topics = [found for found in await findings.top(connection) if found.kind == "topic"]
        topic = topics[0]
        rates = f"{percent(topic.rate)} of answers fail, against {percent(topic.other_rate)} on other topics"
        self._tell(f'FINDING  "{topic.title}" in {topic.app}: {rates}')

    async def _announce_a_loop(self, store: Store) -> None:
        wanted = conversation_search.Filter(outcome="not tool_loop")
        looped: list[conversation_search.Summary] = []
        while not looped:
            await asyncio.sleep(1)
            async with store.read() as connection:
                looped, _ = await conversation_search.find(connection, wanted, "", None, limit=1, after=None)
        self._tell(f"LOOP  {looped[0].app} repeats a tool call that keeps failing; see Conversations")

    def _tell(self, news: str) -> None:
        print(f"{self.elapsed:4.0f} s  {news}", flush=True)
