"""One signal in one app: watched as a whole, and for each combination of model and prompt."""

from collections.abc import Sequence
from hashlib import blake2s

from msgspec import Struct, field
from msgspec.structs import replace

from llmguard.config.drift import DriftSettings
from llmguard.drift.baseline import HIGHEST_NULL, LEARNING_SCORES, LOWEST_NULL, Baseline
from llmguard.drift.cause import Part, find_cause
from llmguard.drift.cycle import Cycle
from llmguard.drift.recovery import ActiveAlarm, Recovery, Scores
from llmguard.drift.sessions import SessionMeans
from llmguard.drift.variants import (
    MAX_CHECKPOINTS,
    STORED_NAMES,
    WHOLE,
    Checkpoint,
    Variant,
    change_point,
    thinned,
)
from llmguard.periods import DAY, HOUR, WEEK
from llmguard.quality.buckets import Bucket, Cell
from llmguard.stats.sequential import Bets, discount_losses, total_loss
from llmguard.store.alarms import Alarm, Ending

VARIANTS_SHARE = 0.05  # of the false alarms
MAX_VARIANTS = 32
WEIGHT_MEMORY = 100  # scores for which the largest sampling weight is remembered, at least

Key = tuple[str, str, str, str]  # source, signal, version, app


class Monitor(Struct, tag="Stream", rename=STORED_NAMES):
    key: Key
    first_seen: float
    seen: float
    since: float  # when its baseline began
    aged: float  # when its baselines last forgot old scores
    whole: Baseline = field(default_factory=Baseline)
    variants: dict[str, Variant] = field(default_factory=dict)
    checkpoints: list[Checkpoint] = field(default_factory=list)
    active: ActiveAlarm | None = None
    scale: tuple[int, int] | None = None
    max_weight: float = 0.0
    earlier_max_weight: float = 0.0
    weighed: int = 0  # scores since `max_weight` was reset
    daily: float = 0.0  # the number of scores, with older ones fading over a day
    cycle: Cycle = field(default_factory=Cycle)
    discounted: float = 0.0  # all the loss that was left out as usual for the day of the week
    sessions: SessionMeans = field(default_factory=SessionMeans)
    from_past: float = 0.0  # the scores in its baseline that were imported or backfilled

    def step(
        self, bucket: Bucket, cells: Sequence[Cell], per_second: float, settings: DriftSettings
    ) -> Alarm | None:
        """Returns the alarm that these scores raise or end. `per_second` is the false-alarm rate allowed."""
        now = bucket.end
        variants = [self._variant(cell, bucket.start) for cell in cells]
        evidence = self._weigh(cells)
        levels = evidence[0] if len(cells) == 1 else [sum(level) for level in zip(*evidence, strict=True)]
        waited = self._advance_clock(now, sum(levels))
        self.cycle.step(sum(levels), total_loss(levels), now, self.whole, settings)
        discount = self.cycle.discount
        if self.active:
            return self._recover(self.active, now, variants, evidence)
        left_out = total_loss(levels) * (1 - discount)
        if left_out:
            levels, *evidence = (discount_losses(own, discount) for own in (levels, *evidence))
        if any(
            total_loss(own) > variant.baseline.bets.null * sum(own)
            for variant, own in zip(variants, evidence, strict=True)
        ):
            self._add_checkpoint(bucket.start)
        self.discounted += left_out

        several, lift = len(self.variants) > 1, self.cycle.lift
        fallen: list[Variant | None] = []
        if self.whole.step(levels, now, waited * per_second * (1 - VARIANTS_SHARE * several), lift, settings):
            fallen.append(None)
        per_variant = per_second * VARIANTS_SHARE / len(self.variants) * several
        for variant, own in zip(variants, evidence, strict=True):
            if variant.baseline.step(own, now, _waited(variant.seen, now) * per_variant, lift, settings):
                fallen.append(variant)
            variant.seen = max(variant.seen, now)
        for suspect in fallen:
            if alarm := self._confirm(suspect, now, settings):
                return alarm
        return None

    def learn(self, bucket: Bucket, cells: Sequence[Cell]) -> None:
        """Adds past scores to the baseline without testing them, unless live ones already make a baseline."""
        if self.active or self.whole.count - self.from_past >= LEARNING_SCORES:
            return
        self.seen, self.checkpoints = max(self.seen, bucket.end), []
        for cell, levels in zip(cells, self._weigh(cells), strict=True):
            # The past comes in any order, so it cannot say that one version replaced another.
            variant = self._variant(cell, bucket.start, inherit=False)
            self.from_past += sum(levels)
            self.whole.learn(levels, bucket.end)
            variant.baseline.learn(levels, bucket.end)

    @property
    def learning(self) -> bool:
        return self.whole.count < LEARNING_SCORES and not self.active

    def end(self, now: float, ending: Ending) -> Alarm | None:
        if self.active is None:
            return None
        alarm, self.active = self.active.alarm, None
        return replace(alarm, ended=now, ending=ending)

    def relearn(self) -> None:
        self.whole, self.checkpoints, self.active = Baseline(), [], None
        self.since, self.from_past = self.seen, 0.0
        self.cycle.relearn()
        for variant in self.variants.values():
            variant.baseline, variant.inherited = Baseline(), (0.0, 0.0)

    def _variant(self, cell: Cell, now: float, inherit: bool = True) -> Variant:
        model, prompt = cell.series[4:]
        name = f"{model}\n{prompt}"
        if variant := self.variants.get(name):
            return variant
        # A new variant is held to the baseline of the one that it most likely replaces.
        related = [
            old.baseline for old in self.variants.values() if old.model == model or old.prompt == prompt
        ]
        parent = max(related, key=lambda baseline: baseline.count, default=self.whole)
        parent = parent if parent.count >= LEARNING_SCORES else self.whole
        baseline = parent.copy_baseline() if inherit and parent.count >= LEARNING_SCORES else Baseline()
        number = max((old.id for old in self.variants.values()), default=WHOLE) + 1
        if len(self.variants) >= MAX_VARIANTS:
            del self.variants[min(self.variants, key=lambda name: self.variants[name].seen)]
        self.scale = cell.sums.scale
        variant = self.variants[name] = Variant(number, model, prompt, baseline, baseline.totals, now, now)
        return variant

    def _weigh(self, cells: Sequence[Cell]) -> list[list[float]]:
        """Each score counts as its share of the largest recent weight: unbiased, and at most one."""
        if self.weighed >= WEIGHT_MEMORY:
            self.earlier_max_weight, self.max_weight, self.weighed = self.max_weight, 0.0, 0
        for cell in cells:
            self.weighed += cell.sums.count
            if cell.max_weight > self.max_weight:
                self.max_weight = cell.max_weight
        unit = max(self.max_weight, self.earlier_max_weight)
        return [cell.levels if unit == 1 else [level / unit for level in cell.levels] for cell in cells]

    def _advance_clock(self, now: float, scores: float) -> float:
        waited = _waited(self.seen, now)
        if now > self.seen:
            self.daily *= DAY / (DAY + now - self.seen)
            # A baseline is anchored once it has seen every hour of the day.
            if now // HOUR != self.seen // HOUR and now - self.since >= DAY and not self.active:
                self._anchor_baselines(now)
            self.seen = now
        self.daily += scores
        return waited

    def _anchor_baselines(self, now: float) -> None:
        baselines = [self.whole, *(variant.baseline for variant in self.variants.values())]
        for baseline in baselines:
            baseline.anchor()
        if now - self.aged >= WEEK and all(sum(baseline.bets.wealth) < 0.1 for baseline in baselines):
            self.aged, self.checkpoints, self.from_past = now, [], 0.0
            for baseline in baselines:
                baseline.age()
            for variant in self.variants.values():
                variant.inherited = (0.0, 0.0)

    def _add_checkpoint(self, time: float) -> None:
        totals = {variant.id: variant.baseline.totals for variant in self.variants.values()}
        totals[WHOLE] = self.whole.totals
        self.checkpoints.append(Checkpoint(time, totals, self.discounted))
        if len(self.checkpoints) > MAX_CHECKPOINTS:
            self.checkpoints = thinned(self.checkpoints, self.whole.count)

    def _confirm(self, variant: Variant | None, now: float, settings: DriftSettings) -> Alarm | None:
        """The test has fired. Finds when the change began, and raises an alarm if it is large enough."""
        baseline = variant.baseline if variant else self.whole
        checkpoint = change_point(self.checkpoints, variant, baseline)
        if checkpoint is None:
            baseline.bets = Bets()
            return None
        start = checkpoint.of(variant)
        before, count = baseline.mean_at(start), baseline.count - start[0]
        after = (baseline.loss - start[1]) / count
        excused = baseline.excused(self.cycle.lift, settings)
        if after - excused - before < baseline.smallest_rise(before + excused, settings):
            baseline.tolerated, baseline.bets = min(after - excused, HIGHEST_NULL), Bets()
            return None
        return self._raise(checkpoint, now, before, after, count, settings)

    def _raise(
        self,
        checkpoint: Checkpoint,
        now: float,
        before: float,
        after: float,
        count: float,
        settings: DriftSettings,
    ) -> Alarm:
        whole, spread, variants = self.whole, self.whole.spread, self.variants.values()
        usual = whole.mean_at(checkpoint.of(None))
        parts = [variant.since(checkpoint.of(variant), usual) for variant in variants]
        lifetimes = [variant.since(variant.inherited, usual) for variant in variants if variant.inherited[0]]
        cause, from_start = find_cause(parts, lifetimes, max(usual, LOWEST_NULL), spread)
        since = checkpoint.time
        if from_start:
            since = min(variant.first_seen for variant in variants if _named(variant, cause))
            earlier = [other for other in self.checkpoints if other.time <= since]
            parts, checkpoint = lifetimes, earlier[-1] if earlier else self.checkpoints[0]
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
        start = checkpoint.of(None)
        active = self.active = ActiveAlarm(alarm, suspects, others, scores / (whole.count - start[0]))
        if discounted := self.discounted - checkpoint.discounted:
            active.discounted = discounted * count * after / (whole.loss - start[1])
            active.update_figures()
        whole.rewind(start)
        for variant in variants:
            variant.baseline.rewind(checkpoint.of(variant))
        self.checkpoints = []
        return active.alarm

    def _recover(
        self,
        active: ActiveAlarm,
        now: float,
        variants: Sequence[Variant],
        evidence: Sequence[Sequence[float]],
    ) -> Alarm | None:
        slices = {True: [0.0, 0.0], False: [0.0, 0.0]}
        for variant, levels in zip(variants, evidence, strict=True):
            variant.seen = max(variant.seen, now)
            totals = slices[_named(variant, active.alarm.cause)]
            totals[0] += sum(levels)
            totals[1] += total_loss(levels)
        discount = self.cycle.discount
        suspects, others = (Scores(n, loss * discount, loss * (1 - discount)) for n, loss in slices.values())
        return self.end(now, "recovered") if active.step(suspects, others, self.cycle.lift, now) else None


def new_id(key: Key, time: float) -> str:
    """An alarm's id. It is the same for the same history, so that backtests can be compared."""
    return blake2s(repr((key, time)).encode(), digest_size=4).hexdigest()


def _waited(last: float, now: float) -> float:
    """The time for which a step earns a share of the false alarms. It is capped for long silences."""
    waited = now - last
    return 0.01 if waited < 0.01 else HOUR if waited > HOUR else waited


def _named(variant: Variant | Part, cause: dict[str, str]) -> bool:
    return all(getattr(variant, kind) == name for kind, name in cause.items())
