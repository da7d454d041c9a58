"""Users' feedback. Any replica stores it by id; the one that remembers the exchange brings that in; and once
the exchange is stored, the feedback becomes its Score."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard import privacy
from llmguard.config import Settings
from llmguard.exchange import Exchange
from llmguard.feedback.given import Given
from llmguard.feedback.implicit import SessionTracker
from llmguard.feedback.outcomes import admit_name, take_back_earlier
from llmguard.feedback.recent import RecentTraffic
from llmguard.periods import DAY
from llmguard.runtime import Runtime, Stage
from llmguard.score import Score
from llmguard.store import Store, complaints, exchanges, outcomes, state
from llmguard.store import feedback as inbox
from llmguard.store.erasures import PSEUDONYM
from llmguard.telemetry.feedback import FeedbackMetrics

POLL_SECONDS = 0.5
TIDY_SECONDS = 5
PATIENCE_SECONDS = 60
ATTACHED_AT_ONCE = 50
MOST_UNMATCHED = 20_000
MOST_UNKNOWN_NAMES = 10_000
UNKNOWN = "unknown"


async def feedback_token(settings: Settings, store: Store) -> str:
    """The same on every replica, since feedback may arrive at any."""
    return await state.token(store, "feedback_token", settings.feedback.token)


def _score(name: str, value: float | None, comment: str | None) -> Score:
    if value is None:
        return Score(name, "user", "skipped", None, None, comment)
    return Score(name, "user", "scored", value, value >= 0.5, comment)


class Feedback(Stage):
    def __init__(
        self,
        runtime: Runtime,
        keep: Callable[[Exchange], None],
        flush: Callable[[], Awaitable[None]],
        conversation_of_session: Callable[[str], str | None] = lambda _session: None,
    ) -> None:
        """`keep` queues an exchange for the store, and `flush` writes all that is on its way there."""
        super().__init__(runtime)
        self._conversation_of_session = conversation_of_session
        self._keep = keep
        self._flush = flush
        settings = runtime.settings.feedback
        self._metrics = FeedbackMetrics(runtime.metrics)
        self.recent = RecentTraffic(settings.memory_minutes * 60, settings.memory_mb * 1e6)
        self._sessions = SessionTracker(runtime, self._metrics)
        self._metrics.memory.set_function(lambda: self.recent.reach(time.time()))
        self._token = ""
        self._hash_key = b""
        self._brought_in: set[str] = set()
        self._unknown_names: dict[str, tuple[str, float]] = {}  # by pseudonym, with the time of posting
        self._looking_since: float | None = None

    def observe(self, batch: Sequence[Exchange]) -> None:
        # The sampled ones are on their way to the store.
        self.recent.add([exchange for exchange in batch if exchange.probability is None], time.time())
        self._sessions.follow(batch)

    async def token(self) -> str:
        self._token = self._token or await feedback_token(self.runtime.settings, self.runtime.store)
        return self._token

    async def receive(self, given: Given) -> None:
        """Returns once the feedback is committed, and with it the exchange, if this process has that."""
        runtime = self.runtime
        target = given.id or await self._conversation(given.conversation)
        exchange = await self._store_exchange(target)
        comment = given.comment if runtime.settings.keep_text else None
        if comment and runtime.settings.redact:
            comment = privacy.redact_text(comment, within=exchange)
        entry = inbox.Entry(
            exchange.id if exchange else target, time.time(), given.value, comment, given.name
        )
        async with runtime.store.write() as connection:
            if given.name != inbox.NAME:
                await admit_name(connection, given.name)
            await inbox.add(connection, entry)
        self._metrics.received.inc()

    async def _conversation(self, named: str) -> str:
        """The id of one of its calls. An unknown name may be a session, so it waits under its pseudonym."""
        await self._flush()
        first = self._conversation_of_session(named)
        hashed = await self.stored_session(named)
        async with self.runtime.store.read() as connection:
            known = await outcomes.latest_call(connection, first or named, "" if first else hashed) or first
        if known or self.recent.find(named):
            return known or named
        if len(self._unknown_names) < MOST_UNKNOWN_NAMES:
            self._unknown_names[hashed] = named, time.time()
        return hashed

    async def _identify(self, targets: set[str]) -> dict[str, str]:
        """Exchange ids for pseudonyms. In a fleet, an outcome can arrive before its calls are linked."""
        hashed = set(filter(PSEUDONYM.fullmatch, targets))
        if not hashed:
            return {}
        pseudonym = await self._pseudonyms()
        found = await asyncio.to_thread(self.recent.identify, hashed, pseudonym)
        names = {name: target for target, (name, _) in self._unknown_names.items() if target in hashed}
        async with self.runtime.store.read() as connection:
            found |= {names[name]: name for name in await inbox.stored_among(connection, names)}
        for name, target in names.items():
            if first := self._conversation_of_session(name):
                found[target] = first
        return found

    async def stored_session(self, session: str) -> str:
        """The pseudonym under which the store has a session."""
        return (await self._pseudonyms())(session)

    async def _pseudonyms(self) -> Callable[[str], str]:
        if not self._hash_key:
            async with self.runtime.store.write() as connection:
                key = await state.hash_key(connection, self.runtime.settings.hash_key)
            self._hash_key = key
        return partial(privacy.pseudonym, self._hash_key)

    async def _store_exchange(self, target: str) -> Exchange | None:
        await self._flush()
        async with self.runtime.store.read() as connection:
            stored = await inbox.exchange_of(connection, target)
        recent = self.recent.find(target)
        if recent and (stored is None or stored.time < recent.time):
            self._keep(recent)
            await self._flush()
        # The one in memory is not redacted, so a comment can share its placeholders.
        return max(filter(None, (recent, stored)), key=lambda exchange: exchange.time, default=None)

    async def run(self) -> None:
        await asyncio.gather(
            self.runtime.every(POLL_SECONDS, "feedback", self.deliver),
            self.runtime.every(TIDY_SECONDS, "feedback_tidy", lambda: self.tidy(time.time())),
        )

    async def close(self) -> None:
        """This memory is about to go. The next process attaches what the Recorder stores now."""
        await self.deliver()

    async def deliver(self) -> None:
        since, self._looking_since = self._looking_since or time.time(), None
        waiting = await self.runtime.store.poll(inbox.waiting)
        if ids := await self._identify({target for _, target, stored_id in waiting if stored_id is None}):
            async with self.runtime.store.write() as connection:
                await inbox.retarget(connection, ids)
                waiting = await inbox.waiting(connection)
        self._looking_since = since

        missing = {target for _, target, stored_id in waiting if stored_id is None}
        for target in missing - self._brought_in:
            if exchange := self.recent.find(target):
                self._keep(exchange)
                self._brought_in.add(target)
        if self._brought_in:
            await self._flush()
            self._brought_in.clear()

        ready = [(number, stored_id) for number, _, stored_id in waiting if stored_id]
        for start in range(0, len(ready), ATTACHED_AT_ONCE):
            async with self.runtime.store.write() as connection:
                attached = await self._attach(connection, dict(ready[start : start + ATTACHED_AT_ONCE]))
            for exchange, score in attached:
                self._metrics.count(exchange, score)

    async def _attach(self, connection: AsyncConnection, ids: dict[int, str]) -> list[tuple[Exchange, Score]]:
        """An exchange has one rating, and a conversation one outcome of each name.

        What is posted again replaces it, and is no second vote.
        """
        news = []
        for number, entry in (await inbox.take(connection, ids)).items():
            name, target = entry.name, ids[number]
            if name != inbox.NAME:
                target = await outcomes.latest_call(connection, target) or target
            if (exchange := await exchanges.get(connection, target)) is None:
                continue
            unrated = _score(name, None, None)
            before = next((s for s in exchange.scores if (s.source, s.name) == ("user", name)), unrated)
            earlier = before
            if name != inbox.NAME:
                earlier = await take_back_earlier(self.runtime, connection, exchange, unrated) or before
            value = earlier.value if entry.value is None else entry.value
            score = _score(name, value, entry.comment or earlier.reason)
            if score.value != before.value:
                await self.runtime.add_scores(connection, exchange, [score], None)
                news.append((exchange, score))
            elif score != before:
                await exchanges.put_scores(connection, exchange, [score], None)
                if score.passed is False:
                    await complaints.renew(connection, exchange.id)  # a reviewer is yet to see this comment
                news.append((exchange, unrated))
        return news

    async def tidy(self, now: float) -> None:
        self.recent.trim(now)
        self._sessions.end_quiet(now)
        # After an outage of the store, every replica gets its full time to look.
        overdue = now - PATIENCE_SECONDS
        self._unknown_names = {key: kept for key, kept in self._unknown_names.items() if kept[1] > overdue}
        if not self.runtime.settings.worker or (self._looking_since or now) > overdue:
            return
        async with self.runtime.store.write() as connection:
            lost = await inbox.give_up(connection, overdue)
            await inbox.prune(connection, now - self.runtime.settings.retention.days * DAY, MOST_UNMATCHED)
        self._metrics.unmatched.inc(len(lost))
        for entry in lost:
            if entry.value is not None:
                exchange = Exchange(
                    time=now, app=UNKNOWN, model=UNKNOWN, prompt=UNKNOWN, session=entry.target
                )
                self.runtime.signal(exchange, _score(entry.name, entry.value, None))
