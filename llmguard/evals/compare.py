"""Two runs, compared on the cases that they share."""

from collections import Counter
from collections.abc import Mapping
from statistics import fmean
from typing import Literal

from msgspec import Struct, field

from llmguard.config.evals import EvalSettings
from llmguard.errors import LlmguardError
from llmguard.evals.run import CaseResult, Kind, Metric, Run
from llmguard.evals.yardstick import require_same_yardstick
from llmguard.stats import paired
from llmguard.stats.paired import Verdict

Fault = Literal["retrieval", "generation", "unknown"]
Pair = tuple[CaseResult, CaseResult]
Sample = dict[str, tuple[float, float]]  # a metric before and after, by case

MOVERS = 10
FEW_CASES = 10
NOISY = ("criterion", "rate", "check")
# The first of these that any metric has is the verdict on the whole.
PRECEDENCE: tuple[Verdict, ...] = ("regression", "inconclusive", "improvement", "pass")


class Change(Struct, kw_only=True, omit_defaults=True):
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


class Move(Struct):
    id: str
    question: str
    metric: str  # the one that moved most, against its range
    base: float
    new: float
    fault: Fault | None  # None for a case that got better


class Comparison(Struct, kw_only=True):
    verdict: Verdict | Literal["unmeasured"]
    metrics: dict[str, Change] = field(default_factory=dict)
    shared: int = 0
    relapsed: list[str] = field(default_factory=list)  # promoted cases that passed and now fail every time
    moved: list[Move] = field(default_factory=list)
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
    require_same_yardstick(base.yardstick, new.yardstick)
    pairs = _shared_cases(base, new)
    metrics = dict(new.metrics)
    samples = {name: sample for name in metrics if (sample := _sample(pairs, name))}
    if preferences:
        # Each run's share of the wins, a tie being half a win for both.
        samples["preference"] = {case: (0.5 - side / 2, 0.5 + side / 2) for case, side in preferences.items()}
        metrics["preference"] = Metric("rate", len(preferences), 0.5, None, None)
    changes = _changes(samples, metrics, settings)
    verdicts = {change.verdict for change in changes.values()} - {None}
    if not verdicts:
        raise LlmguardError("the runs measure nothing in common: no check, criterion or retrieval metric")
    if len(pairs) < min(FEW_CASES, len(base.cases) / 4, len(new.cases) / 4):
        verdicts.add("inconclusive")  # a handful that happen to match cannot vouch for the rest
    relapsed = [b.id for a, b in pairs if b.promoted and b.always_fails and a.values.get("pass_rate") == 1]
    moves = _moves(pairs, metrics)
    worse, better = [move for move in moves if move.fault], [move for move in moves if not move.fault]
    return Comparison(
        verdict="regression" if relapsed else next(verdict for verdict in PRECEDENCE if verdict in verdicts),
        metrics=changes,
        shared=len(pairs),
        relapsed=relapsed,
        moved=worse[:MOVERS] + better[: MOVERS // 2],
        faults=dict(Counter(move.fault for move in worse if move.fault).most_common()),
        notes=_notes(base, new, pairs, changes),
    )


def _shared_cases(base: Run, new: Run) -> list[Pair]:
    earlier = {case.id: case for case in base.cases}
    if pairs := [(earlier[case.id], case) for case in new.cases if case.id in earlier]:
        return pairs
    raise LlmguardError("the runs share no case: cases are paired by `id`, and no id is in both")


def _sample(pairs: list[Pair], name: str) -> Sample:
    return {b.id: (a.values[name], b.values[name]) for a, b in pairs if name in a.values and name in b.values}


def _changes(
    samples: dict[str, Sample], metrics: dict[str, Metric], settings: EvalSettings
) -> dict[str, Change]:
    tests = {
        name: paired.paired_test(
            [b - a for a, b in sample.values()], rate=metrics[name].kind in ("rate", "check")
        )
        for name, sample in samples.items()
    }
    # The correction counts chances of a false alarm. A metric on which no case moved has none,
    # and metrics that moved in step, such as a check and the pass rate, have one between them.
    patterns = {
        name: (
            round(test.p, 12),
            frozenset((case, b > a) for case, (a, b) in samples[name].items() if a != b),
        )
        for name, test in tests.items()
        if metrics[name].kind in NOISY and test.test != "none"
    }
    corrected = paired.holm({pattern: tests[name].p for name, pattern in patterns.items()})
    changes = {}
    for name, test in tests.items():
        metric = metrics[name]
        base, new = map(fmean, zip(*samples[name].values(), strict=True))
        changes[name] = change = Change(
            kind=metric.kind, n=test.n, base=base, new=new, change=test.change, low=test.low, high=test.high
        )
        tolerance = settings.tolerance * _span(metric) / 4 if metric.scale else settings.rate_tolerance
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


def _span(metric: Metric) -> int:
    return metric.scale[1] - metric.scale[0] if metric.scale else 1


def _moves(pairs: list[Pair], metrics: dict[str, Metric]) -> list[Move]:
    """Every case that moved, the furthest first."""
    judged = {name: _span(metric) for name, metric in metrics.items() if metric.kind == "criterion"}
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
        moves.append((abs(total), Move(b.id, b.question, name, a.values[name], b.values[name], fault)))
    return [move for _, move in sorted(moves, key=lambda entry: -entry[0])]


def _fault(base: CaseResult, new: CaseResult) -> Fault:
    if "ndcg" in base.values and "ndcg" in new.values:
        lost = any(new.values[name] < base.values[name] for name in ("recall", "ndcg", "mrr"))
        return "retrieval" if lost else "generation"
    return "generation" if base.evidence == new.evidence else "unknown"


def _notes(base: Run, new: Run, pairs: list[Pair], changes: dict[str, Change]) -> list[str]:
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
