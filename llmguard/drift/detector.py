"""Buckets in, alarms out. It does no I/O and reads no clock, so a backtest runs exactly what runs live."""

from collections.abc import Iterable

from msgspec.structs import replace

from llmguard.config.drift import DriftSettings
from llmguard.drift.mix import BLOCK, Mix
from llmguard.drift.monitor import Key, Monitor
from llmguard.drift.sessions import Session
from llmguard.periods import HOUR, MONTH
from llmguard.quality.buckets import Bucket, Cell
from llmguard.stats.estimate import Sums
from llmguard.stats.sequential import add_loss
from llmguard.store.alarms import Alarm
from llmguard.store.rollups import Series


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
        self._waiting = {key for key, monitor in self.monitors.items() if monitor.sessions.waiting}

    def feed(self, bucket: Bucket) -> list[Alarm]:
        """The alarms that this bucket raises or ends."""
        groups: dict[Key, list[Cell]] = {}
        for cell in bucket.cells:
            groups.setdefault(cell.series[:4], []).append(cell)
        return [alarm for key, cells in groups.items() for alarm in self._step(key, bucket, cells)]

    def sessions_due(self, now: float) -> dict[Key, float]:
        """The monitors that have a session ready to count by `now`, and since when."""
        times = {key: self.monitors[key].sessions.next_due() for key in self._waiting}
        return {key: due for key, due in times.items() if due is not None and due <= now}

    def count_sessions(self, now: float) -> list[Alarm]:
        """Counts the sessions that have gone quiet, without waiting for their signal's next score."""
        alarms = []
        while ready := self.sessions_due(now):
            for key, due in sorted(ready.items()):
                alarms += self._step(key, Bucket(due, due, []), [])
        return alarms

    def _step(self, key: Key, bucket: Bucket, cells: list[Cell]) -> list[Alarm]:
        monitor, now = self.monitors.get(key), bucket.end
        if monitor is None:
            monitor = self.monitors[key] = Monitor(key, first_seen=now, seen=now, since=now, aged=now)
        self.changed.add(key)
        if bucket.past:
            monitor.learn(bucket, [_with_session_scores(cell) for cell in cells])
            return []
        if key in self._waiting or any(cell.session_scores for cell in cells):
            if ready := monitor.sessions.step(bucket, cells):
                cells = _with_sessions(monitor, cells, ready)
                bucket = Bucket(min(bucket.start, *(session.start for session in ready)), now, cells)
            self._waiting.discard(key)
            if monitor.sessions.waiting:
                self._waiting.add(key)
        per_second = false_alarms_per_second(self._settings, len(self.monitors))
        alarm = monitor.step(bucket, cells, per_second, self._settings)
        return [found for found in (alarm, self._mix(key, cells, bucket)) if found]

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
                self._waiting.discard(key)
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


def _with_session_scores(cell: Cell) -> Cell:
    """The cell, with each score that would have waited for its session counted by itself."""
    levels = cell.levels.copy()
    for _, value, weight in cell.session_scores:
        add_loss(levels, 1 - value, weight)
    return replace(cell, levels=levels)


def _with_sessions(monitor: Monitor, cells: list[Cell], sessions: list[Session]) -> list[Cell]:
    """The cells, with each session added as one score that has its scores' mean value and mean weight."""
    merged = {cell.series: replace(cell, levels=cell.levels.copy()) for cell in cells}
    low, high = monitor.scale or (None, None)
    for session in sessions:
        for part in session.observations:
            series, weight = Series(*monitor.key, part.model, part.prompt), part.weight / session.scores
            cell = merged.setdefault(series, Cell(series, Sums(scale_low=low, scale_high=high)))
            add_loss(cell.levels, min(part.loss / part.weight, 1.0), weight)
            cell.max_weight = max(cell.max_weight, weight)
    return list(merged.values())
