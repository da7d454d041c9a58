"""Feeds the replicas' buckets to the roll-ups and the detector, and tells people of its alarms."""

import asyncio
import secrets
import time
from typing import Any

import msgspec
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.drift import status
from llmguard.drift.detector import Detector
from llmguard.drift.mix import Mix
from llmguard.drift.stream import Stream
from llmguard.drift.track import LEARNING_SCORES
from llmguard.notify.webhook import Webhook
from llmguard.quality.buckets import Bucket, SessionCap
from llmguard.runtime import Runtime, Stage, log
from llmguard.stats.sequential import add_loss
from llmguard.store import alarms, drift, rollups, state, versions
from llmguard.store.alarms import Alarm
from llmguard.telemetry.drift import DriftMetrics, Samples
from llmguard.telemetry.labels import OTHER

PAUSE_SECONDS = 2
LEASE_SECONDS = 30
UPKEEP_SECONDS = 600
BATCHES_A_STEP = 100
BYTES_A_STEP = 2 * 2**20  # the store waits while the detector reads them

_decode_buckets = msgspec.msgpack.Decoder(list[Bucket]).decode
_decode_baseline = msgspec.msgpack.Decoder(Stream | Mix).decode


class DriftWatch(Stage):
    """Taking buckets, adding them up, saving the detector and queueing its notices are one transaction.

    One worker at a time holds a lease, only so that it can keep the detector in memory between steps.
    """

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._metrics = DriftMetrics(runtime.metrics.registry)
        self.webhook = Webhook(runtime, self._metrics)
        self._id = secrets.token_hex(8)
        self._detector: Detector | None = None
        self._sessions = SessionCap()
        self._upkeep_at = 0.0

    async def run(self) -> None:
        pause = min(self.runtime.settings.drift.bucket_seconds, PAUSE_SECONDS)
        async with asyncio.TaskGroup() as jobs:
            jobs.create_task(self.runtime.every(pause, "drift", self.step))
            if self.runtime.settings.worker and self.runtime.settings.drift.webhook:
                jobs.create_task(self.runtime.every(pause, "webhook", self.webhook.send_due))

    async def close(self) -> None:
        await self.step()
        if self._detector:
            async with self.runtime.store.write() as connection:
                if self._may_lead(await state.lock(connection, alarms.LOCK)):
                    await state.put(connection, alarms.LOCK, None)

    async def step(self) -> None:
        while self.runtime.settings.worker and await self._has_work() and await self._work():
            pass
        async with self.runtime.store.read() as connection:
            await self._show(connection)

    def _may_lead(self, lease: dict[str, Any] | None) -> bool:
        return not lease or lease["holder"] == self._id or abs(time.time() - lease["time"]) > LEASE_SECONDS

    async def _has_work(self) -> bool:
        async with self.runtime.store.read() as connection:
            lease = await state.get(connection, alarms.LOCK)
            if not self._may_lead(lease):
                self._detector = None
                return False
            if self._detector is None or time.time() >= self._upkeep_at:
                return True
            return await drift.has_buckets(connection) or bool(await _accepted(connection, self._detector))

    async def _work(self) -> bool:
        """Returns whether more buckets may be waiting."""
        # Memory is ahead of the store until the commit, so a failure must leave none of it behind.
        detector, self._detector = self._detector, None
        async with self.runtime.store.write() as connection:
            lease = await state.lock(connection, alarms.LOCK)
            if not self._may_lead(lease):
                return False
            if detector is None or not lease or lease["holder"] != self._id:
                saved = map(_decode_baseline, await drift.load_baselines(connection))
                detector, self._sessions = Detector(self.runtime.settings.drift, saved), SessionCap()
            now = time.time()
            await state.put(connection, alarms.LOCK, {"holder": self._id, "time": now})

            news = await _accepted(connection, detector)
            for alarm in news:
                detector.relearn((alarm.source, alarm.signal, alarm.version, alarm.app))
            batches = await drift.take_buckets(connection, BATCHES_A_STEP, BYTES_A_STEP)
            news += await self._feed(connection, detector, batches)
            more = len(batches) == BATCHES_A_STEP or sum(map(len, batches)) >= BYTES_A_STEP
            if now >= self._upkeep_at and not more:
                self._upkeep_at = now + UPKEEP_SECONDS
                news += detector.retire(now)
                await rollups.compact(connection, now)
            for alarm in news:
                await alarms.put(connection, alarm)
                await self.webhook.queue(connection, alarm)
            await _save(connection, detector)
        self._detector = detector
        for alarm in news:
            if alarm.kind == "quality":
                message = "drift alarm ended" if alarm.ended else "drift alarm"
                log.warning(
                    message, extra={"alarm": alarm.id, "signal": alarm.signal, "ending": alarm.ending}
                )
        return more

    async def _feed(
        self, connection: AsyncConnection, detector: Detector, batches: list[bytes]
    ) -> list[Alarm]:
        news: list[Alarm] = []
        buckets = sorted((b for batch in batches for b in _decode_buckets(batch)), key=lambda b: b.end)
        first_seen: dict[tuple[str, ...], float] = {}
        for bucket in buckets:
            self._discount_repeats(bucket)
            try:
                news += detector.feed(bucket)
            except Exception as error:  # left in the queue, this bucket would hold up all that follow
                self.runtime.metrics.fault("drift", error)
            for cell in bucket.cells:
                if cell.series.source == "check":  # a user may react to a request that no model answered
                    first_seen.setdefault(cell.series[3:], bucket.start)
            await asyncio.sleep(0)
        await rollups.add(
            connection, ((b.start, cell.series, cell.sums) for b in buckets for cell in b.cells)
        )
        seen = {
            (kind, app, name): when
            for (app, model, prompt), when in reversed(first_seen.items())
            for kind, name in (("model", model), ("prompt", prompt))
            if name not in ("", "none", OTHER)
        }
        await versions.add(connection, (versions.Version(*key, when) for key, when in seen.items()))
        return news

    def _discount_repeats(self, bucket: Bucket) -> None:
        """A storm of retries is spread over the replicas, and each has counted one of its failures."""
        for cell in bucket.cells:
            for session, value, weight in cell.claims:
                if not self._sessions.counts((cell.series[:3], session), bucket.start, turns=1):
                    add_loss(cell.levels, 1 - value, -weight)
            if cell.claims:
                cell.levels = [level if level > 1e-9 else 0.0 for level in cell.levels]

    async def _show(self, connection: AsyncConnection) -> None:
        tracks = {key: brief.track for key, brief in (await status.latest_briefs(connection)).items()}
        firing: Samples = {(*key, "", ""): 0 for key in tracks}
        learning: Samples = {key: track.count < LEARNING_SCORES for key, track in tracks.items()}
        for alarm in await alarms.active(connection):
            learning[alarm.source, alarm.signal, alarm.app] = 0
            suspects = alarm.cause.get("model", ""), alarm.cause.get("prompt", "")
            firing[alarm.source, alarm.signal, alarm.app, *suspects] = 1
        mix_changes: Samples = dict.fromkeys(tracks, 0)
        for alarm in reversed(await alarms.recent(connection)):
            if alarm.kind == "mix":
                mix_changes[alarm.source, alarm.signal, alarm.app] = alarm.time
        metrics = self._metrics
        metrics.alarms, metrics.learning, metrics.mix_changes = firing, learning, mix_changes
        metrics.baselines = {key: 1 - track.baseline for key, track in tracks.items() if track.count}
        metrics.versions = {version[:3]: version.time for version in await versions.recent(connection)}


async def _accepted(connection: AsyncConnection, detector: Detector) -> list[Alarm]:
    """The alarms that the detector has up, and that someone has since ended."""
    ids = {alarm.id for alarm in detector.alarms_up().values()}
    if ids:
        ids -= {alarm.id for alarm in await alarms.active(connection)}
    return [alarm for alarm_id in ids if (alarm := await alarms.get(connection, alarm_id))]


async def _save(connection: AsyncConnection, detector: Detector) -> None:
    encode = msgspec.msgpack.encode
    changed, streams, mixes = detector.changed, detector.streams, detector.mixes
    saved: list[tuple[tuple[str, ...], str | None, bytes]]
    saved = [
        (key, status.encode_brief(streams[key]), encode(streams[key])) for key in changed & streams.keys()
    ]
    saved += [(key, None, encode(mixes[key])) for key in changed & mixes.keys()]
    await drift.save_baselines(connection, saved)
    await drift.delete_baselines(connection, list(changed - streams.keys() - mixes.keys()))
    for key, alarm in detector.alarms_up().items():
        if key in changed:
            await alarms.put(connection, alarm)
    changed.clear()
