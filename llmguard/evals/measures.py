"""From attempts to one result a case, and from those to metrics."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate
from math import fsum, isfinite
from statistics import mode

from llmguard.datasets import Case
from llmguard.evals.run import Attempt, CaseResult, Failure, Kind, Metric
from llmguard.evals.weights import by_conversation, weight_of, weighted
from llmguard.score import Score
from llmguard.stats.estimate import weighted_mean, wilson
from llmguard.stats.retrieval import RETRIEVAL_METRICS, retrieval_metrics
from llmguard.text import digest, folded

EXCERPT = 600
PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
OWN_METRICS: dict[str, Kind] = {
    "pass_rate": "rate",
    **dict.fromkeys(RETRIEVAL_METRICS, "retrieval"),
    **dict.fromkeys(("latency", "retrieval_latency"), "seconds"),
    **dict.fromkeys(("cost", "judge_cost"), "dollars"),
}
_ORDER: list[Kind] = ["rate", "criterion", "check", "retrieval", "seconds", "dollars"]


class Measures:
    def __init__(self, checks: Collection[str], k: int, repeats: int) -> None:
        self._checks, self._k, self._repeats = checks, k, repeats
        self._kinds = dict(OWN_METRICS)
        self._scales: dict[str, tuple[int, int]] = {}

    def result(self, case: Case, attempts: Sequence[Attempt], error: str, question: str) -> CaseResult:
        """Attempts beyond the run's repeats were made only because the case failed, so enter no mean."""
        samples = defaultdict[str, list[float]](list)
        for attempt in attempts[: self._repeats]:
            for name, value in self._values(case, attempt).items():
                samples[name].append(value)
        if error:
            samples.pop("pass_rate", None)
        result = CaseResult(
            id=case.id,
            category=case.category,
            difficulty=case.difficulty,
            promoted=case.origin is not None,
            weight=weight_of(case.probability),
            conversation=case.conversation,
            question=_excerpt(question),
            values={name: round(fsum(values) / len(values), 12) for name, values in samples.items()},
            latencies={name: samples[name] for name in ("latency", "retrieval_latency") if name in samples},
            unscored=next(filter(None, map(_unscored, attempts[: self._repeats])), ""),
            error=error,
        )
        if attempts:
            shown = representative(attempts)
            exchange = shown.exchange
            result.answer = _excerpt(exchange.choices[0].visible if exchange.choices else "")
            result.evidence = digest(exchange.context, shown.retrieved)[:8]
            failed = [score for score in exchange.scores if score.passed is False and score.name != "overall"]
            result.failures = tuple(map(_failure, failed))
        return result

    def _values(self, case: Case, attempt: Attempt) -> dict[str, float]:
        exchange = attempt.exchange
        values: dict[str, float | None] = {"pass_rate": passed(attempt)}
        for score in exchange.scores:
            if score.status == "scored":
                name = metric_name(score.name, score.source, self._checks)
                values[name] = score.points if score.scale else score.passed
                self._kinds[name] = "criterion" if score.scale else "check"
                if score.scale:
                    self._scales[name] = score.scale
        if attempt.retrieved is not None:
            grades = {name: case.relevance.get(name, 1) for name in case.relevant_doc_ids}
            values |= retrieval_metrics(attempt.retrieved, grades, self._k)
        times = [seconds for seconds in (exchange.latency, attempt.retrieval_latency) if seconds is not None]
        values["latency"] = round(sum(times), 6) if times else None
        if exchange.latency is not None and attempt.retrieval_latency is not None:
            values["retrieval_latency"] = round(attempt.retrieval_latency, 6)
        values["cost"], values["judge_cost"] = exchange.cost, attempt.judge_cost
        return {name: float(value) for name, value in values.items() if value is not None and isfinite(value)}

    def metrics(self, results: Sequence[CaseResult]) -> dict[str, Metric]:
        measured = defaultdict[str, list[CaseResult]](list)
        for result in results:
            for name in result.values:
                measured[name].append(result)
        names = sorted(measured, key=lambda name: (_ORDER.index(self._kinds[name]), name != "overall"))
        return {name: self._metric(name, measured[name]) for name in names}

    def by_category(self, results: Sequence[CaseResult]) -> dict[str, dict[str, Metric]]:
        groups = defaultdict[str, list[CaseResult]](list)
        for result in results:
            if result.values:
                groups[folded(result.category).rstrip(".")].append(result)
        if not any(groups):
            return {}
        # A category goes by its commonest spelling.
        named = {mode(result.category for result in group): group for _, group in sorted(groups.items())}
        return {name or "(none)": self.metrics(group) for name, group in named.items()}

    def _metric(self, name: str, results: Sequence[CaseResult]) -> Metric:
        kind, scale = self._kinds[name], self._scales.get(name)
        counted, weights = weighted((result, result.weight) for result in results)
        values, totals = by_conversation(
            (result.values[name] for result in counted), weights, (result.conversation for result in counted)
        )
        if (kind in ("rate", "check") or name == "hit_rate") and len(set(totals)) == 1:
            estimate = wilson(fsum(values), len(values))
        else:
            bounds = None if kind in ("seconds", "dollars") else scale or (0, 1)
            estimate = weighted_mean(values, totals, bounds=bounds)
        assert estimate is not None
        metric = Metric(kind, len(counted), round(estimate.mean, 12), None, None, scale)
        if isfinite(estimate.high):
            metric.low, metric.high = estimate.low if scale else max(estimate.low, 0), estimate.high
        if kind == "seconds":
            cases = zip(counted, weights, strict=True)
            times = sorted((seconds, weight) for case, weight in cases for seconds in case.latencies[name])
            metric.percentiles = {
                label: _percentile(times, share, estimate.effective) for label, share in PERCENTILES.items()
            }
        if kind == "dollars":
            metric.total = fsum(result.values[name] for result in results) * self._repeats
        return metric


def metric_name(name: str, source: str, checks: Collection[str]) -> str:
    """A check or rubric gets a suffix if another metric has its name, as `latency` does."""
    taken = name in OWN_METRICS or name == "preference" or (source == "judge" and name in checks)
    return f"{name}_{source}" if taken else name


def passed(attempt: Attempt) -> bool | None:
    """None when nothing failed but something is unknown, or when there was no answer to score."""
    scores = attempt.exchange.scores
    if any(score.passed is False for score in scores):
        return False
    return True if any(score.passed for score in scores) and not _unscored(attempt) else None


def representative(attempts: Sequence[Attempt]) -> Attempt:
    """The one that reports show: the first that failed, if any did."""
    return next((attempt for attempt in attempts if passed(attempt) is False), attempts[0])


def _unscored(attempt: Attempt) -> str:
    scores = attempt.exchange.scores
    missing = [score for score in scores if score.status == "failed"]
    # A user's scorer goes by its own name, and may skip whatever it likes.
    judged = [score for score in scores if score.source == "judge" and score.judge != score.name]
    if not missing and all(score.status == "skipped" for score in judged):
        missing = judged
    return f"{missing[0].name}: {missing[0].reason}" if missing else ""


def _failure(score: Score) -> Failure:
    points = f"{score.points:g} of {score.scale[1]}. " if score.scale else ""
    return Failure(score.name, _excerpt(points + (score.reason or "")), score.quotes)


def _excerpt(text: str) -> str:
    return text if len(text) <= EXCERPT else text[:EXCERPT] + "…"


def _percentile(
    ordered: list[tuple[float, float]], share: float, cases: float
) -> tuple[float, float | None, float | None]:
    """By nearest rank among (seconds, weight). An end of its interval is None if it is out of range."""
    ranks = list(accumulate(weight for _, weight in ordered))

    def at(level: float) -> float:
        return ordered[bisect_left(ranks, level * ranks[-1] * (1 - 1e-12))][0]

    levels = wilson(share * cases, cases)
    assert levels is not None
    low = at(levels.low) if (1 - share) ** cases < 0.025 else None
    return at(share), low, at(levels.high) if share**cases < 0.025 else None
