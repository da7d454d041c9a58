"""Feeds the replicas' buckets to the detector, and publishes its alarms."""

import asyncio
import secrets
import time
from typing import Any

import msgspec
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.drift import grouping, status
from llmguard.drift.baseline import LEARNING_SCORES
from llmguard.drift.detector import Detector
from llmguard.drift.mix import Mix
from llmguard.drift.monitor import Monitor
from llmguard.quality.buckets import Bucket, SessionCap, decode_batches
from llmguard.runtime import Runtime, Stage, log
from llmguard.stats.sequential import add_loss
from llmguard.store import alarms, buckets, drift, state, versions
from llmguard.store.alarms import Alarm
from llmguard.telemetry.drift import DriftMetrics, Samples

PAUSE_SECONDS = 2
LEASE_SECONDS = 30
RETIRE_SECONDS = 600
TRANSIT_SECONDS = 2  # a session is not taken to be quiet while its next score may still be on its way

_decode_baseline = msgspec.msgpack.Decoder(Monitor | Mix).decode


class DriftWatch(Stage):
    """Taking buckets, saving the detector and opening incidents are one transaction.

    One worker at a time holds a lease, only so that it can keep the detector in memory between steps.
    """

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._metrics = DriftMetrics(runtime.metrics.registry)
        self._id = secrets.token_hex(8)
        self._detector: Detector | None = None
        self._sessions = SessionCap()
        self._retire_at = 0.0

    async def run(self) -> None:
        pause = min(self.runtime.settings.drift.bucket_seconds, PAUSE_SECONDS)
        await self.runtime.every(pause, "drift", self.step)

    async def close(self) -> None:
        await self.step()
        if self._detector:
            async with self.runtime.store.write() as connection:
                if self._may_hold(await state.lock(connection, alarms.LOCK)):
                    await state.put(connection, alarms.LOCK, None)

    async def step(self) -> None:
        while self.runtime.settings.worker and await self._has_work() and await self._work():
            pass
        await self.runtime.store.poll(self._update_metrics)

    def _may_hold(self, lease: dict[str, Any] | None) -> bool:
        return not lease or lease["holder"] == self._id or abs(time.time() - lease["time"]) > LEASE_SECONDS

    async def _has_work(self) -> bool:
        store = self.runtime.store
        if not self._may_hold(await store.poll(state.get, alarms.LOCK)):
            self._detector = None
            return False
        detector, now = self._detector, time.time()
        return bool(
            detector is None
            or now >= self._retire_at
            or detector.sessions_due(now - TRANSIT_SECONDS)
            or await store.poll(buckets.any_for_drift)
            or _ended_elsewhere(detector, await store.poll(alarms.active))
        )

    async def _work(self) -> bool:
        """Returns whether more buckets may be waiting."""
        # Memory is ahead of the store until the commit, so a failure must leave none of it behind.
        detector, self._detector = self._detector, None
        async with self.runtime.store.write() as connection:
            lease = await state.lock(connection, alarms.LOCK)
            if not self._may_hold(lease):
                return False
            if detector is None or not lease or lease["holder"] != self._id:
                saved = map(_decode_baseline, await drift.load_baselines(connection))
                detector, self._sessions = Detector(self.runtime.settings.drift, saved), SessionCap()
            now = time.time()
            await state.put(connection, alarms.LOCK, {"holder": self._id, "time": now})

            changes = await _accepted(connection, detector)
            for alarm in changes:
                detector.relearn((alarm.source, alarm.signal, alarm.version, alarm.app))
            changes += await self._feed(connection, detector)
            more = await buckets.any_for_drift(connection)
            if not more:
                changes += detector.count_sessions(now - TRANSIT_SECONDS)
            if now >= self._retire_at and not more:
                self._retire_at = now + RETIRE_SECONDS
                changes += detector.retire(now)
            for alarm in changes:
                await alarms.put(connection, alarm)
            await _save(connection, detector)
            for alarm in changes:
                if alarm.ending is None:
                    await grouping.place(connection, alarm)
        self._detector = detector
        for alarm in changes:
            if alarm.kind == "quality":
                message = "drift alarm ended" if alarm.ended else "drift alarm"
                log.warning(
                    message, extra={"alarm": alarm.id, "signal": alarm.signal, "ending": alarm.ending}
                )
        return more

    async def _feed(self, connection: AsyncConnection, detector: Detector) -> list[Alarm]:
        changes: list[Alarm] = []
        for bucket in decode_batches(await buckets.take_for_drift(connection)):
            self._discount_repeats(bucket)
            try:
                changes += detector.feed(bucket)
            except Exception as error:  # left in the queue, this bucket would hold up all that follow
                self.runtime.metrics.fault("drift", error)
            await asyncio.sleep(0)
        return changes

    def _discount_repeats(self, bucket: Bucket) -> None:
        """A storm of retries is spread over the replicas, and each has counted one of its failures."""
        for cell in bucket.cells:
            for session, value, weight in cell.claims:
                if not self._sessions.weight((cell.series[:3], session), bucket.start, last=True):
                    add_loss(cell.levels, 1 - value, -weight)
            if cell.claims:
                cell.levels = [level if level > 1e-9 else 0.0 for level in cell.levels]

    async def _update_metrics(self, connection: AsyncConnection) -> None:
        baselines = {
            key: snapshot.baseline for key, snapshot in (await status.latest_snapshots(connection)).items()
        }
        firing: Samples = {(*key, "", ""): 0 for key in baselines}
        learning: Samples = {key: baseline.count < LEARNING_SCORES for key, baseline in baselines.items()}
        for alarm in await alarms.active(connection):
            learning[alarm.source, alarm.signal, alarm.app] = 0
            suspects = alarm.cause.get("model", ""), alarm.cause.get("prompt", "")
            firing[alarm.source, alarm.signal, alarm.app, *suspects] = 1
        mix_changes: Samples = dict.fromkeys(baselines, 0)
        for alarm in reversed(await alarms.recent(connection)):
            if alarm.kind == "mix":
                mix_changes[alarm.source, alarm.signal, alarm.app] = alarm.time
        metrics = self._metrics
        metrics.alarms, metrics.learning, metrics.mix_changes = firing, learning, mix_changes
        metrics.baselines = {key: 1 - baseline.mean for key, baseline in baselines.items() if baseline.count}
        metrics.versions = {version[:3]: version.time for version in await versions.recent(connection)}


def _ended_elsewhere(detector: Detector, active: list[Alarm]) -> set[str]:
    """The ids of the alarms that the detector has up, and that someone has since ended."""
    return {alarm.id for alarm in detector.alarms_up().values()} - {alarm.id for alarm in active}


async def _accepted(connection: AsyncConnection, detector: Detector) -> list[Alarm]:
    ids = _ended_elsewhere(detector, await alarms.active(connection))
    return [alarm for alarm_id in ids if (alarm := await alarms.get(connection, alarm_id))]


async def _save(connection: AsyncConnection, detector: Detector) -> None:
    encode = msgspec.msgpack.encode
    changed, monitors, mixes = detector.changed, detector.monitors, detector.mixes
    saved: list[tuple[tuple[str, ...], str | None, bytes]]
    saved = [
        (key, status.encode_snapshot(monitors[key]), encode(monitors[key]))
        for key in changed & monitors.keys()
    ]
    saved += [(key, None, encode(mixes[key])) for key in changed & mixes.keys()]
    await drift.save_baselines(connection, saved)
    await drift.delete_baselines(connection, list(changed - monitors.keys() - mixes.keys()))
    for key, alarm in detector.alarms_up().items():
        if key in changed:
            await alarms.put(connection, alarm)
    changed.clear()
