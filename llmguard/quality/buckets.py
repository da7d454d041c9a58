"""Scores gathered into small buckets of sums, the same way for live traffic and for a backtest."""

from collections.abc import Hashable, Iterable

import msgspec
from msgspec import Struct, field

from llmguard.score import Score
from llmguard.stats.estimate import Sums
from llmguard.stats.sequential import LEVELS, add_loss
from llmguard.store.rollups import Series, version_of

SESSION_SECONDS = 600
SESSION_TURNS = 10
SESSIONS_REMEMBERED = 30_000
SMALLEST_BUCKET, LARGEST_BUCKET = 25, 2_000
_PLACES = SESSION_TURNS + 1


class Cell(Struct, gc=False, array_like=True):
    """One signal in one slice. `sums` has every score, and `levels` those that count as evidence."""

    series: Series
    sums: Sums = field(default_factory=Sums)
    levels: list[float] = field(default_factory=lambda: [0.0] * len(LEVELS))
    max_weight: float = 0.0  # the largest sampling weight
    # Session, value and weight of counted scores whose session another replica may have counted too.
    claims: list[tuple[int, float, float]] = field(default_factory=list)


class Bucket(Struct, gc=False, array_like=True):
    start: float
    end: float  # when the detector can see it
    cells: list[Cell]


_decode_batch = msgspec.msgpack.Decoder(list[Bucket]).decode


def decode_batches(batches: Iterable[bytes]) -> list[Bucket]:
    """The buckets of several stored batches, in the order in which they closed."""
    return sorted((bucket for batch in batches for bucket in _decode_batch(batch)), key=lambda b: b.end)


class SessionCap:
    """Caps what one session weighs in ten minutes: a few turns, and none after its first failure.

    Stopping at a failure, unlike leaving out later turns or repeated verdicts, keeps the rate unbiased.
    """

    def __init__(self) -> None:
        # By hash, and its end and its turns left as one number: each saves megabytes.
        self._current: dict[int, int] = {}
        self._previous = self._current.copy()

    def counts(self, session: Hashable, time: float, turns: int) -> bool:
        """Whether a score is evidence. With `turns` of 1 it is the session's last."""
        key = hash(session)
        until, left = divmod(self._current.get(key) or self._previous.get(key, 0), _PLACES)
        if time >= until or not until:
            if len(self._current) >= SESSIONS_REMEMBERED:
                self._current, self._previous = {}, self._current
            until, left = int(time) + SESSION_SECONDS, turns
        self._current[key] = until * _PLACES + max(min(left, turns) - 1, 0)
        return left > 0


class ScoreGroup(Struct, frozen=True, gc=False):
    """What any number of exchanges may have in common."""

    app: str
    model: str
    prompt: str
    scores: tuple[Score, ...]
    weight: float = 1.0


class GroupCount(Struct, gc=False):
    failed: bool
    scores: int = 0
    counted: int = 0
    claims: list[int] = field(default_factory=list)


def cells_of(counts: dict[ScoreGroup, GroupCount]) -> list[Cell]:
    cells: dict[tuple[str, ...], Cell] = {}
    for group, count in counts.items():
        weight = group.weight
        w = weight * count.scores
        for score in group.scores:
            if (value := score.value) is None:
                continue
            key = (score.source, score.name, version_of(score), group.app, group.model, group.prompt)
            cell = cells.get(key)
            if cell is None:
                cell = cells[key] = Cell(Series._make(key))
            sums = cell.sums
            sums.count += count.scores
            sums.w += w
            sums.wy += w * value
            sums.ww += w * weight
            sums.wwy += w * weight * value
            sums.wwyy += w * weight * value * value
            if score.passed is False:
                sums.failed += w
            if score.scale:
                sums.scale_low, sums.scale_high = score.scale
            add_loss(cell.levels, 1 - value, weight * count.counted)
            if weight > cell.max_weight:
                cell.max_weight = weight
            if count.claims and (value < 1 or score.source == "judge"):
                cell.claims += [(session, value, weight) for session in count.claims]
    return list(cells.values())


class BucketBuilder:
    """A bucket closes when its time is up or it is full, so that a burst keeps its order."""

    def __init__(self, seconds: float) -> None:
        self.closed: list[Bucket] = []
        self._seconds = seconds
        self._sessions = SessionCap()
        self._counts: dict[ScoreGroup, GroupCount] = {}
        self._start = self._due = 0.0
        self._seen = self._full_at = 0

    def add(self, time: float, group: ScoreGroup, session: Hashable | None, turns: int) -> GroupCount | None:
        """Returns the group's count if this was a failure that counts as evidence."""
        if time >= self._due or self._seen >= self._full_at:
            self.close(time)
            self._start, self._due = time, time + self._seconds
            self._full_at = self._seen + min(max(self._seen // 50, SMALLEST_BUCKET), LARGEST_BUCKET)
        self._seen += 1
        count = self._counts.get(group)
        if count is None:
            failed = any(score.value is not None and score.value < 1 for score in group.scores)
            count = self._counts[group] = GroupCount(failed)
        count.scores += 1
        if session is None or self._sessions.counts(session, time, 1 if count.failed else turns):
            count.counted += 1
            if count.failed:
                return count
        return None

    def close_if_due(self, now: float) -> None:
        if now >= self._due:
            self.close(now)

    def close(self, now: float) -> None:
        if self._counts:
            end = max(self._start, min(now, self._due))
            self.closed.append(Bucket(self._start, end, cells_of(self._counts)))
            self._counts = {}
        self._due = 0.0
