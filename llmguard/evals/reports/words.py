"""Numbers and verdicts in words."""

from collections import Counter
from math import inf

from llmguard import display
from llmguard.evals.changes import STATUSES, Status
from llmguard.evals.compare import Comparison, MetricChange
from llmguard.evals.outcome import Outcome
from llmguard.evals.reports import replay_words
from llmguard.evals.run import GateResult, Kind, Run, Summary

TONES = {
    **dict.fromkeys(("pass", "improvement"), "good"),
    **dict.fromkeys(("inconclusive", "unmeasured"), "warn"),
    **dict.fromkeys(("fail", "regression"), "bad"),
}
STATUS_TONES: dict[Status, str] = {
    "newly_failing": "bad",
    "worse": "bad",
    "fixed": "good",
    "better": "good",
    "still_failing": "warn",
}


def headline(outcome: Outcome) -> tuple[str, str]:
    """The verdict and its tone. `compare` judges only the change, but must not look like an all-clear."""
    if outcome.run.verdict == "fail" and not outcome.gated and TONES[outcome.verdict] != "bad":
        return f"{outcome.verdict}, but the new run failed its own gate", "warn"
    return outcome.verdict, TONES[outcome.verdict]


def status_name(status: Status) -> str:
    return status.replace("_", " ")


def status_counts(comparison: Comparison) -> dict[Status, int]:
    counts = Counter(change.status for change in comparison.cases)
    return {status: counts[status] for status in STATUSES if counts[status]}


def value(number: float | None, kind: Kind) -> str:
    if number is None:
        return display.UNKNOWN
    if kind == "seconds":
        return display.latency(number)
    if kind == "dollars":
        return display.dollars(number)
    if kind in ("rate", "check"):
        return display.percent(number, 1)
    return display.number(number, 2 if kind == "criterion" else 3)


def size(number: float, kind: Kind) -> str:
    """A difference, which for a rate is in percentage points."""
    return f"{abs(number) * 100:.1f} pts" if kind in ("rate", "check") else value(abs(number), kind)


def signed(number: float, kind: Kind) -> str:
    shown = size(number, kind)
    return shown if shown == size(0, kind) else ("+" if number > 0 else "-") + shown


def span(low: float | None, high: float | None, kind: Kind) -> str:
    if high is None:
        return display.UNKNOWN if low is None else f"{value(low, kind)} or more"
    return f"{value(low, kind)} to {value(high, kind)}"


def interval(change: MetricChange) -> str:
    return f"{signed(change.low, change.kind).removesuffix(' pts')} to {signed(change.high, change.kind)}"


def cases(number: int) -> str:
    return display.count(number, "case")


def gate_sentence(gate: GateResult, run: Run) -> str:
    if gate.value is None:
        return f"{gate.metric} has a {gate.bound} but was not measured."
    kind = run.metrics[gate.metric].kind
    name = f"{gate.metric} p95" if gate.bound == "ceiling" else gate.metric
    side = "within" if gate.passed else "under" if gate.bound == "floor" else "over"
    return f"{name} is {value(gate.value, kind)}, {side} its {gate.bound} of {value(gate.limit, kind)}."


def change_sentence(name: str, change: MetricChange, is_sequential: bool = False) -> str:
    kind, tolerance = change.kind, size(change.tolerance or 0, change.kind)
    moved = f"{name} went from {value(change.base, kind)} to {value(change.new, kind)}"
    if change.verdict != "inconclusive":
        evidence = "" if change.p_corrected is None else f" (corrected p = {change.p_corrected:.2g})"
        return f"{moved}, beyond the tolerance of {tolerance}{evidence}."
    undecided = f"{moved}; a drop beyond {tolerance} is neither shown nor ruled out."
    if is_sequential:
        return f"{undecided} A higher --max-cases may settle it."
    seen = "no drop" if change.detectable_drop is None else f"a drop of {size(change.detectable_drop, kind)}"
    settle = f"about {cases(change.cases_needed)}" if change.cases_needed else "only another tolerance"
    return f"{undecided} With {cases(change.n)}, {seen} could be seen; {settle} would settle it."


def repeated_failure_sentence(case: str) -> str:
    return f"The promoted case {case} passed in the baseline and now fails, on every repeat too."


def reasons(outcome: Outcome) -> list[str]:
    """Why the verdict is what it is, the most important first."""
    run, comparison = outcome.run, outcome.comparison
    if outcome.verdict == "unmeasured":
        return outcome.problems + (replay_words.findings(outcome.replay) if outcome.replay else [])
    whose = "" if outcome.gated else "The new run failed its own gate: "
    found = [whose + gate_sentence(gate, run) for gate in run.gates if not gate.passed]
    unreliable = comparison.unreliable if comparison else run.unreliable_criteria
    found += [f"{name} is unreliable: {result.summary}." for name, result in unreliable.items()]
    found += ["A pass on such a criterion shows nothing. Try a stronger judge."] if unreliable else []
    if not comparison:
        return found or [gate_sentence(gate, run) for gate in run.gates] or ["No gate applies to this run."]
    found += map(repeated_failure_sentence, comparison.repeated_failures[:10])
    if len(comparison.repeated_failures) > 10:
        found.append(f"So do {len(comparison.repeated_failures) - 10:,} more.")
    deciding = {name: c for name, c in comparison.metrics.items() if c.verdict == comparison.verdict}
    if comparison.verdict == "pass":
        found.append(f"No metric dropped beyond its tolerance, over {cases(comparison.shared)}.")
    elif comparison.verdict == "inconclusive" and not deciding:
        if not unreliable:
            found.append(f"The runs share only {cases(comparison.shared)}, too few to speak for the rest.")
    elif comparison.verdict == "inconclusive":
        hardest, *others = sorted(
            deciding, key=lambda name: (-(deciding[name].cases_needed or inf), name != "pass_rate")
        )
        is_sequential = bool(outcome.replay and outcome.replay.stopped != "exhausted")
        found.append(change_sentence(hardest, deciding[hardest], is_sequential))
        found += [f"Also undecided, and no harder to settle: {', '.join(others)}."] if others else []
    else:
        found += [change_sentence(name, change) for name, change in deciding.items()]
    if counts := status_counts(comparison):
        found.append(f"Cases: {', '.join(f'{n:,} {status_name(s)}' for s, n in counts.items())}.")
    if comparison.verdict == "regression" and comparison.faults.keys() - {"unknown"} and not outcome.replay:
        faults = ", ".join(f"{fault} in {number}" for fault, number in comparison.faults.items())
        found.append(f"At fault, in the {cases(sum(comparison.faults.values()))} that got worse: {faults}.")
    if outcome.require and comparison.verdict not in (*outcome.accepted, "regression"):
        found.append(f"--require {outcome.require} is not met.")
    return found + (replay_words.findings(outcome.replay) if outcome.replay else [])


def facts(run: Summary) -> dict[str, str]:
    """What was run, and with what."""
    spend = run.spend
    unpriced = f", {spend.unpriced:,} of unknown price" if spend.unpriced else ""
    repeats = f", {run.repeats} times each" if run.repeats > 1 else ""
    tested = run.judge_test.criteria if run.judge_test else {}
    found = {
        "Data set": f"{run.dataset.name} ({run.dataset.version}), {cases(run.dataset.cases)}{repeats}",
        "Target": run.target,
        "Model": ", ".join(run.models),
        "Prompt": run.prompt,
        "Retriever": run.retriever,
        "k": run.scoring.k,
        "Judge": run.scoring.judge,
        "Faults": ", ".join(f"{name} {r.caught} of {r.planted} caught" for name, r in tested.items()),
        "Labels": ", ".join(f"{name}={label}" for name, label in run.labels.items()),
        "Spent": spend.calls
        and f"{display.dollars(spend.dollars)} on {display.count(spend.calls, 'call')}{unpriced}",
        "Started": display.when(run.time),
    }
    return {name: str(fact) for name, fact in found.items() if fact}
