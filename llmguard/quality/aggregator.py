"""Sums this process's scores into buckets, and queues those in the store for the roll-ups and drift."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Sequence

import msgspec
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.conversation import is_outcome
from llmguard.exchange import Exchange
from llmguard.periods import DAY, HOUR
from llmguard.quality.buckets import (
    Bucket,
    BucketBuilder,
    GroupCount,
    PastBucketBuilder,
    ScoreGroup,
    cells_of,
    session_id,
)
from llmguard.runtime import Runtime, Stage
from llmguard.score import Score
from llmguard.store import buckets, conversations
from llmguard.telemetry.labels import OTHER, LabelSet
from llmguard.text import SLICE, slices

BACKLOG_BYTES = 16 * 2**20
MAX_SLICES = 1_000

Slice = tuple[str, str, str]  # app, model, prompt


class Aggregator(Stage):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        seconds = runtime.settings.drift.bucket_seconds
        self._checks, self._reactions = BucketBuilder(seconds), BucketBuilder(seconds)
        self._past = PastBucketBuilder()
        self._builders = (self._past, self._checks, self._reactions)
        self._lock = threading.Lock()
        self._slices: set[Slice] = set()
        self._places = LabelSet(MAX_SLICES)
        self._backlog: deque[tuple[str, bytes]] = deque()
        self._backlog_bytes = 0
        self._prune_at = 0.0
        for reason in ("rollup_backlog", "rollup_expired"):
            runtime.metrics.drop(reason, 0)

    def observe(self, batch: Sequence[Exchange]) -> None:
        with self._lock:
            for exchange in batch:
                if not exchange.scores or not exchange.generated or not (weight := _weight(exchange)):
                    continue
                app, model, prompt = self._slice(exchange)
                group = ScoreGroup(app, model, prompt, tuple(exchange.scores), weight)
                # Turns of a session are different questions; the same request again is only a repeat.
                builder = self._past if exchange.past else self._checks
                builder.add(
                    exchange.time, group, _session(exchange), not _ongoing(exchange), exchange.earlier_calls
                )

    def signal(self, exchange: Exchange, score: Score) -> None:
        if not (weight := _weight(exchange)):
            return
        session = (exchange.app, ongoing, score.name) if (ongoing := _ongoing(exchange)) else None
        with self._lock:
            builder, when = (self._past, exchange.time) if exchange.past else (self._reactions, time.time())
            builder.add(when, ScoreGroup(*self._slice(exchange), (score,), weight), session)

    async def scored(
        self, connection: AsyncConnection, exchange: Exchange, scores: Sequence[Score], weight: float | None
    ) -> None:
        """These join the transaction that adds the scores, so each is counted once, however late."""
        with self._lock:
            app, model, prompt = self._slice(exchange)
        counts: dict[ScoreGroup, GroupCount] = {}
        related = await conversations.judged_siblings(connection, exchange) if weight else {}
        for score in scores:
            stands_for = 1.0 if score.source == "user" else weight if score.source == "judge" else None
            if not stands_for:
                continue
            count = _late_count(exchange, score)
            count.pairs = 0 if is_outcome(score) else related.get(score.name, 0)
            if score.value is not None:
                group = ScoreGroup(app, model, prompt, (score,), stands_for)
                counts[group] = count
            for earlier in exchange.scores:
                replaced = (earlier.source, earlier.name) == (score.source, score.name)
                if replaced and earlier is not score and earlier.value is not None:
                    # A changed rating corrects the averages. The detector cannot undo an observation,
                    # so it keeps the first.
                    count.counted, count.pairs, count.claims, count.sessions = 0, 0, [], []
                    counts.setdefault(
                        ScoreGroup(app, model, prompt, (earlier,), stands_for), GroupCount(False)
                    ).scores -= 1
        if counts:
            now = time.time()
            body = msgspec.msgpack.encode([Bucket(exchange.time, now, cells_of(counts), exchange.past)])
            await buckets.put(connection, secrets.token_hex(8), now, body)

    async def run(self) -> None:
        await self.runtime.every(min(self.runtime.settings.drift.bucket_seconds, 1), "rollups", self._flush)

    async def close(self) -> None:
        with self._lock:
            for builder in self._builders:
                builder.close(time.time())
        await self._flush()

    def _slice(self, exchange: Exchange) -> Slice:
        found = (exchange.app, exchange.model, exchange.prompt)
        if found in self._slices:
            return found
        labels = self.runtime.metrics.labels
        # An answer that was cut off may not have named its snapshot, and an alias is no new model.
        model = "" if exchange.outcome == "broken" else labels.model.admit(exchange.model)
        app = labels.app.admit(exchange.app or "default")
        capped = (app, model, labels.prompt.admit(exchange.prompt))
        if self._places.admit("\n".join(capped)) == OTHER:
            return app, OTHER, OTHER
        self._slices.add(capped)
        return capped

    async def _flush(self) -> None:
        now = time.time()
        closed: list[Bucket] = []
        with self._lock:
            for builder in self._builders:
                builder.close_if_due(now)
                closed += builder.closed
                builder.closed.clear()
        if closed and self._backlog_bytes >= BACKLOG_BYTES:
            lost = sum(cell.sums.count for bucket in closed for cell in bucket.cells)
            self.runtime.metrics.drop("rollup_backlog", lost)
        elif closed:
            body = msgspec.msgpack.encode(closed)
            self._backlog.append((secrets.token_hex(8), body))
            self._backlog_bytes += len(body)
        while self._backlog:
            batch_id, body = self._backlog[0]
            async with self.runtime.store.write() as connection:
                await buckets.put(connection, batch_id, now, body)
                if now >= self._prune_at:
                    self._prune_at = now + HOUR
                    unread = await buckets.prune(connection, now - DAY, now - 7 * DAY)
                    self.runtime.metrics.drop("rollup_expired", unread)
            self._backlog.popleft()
            self._backlog_bytes -= len(body)


def _weight(exchange: Exchange) -> float:
    """All live traffic is seen, but an imported file may be a sample, such as another store's export."""
    if exchange.source != "import":
        return 1.0
    return 1 / exchange.probability if exchange.probability else 0.0


def _ongoing(exchange: Exchange) -> str:
    """The session or conversation of which this is one call, if there may be others before it."""
    return exchange.session or (exchange.conversation if exchange.conversation != exchange.id else "")


def _session(exchange: Exchange) -> tuple[str, ...] | None:
    """What a retry has in common with its first try: the session, or else the end of the request."""
    if ongoing := _ongoing(exchange):
        return exchange.app, ongoing
    messages = exchange.messages
    if not messages or not (last := messages[-1]).content or last.attachments:
        return None
    before = messages[-2] if len(messages) > 1 else last
    session = exchange.app, exchange.model, before.content, last.content, last.tool_call_id, *last.documents
    if last.documents or len(before.content) + len(last.content) > SLICE:  # too long to hash in one call
        return tuple([str(session_id((part,))) for text in session for part in slices(text)])
    return session


def _late_count(exchange: Exchange, score: Score) -> GroupCount:
    """Any replica may get a session's next verdict or rating, so the detector caps the session's weight."""
    if (session := _session(exchange)) is None:
        return GroupCount(False, scores=1, counted=1)
    if _ongoing(exchange) and score.source == "judge" and not is_outcome(score):
        return GroupCount(False, scores=1, sessions=[session_id(session)])
    return GroupCount(False, scores=1, counted=1, claims=[(session_id(session), 1.0)])
