"""The mean that humans would give, from many judge scores and a random few that humans scored too.

Power-tuned prediction-powered inference (Angelopoulos, Duchi and Zrnic, 2023): the humans' mean, moved by how
far the labelled items' judge scores are from all judge scores. Scores run from 0 to 1.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from llmguard.stats.estimate import Estimate, Sums, normal_quantile, t_quantile

LEAST_TO_TUNE = 10
UNSEEN_LABELS = 2
_SKEW_SHIFT = (2 * normal_quantile(0.975) ** 2 + 1) / 6


class Label(NamedTuple):
    human: float
    judge: float
    weight: float = 1.0


def corrected_mean(labels: Sequence[Label], judged: Sums) -> Estimate | None:
    """With a 95% interval; None without labels. `judged` sums all judge scores, labelled or not."""
    total = sum(label.weight for label in labels)
    if not total:
        return None
    shares = [label.weight / total for label in labels]
    effective = 1 / sum(share**2 for share in shares)
    human_mean = sum(share * label.human for share, label in zip(shares, labels, strict=True))
    judge_mean = sum(share * label.judge for share, label in zip(shares, labels, strict=True))
    if effective < 2 - 1e-9:
        return Estimate(human_mean, 0.0, 1.0, len(labels), effective)
    centred = [
        (share, label.human - human_mean, label.judge - judge_mean)
        for share, label in zip(shares, labels, strict=True)
    ]

    trust = gap = reach = judged_variance = 0.0
    if round(effective) >= LEAST_TO_TUNE and judged.count >= len(labels):
        everyone = judged.wy / judged.w
        spread = max(judged.wwyy - 2 * everyone * judged.wwy + everyone**2 * judged.ww, 0.0)
        # One imagined label that says the judge is useless keeps a chance pattern from giving a wild slope.
        variance = sum(share * judge**2 for share, _, judge in centred) + spread / judged.ww / effective
        covariance = sum(share * human * judge for share, human, judge in centred)
        if covariance > 1e-12:
            trust, gap = covariance / variance, everyone - judge_mean
            reach, judged_variance = gap / variance, spread / judged.w**2

    mean = min(max(human_mean + trust * gap, 0.0), 1.0)
    # How far each label moves the estimate, through the mean and through the slope.
    pulls = [share * (1 + reach * judge) * (human - trust * judge) for share, human, judge in centred]
    freedom = effective - 1 - bool(trust)
    variance = sum(pull**2 for pull in pulls) * effective / freedom + trust**2 * judged_variance
    margin = t_quantile(0.975, max(round(freedom), 1)) * math.sqrt(variance)
    # Scores are mostly high with a few very low, and a sample that lacks the low ones looks both better and
    # steadier than it is. So the interval leans towards the long tail (Johnson, 1978), and always leaves room
    # for a kind of answer, or of judge's error, too rare to be among the labels.
    centre = mean + (_SKEW_SHIFT * sum(pull**3 for pull in pulls) / variance if variance > 1e-18 else 0)
    below, above = (UNSEEN_LABELS / effective * max(room, min(trust, 1)) for room in (mean, 1 - mean))
    low, high = min(centre - margin, mean - below), max(centre + margin, mean + above)
    return Estimate(mean, max(low, 0.0), min(high, 1.0), len(labels), effective)
