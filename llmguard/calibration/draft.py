"""How a draft rubric's scores compare with people's labels, and with the version in force."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from llmguard.calibration.agreement import Criterion, Interval, Rated, assess
from llmguard.calibration.labels import Labels
from llmguard.exchange import Exchange
from llmguard.judge import Rubric
from llmguard.score import Score, scale_width
from llmguard.stats.estimate import Sums, weighted_mean


class Rescored(NamedTuple):
    exchange: Exchange
    score: Score  # by the draft
    in_sample: bool  # it was taken for being recent, and not only for having a label


class Change(Struct, frozen=True):
    """Over the exchanges that both versions scored, on the draft's scale."""

    version: str
    count: int
    before: float
    after: float
    change: Interval
    now_failing: int
    now_passing: int
    weighted_kappa_before: float | None  # with the same labels


class DraftReport(Struct, frozen=True, kw_only=True):
    criteria: dict[str, Criterion]
    version: str
    distribution: dict[str, int]  # the number of scores at each level
    change: Change | None  # None if the version in force has scored none of these exchanges
    examples_left_out: int  # labelled exchanges that the rubric uses as examples
    unjudged: int  # skipped, or with a reply that was no verdict
    unjudged_reason: str | None
    unmatched_labels: int = 0  # of exchanges that are not stored, or to which the rubric does not apply
    calls: int = 0
    cost: float | None = None
    stopped: str | None = None  # why not all were scored


def _rated(item: Rescored, score: Score, labels: Labels, draft: Rubric) -> Rated:
    length = len(item.exchange.choices[0].visible) if item.exchange.choices else None
    is_random = labels.weight is not None
    points = draft.carried_over(score)
    return Rated(
        item.exchange.id, points, labels.points, labels.weight or 1.0, is_random, length, labels.note
    )


def _change(
    draft: Rubric, in_force: Rubric, scored: Sequence[Rescored], labels: Mapping[str, Labels]
) -> Change | None:
    wanted = ("judge", "scored", in_force.name, in_force.version)
    pairs = [
        (item, old)
        for item in scored
        for old in item.exchange.scores
        if (old.source, old.status, old.name, old.version) == wanted
    ]
    before, after = (
        [draft.carried_over(old) for _, old in pairs],
        [draft.carried_over(item.score) for item, _ in pairs],
    )
    span = scale_width(draft.scale)
    moves = [new - old for old, new in zip(before, after, strict=True)]
    if not (moved := weighted_mean(moves, bounds=(-span, span))):
        return None
    rated = [
        _rated(item, old, labels[item.exchange.id], draft)
        for item, old in pairs
        if item.exchange.id in labels
    ]
    verdicts = Counter((old.passed, item.score.passed) for item, old in pairs)
    return Change(
        version=in_force.version,
        count=len(pairs),
        before=fmean(before),
        after=fmean(after),
        change=Interval(moved.mean, moved.low, moved.high),
        now_failing=verdicts[True, False],
        now_passing=verdicts[False, True],
        weighted_kappa_before=assess(rated, Sums(), draft.scale).weighted_kappa,
    )


def assess_draft(
    draft: Rubric, in_force: Rubric | None, rescored: Sequence[Rescored], labels: Mapping[str, Labels]
) -> DraftReport:
    scored = [item for item in rescored if item.score.status == "scored"]
    # The judge was told the answer for an example, so agreeing on it shows nothing.
    examples = {item.exchange.id for item in scored if draft.has_example(item.exchange)} & labels.keys()
    labels = {exchange_id: given for exchange_id, given in labels.items() if exchange_id not in examples}
    judged = Sums()
    for exchange, score, in_sample in scored:
        if in_sample and exchange.probability:
            judged.add(score.value or 0.0, 1 / exchange.probability)
    rated = [
        _rated(item, item.score, labels[item.exchange.id], draft)
        for item in scored
        if item.exchange.id in labels
    ]
    levels = Counter(round(item.score.points or 0) for item in scored)
    reasons = Counter(item.score.reason for item in rescored if item.score.status != "scored")
    return DraftReport(
        criteria={draft.name: assess(rated, judged, draft.scale)},
        version=draft.version,
        distribution={draft.level_name(level): levels[level] for level in draft.levels},
        change=_change(draft, in_force, scored, labels) if in_force else None,
        examples_left_out=len(examples),
        unjudged=reasons.total(),
        unjudged_reason=reasons.most_common(1)[0][0] if reasons else None,
    )
