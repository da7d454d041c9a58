"""Metrics of all traffic and its checks, kept in plain counters because every request pays for them."""

import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import attrgetter

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

from llmguard.exchange import Exchange
from llmguard.telemetry.labels import OTHER, Labels, LabelSet

SECONDS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0, 120.0, 300.0)
MAX_SLICES = 600

_COUNTERS = {
    "requests": ("Generation requests, by how they ended.", "app model format outcome"),
    "upstream_errors": ("Failed requests, by HTTP status and cause.", "app model status cause"),
    "uninspected": ("Requests that passed unread, by reason.", "reason"),
    "enforced": ("Answers that a rule blocked, or dropped to ask again.", "app model action"),
    "checks": ("Results of the checks, on every answer.", "check result app model prompt"),
    "checks_unscored": ("Checks that were skipped, or that failed to run.", "check status app model prompt"),
    "tokens": ("Tokens, where the upstream reported them.", "app model direction"),
    "cost_dollars": ("What the answers with a known price and usage cost.", "app model"),
    "costed": ("Answers, by whether their cost is known.", "app model known"),
}
_HISTOGRAMS = {
    "request_duration_seconds": "From the request's arrival to the answer's end.",
    "first_token_seconds": "From the request's arrival to a stream's first token.",
}
_result = attrgetter("name", "status", "passed")


class _Timings:
    def __init__(self) -> None:
        self.counts = [0] * (len(SECONDS) + 1)
        self.total = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(SECONDS, seconds)] += 1
        self.total += seconds


class _Slice:
    """The counts of one app, model and prompt."""

    def __init__(self) -> None:
        self.outcomes: defaultdict[tuple[str, str], int] = defaultdict(int)
        self.errors: Counter[tuple[str, str]] = Counter()
        self.enforced: Counter[str] = Counter()
        self.results: Counter[tuple[str, str, bool | None]] = Counter()
        self.duration, self.first_token = _Timings(), _Timings()
        self.input_tokens = self.output_tokens = self.costed = self.uncosted = 0
        self.cost = 0.0

    def add(self, exchange: Exchange) -> None:
        self.outcomes[exchange.format, exchange.outcome] += 1
        self.input_tokens += exchange.input_tokens or 0
        self.output_tokens += exchange.output_tokens or 0
        if exchange.enforced:
            self.enforced[exchange.enforced] += 1
        if exchange.first_token is not None:
            self.first_token.add(exchange.first_token)
        if exchange.generated:
            self.results.update(map(_result, exchange.scores))
            self.duration.add(exchange.latency or 0)
            if exchange.cost is None:
                self.uncosted += 1
            else:
                self.costed += 1
                self.cost += exchange.cost
        elif exchange.cost is not None:  # a span that has counts but no text
            self.costed += 1
            self.cost += exchange.cost
        elif exchange.outcome == "upstream_error":
            self.errors[str(exchange.status), exchange.detail] += 1

    def series(self, app: str, model: str, prompt: str) -> Iterator[tuple[str, tuple[str, ...], float]]:
        """Zeros are given too, so that Prometheus sees the first failure as an increase."""
        for (wire, outcome), count in self.outcomes.items():
            yield "requests", (app, model, wire, outcome), count
            yield "requests", (app, model, wire, "upstream_error"), 0
        for (status, cause), count in self.errors.items():
            yield "upstream_errors", (app, model, status, cause), count
        for action in ("blocked", "retried"):
            yield "enforced", (app, model, action), self.enforced[action]
        for (check, status, passed), count in self.results.items():
            if status == "scored":
                yield "checks", (check, "pass", app, model, prompt), count if passed else 0
                yield "checks", (check, "fail", app, model, prompt), 0 if passed else count
            else:
                yield "checks_unscored", (check, status, app, model, prompt), count
        yield "tokens", (app, model, "input"), self.input_tokens
        yield "tokens", (app, model, "output"), self.output_tokens
        yield "costed", (app, model, "true"), self.costed
        yield "costed", (app, model, "false"), self.uncosted
        if self.costed:
            yield "cost_dollars", (app, model), self.cost


class TrafficMetrics:
    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._places = LabelSet(MAX_SLICES)
        self._slices: dict[tuple[str, str, str], _Slice] = {}
        self._uninspected = Counter({"other_path": 0, "too_large": 0})
        self._lock = threading.Lock()

    def add(self, batch: Sequence[Exchange]) -> None:
        with self._lock:
            for exchange in batch:
                counts = self._slices.get((exchange.app, exchange.model, exchange.prompt))
                (counts or self._place(exchange)).add(exchange)
                if exchange.outcome == "uninspected":
                    self._uninspected[exchange.detail] += 1

    def add_uninspected(self, reason: str) -> None:
        with self._lock:
            self._uninspected[reason] += 1

    def _place(self, exchange: Exchange) -> _Slice:
        # Only a success earns a name its place: anyone can send a request for a model that does not exist.
        label = LabelSet.admit if 200 <= exchange.status < 300 else LabelSet.known
        labels = self._labels
        label(labels.model, exchange.requested_model)  # which is the only name that an error has
        key = (
            label(labels.app, exchange.app),
            label(labels.model, exchange.model),
            label(labels.prompt, exchange.prompt),
        )
        if self._places.admit("\0".join(key)) == OTHER:
            key = (OTHER, OTHER, OTHER)
        if key not in self._slices:
            self._slices[key] = _Slice()
        return self._slices[key]

    def collect(self) -> Iterator[Metric]:
        totals: dict[str, dict[tuple[str, ...], float]] = {name: defaultdict(float) for name in _COUNTERS}
        timings: dict[str, dict[tuple[str, str], _Timings]] = {n: defaultdict(_Timings) for n in _HISTOGRAMS}
        with self._lock:
            totals["uninspected"].update({(reason,): count for reason, count in self._uninspected.items()})
            for key, counts in self._slices.items():
                for name, labels, value in counts.series(*key):
                    totals[name][labels] += value
                for name, part in zip(_HISTOGRAMS, (counts.duration, counts.first_token), strict=True):
                    whole = timings[name][key[:2]]
                    whole.counts = [a + b for a, b in zip(whole.counts, part.counts, strict=True)]
                    whole.total += part.total
        for name, (description, label_names) in _COUNTERS.items():
            counter = CounterMetricFamily(f"llmguard_{name}", description, labels=label_names.split())
            for labels, value in totals[name].items():
                counter.add_metric(labels, value)
            yield counter
        for name, description in _HISTOGRAMS.items():
            histogram = HistogramMetricFamily(f"llmguard_{name}", description, labels=["app", "model"])
            for pair, whole in timings[name].items():
                buckets = zip([*map(str, SECONDS), "+Inf"], accumulate(whole.counts), strict=True)
                histogram.add_metric(pair, list(buckets), whole.total)
            yield histogram
