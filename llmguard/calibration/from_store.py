"""Calibration from the store: the audit's labels, users' feedback and the frozen set."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import display
from llmguard.calibration import rejudging, self_tests, wording
from llmguard.calibration.agreement import ENOUGH_LABELS, Criterion, Rated, assess
from llmguard.calibration.judge_shift import Round
from llmguard.config import Settings
from llmguard.judge import OVERALL
from llmguard.judge.reliability import CriterionResult
from llmguard.judge.selftest import results_of
from llmguard.periods import DAY
from llmguard.score import Scale, Score, to_points
from llmguard.stats.agreement import concordance
from llmguard.stats.estimate import Sums
from llmguard.store import calibration, exchanges, feedback, reviews, rollups, sample
from llmguard.store.reviews import AuditLabel

MAX_LENGTHS = 100  # answers read for each criterion's length bias
MAX_FEEDBACK, MAX_OUTCOMES = 5_000, 1_000


class FeedbackAgreement(Struct, frozen=True):
    """The judge's mean score for the answers that users liked, and for those that they did not."""

    liked: int
    liked_mean: float | None
    disliked: int
    disliked_mean: float | None
    concordance: float | None  # the chance that the judge puts a liked answer above a disliked one


class LiveReport(Struct, frozen=True):
    criteria: dict[str, Criterion]
    summary: str
    judge: str | None  # whose scores these are
    notes: list[str]  # on labels that are left out
    planted_faults: dict[str, CriterionResult]
    days: float
    feedback: dict[str, FeedbackAgreement]
    rounds: list[Round]  # of judging the frozen set again, the newest first
    remaining: int | None  # exchanges that the round under way has yet to judge
    warnings: list[str]  # about the judge as a whole


async def read(connection: AsyncConnection, settings: Settings) -> LiveReport:
    """Of each criterion's present rubric and judge only, since other versions measure something else."""
    since = time.time() - settings.calibration.days * DAY
    labels = await reviews.audit_labels(connection)
    totals = await rollups.totals(connection, since, by=["signal", "version"], source="judge")
    latest = {
        name: score
        for name in sorted({name for name, _ in totals} | {label.criterion for label in labels})
        if (score := await calibration.latest_judge_score(connection, name))
    }

    criteria, notes = {}, []
    for name, score in latest.items():
        if name != OVERALL:
            present = (name, score.version, score.judge)
            own = [
                label for label in labels if (label.criterion, label.version, label.judge_model) == present
            ]
            judged = totals.get((name, rollups.version_of(score)), Sums())
            criteria[name] = assess(await _rated(connection, own, since), judged, score.scale or (0, 1))
            notes += await _left_out(connection, score, labels, len({label.exchange_id for label in own}))

    records = await self_tests.read(connection)
    judge = _judge_of(latest, records)
    named = " > ".join(filter(None, (settings.judge.model, settings.judge.strong_model)))
    if judge and named and judge != named:
        notes.insert(0, f"These figures are of an earlier judge, {judge}. {named} has scored nothing since.")
    planted = results_of(
        trials
        for record in records
        if record.judge == judge
        for trials in record.trials
        if trials.name not in latest or trials.version == latest[trials.name].version
    )

    with_users = await _feedback_agreement(connection, since, latest)
    progress = await rejudging.read(connection)
    return LiveReport(
        criteria=criteria,
        summary=wording.headline(criteria, planted),
        judge=judge,
        notes=notes,
        planted_faults=planted,
        days=settings.calibration.days,
        feedback=with_users,
        rounds=progress.rounds,
        remaining=await calibration.remaining(connection) if progress.running else None,
        warnings=[
            *wording.planted_fault_warnings(planted),
            *(progress.rounds[0].warnings() if progress.rounds else ()),
            *_feedback_warnings(with_users),
        ],
    )


def _judge_of(latest: Mapping[str, Score], records: Sequence[self_tests.Record]) -> str | None:
    """A user's scorer gives its own name as the judge's."""
    judged = [score for _, score in sorted(latest.items()) if score.judge != score.name]
    newest = latest.get(OVERALL) or next(iter(judged), None)
    return newest.judge if newest else next((record.judge for record in records), None)


async def _left_out(
    connection: AsyncConnection, present: Score, labels: Sequence[AuditLabel], counted: int
) -> list[str]:
    """Which of a criterion's labels are not in its figures, and why."""
    name, given = present.name, await sample.human_scores(connection, present.name)
    audited = {exchange_id for exchange_id, _, weight in given if weight}
    chosen = {exchange_id for exchange_id, _, _ in given} - audited
    judges = sorted({label.judge_model for label in labels if label.criterion == name} - {present.judge})
    notes = []
    if (earlier := len(audited) - counted) > 0:
        whose = f"an earlier judge, {' and '.join(judges)}" if judges else "an earlier version of the rubric"
        way = (
            "`llmguard judge backfill` has this judge score them"
            if judges
            else "`llmguard judge try` uses them"
        )
        notes.append(f"Left out of {name}: {display.count(earlier, 'label')} of {whose}. {way}.")
    if chosen:
        notes.append(
            f"Left out of {name}: {display.count(len(chosen), 'label')} that reviewers chose to give, "
            "which is no random sample. `llmguard judge try` uses them."
        )
    return notes


def _points(value: float, scale: Scale | None) -> float:
    return round(to_points(value, scale), 6)


async def _rated(connection: AsyncConnection, labels: Sequence[AuditLabel], since: float) -> list[Rated]:
    """The newest first."""
    rated: dict[str, Rated] = {}
    for label in labels:
        judge, weight = _points(label.judge, label.scale), label.weight / label.audit_probability
        item = rated.setdefault(
            label.exchange_id, Rated(label.exchange_id, judge, [], weight, label.time >= since)
        )
        item.humans.append(_points(label.human, label.scale))
        item.note = item.note or label.note
    for exchange in (await exchanges.get_many(connection, list(rated)[-MAX_LENGTHS:])).values():
        rated[exchange.id].length = len(exchange.choices[0].visible) if exchange.choices else None
    return list(reversed(rated.values()))


async def _feedback_agreement(
    connection: AsyncConnection, since: float, latest: dict[str, Score]
) -> dict[str, FeedbackAgreement]:
    counts = defaultdict[str, dict[bool, Counter[float]]](lambda: {True: Counter(), False: Counter()})
    for rating, name, version, judge, liked, value, count in await feedback.judge_scores(
        connection, since, MAX_FEEDBACK, MAX_OUTCOMES
    ):
        if (score := latest.get(name)) and (version, judge) == (score.version, score.judge):
            row = name if rating == feedback.NAME else f"{name} against {rating}"
            counts[row][liked][_points(value, score.scale)] += count

    def mean(scores: Counter[float]) -> float | None:
        return fmean(scores, list(scores.values())) if scores else None

    return {
        name: FeedbackAgreement(
            liked.total(), mean(liked), disliked.total(), mean(disliked), concordance(liked, disliked)
        )
        for name, (liked, disliked) in sorted((name, tuple(both.values())) for name, both in counts.items())
    }


def _feedback_warnings(with_users: dict[str, FeedbackAgreement]) -> list[str]:
    found = with_users.get(OVERALL)
    if not found or min(found.liked, found.disliked) < ENOUGH_LABELS or (found.concordance or 0) >= 0.55:
        return []
    return [
        "The judge hardly tells answers that users liked from those they did not; a criterion may be missing."
    ]
