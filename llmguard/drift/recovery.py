"""Tells when the quality behind an alarm is back."""

from math import log

from msgspec import Struct

from llmguard.drift.track import HIGHEST_NULL, LOWEST_NULL

CONVINCING = 6.0  # nats
FEWEST_SCORES = 100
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

    def step(self, count: float, loss: float) -> bool:
        self.count += count
        self.loss += loss
        good = min(max(self.baseline, LOWEST_NULL), HIGHEST_NULL)
        risen = self.bad_loss / self.bad_count - good
        bad = good + max(self.smallest, min(risen / 2, max(2 * self.smallest, PLAINLY_WORSE)))
        evidence = (self.count - self.loss) * log((1 - good) / (1 - bad)) - self.loss * log(bad / good)
        if evidence <= 0:
            self.bad_count += self.count
            self.bad_loss += self.loss
            self.restart()
        convinced = evidence / self.spread >= CONVINCING and self.count >= FEWEST_SCORES
        return convinced and self.loss <= (good + self.smallest / 2) * self.count

    def restart(self) -> None:
        self.count = self.loss = 0.0
