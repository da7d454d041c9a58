"""Adds every replica's buckets to the roll-ups, from which the console and `status` read quality."""

import time
from collections.abc import Sequence

from llmguard.quality.buckets import Bucket, decode_batches
from llmguard.runtime import Runtime, Stage
from llmguard.store import buckets, rollups, state, versions
from llmguard.telemetry.labels import OTHER

LOCK = "rollups"
PAUSE_SECONDS = 1
COMPACT_SECONDS = 600


class RollupWriter(Stage):
    """A bucket is added and passed on to the drift detector in one transaction, so it counts once."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._compact_at = 0.0

    async def run(self) -> None:
        pause = min(self.runtime.settings.drift.bucket_seconds, PAUSE_SECONDS)
        await self.runtime.every(pause, "rollups", self.step)

    async def close(self) -> None:
        await self.step()

    async def step(self) -> None:
        while self.runtime.settings.worker and await self.runtime.store.poll(buckets.any_for_rollups):
            await self._write()

    async def _write(self) -> None:
        async with self.runtime.store.write() as connection:
            await state.lock(connection, LOCK)
            taken = decode_batches(await buckets.take_for_rollups(connection))
            await rollups.add(connection, ((b.start, c.series, c.sums) for b in taken for c in b.cells))
            await versions.add(connection, _versions_in(taken))
            if (now := time.time()) >= self._compact_at:
                self._compact_at = now + COMPACT_SECONDS
                await rollups.compact(connection, now)


def _versions_in(taken: Sequence[Bucket]) -> list[versions.Version]:
    """Each app's models and prompts, with the time at which they first appear."""
    first_seen: dict[tuple[str, ...], float] = {}
    for bucket in taken:
        for cell in bucket.cells:
            if cell.series.source == "check":  # a user may react to a request that no model answered
                first_seen.setdefault(cell.series[3:], bucket.start)
    seen = {
        (kind, app, name): when
        for (app, model, prompt), when in reversed(first_seen.items())
        for kind, name in (("model", model), ("prompt", prompt))
        if name not in ("", "none", OTHER)
    }
    return [versions.Version(*key, when) for key, when in seen.items()]
