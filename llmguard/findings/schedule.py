"""Starts the search for findings in a process of its own, which keeps its CPU and memory from the proxy."""

import asyncio
import os
import pickle
import subprocess
import sys
import time

import msgspec

from llmguard.errors import Unavailable
from llmguard.findings import ONE_THREAD
from llmguard.periods import HOUR, MINUTE
from llmguard.runtime import Runtime, Stage
from llmguard.store import finding_searches, findings, state
from llmguard.store.finding_searches import SCHEDULE, Schedule

POLL_SECONDS = 2
LEASE_SECONDS = 30
FIRST_WAIT = MINUTE
LONGEST_SEARCH = HOUR
LONGEST_IDLE = 6 * HOUR  # without new exchanges, the weeks still move on
REST = 5  # a search is followed by at least this many times its length without one, whoever asks


class FindingsSchedule(Stage):
    """One worker searches for all, under a lease."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._started = time.time()
        self._expired = 0.0

    async def run(self) -> None:
        if self.runtime.settings.worker:
            await self.runtime.every(POLL_SECONDS, "findings", self.search_if_due)

    async def search_if_due(self) -> None:
        store = self.runtime.store
        if time.time() > max(self._started, self._expired) + MINUTE:
            async with store.write() as connection:
                await findings.expire(connection)
            self._expired = time.time()
        schedule = await store.poll(finding_searches.schedule)
        requested = await store.poll(state.get, findings.SEARCH_REQUESTED) or 0
        if not self._is_due(schedule, requested):
            return
        async with store.read() as connection:
            contents = await finding_searches.fingerprint(connection)
        idle = contents == schedule.contents and requested <= schedule.began
        if idle and (not contents or time.time() < schedule.searched + LONGEST_IDLE):
            await self._replace(schedule, began=time.time())
        elif claimed := await self._replace(schedule, began=time.time(), until=time.time() + LEASE_SECONDS):
            await self._search(claimed, contents)

    def _is_due(self, schedule: Schedule, requested: float) -> bool:
        now, period = time.time(), self.runtime.settings.findings.every_minutes * MINUTE
        turn = max(schedule.began + period, self._started + min(period, FIRST_WAIT))
        if not schedule.contents:  # the first traffic should not wait a whole period
            turn = max(schedule.began, self._started) + min(period, FIRST_WAIT)
        return period > 0 and now >= schedule.until and (now >= turn or requested > schedule.began)

    async def _replace(self, expected: Schedule, **changes: object) -> Schedule | None:
        """None if another worker changed the schedule first."""
        async with self.runtime.store.write() as connection:
            if msgspec.convert(await state.lock(connection, SCHEDULE, Schedule()), Schedule) != expected:
                return None
            changed = msgspec.structs.replace(expected, **changes)
            await state.put(connection, SCHEDULE, changed)
        return changed

    async def _search(self, schedule: Schedule, contents: str) -> None:
        # Not asyncio's own subprocess, which on uvloop forks the whole of this process with its threads.
        with subprocess.Popen(  # noqa: ASYNC220
            [sys.executable, "-P", "-m", "llmguard.service.findings_search"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | ONE_THREAD,
            start_new_session=True,  # Ctrl-C is for us, and we end it
        ) as child:
            settings = pickle.dumps(self.runtime.settings)
            ending = asyncio.create_task(asyncio.to_thread(child.communicate, settings))
            try:
                while not (await asyncio.wait([ending], timeout=LEASE_SECONDS / 3))[0]:
                    renewed = await self._replace(schedule, until=time.time() + LEASE_SECONDS)
                    if renewed is None:
                        return
                    schedule = renewed
                    if time.time() > schedule.began + LONGEST_SEARCH:
                        child.kill()
            finally:
                child.kill()
                await asyncio.wait([ending])
        said = ending.result()[0].decode(errors="replace").strip()
        fault = (said or f"the search ended with status {child.returncode}") if child.returncode else ""
        now = time.time()
        done = {} if fault else {"searched": schedule.began, "contents": contents}
        await self._replace(schedule, until=now + REST * (now - schedule.began), fault=fault, **done)
        if fault:
            raise Unavailable(fault)
