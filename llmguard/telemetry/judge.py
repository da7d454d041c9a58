"""Metrics of the judge, its queue and its budget."""

from collections.abc import Mapping, Sequence

from prometheus_client import Counter, Gauge, Histogram

from llmguard.exchange import Exchange
from llmguard.judge.reliability import CriterionResult
from llmguard.llm.errors import LASTING, TRANSIENT, BudgetSpent
from llmguard.llm.spend import Spend
from llmguard.score import Score
from llmguard.telemetry.metrics import Metrics

STATES = ("off", "stopped", "idle", "working", *TRANSIENT, *LASTING, BudgetSpent.REASON)
# Every level of a 1-5 or 0-10 rubric, and the usual pass line.
BUCKETS = (0, 0.1, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.625, 0.7, 0.75, 0.8, 0.9, 1)
SERIES = ("criterion", "version", "judge")
SLICE = (*SERIES, "app", "model", "prompt")


class JudgeMetrics:
    def __init__(self, metrics: Metrics) -> None:
        self._labels = metrics.labels

        def counter(name: str, description: str, labels: Sequence[str] = ()) -> Counter:
            return Counter(f"llmguard_judge_{name}", description, labels, registry=metrics.registry)

        def gauge(name: str, description: str, labels: Sequence[str] = ()) -> Gauge:
            return Gauge(f"llmguard_judge_{name}", description, labels, registry=metrics.registry)

        self._scores = Histogram(
            "llmguard_judge_score",
            "Judge scores from 0 to 1, as sampled: failures and rare slices are over-represented.",
            SERIES,
            buckets=BUCKETS,
            registry=metrics.registry,
        )
        self._weight = counter("weight", "Exchanges that the judge's scores stand for.", SLICE)
        self._weighted_score = counter(
            "weighted_score",
            "Scores times their weights. Divide by the weight for the mean of all traffic.",
            SLICE,
        )
        self._weighted_passes = counter(
            "weighted_passes",
            "The weight of scores that passed. Divide by the weight for the pass rate.",
            SLICE,
        )
        self._results = counter(
            "results", "Verdicts by result: pass, fail, skipped, or failed to score.", ["criterion", "result"]
        )
        self._replies = counter(
            "replies", "Requests for a verdict by outcome: ok, bad_reply, or why there was none.", ["outcome"]
        )
        self._calls = counter("calls", "Calls to the judge under its daily budget, every attempt included.")
        self._cost = counter("cost_dollars", "The cost of the judge's calls, where it is known.", ["judge"])
        self._unpriced = counter("unpriced_calls", "Judge calls whose price or usage is unknown.")
        self.reused = counter("reused", "Exchanges that were scored without a call.")
        self.configured = gauge("configured", "1 if this process's settings name a judge.")
        self.queue_size = gauge("queue_size", "Exchanges waiting for the judge. Store-wide.")
        self.queue_age = gauge(
            "queue_age_seconds", "The wait of the oldest exchange in the queue. Store-wide."
        )
        self.failed_jobs = gauge(
            "failed_jobs", "Exchanges that `llmguard judge retry` would queue. Store-wide."
        )
        self.budget_used = gauge(
            "budget_used_ratio", "The share of today's budget that is spent. Store-wide."
        )
        self._unreliable = gauge(
            "unreliable", "1 if the judge misses most planted faults on this criterion. Store-wide.", SERIES
        )
        self._planted = gauge("faults_planted", "Faults in the judge's latest test. Store-wide.", SERIES)
        self._caught = gauge("faults_caught", "Those of them that the judge caught. Store-wide.", SERIES)
        self._state = gauge("state", f"1 for the judge's present state: {', '.join(STATES)}.", ["state"])
        self.set_state("off")
        for outcome in ("ok", "bad_reply", *TRANSIENT, *LASTING):
            self.count_reply(outcome, 0)
        for reason in ("judge_budget", "judge_expired", "judge_attempts"):
            metrics.drop(reason, 0)

    def set_state(self, present: str) -> None:
        for state in STATES:
            self._state.labels(state).set(state == present)

    def show_test(self, judge: str, results: Mapping[str, CriterionResult]) -> None:
        for gauge in (self._unreliable, self._planted, self._caught):
            gauge.clear()
        for name, found in results.items():
            series = (name, found.version, judge)
            self._unreliable.labels(*series).set(found.reliable is False)
            self._planted.labels(*series).set(found.planted)
            self._caught.labels(*series).set(found.caught)

    def count_reply(self, outcome: str, count: int = 1) -> None:
        if outcome != BudgetSpent.REASON:
            self._replies.labels(outcome).inc(count)

    def expect_cost(self, judge: str) -> None:
        """Starts its cost at zero. A judge whose price is unknown has no such series."""
        self._cost.labels(judge)

    def count_spend(self, judge: str, spend: Spend) -> None:
        self._calls.inc(spend.calls)
        self._unpriced.inc(spend.unpriced)
        if spend.dollars:
            self._cost.labels(judge).inc(spend.dollars)

    def count_scores(self, exchange: Exchange, scores: Sequence[Score], weight: float | None) -> None:
        labels = self._labels
        where = (
            labels.app.admit(exchange.app),
            labels.model.admit(exchange.model),
            labels.prompt.admit(exchange.prompt),
        )
        for score in scores:
            result = score.status if score.value is None else "pass" if score.passed else "fail"
            self._results.labels(score.name, result).inc()
            if score.value is None:
                continue
            series = (score.name, score.version, score.judge)
            self._scores.labels(*series).observe(score.value)
            if weight is not None:
                self._weight.labels(*series, *where).inc(weight)
                self._weighted_score.labels(*series, *where).inc(weight * score.value)
                self._weighted_passes.labels(*series, *where).inc(weight if score.passed else 0)
