"""Turns all the judge's scores of a session into one observation: their mean.

The steps of a session are neither independent nor alike. An agent's first is a tool call and its last is
the answer, so none can stand for the rest, and the detector cannot take an observation back. The scores
therefore wait until the session has paused for longer than sessions usually pause between steps.
"""

from collections.abc import Iterable

from msgspec import Struct, field

from llmguard.quality.buckets import SESSION_SECONDS, Bucket, Cell

MAX_SESSIONS = 1_000  # that wait, and as many again that have been counted
PAUSES_KEPT = 200
USUAL_PAUSE_QUANTILE = 0.95
WAIT_IN_PAUSES = 2


class Observation(Struct, gc=False, array_like=True):
    """The part of a session that one model and prompt answered."""

    model: str
    prompt: str
    weight: float = 0.0  # the sum of the scores' sampling weights
    loss: float = 0.0  # the weighted sum of their losses


class Session(Struct, gc=False, array_like=True):
    start: float  # when its first scored request was made
    seen: float  # when its latest score arrived
    longest_pause: float = 0.0
    scores: int = 0
    observations: list[Observation] = field(default_factory=list)

    def add(self, model: str, prompt: str, value: float, weight: float) -> None:
        own = next((old for old in self.observations if (old.model, old.prompt) == (model, prompt)), None)
        if own is None:
            self.observations.append(own := Observation(model, prompt))
        own.weight += weight
        own.loss += weight * (1 - value)
        self.scores += 1


class SessionMeans(Struct, gc=False):
    """The sessions of one signal in one app. Both dicts have the longest silent session first."""

    waiting: dict[int, Session] = field(default_factory=dict)
    counted: dict[int, Session] = field(default_factory=dict)
    # A zero for each new session, and each pause that was its session's longest so far. So where nearly
    # all sessions have one score, none waits.
    pauses: list[float] = field(default_factory=list)

    def step(self, bucket: Bucket, cells: Iterable[Cell]) -> list[Session]:
        """Takes in the cells' session scores, and returns the sessions that are now ready to count."""
        ready = []
        for cell in cells:
            for key, value, weight in cell.session_scores:
                if ended := self._end_if_full(key, bucket.start):
                    ready.append(ended)
                if session := self._touch(key, bucket):
                    session.add(cell.series.model, cell.series.prompt, value, weight)
        now, due = bucket.end, bucket.end - self._wait()
        while self.waiting and (_first(self.waiting).seen <= due or len(self.waiting) > MAX_SESSIONS):
            session = self.waiting.pop(key := next(iter(self.waiting)))
            self.counted[key] = Session(session.start, session.seen, session.longest_pause)
            ready.append(session)
        while self.counted and (
            _first(self.counted).seen < now - SESSION_SECONDS or len(self.counted) > MAX_SESSIONS
        ):
            del self.counted[next(iter(self.counted))]
        return ready

    def next_due(self) -> float | None:
        """When the next session will be ready, unless it has another score before then."""
        return _first(self.waiting).seen + self._wait() + 1e-3 if self.waiting else None

    def _wait(self) -> float:
        usual = sorted(self.pauses)[int(USUAL_PAUSE_QUANTILE * len(self.pauses))] if self.pauses else 0.0
        return min(WAIT_IN_PAUSES * usual, SESSION_SECONDS)

    def _end_if_full(self, key: int, asked: float) -> Session | None:
        """A long session counts once in every `SESSION_SECONDS`."""
        session = self.waiting.get(key) or self.counted.get(key)
        if session is None or asked < session.start + SESSION_SECONDS:
            return None
        self.counted.pop(key, None)
        return self.waiting.pop(key, None)

    def _touch(self, key: int, bucket: Bucket) -> Session | None:
        """Notes that a session has a new score. Returns the session, unless it has been counted already."""
        among = self.counted if key in self.counted else self.waiting
        session = among.pop(key, None)
        if session is None:
            session = Session(bucket.start, bucket.end)
            self.pauses.append(0.0)
        elif (pause := bucket.end - session.seen) > session.longest_pause:
            session.longest_pause = pause
            self.pauses.append(pause)
        del self.pauses[:-PAUSES_KEPT]
        session.seen = max(session.seen, bucket.end)
        among[key] = session
        return session if among is self.waiting else None


def _first(sessions: dict[int, Session]) -> Session:
    return next(iter(sessions.values()))
