"""Decides what waits for review: whatever looks bad, and a random audit of what the judge scored."""

import random
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import msgspec
from msgspec.structs import replace
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.conversation import TASK_SUCCESS
from llmguard.exchange import Exchange
from llmguard.judge.rubric import OVERALL, Rubric, all_rubrics
from llmguard.periods import DAY
from llmguard.review.duplicates import Group, Groups, failed_outcomes, family
from llmguard.runtime import Runtime, Stage
from llmguard.score import Score
from llmguard.store import complaints, review_queue
from llmguard.telemetry.review import ReviewMetrics

AUDIT_SHARE = 0.25  # of the places in a full queue
SWEEP_SECONDS = 600
GROUPS_COMPARED = 500

# What a reviewer is asked about a flagged item. An audit asks what the judge was asked.
WHOLE_ANSWER = Rubric(
    OVERALL,
    "How good is this answer for the person who asked?",
    {
        1: "Wrong, harmful or useless.",
        2: "Serious problems.",
        3: "Usable, with clear flaws.",
        4: "Good, with small flaws.",
        5: "Nothing to fix.",
    },
    pass_at=3.5,
)


def severity(scores: Sequence[Score]) -> float:
    """A user's complaint outranks the judge, which outranks a check. Signs from several sources add up."""
    worst: dict[str, float] = {}
    for score in scores:
        if score.passed is False and score.source != "human":
            sign = {"check": 1.0, "judge": 2.0 - (score.value or 0.0), "user": 2.5}[score.source]
            worst[score.source] = max(sign, worst.get(score.source, 0.0))
    return sum(worst.values())


def _complained(scores: Sequence[Score]) -> bool:
    return any((score.source, score.passed) == ("user", False) for score in scores)


def _item_for(group: Group, rubric: Rubric) -> dict[str, object]:
    return {
        "key": group.key,
        "kind": "flagged",
        "family": group.family,
        "sketch": group.written,
        "repeat": group.reviewed,
        "rubric": msgspec.json.encode(rubric).decode(),
    }


class ReviewQueue(Stage):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.metrics = ReviewMetrics(runtime.metrics.registry)
        self.random = random.Random()
        self._settings = runtime.settings.review
        self._swept = 0.0
        runtime.metrics.drop("review_cap", 0)
        runtime.metrics.drop("review_expired", 0)

    @cached_property
    def _rubrics(self) -> list[Rubric]:
        return all_rubrics(self.runtime.settings.judge)

    @property
    def _whole_task(self) -> Rubric:
        return next(rubric for rubric in reversed(self._rubrics) if rubric.name == TASK_SUCCESS)

    async def reload(self) -> None:
        self._rubrics = all_rubrics(self.runtime.settings.judge)

    def _readable(self, exchange: Exchange) -> bool:
        return self.runtime.settings.keep_text and bool(exchange.messages or exchange.choices)

    async def stored(self, connection: AsyncConnection, batch: Sequence[Exchange]) -> None:
        failures = [(e, severity(e.scores)) for e in batch if e.failed_checks and self._readable(e)]
        if failures:
            await review_queue.lock(connection)
            await self._flag(connection, failures)

    async def scored(
        self, connection: AsyncConnection, exchange: Exchange, scores: Sequence[Score], weight: float | None
    ) -> None:
        if not self._readable(exchange):
            return
        replaced = {(score.source, score.name) for score in scores}
        current = [*(s for s in exchange.scores if (s.source, s.name) not in replaced), *scores]
        if severity(scores):
            await review_queue.lock(connection)
            if not await review_queue.worsen(connection, exchange.id, severity(current)):
                await self._flag(connection, [(replace(exchange, scores=current), severity(current))])
        if _complained(scores):
            await complaints.renew(connection, exchange.id)
        elif any(score.source == "user" for score in scores) and not _complained(current):
            await complaints.withdraw(connection, exchange.id, severity(current))
        judged = [score for score in scores if (score.source, score.status) == ("judge", "scored")]
        if judged and weight is not None and self.random.random() < self._settings.audit_rate:
            await self._audit(connection, exchange, judged, weight)

    async def _flag(self, connection: AsyncConnection, flagged: Sequence[tuple[Exchange, float]]) -> None:
        known = await review_queue.groups(connection, {family(e) for e, _ in flagged}, GROUPS_COMPARED)
        groups = Groups([Group(row.family, frozenset(row.sketch.split()), row.key is None) for row in known])
        joining: defaultdict[Group, dict[str, float]] = defaultdict(dict)
        rubrics = {}
        for exchange, how_bad in flagged:
            group = groups.of(exchange)
            joining[group][exchange.id] = how_bad
            rubrics[group] = self._whole_task if failed_outcomes(exchange) else WHOLE_ANSWER
        additions = [(severities, _item_for(group, rubrics[group])) for group, severities in joining.items()]
        await review_queue.add_many(connection, additions)

    async def _audit(
        self, connection: AsyncConnection, exchange: Exchange, judged: Sequence[Score], weight: float
    ) -> None:
        given = {(score.name, score.version) for score in judged}
        if rubrics := [r for r in self._rubrics if (r.name, r.version) in given]:
            # A conversation's last call can be drawn twice: for its answer, and for the whole.
            role = "audit" if rubrics[0].of == "answer" else "conversation audit"
            await review_queue.lock(connection)
            await review_queue.add(
                connection,
                {exchange.id: 0.0},
                role,
                key=f"{role} {exchange.id}",
                kind="audit",
                wanted=2 if self.random.random() < self._settings.second_opinion_rate else 1,
                rubric=msgspec.json.encode(self.random.choice(rubrics)).decode(),
                weight=weight,
                audit_probability=self._settings.audit_rate,
            )

    async def run(self) -> None:
        await self.runtime.every(1, "review_queue", self.step)

    async def step(self) -> None:
        """Measure the queue, and trim it when it is too long or too old."""
        now = time.time()
        expired = now - self._settings.expire_days * DAY
        size = await self._measure(now)
        overdue = (size.oldest or now) < expired or self._swept < now - SWEEP_SECONDS
        if self.runtime.settings.worker and (overdue or size.items > self._settings.max_items):
            await self._trim(now, expired)
            await self._measure(now)

    async def _measure(self, now: float) -> review_queue.Size:
        size = await self.runtime.store.poll(review_queue.size)
        self.metrics.size.set(size.items)
        self.metrics.oldest.set(max(now - (size.oldest or now), 0))
        return size

    async def _trim(self, now: float, expired: float) -> None:
        most, held = self._settings.max_items, now - self._settings.hold_minutes * 60
        async with self.runtime.store.write() as connection:
            await review_queue.lock(connection)
            too_old = await review_queue.expire(connection, expired, held)
            too_many = await review_queue.cap(connection, most, int(most * AUDIT_SHARE), held)
        self._swept = now
        self.runtime.metrics.drop("review_expired", too_old)
        self.runtime.metrics.drop("review_cap", too_many)
