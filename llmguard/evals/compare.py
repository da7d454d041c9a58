"""Two runs, compared on the cases that they share."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import fsum
from statistics import fmean
from typing import Literal

from msgspec import Struct, field

from llmguard.config.evals import EvalSettings
from llmguard.errors import LlmguardError
from llmguard.evals.changes import CaseChange, Fault, Pair, find_changes
from llmguard.evals.measures import representative
from llmguard.evals.run import GateResult, Kind, Metric, RecordedRun, Run
from llmguard.evals.scoring_config import require_same_scoring
from llmguard.evals.weights import by_conversation, is_weighted, weight_notes, weighted
from llmguard.judge.reliability import CriterionResult
from llmguard.score import scale_width
from llmguard.stats import paired
from llmguard.stats.paired import Paired, Verdict

# Takes differences, their weights and the width of their scale.
SequentialTest = Callable[[Sequence[float], Sequence[float], float], Paired]

FEW_CASES = 10
NOISY = ("criterion", "rate", "check")
# The first of these that any metric has is the verdict on the whole.
PRECEDENCE: tuple[Verdict, ...] = ("regression", "inconclusive", "improvement", "pass")


class Sample(Struct):
    """One metric on the cases that count toward it."""

    cases: list[str]
    base: list[float]
    new: list[float]
    weights: list[float]
    conversations: list[str]

    @property
    def differences(self) -> list[float]:
        return [new - base for base, new in zip(self.base, self.new, strict=True)]

    @property
    def directions(self) -> frozenset[tuple[str, bool]]:
        """Each case that changed, and whether it rose."""
        return frozenset((case, d > 0) for case, d in zip(self.cases, self.differences, strict=True) if d)


class MetricChange(Struct, kw_only=True, omit_defaults=True):
    kind: Kind
    n: int
    base: float
    new: float
    change: float
    low: float  # the change's 95% interval
    high: float
    verdict: Verdict | None = None  # latency and cost are shown and decide nothing
    tolerance: float | None = None
    test: str | None = None
    p: float | None = None
    p_corrected: float | None = None
    detectable_drop: float | None = None
    cases_needed: int | None = None


class Comparison(Struct, kw_only=True):
    verdict: Verdict | Literal["unmeasured"]
    metrics: dict[str, MetricChange] = field(default_factory=dict)
    shared: int = 0
    # Promoted cases that passed in the baseline and now fail on every attempt.
    repeated_failures: list[str] = field(default_factory=list, name="relapsed")
    moved: list[CaseChange] = field(default_factory=list)  # every case that changed
    still_failing: list[CaseChange] = field(default_factory=list)  # and unchanged
    failed_gates: list[GateResult] = field(default_factory=list)  # the new run's own
    unreliable: dict[str, CriterionResult] = field(default_factory=dict)  # criteria, by planted faults
    faults: dict[Fault, int] = field(default_factory=dict)  # how many cases got worse, by what is at fault
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def cases(self) -> list[CaseChange]:
        return self.moved + self.still_failing

    def add_details(self, base: RecordedRun, new: RecordedRun) -> None:
        self.notes += base.notes + new.notes
        for change in self.cases:
            if (before := base.attempts(change.id)) and (after := new.attempts(change.id)):
                change.show(representative(before).exchange, representative(after).exchange)


def compare(
    base: Run,
    new: Run,
    settings: EvalSettings,
    preferences: Mapping[str, int] | None = None,
    sequential: SequentialTest | None = None,
) -> Comparison:
    """`preferences` is the pairwise judge's view by id: 1 for the new answer, -1 for the old, or 0.

    Runs that are compared again and again as they grow need a `sequential` test.
    """
    problems = [f"The baseline is incomplete. {problem}" for problem in base.problems]
    problems += [f"The new run is incomplete. {problem}" for problem in new.problems]
    if problems:
        return Comparison(verdict="unmeasured", problems=problems)
    require_same_scoring(base.scoring, new.scoring)
    pairs = _shared_cases(base, new)
    metrics = dict(new.metrics)
    # One run may lack the weights: its answers came from a file without them, or an older release wrote it.
    sampled = base.cases if is_weighted(base.cases) and not is_weighted(new.cases) else new.cases
    weights = {case.id: case.weight for case in sampled}
    conversations = {b.id: b.conversation or a.conversation for a, b in pairs}
    samples = {
        name: _sample(values, weights, conversations) for name in metrics if (values := _values(pairs, name))
    }
    if preferences:
        # Each run's share of the wins, a tie being half a win for both.
        shares = {case: (0.5 - side / 2, 0.5 + side / 2) for case, side in preferences.items()}
        samples["preference"] = _sample(shares, weights, conversations)
        metrics["preference"] = Metric("rate", len(preferences), 0.5, None, None)
    changes = _changes(samples, metrics, settings, sequential)
    verdicts = {change.verdict for change in changes.values()} - {None}
    if not verdicts:
        raise LlmguardError("the runs measure nothing in common: no check, criterion or retrieval metric")
    if len(pairs) < min(FEW_CASES, len(base.cases) / 4, len(new.cases) / 4):
        verdicts.add("inconclusive")  # a few shared cases say little about the rest
    # A judge that cannot see faults finds no change, whatever happened.
    blind = (new.unreliable_criteria or base.unreliable_criteria).items()
    if unreliable := {
        name: found for name, found in blind if name in changes and changes[name].verdict == "pass"
    }:
        verdicts.add("inconclusive")
    repeated_failures = [
        b.id for a, b in pairs if b.promoted and b.always_fails and a.values.get("pass_rate") == 1
    ]
    moved, still_failing = find_changes(pairs, metrics)
    return Comparison(
        verdict="regression"
        if repeated_failures
        else next(verdict for verdict in PRECEDENCE if verdict in verdicts),
        metrics=changes,
        shared=len(pairs),
        repeated_failures=repeated_failures,
        moved=moved,
        still_failing=still_failing,
        unreliable=unreliable,
        failed_gates=[gate for gate in new.gates if not gate.passed],
        faults=dict(Counter(change.fault for change in moved if change.fault).most_common()),
        notes=weight_notes(sampled) + _notes(base, new, pairs, changes),
    )


def _shared_cases(base: Run, new: Run) -> list[Pair]:
    earlier = {case.id: case for case in base.cases}
    if pairs := [(earlier[case.id], case) for case in new.cases if case.id in earlier]:
        return pairs
    raise LlmguardError("the runs share no case: cases are paired by `id`, and no id is in both")


def _values(pairs: list[Pair], name: str) -> dict[str, tuple[float, float]]:
    """A metric before and after, by case."""
    return {b.id: (a.values[name], b.values[name]) for a, b in pairs if name in a.values and name in b.values}


def _sample(
    values: Mapping[str, tuple[float, float]], weights: Mapping[str, float], conversations: Mapping[str, str]
) -> Sample:
    cases, case_weights = weighted((case, weights[case]) for case in values)
    base, new = zip(*map(values.__getitem__, cases), strict=True)
    return Sample(cases, list(base), list(new), case_weights, [conversations[case] for case in cases])


def _test(sample: Sample, metric: Metric, sequential: SequentialTest | None) -> Paired:
    differences, weights = by_conversation(sample.differences, sample.weights, sample.conversations)
    if sequential and metric.kind in NOISY:
        return sequential(differences, weights, scale_width(metric.scale))
    return paired.paired_test(differences, weights, rate=metric.kind in ("rate", "check"))


def _changes(
    samples: dict[str, Sample],
    metrics: dict[str, Metric],
    settings: EvalSettings,
    sequential: SequentialTest | None,
) -> dict[str, MetricChange]:
    tests = {name: _test(sample, metrics[name], sequential) for name, sample in samples.items()}
    traffic = max((fsum(sample.weights) for sample in samples.values()), default=0)
    # Holm's correction counts independent tests. A metric on which no case changed is not one, and
    # metrics that changed on the same cases, such as a check and the pass rate, are a single one.
    patterns = {
        name: (round(test.p, 12), samples[name].directions)
        for name, test in tests.items()
        if metrics[name].kind in NOISY and test.test != "none"
    }
    corrected = paired.holm({pattern: tests[name].p for name, pattern in patterns.items()})
    changes = {}
    for name, test in tests.items():
        metric, sample = metrics[name], samples[name]
        base, new = fmean(sample.base, sample.weights), fmean(sample.new, sample.weights)
        changes[name] = change = MetricChange(
            kind=metric.kind,
            n=len(sample.cases),
            base=base,
            new=new,
            change=test.change,
            low=test.low,
            high=test.high,
        )
        tolerance = (
            settings.tolerance * scale_width(metric.scale) / 4 if metric.scale else settings.rate_tolerance
        )
        if metric.kind == "retrieval":
            change.tolerance, change.verdict = tolerance, paired.beyond(test.change, tolerance)
        elif metric.kind in NOISY:
            change.tolerance, change.test = tolerance, test.test
            change.p, change.p_corrected = test.p, corrected[patterns[name]] if name in patterns else 1.0
            change.verdict = paired.decide(test, change.p_corrected, tolerance)
            if change.verdict != "inconclusive":
                continue
            if not sequential:
                change.detectable_drop = paired.detectable_drop(test, len(corrected), tolerance)
                needed = paired.cases_to_settle(test, len(corrected), tolerance)
                change.cases_needed = needed and round(needed * change.n / test.n)
            elif -test.low * fsum(sample.weights) / traffic <= tolerance:
                # A check that few requests meet would never settle, so its drop counts by their share.
                change.verdict = "pass"
    return changes


def _notes(base: Run, new: Run, pairs: list[Pair], changes: dict[str, MetricChange]) -> list[str]:
    notes = []
    gone, added = len(base.cases) - len(pairs), len(new.cases) - len(pairs)
    if gone or added:
        notes.append(f"Cases left out: {gone} only in the baseline, {added} only in the new run.")
    if edited := sum(a.question != b.question for a, b in pairs):
        notes.append(f"{edited} of {len(pairs)} cases have the same id but another question in the two runs.")
    elif not (gone or added) and base.dataset.version != new.dataset.version:
        notes.append("The data set's content changed between the runs.")
    gated = ("criterion", "retrieval", "rate")
    if lost := [
        name for name, metric in base.metrics.items() if metric.kind in gated and name not in changes
    ]:
        notes.append(f"Measured only in the baseline, and so not compared: {', '.join(lost)}.")
    return notes
