"""A reviewer's work on the queue, the same through the console, the API and the terminal.

Each call is one transaction: what it returns has been committed.
"""

import time
from typing import Any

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
from llmguard.store import assignments, complaints, exchanges, review_queue
from llmguard.store.assignments import AssignmentRow
from llmguard.telemetry.review import ReviewMetrics
from llmguard.users import checked_name

AUDIT_EVERY = 3
LONGEST_TEXT = 100_000


class NoSuchAssignment(LlmguardError):
    def __init__(self) -> None:
        super().__init__(
            "that item is no longer yours: your hold ran out and another reviewer took it, "
            "its user took their complaint back, or its exchange was erased"
        )


class AlreadyAnswered(LlmguardError):
    def __init__(self, *, repeated: bool) -> None:
        super().__init__("that item has been answered already; undo the answer to change it")
        self.repeated = repeated  # with the very same answer, as by a double click


class NotYours(LlmguardError):
    def __init__(self) -> None:
        super().__init__("that item was given to another reviewer")


class Taken(LlmguardError):
    def __init__(self) -> None:
        super().__init__("that item has gone to another reviewer, or left the queue, since you skipped it")


class Assignment(Struct):
    """An item as one reviewer sees it, with nothing that the judge or another reviewer said."""

    id: int
    kind: str
    rubric: Rubric
    exchange: Exchange
    copies: int
    note: str  # what was written before an undo
    corrected: str
    labelled: bool  # an audit that was undone after the judge's score was shown, so that its score stands
    points: int | None  # that score
    group: int | None  # the item, whose exchanges are the copies
    complaints: complaints.Complaints  # of all the copies


class Answer(Struct):
    id: int  # of the assignment
    exchange_id: str
    score: Score | None  # None for a skip
    judge: Score | None  # on the same question; withheld while the reviewer may meet this exchange again
    held_back: float = 0.0  # seconds until the judge's score is shown, in which an audit can be corrected


class Progress(Struct):
    today: int  # scored in the last 24 hours
    week: int
    left: int


def _rubric(assignment: AssignmentRow) -> Rubric:
    return msgspec.json.decode(assignment.rubric, type=Rubric)


def _label(assignment: AssignmentRow, points: int, note: str) -> Score:
    return _human_score(_rubric(assignment), points, note, assignment.reviewer)


def _human_score(rubric: Rubric, points: int, note: str, reviewer: str) -> Score:
    if points not in rubric.levels:
        raise LlmguardError("the score must be a whole number from {} to {}".format(*rubric.scale))
    return rubric.score(points, note or None, reviewer, "human")


class ReviewService:
    def __init__(self, runtime: Runtime, metrics: ReviewMetrics | None = None) -> None:
        """A process that is not scraped, such as `llmguard review`, passes no metrics."""
        self._runtime = runtime
        self._metrics = metrics
        self._store = runtime.store

    def _held_since(self) -> float:
        """A hold that is older than this has run out."""
        return time.time() - self._runtime.settings.review.hold_minutes * 60

    async def next(self, reviewer: str) -> Assignment | None:
        """The item that the reviewer has open, or else a free one, which is then kept from the others."""
        reviewer = checked_name(reviewer)
        async with self._store.write() as connection:
            await review_queue.lock(connection)
            now, held = time.time(), self._held_since()
            if assignment := await assignments.latest(connection, reviewer, "held"):
                return await self._shown(
                    connection, await assignments.change(connection, assignment, time=now)
                )
            # An audit that is due lets one complaint go first. More would starve calibration.
            audit_after = AUDIT_EVERY - 1 + await assignments.complaint_waits(connection, reviewer, held)
            audit_due = await assignments.since_audit(connection, reviewer) >= audit_after
            for kind in ("audit", "flagged") if audit_due else ("flagged", "audit"):
                if assignment := await assignments.take(connection, reviewer, kind, now, held):
                    return await self._shown(connection, assignment)
        return None

    async def score(
        self,
        assignment_id: int,
        points: int,
        note: str = "",
        corrected: str = "",
        *,
        by: str = "",
        hold_back: float = 0.0,
    ) -> Answer:
        """`by` refuses other reviewers' items. An audit's judge's score stays hidden `hold_back` seconds."""
        async with self._store.write() as connection:
            assignment = await self._assignment(connection, assignment_id, by)
            exchange = await self._exchange(connection, assignment)
            note, corrected = self._cleaned(exchange, note, corrected)
            score, now = _label(assignment, points, note), time.time()
            if assignment.state != "held":
                given = (assignment.points, assignment.note, assignment.corrected)
                raise AlreadyAnswered(repeated=given == (points, note, corrected))
            written = {"state": "scored", "time": now, "note": note, "corrected": corrected}
            is_new = assignment.criterion is None
            if is_new:
                audit = assignment.kind == "audit"
                weight = assignment.weight / assignment.audit_probability if audit else None
                await self._runtime.add_scores(connection, exchange, [score], weight)
                await complaints.keep_unseen(connection, assignment.item_id, assignment.id)
                revealed = now + hold_back if audit and hold_back else 0.0
                written |= {"criterion": score.name, "points": points, "revealed": revealed}
            else:
                await assignments.annotate_label(connection, assignment, note)
            answer = await self._answer(
                connection, await assignments.change(connection, assignment, **written)
            )
        if self._metrics and is_new:
            self._metrics.reviews.labels(assignment.kind).inc()
        return answer

    async def label(self, exchange: Exchange, rubric: Rubric, points: int, note: str, reviewer: str) -> None:
        """Scores a stored exchange that the reviewer chose. It was not drawn, so it enters no estimate."""
        score = _human_score(rubric, points, self._cleaned(exchange, note, "")[0], checked_name(reviewer))
        async with self._store.write() as connection:
            await review_queue.lock(connection)
            if await assignments.has_audited(connection, score.judge, exchange.id, rubric.name):
                raise LlmguardError("you scored this in an audit, and calibration keeps that score")
            await self._runtime.add_scores(connection, exchange, [score], None)

    async def skip(self, assignment_id: int, note: str = "", corrected: str = "", *, by: str = "") -> Answer:
        """Leaves the item to the other reviewers. What was written is kept, for an undo."""
        async with self._store.write() as connection:
            assignment = await self._assignment(connection, assignment_id, by)
            if assignment.state != "held":
                raise AlreadyAnswered(repeated=assignment.state == "skipped")
            written: dict[str, Any] = {"state": "scored", "time": time.time()}
            if assignment.criterion is None:
                note, corrected = self._cleaned(await self._exchange(connection, assignment), note, corrected)
                written |= {"state": "skipped", "note": note, "corrected": corrected}
            return await self._answer(connection, await assignments.change(connection, assignment, **written))

    async def undo(self, assignment_id: int, *, by: str = "") -> Assignment:
        """Takes back a score or a skip, and makes that item the reviewer's next.

        An audit's label stays once the judge's score has been shown: both changing the labels that disagree
        with it and dropping them would flatter the judge.
        """
        async with self._store.write() as connection:
            assignment, now = await self._assignment(connection, assignment_id, by), time.time()
            if assignment.state == "skipped":
                if not await assignments.claim(connection, assignment.item_id, self._held_since()):
                    raise Taken
            elif assignment.state == "scored" and (assignment.kind != "audit" or now < assignment.revealed):
                assignment = await self._remove_label(connection, assignment)
            assignment = await assignments.change(connection, assignment, state="held", time=now)
            return await self._shown(connection, assignment)

    async def _remove_label(self, connection: AsyncConnection, assignment: AssignmentRow) -> AssignmentRow:
        earlier = await assignments.earlier_review(connection, assignment)
        assignment = await assignments.remove_label(connection, assignment)
        if earlier:
            replaced = _label(earlier, earlier.points, earlier.note)
            await exchanges.put_scores(
                connection, await self._exchange(connection, earlier), [replaced], None
            )
        return assignment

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

    async def _assignment(self, connection: AsyncConnection, assignment_id: int, by: str) -> AssignmentRow:
        await review_queue.lock(connection)
        assignment = await assignments.get(connection, assignment_id) if 0 < assignment_id < 2**63 else None
        if assignment is None:
            raise NoSuchAssignment
        if by and by.casefold() != assignment.reviewer.casefold():
            raise NotYours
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
            assignment.points,
            assignment.item_id,
            await complaints.show(connection, assignment.item_id, assignment.id),
        )

    async def _answer(self, connection: AsyncConnection, assignment: AssignmentRow) -> Answer:
        if assignment.state != "scored":
            return Answer(assignment.id, assignment.exchange_id, None, None)
        score = _label(assignment, assignment.points, assignment.note)
        if (wait := assignment.revealed - time.time()) > 0:
            return Answer(assignment.id, assignment.exchange_id, score, None, wait)
        if await assignments.may_meet(connection, assignment.reviewer, assignment.exchange_id):
            return Answer(assignment.id, assignment.exchange_id, score, None)
        given = (await self._exchange(connection, assignment)).scores
        judge = next((s for s in given if (s.source, s.name) == ("judge", score.name)), None)
        return Answer(assignment.id, assignment.exchange_id, score, judge)
