"""Follows an alarm that is up, until the quality behind it is back."""

from collections.abc import Sequence
from math import log

from msgspec import Struct
from msgspec.structs import replace

from llmguard.drift.baseline import HIGHEST_NULL, LOWEST_NULL
from llmguard.stats.sequential import divergence
from llmguard.store.alarms import Alarm

CONVINCING = 6.0  # nats
FEWEST_SCORES = 100
MISSED_SCORES = 10  # that a slice would have had by now, before it is taken to have left
PLAINLY_WORSE = 0.01  # a rise that can be ruled out in under a thousand scores, however rare failures were


class Recovery(Struct, gc=False):
    """A CUSUM for "back at the baseline" against "still worse". The milder the fall, the closer it looks."""

    baseline: float
    smallest: float  # the smallest rise that matters
    spread: float
    bad_count: float  # the scores from the change until the present run of good ones
    bad_loss: float
    count: float = 0.0  # and those of that run
    loss: float = 0.0
    excused: float = 0.0  # the part of its loss that is usual for the time of day

    def step(self, count: float, loss: float, lift: float) -> bool:
        self.count += count
        self.loss += loss
        self.excused += count * lift * self.smallest
        good = min(max(self.baseline, LOWEST_NULL), HIGHEST_NULL)
        risen = self.bad_loss / self.bad_count - good
        bad = good + max(self.smallest, min(risen / 2, max(2 * self.smallest, PLAINLY_WORSE)))
        net = self.loss - self.excused
        evidence = (self.count - net) * log((1 - good) / (1 - bad)) - net * log(bad / good)
        if evidence <= 0:
            self.bad_count += self.count
            self.bad_loss += self.loss
            self.restart()
        convinced = evidence / self.spread >= CONVINCING and self.count >= FEWEST_SCORES
        return convinced and net <= (good + self.smallest / 2) * self.count

    def restart(self) -> None:
        self.count = self.loss = self.excused = 0.0


class ActiveAlarm(Struct, gc=False):
    alarm: Alarm
    suspects: Recovery  # of the slice that the alarm names, which is the whole app if it names none
    others: Recovery  # of the rest, since the suspects were last seen
    share: float  # the suspects' share of the scores

    def step(self, suspects: Sequence[float], others: Sequence[float], lift: float) -> bool:
        """Takes the count and loss of each. True once the slice is well, or has left and the rest is well."""
        if not suspects[0]:
            return (
                self.others.step(others[0], others[1], lift)
                and self.others.count * self.share >= MISSED_SCORES
            )
        self.others.restart()
        well = self.suspects.step(suspects[0], suspects[1], lift)
        self._revise()
        return well

    def _revise(self) -> None:
        """The scores that raise an alarm tend to be an unlucky run, so later ones correct its figure.

        It is that of the stretch which best shows the fall, and so leaves out a recovery.
        """
        alarm, count = self.alarm, self.suspects.bad_count
        after, before = 1 - self.suspects.bad_loss / count, min(alarm.before, 1 - LOWEST_NULL)
        stronger = count * divergence(after, before) > alarm.count * divergence(alarm.after, before)
        if after < before and stronger:
            self.alarm = replace(alarm, after=after, count=round(count))
