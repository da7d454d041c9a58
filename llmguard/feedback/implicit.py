"""What users do in place of giving feedback: ask the same again, or leave after a failed answer."""

import threading
from collections.abc import Iterable

from msgspec import Struct

from llmguard.exchange import Exchange
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.telemetry.feedback import FeedbackMetrics

MOST_SESSIONS = 5_000
RECALLED_REQUESTS = 4  # one turn of a conversation can take several calls


def _signal(name: str) -> dict[bool, Score]:
    return {bad: Score(name, "user", "scored", float(not bad), not bad, None) for bad in (True, False)}


REGENERATION, ABANDONMENT = _signal("regeneration"), _signal("abandonment")


class _Session(Struct, gc=False):
    """No text is kept."""

    requests: tuple[int, ...]
    answered: float
    failed: bool
    app: str
    model: str
    prompt: str


def _fingerprint(exchange: Exchange) -> int:
    """Earlier turns count by length alone, which is quick, and blind to a clock in the system prompt."""
    last = exchange.messages[-1]
    lengths = [len(message.content) for message in exchange.messages]
    return hash((exchange.app, exchange.requested_model, last.content, last.documents, *lengths))


class SessionTracker:
    """When every place is taken, new sessions wait: following some to their end keeps the rates true,
    while pushing out old ones would lose exactly those that were abandoned."""

    def __init__(self, runtime: Runtime, metrics: FeedbackMetrics) -> None:
        self._runtime = runtime
        self._metrics = metrics
        self._quiet = runtime.settings.feedback.abandoned_minutes * 60
        self._lock = threading.Lock()
        self._sessions: dict[int, _Session] = {}

    def follow(self, exchanges: Iterable[Exchange]) -> None:
        with self._lock:
            for exchange in exchanges:
                if exchange.session and exchange.enforced != "retried":
                    self._follow(exchange)

    def _follow(self, exchange: Exchange) -> None:
        key = hash(exchange.session)
        before = self._sessions.get(key)
        answered = exchange.time + (exchange.latency or 0)
        if not exchange.generated:
            if before:  # the user did go on
                before.answered, before.failed = answered, False
            return
        if before is None and len(self._sessions) >= MOST_SESSIONS:
            return
        requests = before.requests if before else ()
        # Two requests can differ in nothing but an image, or a history that the provider holds.
        if exchange.messages and not exchange.unseen:
            request = _fingerprint(exchange)
            # Asking several times at once is the app's doing, not a user's.
            again = before is not None and request in requests and exchange.time >= before.answered
            requests = (request, *requests[: RECALLED_REQUESTS - 1])
            self._runtime.signal(exchange, REGENERATION[again])
            if again:
                self._metrics.regenerations.labels(*self._metrics.version(exchange)).inc()
        failed = exchange.outcome == "broken" or bool(exchange.failed_checks)
        self._sessions[key] = _Session(
            requests, answered, failed, exchange.app, exchange.model, exchange.prompt
        )

    def end_quiet(self, now: float) -> None:
        with self._lock:
            quiet = [key for key, session in self._sessions.items() if session.answered < now - self._quiet]
            ended = {key: self._sessions.pop(key) for key in quiet}
        for key, last in ended.items():
            exchange = Exchange(
                time=now, app=last.app, model=last.model, prompt=last.prompt, session=str(key)
            )
            self._runtime.signal(exchange, ABANDONMENT[last.failed])
            ending = "abandoned" if last.failed else "finished"
            self._metrics.conversations.labels(*self._metrics.version(exchange), ending).inc()
