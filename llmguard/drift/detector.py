"""Buckets in, alarms out. It does no I/O and reads no clock, so a backtest runs exactly what runs live."""

from collections.abc import Iterable

from llmguard.config.drift import DriftSettings
from llmguard.drift.mix import BLOCK, Mix
from llmguard.drift.monitor import Key, Monitor
from llmguard.periods import HOUR, MONTH
from llmguard.quality.buckets import Bucket, Cell
from llmguard.store.alarms import Alarm


def false_alarms_per_second(settings: DriftSettings, monitors: int) -> float:
    """Each monitor's equal share of the deployment's allowance."""
    return settings.false_alarms_per_month / MONTH / monitors


class Detector:
    def __init__(self, settings: DriftSettings, saved: Iterable[Monitor | Mix] = ()) -> None:
        self._settings = settings
        self.monitors: dict[Key, Monitor] = {}
        self.mixes: dict[Key, Mix] = {}
        self.changed: set[Key] = set()  # for whoever saves the state, who then clears it
        for item in saved:
            if isinstance(item, Monitor):
                self.monitors[item.key] = item
            else:
                self.mixes[item.key] = item

    def feed(self, bucket: Bucket) -> list[Alarm]:
        """The alarms that this bucket raises or ends."""
        groups: dict[Key, list[Cell]] = {}
        for cell in bucket.cells:
            groups.setdefault(cell.series[:4], []).append(cell)
        alarms, now = [], bucket.end
        for key, cells in groups.items():
            monitor = self.monitors.get(key)
            if monitor is None:
                monitor = self.monitors[key] = Monitor(key, first_seen=now, seen=now, since=now, aged=now)
            self.changed.add(key)
            per_second = false_alarms_per_second(self._settings, len(self.monitors))
            if alarm := monitor.step(bucket, cells, per_second, self._settings):
                alarms.append(alarm)
            if note := self._mix(key, cells, bucket):
                alarms.append(note)
        return alarms

    def alarms_up(self) -> dict[Key, Alarm]:
        """With their figures as they stand now."""
        return {key: monitor.active.alarm for key, monitor in self.monitors.items() if monitor.active}

    def relearn(self, key: Key) -> None:
        """Drops the monitor's alarm, and takes the scores that come next as its baseline."""
        self.monitors[key].relearn()
        self.changed.add(key)

    def retire(self, now: float) -> list[Alarm]:
        """Forgets signals that are long silent, or were replaced by a new version, and ends their alarms."""
        newest: dict[tuple[str, str, str], float] = {}
        for (source, signal, _, app), monitor in self.monitors.items():
            newest[source, signal, app] = max(newest.get((source, signal, app), 0.0), monitor.first_seen)
        ended = []
        for key, monitor in list(self.monitors.items()):
            source, signal, _, app = key
            if now - monitor.seen > (HOUR if newest[source, signal, app] > monitor.first_seen else MONTH):
                del self.monitors[key]
                self.changed.add(key)
                if alarm := monitor.end(now, "retired"):
                    ended.append(alarm)
        for key in self.mixes.keys() - {(*key[:3], "") for key in self.monitors}:
            del self.mixes[key]
            self.changed.add(key)
        return ended

    def _mix(self, key: Key, cells: list[Cell], bucket: Bucket) -> Alarm | None:
        source, signal, version, app = key
        overall = (source, signal, version, "")
        mix = self.mixes.get(overall)
        if mix is None:
            mix = self.mixes[overall] = Mix(overall, bucket.start)
        self.changed.add(overall)
        for cell in cells:
            mix.latest[app] = mix.latest.get(app, 0.0) + sum(cell.levels)
            mix.count += cell.sums.count
        return mix.close_block(self.monitors, bucket.end, self._settings) if mix.count >= BLOCK else None
