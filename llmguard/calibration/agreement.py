"""The judge against humans on one criterion, whether the ratings come from a file or from the audit."""

import heapq
import math
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean, linear_regression, quantiles

from msgspec import Struct

from llmguard import display
from llmguard.score import Scale, from_points, scale_width, to_points
from llmguard.stats.agreement import Agreement, Cell, agreement, nearest_level
from llmguard.stats.estimate import Sums, t_quantile
from llmguard.stats.ppi import Label, corrected_mean

ENOUGH_LABELS = 30
MIN_KAPPA = 0.6
MAX_DISAGREEMENTS = 10
MIN_LENGTH_RANGE = 1  # in doublings, between the short and the long answers
MAX_LEVELS = 11
MAX_REVIEWERS = 10  # of one item, for pairs among them


class Rated(Struct, gc=False):
    """An item that the judge and at least one human scored, on the criterion's own scale."""

    id: str
    judge: float
    humans: list[float]
    weight: float = 1.0
    in_period: bool = True  # older labels still show agreement, but say nothing of today's score
    length: int | None = None  # of the answer, in characters
    note: str | None = None

    @property
    def human(self) -> float:
        return sum(self.humans) / len(self.humans)


class Interval(Struct, frozen=True):
    """At 95%. All three are None when there is no data."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


class Disagreement(Struct, frozen=True):
    id: str
    judge: float
    humans: list[float]
    note: str | None


class Criterion(Struct, frozen=True, kw_only=True):
    kappa: float | None
    weighted_kappa: float | None
    exact: float | None
    bias: float | None  # the judge minus the humans
    estimate: Interval  # the mean as humans would have given it
    estimate_labels: int
    judge_mean: float | None
    scale: Scale
    judged: int
    labelled: int
    confusion: list[Cell]  # the judge's level first
    reviewers: Agreement
    length_bias: Interval  # points more than humans give, for each doubling of the answer's length
    disagreements: list[Disagreement]
    warnings: list[str]

    @property
    def traffic_bias(self) -> Interval:
        """The judge's mean minus the corrected one. On a few labels, `bias` can even have the other sign."""
        judge, human = self.judge_mean, self.estimate
        if judge is None or human.mean is None or human.low is None or human.high is None:
            return Interval()
        return Interval(judge - human.mean, judge - human.high, judge - human.low)


def assess(rated: Sequence[Rated], judged: Sums, scale: Scale) -> Criterion:
    """`judged` sums all the judge's scores of the period, from 0 to 1."""
    span = scale_width(scale)
    # Fractions are compared at the nearest whole point, unless the whole scale is one point long.
    step = span / 4 if span < 2 and any(human % 1 for item in rated for human in item.humans) else 1
    levels = [[nearest_level(score, step) for score in (item.judge, *item.humans)] for item in rated]
    with_judge = agreement((judge, human) for judge, *humans in levels for human in humans)
    reviewers = agreement(pair for _, *humans in levels for pair in combinations(humans[:MAX_REVIEWERS], 2))
    bias = fmean([r.judge - r.human for r in rated], [r.weight for r in rated]) if rated else None

    labels = [
        Label(from_points(r.human, scale), from_points(r.judge, scale), r.weight)
        for r in rated
        if r.in_period
    ]
    found = corrected_mean(labels, judged)
    points = (
        [round(to_points(value, scale), 9) for value in (found.mean, found.low, found.high)] if found else []
    )
    apart = [item for item in rated if abs(item.judge - item.human) >= step / 2]
    furthest = heapq.nlargest(MAX_DISAGREEMENTS, apart, key=lambda item: abs(item.judge - item.human))
    criterion = Criterion(
        kappa=with_judge.kappa,
        weighted_kappa=with_judge.weighted_kappa,
        exact=with_judge.exact,
        bias=bias,
        estimate=Interval(*points),
        estimate_labels=len(labels),
        judge_mean=to_points(judged.wy / judged.w, scale) if judged.w else None,
        scale=scale,
        judged=judged.count,
        labelled=len(rated),
        confusion=with_judge.confusion,
        reviewers=reviewers,
        length_bias=_length_bias(rated, span),
        disagreements=[Disagreement(item.id, item.judge, item.humans, item.note) for item in furthest],
        warnings=[],
    )
    criterion.warnings.extend(_warnings(criterion))
    return criterion


def _length_bias(rated: Sequence[Rated], span: float) -> Interval:
    """Against the humans' scores, since longer answers may well be better.

    There is none unless lengths differ by a doubling, and the interval is narrow enough to mean something.
    """
    points = [(math.log2(item.length), item.judge - item.human) for item in rated if item.length]
    if len(points) < 10:
        return Interval()
    lengths, excesses = zip(*points, strict=True)
    short, *_, long = quantiles(lengths, n=10, method="inclusive")
    if long - short < MIN_LENGTH_RANGE:
        return Interval()
    slope, intercept = linear_regression(lengths, excesses)
    middle, freedom = fmean(lengths), len(points) - 2
    noise = sum((excess - intercept - slope * length) ** 2 for length, excess in points) / freedom
    margin = t_quantile(0.975, freedom) * math.sqrt(noise / sum((x - middle) ** 2 for x in lengths))
    return Interval(slope, slope - margin, slope + margin) if margin <= span / 4 else Interval()


def _warnings(found: Criterion) -> list[str]:
    if found.labelled < ENOUGH_LABELS:
        return []
    span = scale_width(found.scale)
    # Half a point means little on a scale from 0 to 1 or to 100; there it is the same share as on 1 to 5.
    half_point = 0.5 if 2 <= span <= 10 else span / 8
    warnings = []
    if found.weighted_kappa is not None and found.weighted_kappa < MIN_KAPPA:
        warnings.append(
            f"The judge agrees poorly with humans: weighted kappa is {found.weighted_kappa:.2f}, under "
            f"{MIN_KAPPA}. Read the largest disagreements, then sharpen the rubric or try another judge."
        )
    if found.bias is not None and round(abs(found.bias), 9) > half_point:
        side = "higher" if found.bias > 0 else "lower"
        warnings.append(
            f"The judge's bias is {display.signed(found.bias)} points: it scores {side} than humans "
            "on the labelled answers. Use the corrected estimate."
        )
    among = found.reviewers.weighted_kappa
    if among is not None and among < MIN_KAPPA and found.reviewers.pairs >= ENOUGH_LABELS:
        warnings.append(
            f"Reviewers agree poorly with each other (weighted kappa {among:.2f}), so no judge can agree "
            "with them well. The rubric may be unclear."
        )
    length = found.length_bias
    if length.mean and length.low and length.high and max(length.low, -length.high) > half_point / 10:
        warnings.append(
            f"The judge favours {'long' if length.mean > 0 else 'short'} answers: {length.mean:+.2f} points "
            "against humans for each doubling of length."
        )
    return warnings


def matrix(found: Criterion) -> dict[float, list[int]]:
    """A row of counts for each of the judge's levels, or nothing if there are too many levels to read."""
    counts = {(cell.first, cell.second): cell.count for cell in found.confusion}
    levels = sorted({level for pair in counts for level in pair})
    if len(levels) > MAX_LEVELS:
        return {}
    return {judge: [counts.get((judge, human), 0) for human in levels] for judge in levels}
