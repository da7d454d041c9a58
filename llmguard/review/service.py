"""A reviewer's work on the queue, the same through the console, the API and the terminal.

Each call is one transaction: what it returns has been committed.
"""

import time

import msgspec
from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import privacy
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.judge.rubric import Rubric
from llmguard.periods import DAY
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.store import assignments, exchanges, review_queue
from llmguard.store.assignments import AssignmentRow
from llmguard.telemetry.review import ReviewMetrics
from llmguard.users import checked_name

AUDIT_EVERY = 3
LONGEST_TEXT = 100_000


class NoSuchAssignment(LlmguardError):
    def __init__(self) -> None:
        super().__init__("that item is gone: its hold ran out, or its exchange was erased")


class AlreadyAnswered(LlmguardError):
    def __init__(self) -> None:
        super().__init__("that item has been answered already; undo the answer to change it")


class Assignment(Struct):
    """An item as one reviewer sees it, with nothing that the judge or another reviewer said."""

    id: int
    kind: str
    rubric: Rubric
    exchange: Exchange
    copies: int
    note: str  # what was written before an undo
    corrected: str
    labelled: bool  # an audit that was undone, whose first score still stands for calibration


class Answer(Struct):
    id: int  # of the assignment
    exchange_id: str
    score: Score | None  # None for a skip
    judge: Score | None  # on the same question; withheld while the reviewer may meet this exchange again


class Progress(Struct):
    today: int  # scored in the last 24 hours
    week: int
    left: int


def _rubric(assignment: AssignmentRow) -> Rubric:
    return msgspec.json.decode(assignment.rubric, type=Rubric)


def _label(assignment: AssignmentRow, points: int, note: str) -> Score:
    rubric = _rubric(assignment)
    if points not in rubric.levels:
        raise LlmguardError("the score must be a whole number from {} to {}".format(*rubric.scale))
    return rubric.score(points, note or None, assignment.reviewer, "human")


class ReviewService:
    def __init__(self, runtime: Runtime, metrics: ReviewMetrics | None = None) -> None:
        """A process that is not scraped, such as `llmguard review`, passes no metrics."""
        self._runtime = runtime
        self._metrics = metrics
        self._store = runtime.store

    async def next(self, reviewer: str) -> Assignment | None:
        """The item that the reviewer has open, or else a free one, which is then kept from the others."""
        reviewer = checked_name(reviewer)
        async with self._store.write() as connection:
            await review_queue.lock(connection)
            now = time.time()
            held = now - self._runtime.settings.review.hold_minutes * 60
            await assignments.release(connection, reviewer, before=held)
            if assignment := await assignments.latest(connection, reviewer, "held"):
                return await self._shown(
                    connection, await assignments.change(connection, assignment, time=now)
                )
            answered = await assignments.count(connection, reviewer, "scored", "skipped")
            audit_due = (answered + 1) % AUDIT_EVERY == 0
            for kind in ("audit", "flagged") if audit_due else ("flagged", "audit"):
                if assignment := await assignments.take(connection, reviewer, kind, now, held):
                    return await self._shown(connection, assignment)
        return None

    async def score(self, assignment_id: int, points: int, note: str = "", corrected: str = "") -> Answer:
        async with self._store.write() as connection:
            assignment = await self._assignment(connection, assignment_id, unanswered=True)
            exchange = await self._exchange(connection, assignment)
            note, corrected = self._cleaned(exchange, note, corrected)
            score = _label(assignment, points, note)
            if assignment.criterion is None:
                weight = (
                    assignment.weight / assignment.audit_probability if assignment.kind == "audit" else None
                )
                await self._runtime.add_scores(connection, exchange, [score], weight)
            written = {"criterion": score.name, "points": points, "note": note, "corrected": corrected}
            assignment = await assignments.change(
                connection, assignment, state="scored", time=time.time(), **written
            )
            answer = await self._answer(connection, assignment)
        if self._metrics:
            self._metrics.reviews.labels(assignment.kind).inc()
        return answer

    async def skip(self, assignment_id: int) -> Answer:
        """Leaves the item to the other reviewers."""
        async with self._store.write() as connection:
            assignment = await self._assignment(connection, assignment_id, unanswered=True)
            assignment = await assignments.change(connection, assignment, state="skipped", time=time.time())
            return await self._answer(connection, assignment)

    async def undo(self, assignment_id: int) -> Assignment:
        """Takes back a score or a skip, and makes that item the reviewer's next.

        An audit's label stays. The reviewer has seen the judge's score by now, and both changing the labels
        that disagree with it and dropping them would flatter the judge.
        """
        async with self._store.write() as connection:
            assignment = await self._assignment(connection, assignment_id, unanswered=False)
            if assignment.state == "scored" and assignment.kind != "audit":
                assignment = await assignments.remove_label(connection, assignment)
            assignment = await assignments.change(
                connection, assignment, state="held", time=time.time(), points=None
            )
            return await self._shown(connection, assignment)

    async def leave(self, reviewer: str) -> None:
        """Frees what the reviewer has open."""
        async with self._store.write() as connection:
            await assignments.release(connection, checked_name(reviewer))

    async def last_answer(self, reviewer: str) -> Answer | None:
        """The reviewer's latest score or skip, if it is from the last 24 hours."""
        async with self._store.read() as connection:
            assignment = await assignments.latest(connection, checked_name(reviewer), "scored", "skipped")
            return (
                await self._answer(connection, assignment)
                if assignment and assignment.time > time.time() - DAY
                else None
            )

    async def progress(self, reviewer: str) -> Progress:
        reviewer, now = checked_name(reviewer), time.time()
        async with self._store.read() as connection:
            return Progress(
                today=await assignments.count(connection, reviewer, "scored", since=now - DAY),
                week=await assignments.count(connection, reviewer, "scored", since=now - 7 * DAY),
                left=await assignments.left_for(connection, reviewer),
            )

    def _cleaned(self, exchange: Exchange, note: str, corrected: str) -> tuple[str, str]:
        if max(len(note), len(corrected)) > LONGEST_TEXT:
            raise LlmguardError(f"a note or a corrected answer may have {LONGEST_TEXT:,} characters at most")
        note, corrected = note.strip(), corrected.strip()
        if not self._runtime.settings.redact:
            return note, corrected
        return privacy.redact_text(note, exchange), privacy.redact_text(corrected, exchange)

    async def _assignment(
        self, connection: AsyncConnection, assignment_id: int, *, unanswered: bool
    ) -> AssignmentRow:
        await review_queue.lock(connection)
        assignment = await assignments.get(connection, assignment_id) if 0 < assignment_id < 2**63 else None
        if assignment is None:
            raise NoSuchAssignment
        if unanswered and assignment.state != "held":
            raise AlreadyAnswered
        return assignment

    async def _exchange(self, connection: AsyncConnection, assignment: AssignmentRow) -> Exchange:
        exchange = await exchanges.get(connection, assignment.exchange_id)
        if exchange is None:
            raise NoSuchAssignment
        return exchange

    async def _shown(self, connection: AsyncConnection, assignment: AssignmentRow) -> Assignment:
        exchange = await self._exchange(connection, assignment)
        # An audit gets only what the judge got. A flagged item also shows what checks and the user said.
        clues = [s for s in exchange.scores if s.source == "user" or (s.source, s.passed) == ("check", False)]
        blind = msgspec.structs.replace(exchange, scores=[] if assignment.kind == "audit" else clues)
        copies = await assignments.copies(connection, assignment)
        labelled = assignment.criterion is not None
        return Assignment(
            assignment.id,
            assignment.kind,
            _rubric(assignment),
            blind,
            copies,
            assignment.note,
            assignment.corrected,
            labelled,
        )

    async def _answer(self, connection: AsyncConnection, assignment: AssignmentRow) -> Answer:
        if assignment.state != "scored":
            return Answer(assignment.id, assignment.exchange_id, None, None)
        score = _label(assignment, assignment.points, assignment.note)
        if await assignments.may_meet(connection, assignment.reviewer, assignment.exchange_id):
            return Answer(assignment.id, assignment.exchange_id, score, None)
        given = (await self._exchange(connection, assignment)).scores
        judge = next((s for s in given if (s.source, s.name) == ("judge", score.name)), None)
        return Answer(assignment.id, assignment.exchange_id, score, judge)
