"""Tells when the quality behind an alarm is back."""

from math import log

from msgspec import Struct

from llmguard.drift.track import HIGHEST_NULL, LOWEST_NULL

CONVINCING = 6.0  # nats
FEWEST_SCORES = 100
PLAINLY_WORSE = 0.01  # a rise that can be ruled out in under a thousand scores, however rare failures were


class Recovery(Struct, gc=False):
    """A CUSUM for "back at the baseline" against "still worse"."""

    per_score: float
    per_loss: float
    good_enough: float
    evidence: float = 0.0
    count: float = 0.0
    loss: float = 0.0

    @classmethod
    def after(cls, baseline: float, risen_to: float, smallest: float, spread: float) -> "Recovery":
        good = min(max(baseline, LOWEST_NULL), HIGHEST_NULL)
        bad = good + max(smallest, min((risen_to - good) / 2, max(2 * smallest, PLAINLY_WORSE)))
        per_score = log((1 - good) / (1 - bad))
        return cls(per_score / spread, (per_score + log(bad / good)) / spread, good + smallest / 2)

    def step(self, count: float, loss: float) -> bool:
        self.evidence += count * self.per_score - loss * self.per_loss
        self.count += count
        self.loss += loss
        if self.evidence <= 0:
            self.restart()
        convinced = self.evidence >= CONVINCING and self.count >= FEWEST_SCORES
        return convinced and self.loss <= self.good_enough * self.count

    def restart(self) -> None:
        self.evidence = self.count = self.loss = 0.0
