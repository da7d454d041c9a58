"""Two runs, compared on the cases that they share."""

from collections import Counter
from collections.abc import Mapping
from statistics import fmean
from typing import Literal

from msgspec import Struct, field

from llmguard.config.evals import EvalSettings
from llmguard.errors import LlmguardError
from llmguard.evals.run import CaseResult, Kind, Metric, Run
from llmguard.evals.scoring_config import require_same_scoring
from llmguard.evals.weights import is_weighted, weight_notes, weighted
from llmguard.score import scale_width
from llmguard.stats import paired
from llmguard.stats.paired import Verdict

Fault = Literal["retrieval", "generation", "unknown"]
Pair = tuple[CaseResult, CaseResult]

MOST_CHANGES_SHOWN = 10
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


class CaseChange(Struct):
    id: str
    question: str
    metric: str  # the one that moved most, against its range
    base: float
    new: float
    fault: Fault | None  # None for a case that got better


class Comparison(Struct, kw_only=True):
    verdict: Verdict | Literal["unmeasured"]
    metrics: dict[str, MetricChange] = field(default_factory=dict)
    shared: int = 0
    # Promoted cases that passed in the baseline and now fail on every attempt.
    repeated_failures: list[str] = field(default_factory=list, name="relapsed")
    moved: list[CaseChange] = field(default_factory=list)
    faults: dict[Fault, int] = field(default_factory=dict)  # how many cases got worse, by what is at fault
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def compare(
    base: Run, new: Run, settings: EvalSettings, preferences: Mapping[str, int] | None = None
) -> Comparison:
    """`preferences` is the pairwise judge's view by id: 1 for the new answer, -1 for the old, or 0."""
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
    samples = {name: _sample(values, weights) for name in metrics if (values := _values(pairs, name))}
    if preferences:
        # Each run's share of the wins, a tie being half a win for both.
        shares = {case: (0.5 - side / 2, 0.5 + side / 2) for case, side in preferences.items()}
        samples["preference"] = _sample(shares, weights)
        metrics["preference"] = Metric("rate", len(preferences), 0.5, None, None)
    changes = _changes(samples, metrics, settings)
    verdicts = {change.verdict for change in changes.values()} - {None}
    if not verdicts:
        raise LlmguardError("the runs measure nothing in common: no check, criterion or retrieval metric")
    if len(pairs) < min(FEW_CASES, len(base.cases) / 4, len(new.cases) / 4):
        verdicts.add("inconclusive")  # a few shared cases say little about the rest
    repeated_failures = [
        b.id for a, b in pairs if b.promoted and b.always_fails and a.values.get("pass_rate") == 1
    ]
    moves = _moves(pairs, metrics)
    worse, better = [move for move in moves if move.fault], [move for move in moves if not move.fault]
    return Comparison(
        verdict="regression"
        if repeated_failures
        else next(verdict for verdict in PRECEDENCE if verdict in verdicts),
        metrics=changes,
        shared=len(pairs),
        repeated_failures=repeated_failures,
        moved=worse[:MOST_CHANGES_SHOWN] + better[: MOST_CHANGES_SHOWN // 2],
        faults=dict(Counter(move.fault for move in worse if move.fault).most_common()),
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


def _sample(values: Mapping[str, tuple[float, float]], weights: Mapping[str, float]) -> Sample:
    cases, case_weights = weighted((case, weights[case]) for case in values)
    base, new = zip(*map(values.__getitem__, cases), strict=True)
    return Sample(cases, list(base), list(new), case_weights)


def _changes(
    samples: dict[str, Sample], metrics: dict[str, Metric], settings: EvalSettings
) -> dict[str, MetricChange]:
    tests = {
        name: paired.paired_test(
            sample.differences, sample.weights, rate=metrics[name].kind in ("rate", "check")
        )
        for name, sample in samples.items()
    }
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
            kind=metric.kind, n=test.n, base=base, new=new, change=test.change, low=test.low, high=test.high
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
            if change.verdict == "inconclusive":
                change.detectable_drop = paired.detectable_drop(test, len(corrected), tolerance)
                change.cases_needed = paired.cases_to_settle(test, len(corrected), tolerance)
    return changes


def _moves(pairs: list[Pair], metrics: dict[str, Metric]) -> list[CaseChange]:
    """Every case that moved, the furthest first."""
    judged = {
        name: scale_width(metric.scale) for name, metric in metrics.items() if metric.kind == "criterion"
    }
    ranked = {name: 1 for name, metric in metrics.items() if metric.kind == "check" or name == "ndcg"}
    spans = judged | ranked
    moves = []
    for a, b in pairs:
        shifts = {
            n: (b.values[n] - a.values[n]) / s for n, s in spans.items() if n in a.values and n in b.values
        }
        if abs(total := sum(shifts.values())) < 10**-paired.DIGITS:
            continue
        name = (min if total < 0 else max)(shifts, key=shifts.__getitem__)
        fault = _fault(a, b) if total < 0 else None
        moves.append((abs(total), CaseChange(b.id, b.question, name, a.values[name], b.values[name], fault)))
    return [move for _, move in sorted(moves, key=lambda entry: -entry[0])]


def _fault(base: CaseResult, new: CaseResult) -> Fault:
    if "ndcg" in base.values and "ndcg" in new.values:
        lost = any(new.values[name] < base.values[name] for name in ("recall", "ndcg", "mrr"))
        return "retrieval" if lost else "generation"
    return "generation" if base.evidence == new.evidence else "unknown"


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
