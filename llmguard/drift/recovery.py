"""Follows an alarm that is up: keeps its figures current, and says when quality has recovered."""

from math import log
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from llmguard.drift.baseline import clamped
from llmguard.stats.sequential import divergence
from llmguard.store.alarms import Alarm

ENOUGH_EVIDENCE = 6.0  # nats
MIN_SCORES = 100  # to end an alarm
MIN_SCORES_SHOWN, EVIDENCE_SHOWN = 30, 4.0  # to mention a sign of recovery
MISSED_SCORES = 10  # that a suspect would have had by now, before it is taken to have left


class Resolution(NamedTuple):
    """The remaining rise in loss that a test must rule out after a large fall: the larger of these."""

    smallest_rises: float
    rise: float  # this keeps the test short however rare failures were


SAME_SLICE = Resolution(3, 0.01)
# With the suspect gone, the rest only has to be unlike it. A slighter fall there raises its own alarm.
WITHOUT_SUSPECT = Resolution(6, 0.04)


class Scores(NamedTuple):
    """What one step brings for a slice."""

    total: float
    loss: float
    discounted: float  # the loss that was left out as usual for the day of the week


class Recovery(Struct, gc=False):
    """A CUSUM test of "back at the baseline" against "still worse"."""

    baseline: float
    smallest: float  # the smallest rise that matters
    spread: float
    bad_count: float  # the scores from the change until the present run of good ones
    bad_loss: float
    count: float = 0.0  # and those of that run
    loss: float = 0.0
    excused: float = 0.0  # the part of the run's loss that is usual for the time of day
    discounted: float = 0.0  # of the run's scores

    def step(self, scores: Scores, lift: float, resolution: Resolution) -> bool:
        """Returns whether the present run is convincingly good."""
        self.count += scores.total
        self.loss += scores.loss
        self.discounted += scores.discounted
        self.excused += scores.total * lift * self.smallest
        good = clamped(self.baseline)
        risen = self.bad_loss / self.bad_count - good
        widest = max(resolution.smallest_rises * self.smallest, resolution.rise)
        bad = good + max(self.smallest, min(risen / 2, widest))
        net = self.loss - self.excused
        evidence = (self.count - net) * log((1 - good) / (1 - bad)) - net * log(bad / good)
        if evidence <= 0:
            self.bad_count += self.count
            self.bad_loss += self.loss
            self.restart()
        return evidence / self.spread >= ENOUGH_EVIDENCE and self.count >= MIN_SCORES

    @property
    def near_baseline(self) -> bool:
        return self.loss - self.excused <= (clamped(self.baseline) + self.smallest / 2) * self.count

    @property
    def evidence_of_improvement(self) -> float:
        """That the present run is better than the scores before it, in nats."""
        now, earlier = self.loss / self.count, self.bad_loss / self.bad_count
        return self.count * divergence(now, earlier) / self.spread if now < earlier else 0.0

    def restart(self) -> None:
        self.count = self.loss = self.excused = self.discounted = 0.0


class ActiveAlarm(Struct, gc=False):
    alarm: Alarm
    suspects: Recovery  # of the slice that the alarm names, which is the whole app if it names none
    others: Recovery  # of the rest, since the suspects were last seen
    share: float  # the suspects' share of the scores
    discounted: float = 0.0  # of the suspects' scores since the change
    suspects_seen: float = 0.0
    scores_since_seen: float = 0.0

    def step(self, suspects: Scores, others: Scores, lift: float, now: float) -> bool:
        """True once the suspects have recovered, or have left and the rest of the traffic is well."""
        if suspects.total:
            self.suspects_seen, self.scores_since_seen = now, 0.0
            self.discounted += suspects.discounted
            self.others.restart()
            recovered = self.suspects.step(suspects, lift, SAME_SLICE) and self.suspects.near_baseline
        elif others.total:
            self.scores_since_seen += others.total
            recovered = self.others.step(others, lift, WITHOUT_SUSPECT) and self._suspects_left
        else:
            return False
        self.update_figures()
        return recovered

    @property
    def _suspects_left(self) -> bool:
        return (
            self.scores_since_seen >= MIN_SCORES_SHOWN
            and self.scores_since_seen * self.share >= MISSED_SCORES
        )

    def update_figures(self) -> None:
        """The scores that raise an alarm tend to be an unlucky run, so every later one corrects it."""
        suspects, alarm = self.suspects, self.alarm
        count, loss = suspects.bad_count + suspects.count, suspects.bad_loss + suspects.loss
        # People see the real levels, so the weekly discount is undone in both.
        undo = 1 + self.discounted / loss if loss else 1.0
        before, after = 1 - undo * suspects.baseline, max(1 - undo * loss / count, 0.0)
        if after < before:
            alarm = replace(alarm, before=before, after=after, count=round(count))
        run = self.others if self._suspects_left else suspects
        shown = run.count >= MIN_SCORES_SHOWN and run.evidence_of_improvement >= EVIDENCE_SHOWN
        self.alarm = replace(
            alarm,
            suspect_left=(self.suspects_seen or alarm.time) if self._suspects_left else None,
            latest=1 - (run.loss + run.discounted) / run.count if shown else None,
            latest_count=round(run.count) if shown else 0,
        )
