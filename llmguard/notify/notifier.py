"""One message when an incident opens and one when it ends, kept in the store until each target has it."""

import asyncio
import time

import msgspec
from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.notify.message import Message
from llmguard.notify.targets import TIMEOUT_SECONDS, Target, targets_of
from llmguard.periods import DAY
from llmguard.runtime import Runtime, Stage, log
from llmguard.store import alarms, incidents, notices, state
from llmguard.store.incidents import Incident
from llmguard.telemetry.drift import notification_counter

PAUSE_SECONDS = 1
LONGEST_WAIT = 300
GIVE_UP_SECONDS = DAY


class Notifier(Stage):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        # Only a worker sends, and others need not load Apprise.
        self._targets = targets_of(runtime.settings) if runtime.settings.worker else []
        self._results = notification_counter(runtime.metrics.registry)

    async def reload(self) -> None:
        if self.runtime.settings.worker:
            self._targets = targets_of(self.runtime.settings)

    async def run(self) -> None:
        if self.runtime.settings.worker:
            pause = min(self.runtime.settings.drift.bucket_seconds, PAUSE_SECONDS)
            await self.runtime.every(pause, "webhook", self.step)

    async def step(self) -> None:
        await self._queue_messages()
        async with asyncio.TaskGroup() as sending:
            for target in self._targets:
                sending.create_task(self._send_due(target))

    def _due(self, unresolved: list[Incident]) -> list[Incident]:
        gathered = time.time() - self.runtime.settings.notify.gather_seconds
        return [
            incident
            for incident in reversed(unresolved)
            if incident.ended or (incident.announced == "nothing" and incident.time <= gathered)
        ]

    async def _queue_messages(self) -> None:
        if not self._due(await self.runtime.store.poll(incidents.unresolved)):
            return
        async with self.runtime.store.write() as connection:
            await state.lock(connection, alarms.LOCK)
            for incident in self._due(await incidents.unresolved(connection)):
                if incident.announced == "nothing":
                    incident.announced, incident.lead = "firing", incident.strongest.id
                    await self._queue(connection, _as_opened(incident) if incident.ended else incident)
                if incident.ended:
                    incident.announced = "resolved"
                    await self._queue(connection, incident)
                await incidents.save_announced(connection, incident)
            kept = [target.key for target in self._targets]
            abandoned = await notices.abandon(connection, kept, time.time() - GIVE_UP_SECONDS)
        self._results.labels("abandoned").inc(abandoned)

    async def _queue(self, connection: AsyncConnection, incident: Incident) -> None:
        for target in self._targets:
            if target.covers(incident.app):
                await notices.add(connection, target.key, time.time(), msgspec.json.encode(incident).decode())

    async def _send_due(self, target: Target) -> None:
        store = self.runtime.store
        while True:
            async with store.read() as connection:
                if (notice := await notices.next_due(connection, target.key, time.time())) is None:
                    return
                message = Message(msgspec.json.decode(notice.body, type=Incident), self.runtime.settings)
                if not message.incident.ended:
                    message.examples = await alarms.worst_examples(connection, message.lead)
            async with store.write() as connection:
                if not await notices.claim(connection, notice, time.time() + 3 * TIMEOUT_SECONDS):
                    return
            failure = await target.send(message)
            retry = bool(failure and failure.temporary) and time.time() - notice.time < GIVE_UP_SECONDS
            async with store.write() as connection:
                retry_at = time.time() + min(2**notice.attempts, LONGEST_WAIT) if retry else None
                await notices.finish(connection, notice, retry_at)
            self._results.labels("retried" if retry else "abandoned" if failure else "sent").inc()
            if failure:
                facts = {"target": target.name, "reason": failure.reason, "retrying": retry}
                log.warning("a notification failed", extra=facts)


def _as_opened(incident: Incident) -> Incident:
    """For the first message of an incident that has already ended."""
    return replace(incident, alarms=[replace(alarm, ended=None, ending=None) for alarm in incident.alarms])
