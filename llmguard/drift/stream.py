"""One signal in one app: watched as a whole, and for each pair of model and prompt."""

from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from llmguard.config.drift import DriftSettings
from llmguard.drift.cause import Part, find_cause
from llmguard.drift.cycle import Cycle
from llmguard.drift.recovery import ActiveAlarm, Recovery
from llmguard.drift.track import HIGHEST_NULL, LEARNING_SCORES, LOWEST_NULL, Totals, Track
from llmguard.periods import DAY, HOUR
from llmguard.quality.buckets import Bucket, Cell
from llmguard.stats.sequential import Bets, divergence, total_loss
from llmguard.store.alarms import Alarm, Ending, new_id

WHOLE = 0  # in a mark, beside the pairs' ids
PAIRS_SHARE = 0.05  # of the false alarms
MAX_PAIRS = 32
MAX_MARKS = 64
WEIGHT_MEMORY = 100  # scores for which the largest sampling weight is remembered, at least

Key = tuple[str, str, str, str]  # source, signal, version, app


class Pair(Struct, gc=False):
    id: int
    model: str
    prompt: str
    track: Track
    inherited: Totals  # the baseline that it was born with
    born: float
    seen: float


class Mark(Struct, gc=False, array_like=True):
    """A moment at which a change may have begun, and every track's totals just before it."""

    time: float
    totals: dict[int, Totals]


class Stream(Struct, tag=True):
    key: Key
    born: float
    seen: float
    since: float  # when its baseline began
    aged: float
    whole: Track = field(default_factory=Track)
    pairs: dict[str, Pair] = field(default_factory=dict)
    marks: list[Mark] = field(default_factory=list)
    trouble: ActiveAlarm | None = None
    scale: tuple[int, int] | None = None
    heaviest: float = 0.0
    heaviest_before: float = 0.0
    weighed: int = 0
    daily: float = 0.0  # scores, fading over a day
    cycle: Cycle = field(default_factory=Cycle)

    def step(
        self, bucket: Bucket, cells: Sequence[Cell], per_second: float, settings: DriftSettings
    ) -> Alarm | None:
        """Returns the alarm that these scores raise or end. `per_second` is this stream's false alarms."""
        now = bucket.end
        pairs = [self._pair(cell, bucket.start) for cell in cells]
        evidence = self._weigh(cells)
        levels = evidence[0] if len(cells) == 1 else [sum(level) for level in zip(*evidence, strict=True)]
        waited = self._tick(now, sum(levels))
        self.cycle.step(sum(levels), total_loss(levels), now, self.whole, settings)
        if self.trouble:
            return self._recover(self.trouble, now, pairs, evidence)
        if any(
            total_loss(own) > pair.track.bets.null * sum(own)
            for pair, own in zip(pairs, evidence, strict=True)
        ):
            self._mark(bucket.start)

        several, lift = len(self.pairs) > 1, self.cycle.lift
        fallen: list[Pair | None] = []
        if self.whole.step(levels, now, waited * per_second * (1 - PAIRS_SHARE * several), lift, settings):
            fallen.append(None)
        per_pair = per_second * PAIRS_SHARE / len(self.pairs) * several
        for pair, own in zip(pairs, evidence, strict=True):
            if pair.track.step(own, now, _waited(pair.seen, now) * per_pair, lift, settings):
                fallen.append(pair)
            pair.seen = max(pair.seen, now)
        for suspect in fallen:
            if alarm := self._confirm(suspect, now, settings):
                return alarm
        return None

    @property
    def learning(self) -> bool:
        return self.whole.count < LEARNING_SCORES and not self.trouble

    def end(self, now: float, ending: Ending) -> Alarm | None:
        if self.trouble is None:
            return None
        alarm, self.trouble = self.trouble.alarm, None
        return replace(alarm, ended=now, ending=ending)

    def relearn(self) -> None:
        self.whole, self.marks, self.trouble = Track(), [], None
        self.since = self.seen
        self.cycle.relearn()
        for pair in self.pairs.values():
            pair.track, pair.inherited = Track(), (0.0, 0.0)

    def _pair(self, cell: Cell, now: float) -> Pair:
        model, prompt = cell.series[4:]
        name = f"{model}\n{prompt}"
        if pair := self.pairs.get(name):
            return pair
        # A newcomer is held to the standard of what it most likely replaces.
        kin = [old.track for old in self.pairs.values() if old.model == model or old.prompt == prompt]
        parent = max(kin, key=lambda track: track.count, default=self.whole)
        parent = parent if parent.count >= LEARNING_SCORES else self.whole
        track = parent.heir() if parent.count >= LEARNING_SCORES else Track()
        number = max((old.id for old in self.pairs.values()), default=WHOLE) + 1
        if len(self.pairs) >= MAX_PAIRS:
            del self.pairs[min(self.pairs, key=lambda name: self.pairs[name].seen)]
        self.scale = cell.sums.scale
        pair = self.pairs[name] = Pair(number, model, prompt, track, track.totals, now, now)
        return pair

    def _weigh(self, cells: Sequence[Cell]) -> list[list[float]]:
        """Each score counts as its share of the heaviest recent weight: unbiased, and never more than one."""
        if self.weighed >= WEIGHT_MEMORY:
            self.heaviest_before, self.heaviest, self.weighed = self.heaviest, 0.0, 0
        for cell in cells:
            self.weighed += cell.sums.count
            if cell.heaviest > self.heaviest:
                self.heaviest = cell.heaviest
        unit = max(self.heaviest, self.heaviest_before)
        return [cell.levels if unit == 1 else [level / unit for level in cell.levels] for cell in cells]

    def _tick(self, now: float, scores: float) -> float:
        waited = _waited(self.seen, now)
        if now > self.seen:
            self.daily *= DAY / (DAY + now - self.seen)
            # A baseline is anchored once it has seen every hour of the day.
            if now // HOUR != self.seen // HOUR and now - self.since >= DAY and not self.trouble:
                self._upkeep(now)
            self.seen = now
        self.daily += scores
        return waited

    def _upkeep(self, now: float) -> None:
        tracks = [self.whole, *(pair.track for pair in self.pairs.values())]
        for track in tracks:
            track.anchor()
        if now - self.aged >= 7 * DAY and all(sum(track.bets.wealth) < 0.1 for track in tracks):
            self.aged, self.marks = now, []
            for track in tracks:
                track.age()
            for pair in self.pairs.values():
                pair.inherited = (0.0, 0.0)

    def _mark(self, time: float) -> None:
        totals = {pair.id: pair.track.totals for pair in self.pairs.values()}
        totals[WHOLE] = self.whole.totals
        self.marks.append(Mark(time, totals))
        if len(self.marks) > MAX_MARKS:
            # Marks thin out with age, so that `since` is about as exact for an old change as for a new one.
            kept, gap_from = [], 0.0
            for mark in reversed(self.marks):
                age = self.whole.count - mark.totals[WHOLE][0]
                if age >= gap_from:
                    kept.append(mark)
                    gap_from = age * 1.15
            self.marks = kept[: MAX_MARKS * 3 // 4][::-1]

    def _confirm(self, pair: Pair | None, now: float, settings: DriftSettings) -> Alarm | None:
        """The bets have won. Finds when the change began, and raises an alarm if it is large enough."""
        track = pair.track if pair else self.whole

        def start(mark: Mark) -> Totals:
            return mark.totals.get(pair.id, pair.inherited) if pair else mark.totals[WHOLE]

        def evidence(mark: Mark) -> float:
            count, loss = track.count - start(mark)[0], track.loss - start(mark)[1]
            risen = start(mark)[0] >= LEARNING_SCORES / 2 and count > 0 and loss > track.bets.null * count
            return count * divergence(loss / count, track.bets.null) if risen else 0.0

        mark = max(reversed(self.marks), key=evidence, default=None)
        if mark is None or not evidence(mark):
            track.bets = Bets()
            return None
        before = track.baseline_at(start(mark))
        count = track.count - start(mark)[0]
        after = (track.loss - start(mark)[1]) / count
        excused = track.excused(self.cycle.lift, settings)
        if after - excused - before < track.smallest_rise(before + excused, settings):
            track.tolerated, track.bets = min(after - excused, HIGHEST_NULL), Bets()
            return None
        return self._raise(mark, now, before, after, count, settings)

    def _raise(
        self, mark: Mark, now: float, before: float, after: float, count: float, settings: DriftSettings
    ) -> Alarm:
        whole, spread = self.whole, self.whole.spread
        usual = whole.baseline_at(mark.totals[WHOLE])
        pairs = self.pairs.values()
        parts = [_part(pair, mark.totals.get(pair.id, pair.inherited), usual) for pair in pairs]
        lives = [_part(pair, pair.inherited, usual) for pair in pairs if pair.inherited[0]]
        cause, from_birth = find_cause(parts, lives, max(usual, LOWEST_NULL), spread)
        since = mark.time
        if from_birth:
            since, parts = min(pair.born for pair in pairs if _named(pair, cause)), lives
            mark = next((earlier for earlier in reversed(self.marks) if earlier.time <= since), self.marks[0])
        named = [part for part in parts if _named(part, cause)]
        scores = sum(part.scores for part in named)
        if cause and scores:
            count, after = scores, sum(part.loss for part in named) / scores
            own = sum(part.baseline * part.scores for part in named) / scores
            before = own if after - own >= whole.smallest_rise(own, settings) and own > LOWEST_NULL else usual
        source, signal, version, app = self.key
        alarm = Alarm(
            id=new_id(self.key, now),
            kind="quality",
            source=source,
            signal=signal,
            version=version,
            app=app,
            time=now,
            since=min(since, now),
            before=1 - before,
            after=1 - after,
            count=round(count),
            graded=whole.graded,
            scale=self.scale,
            cause=cause,
        )
        suspects, others = (
            Recovery(level, whole.smallest_rise(level, settings), spread, count, count * after)
            for level in (before, usual)
        )
        self.trouble = ActiveAlarm(alarm, suspects, others, scores / (whole.count - mark.totals[WHOLE][0]))
        whole.rewind(mark.totals[WHOLE])
        for pair in self.pairs.values():
            pair.track.rewind(mark.totals.get(pair.id, pair.inherited))
        self.marks = []
        return alarm

    def _recover(
        self, trouble: ActiveAlarm, now: float, pairs: Sequence[Pair], evidence: Sequence[Sequence[float]]
    ) -> Alarm | None:
        suspects, others = [0.0, 0.0], [0.0, 0.0]
        for pair, levels in zip(pairs, evidence, strict=True):
            pair.seen = max(pair.seen, now)
            totals = suspects if _named(pair, trouble.alarm.cause) else others
            totals[0] += sum(levels)
            totals[1] += total_loss(levels)
        return self.end(now, "recovered") if trouble.step(suspects, others, self.cycle.lift) else None


def _waited(last: float, now: float) -> float:
    """The time whose false alarms a step may spend. A long silence does not make the next score an alarm."""
    waited = now - last
    return 0.01 if waited < 0.01 else HOUR if waited > HOUR else waited


def _named(pair: Pair | Part, cause: dict[str, str]) -> bool:
    return all(getattr(pair, kind) == name for kind, name in cause.items())


def _part(pair: Pair, start: Totals, usual: float) -> Part:
    track, (count, loss) = pair.track, start
    baseline = track.baseline_at(start) if count >= LEARNING_SCORES else usual
    return Part(pair.model, pair.prompt, track.count - count, track.loss - loss, max(baseline, LOWEST_NULL))
