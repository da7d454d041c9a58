"""Scores gathered into small buckets of sums, the same way for live traffic and for a backtest."""

import zlib
from collections.abc import Hashable, Iterable

import msgspec
from msgspec import Struct, field

from llmguard.score import Score
from llmguard.stats.estimate import Sums
from llmguard.stats.sequential import LEVELS, add_loss
from llmguard.store.rollups import Series, period_of, version_of

SESSION_SECONDS = 600
SESSIONS_REMEMBERED = 30_000
SMALLEST_BUCKET, LARGEST_BUCKET = 25, 2_000
# Three whole turns, and then a series that adds up to seven: a long session weighs at most ten answers,
# and its last one still counts.
_TURNS = 100
_TURN_WEIGHTS = (*(0.875 ** max(turn - 2, 0) for turn in range(_TURNS)), 0.0)


class Cell(Struct, gc=False, array_like=True):
    """One signal in one slice. `sums` has every score, and `levels` those that count as evidence."""

    series: Series
    sums: Sums = field(default_factory=Sums)
    levels: list[float] = field(default_factory=lambda: [0.0] * len(LEVELS))
    max_weight: float = 0.0  # the largest sampling weight
    # Session, value and weight of counted scores whose session another replica may have counted too.
    claims: list[tuple[int, float, float]] = field(default_factory=list)
    # Session, value and weight of judge scores that are not in `levels`, since a session counts as its mean.
    session_scores: list[tuple[int, float, float]] = field(default_factory=list)


class Bucket(Struct, gc=False, array_like=True):
    start: float
    end: float  # when the detector can see it
    cells: list[Cell]
    past: bool = False  # as in `Exchange`


_decode_batch = msgspec.msgpack.Decoder(list[Bucket]).decode


def decode_batches(batches: Iterable[bytes]) -> list[Bucket]:
    """The buckets of several stored batches, in the order in which they closed."""
    return sorted((bucket for batch in batches for bucket in _decode_batch(batch)), key=lambda b: b.end)


def session_id(session: tuple[str, ...]) -> int:
    """The same in every process, and too short to tell whose session it was."""
    return zlib.crc32("\n".join(session).encode(errors="replace")) & 0xFFFFFF


class SessionCap:
    """Caps what one session weighs in ten minutes: its later turns weigh less, and none after a failure.

    A turn's weight depends only on the turns before it, which keeps the failure rate unbiased.
    """

    def __init__(self) -> None:
        # By the session's hash. Its end and its turns so far are packed in one number, to save memory.
        self._current: dict[int, int] = {}
        self._previous = self._current.copy()

    def weight(self, session: Hashable, time: float, last: bool) -> float:
        """What a score counts for as evidence. After a `last` one, the session counts for nothing."""
        key = hash(session)
        until, turn = divmod(self._current.get(key) or self._previous.get(key, 0), _TURNS + 1)
        if time >= until or not until:
            if len(self._current) >= SESSIONS_REMEMBERED:
                self._current, self._previous = {}, self._current
            until, turn = int(time) + SESSION_SECONDS, 0
        self._current[key] = until * (_TURNS + 1) + (_TURNS if last or turn == _TURNS else turn + 1)
        return _TURN_WEIGHTS[turn]


class ScoreGroup(Struct, frozen=True, gc=False):
    """A slice and a set of scores. Most exchanges have the same, and are counted together."""

    app: str
    model: str
    prompt: str
    scores: tuple[Score, ...]
    weight: float = 1.0


class GroupCount(Struct, gc=False):
    failed: bool
    scores: int = 0
    counted: float = 0  # how much of them is evidence
    pairs: int = 0  # of one of them and an earlier call of the same conversation
    claims: list[tuple[int, float]] = field(default_factory=list)  # a session, and its part of `counted`
    sessions: list[int] = field(default_factory=list)  # of the scores that go to `Cell.session_scores`


def cells_of(counts: dict[ScoreGroup, GroupCount]) -> list[Cell]:
    cells: dict[tuple[str, ...], Cell] = {}
    for group, count in counts.items():
        weight = group.weight
        w = weight * count.scores
        # A conversation's n calls add n squared, as one value of their whole weight would.
        ww = weight * weight * (count.scores + 2 * count.pairs)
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
            sums.ww += ww
            sums.wwy += ww * value
            sums.wwyy += ww * value * value
            if score.passed is False:
                sums.failed += w
            if score.scale:
                sums.scale_low, sums.scale_high = score.scale
            add_loss(cell.levels, 1 - value, weight * count.counted)
            if weight > cell.max_weight:
                cell.max_weight = weight
            if count.claims and (value < 1 or score.source == "judge"):
                cell.claims += [(session, value, weight * part) for session, part in count.claims]
            if count.sessions:
                cell.session_scores += [(session, value, weight) for session in count.sessions]
    return list(cells.values())


def _count_in(counts: dict[ScoreGroup, GroupCount], group: ScoreGroup) -> GroupCount:
    count = counts.get(group)
    if count is None:
        failed = any(score.value is not None and score.value < 1 for score in group.scores)
        count = counts[group] = GroupCount(failed)
    count.scores += 1
    return count


class BucketBuilder:
    """A bucket closes when its time is up or it is full, so that a burst keeps its order."""

    def __init__(self, seconds: float) -> None:
        self.closed: list[Bucket] = []
        self._seconds = seconds
        self._sessions = SessionCap()
        self._counts: dict[ScoreGroup, GroupCount] = {}
        self._start = self._due = 0.0
        self._seen = self._full_at = 0

    def add(
        self,
        time: float,
        group: ScoreGroup,
        session: tuple[str, ...] | int | None = None,
        once: bool = False,
        earlier_calls: int = 0,
    ) -> None:
        """Adds an exchange's scores. With `once`, only the session's first exchange is evidence."""
        count = self._count(time, group)
        count.pairs += earlier_calls
        if session is None:
            count.counted += 1
        elif weight := self._sessions.weight(session, time, once or count.failed):
            count.counted += weight
            if count.failed and isinstance(session, tuple):
                count.claims.append((session_id(session), weight))

    def add_to_session(self, time: float, group: ScoreGroup, session: int) -> None:
        """Adds judge scores, which count through their session's mean."""
        self._count(time, group).sessions.append(session)

    def _count(self, time: float, group: ScoreGroup) -> GroupCount:
        if time >= self._due or self._seen >= self._full_at:
            self.close(time)
            self._start, self._due = time, time + self._seconds
            self._full_at = self._seen + min(max(self._seen // 50, SMALLEST_BUCKET), LARGEST_BUCKET)
        self._seen += 1
        return _count_in(self._counts, group)

    def close_if_due(self, now: float) -> None:
        if now >= self._due:
            self.close(now)

    def close(self, now: float) -> None:
        if self._counts:
            end = max(self._start, min(now, self._due))
            self.closed.append(Bucket(self._start, end, cells_of(self._counts)))
            self._counts = {}
        self._due = 0.0


class PastBucketBuilder(BucketBuilder):
    """Takes exchanges in any order, and keeps a bucket for each period that the roll-ups tell apart."""

    def __init__(self) -> None:
        super().__init__(0)
        self._periods: dict[int, dict[ScoreGroup, GroupCount]] = {}

    def _count(self, time: float, group: ScoreGroup) -> GroupCount:
        return _count_in(self._periods.setdefault(period_of(time), {}), group)

    def close(self, now: float) -> None:
        periods, self._periods = sorted(self._periods.items()), {}
        self.closed += [Bucket(start, now, cells_of(counts), past=True) for start, counts in periods]
