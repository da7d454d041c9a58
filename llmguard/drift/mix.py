"""Notices when a signal's overall level falls only because a harder app has grown."""

from collections.abc import Mapping
from math import sqrt

from msgspec import Struct, field

from llmguard.config.drift import DriftSettings
from llmguard.drift.baseline import LEARNING_SCORES
from llmguard.drift.monitor import Key, Monitor, new_id
from llmguard.periods import DAY
from llmguard.store.alarms import Alarm

BLOCK = 500  # scores
STANDARD_ERRORS = 5
QUIET_FOR = 7 * DAY  # after a note about an app, since a mix often swings every day


class Mix(Struct, tag=True):
    """Each app's weight of traffic for one signal: as usual, and in the latest block of scores."""

    key: Key  # with no app
    start: float
    usual: dict[str, float] = field(default_factory=dict)
    latest: dict[str, float] = field(default_factory=dict)
    count: int = 0
    noted: dict[str, float] = field(default_factory=dict)

    def close_block(
        self, monitors: Mapping[Key, Monitor], now: float, settings: DriftSettings
    ) -> Alarm | None:
        latest, since, count = self.latest, self.start, self.count
        self.latest, self.start, self.count = {}, now, 0
        found = {app: monitors.get((*self.key[:3], app)) for app in self.usual | latest}
        self.usual = {app: weight for app, weight in self.usual.items() if found[app]}
        ready = {
            app: monitor
            for app, monitor in found.items()
            if monitor and monitor.whole.count >= LEARNING_SCORES
        }
        losses = {app: monitor.whole.mean for app, monitor in ready.items()}
        old, new = _shares(self.usual, losses), _shares(latest, losses)
        for app, weight in latest.items():
            self.usual[app] = self.usual.get(app, 0.0) + weight
        if not old or not new:
            return None

        before, after = (sum(share * losses[app] for app, share in mix.items()) for mix in (old, new))
        error = sqrt(sum(share * (losses[app] - after) ** 2 for app, share in new.items()) / count)
        app = max(new, key=lambda app: (new[app] - old.get(app, 0.0)) * (losses[app] - before))
        harder = ready[app]
        if after - before < max(harder.whole.smallest_rise(before, settings), STANDARD_ERRORS * error):
            return None
        self.usual = latest
        self.noted = {name: time for name, time in self.noted.items() if now - time < QUIET_FOR}
        if app in self.noted:
            return None
        self.noted[app] = now
        return Alarm(
            id=new_id(self.key, now),
            kind="mix",
            source=self.key[0],
            signal=self.key[1],
            version=self.key[2],
            app=app,
            time=now,
            since=since,
            before=1 - before,
            after=1 - after,
            count=count,
            graded=harder.whole.graded,
            scale=harder.scale,
            ended=now,
        )


def _shares(weights: dict[str, float], among: dict[str, float]) -> dict[str, float]:
    total = sum(weight for app, weight in weights.items() if app in among)
    return {app: weight / total for app, weight in weights.items() if app in among and weight}
