"""What one run must reach, and when it cannot be told."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from llmguard.config.evals import EvalSettings
from llmguard.errors import LlmguardError
from llmguard.evals.run import CaseResult, GateResult, Metric


def check_floors(floors: Mapping[str, float], scales: Mapping[str, tuple[int, int]]) -> None:
    """`scales` holds every metric that the run can measure. A gate that cannot fail is a mistake."""
    for name, floor in floors.items():
        if name not in scales:
            raise LlmguardError(
                f"there is a floor for {name!r}, but this run measures only {', '.join(scales)}"
            )
        low, high = scales[name]
        if not low <= floor <= high:
            raise LlmguardError(f"the floor of {name}, {floor:g}, is outside its scale of {low} to {high}")


def apply_gates(metrics: Mapping[str, Metric], settings: EvalSettings, *, answers: bool) -> list[GateResult]:
    floors = ({"pass_rate": settings.min_pass_rate} if answers else {}) | settings.floors
    gates = []
    for name, floor in floors.items():
        mean = metrics[name].mean if name in metrics else None
        gates.append(
            GateResult(name, "floor", floor, mean, None if mean is None else round(mean - floor, 9) >= 0)
        )
    if ceiling := settings.max_latency:
        percentiles = metrics["latency"].percentiles if "latency" in metrics else None
        p95 = percentiles["p95"][0] if percentiles else None
        gates.append(GateResult("latency", "ceiling", ceiling, p95, None if p95 is None else p95 <= ceiling))
    return gates


def verdict(gates: Sequence[GateResult], problems: Sequence[str]) -> Literal["pass", "fail", "unmeasured"]:
    if problems:
        return "unmeasured"
    return "pass" if all(gate.passed for gate in gates) else "fail"


def find_problems(
    results: Sequence[CaseResult], gates: Sequence[GateResult], max_unscored: float
) -> list[str]:
    """Why the run has no verdict. One case that could not be run is enough: it may be the one that fails."""
    errors = Counter(result.error for result in results if result.error)
    problems = [
        f"{n:,} of {len(results):,} cases could not be run: {error}." for error, n in errors.most_common(5)
    ]
    answered = sum("pass_rate" in result.values or bool(result.unscored) for result in results)
    if sum(bool(result.unscored) for result in results) > max_unscored * answered:
        problems += unscored_notes(results)
    unmeasured = [
        f"{gate.metric} has a {gate.bound}, but no case gave it a value."
        for gate in gates
        if gate.passed is None
    ]
    return problems or unmeasured


def unscored_notes(results: Sequence[CaseResult]) -> list[str]:
    causes = Counter(result.unscored for result in results if result.unscored)
    return [
        f"{causes.total():,} of {len(results):,} cases lack a score, most often for this reason: {cause}."
        for cause, _ in causes.most_common(1)
    ]
