"""Counters and histograms as increments, which one process can hand to another to export."""

import threading
from collections.abc import Iterable, Iterator

from msgspec import Struct
from prometheus_client import Metric

SeriesKey = tuple[str, tuple[tuple[str, str], ...]]

# Metrics whose sum over the processes of one `serve` means what it does in a single process.
_ADDITIVE = (
    "llmguard_store_backlog",
    "llmguard_process_resident_memory_bytes",
    "llmguard_process_cpu_seconds",
)


class Increment(Struct, array_like=True):
    """How much each series of one metric has grown."""

    name: str
    type: str
    help: str
    series: list[tuple[SeriesKey, float]]


def _series(metric: Metric) -> dict[SeriesKey, float]:
    return {(sample.name, tuple(sample.labels.items())): sample.value for sample in metric.samples}


def _add(totals: dict[SeriesKey, float], series: Iterable[tuple[SeriesKey, float]]) -> None:
    for key, value in series:
        totals[key] = totals.get(key, 0) + value


class Received:
    """The sum of the increments so far."""

    def __init__(self, increments: Iterable[Increment] = ()) -> None:
        self._metrics: dict[str, tuple[Increment, dict[SeriesKey, float]]] = {}
        self._lock = threading.Lock()
        self.add(increments)

    def add(self, increments: Iterable[Increment]) -> None:
        with self._lock:
            for increment in increments:
                _add(self._metrics.setdefault(increment.name, (increment, {}))[1], increment.series)

    def total(self) -> list[Increment]:
        with self._lock:
            return [
                Increment(i.name, i.type, i.help, list(sums.items())) for i, sums in self._metrics.values()
            ]

    def gauges_undone(self) -> list[Increment]:
        """What takes the gauges back out, for a process that has ended."""
        return [
            Increment(i.name, i.type, i.help, [(key, -value) for key, value in i.series])
            for i in self.total()
            if i.type == "gauge"
        ]

    def missing_from(self, metrics: Iterable[Metric], *, with_process: bool = False) -> list[Increment]:
        """What would have to be added to bring the sum up to these metrics."""
        increments = []
        for metric in metrics:
            counts = metric.type in ("counter", "histogram") and not metric.name.startswith(
                "llmguard_process_"
            )
            if counts or (with_process and metric.name in _ADDITIVE):
                totals = self._metrics[metric.name][1] if metric.name in self._metrics else {}
                grown = [
                    (key, value - totals.get(key, 0))
                    for key, value in _series(metric).items()
                    if value != totals.get(key)
                ]
                if grown:
                    increments.append(Increment(metric.name, metric.type, metric.documentation, grown))
        return increments

    def added_to(self, metrics: Iterable[Metric]) -> Iterator[Metric]:
        own = {metric.name: metric for metric in metrics}
        for increment in self.total():
            name = increment.name
            totals = _series(own.pop(name)) if name in own else {}
            _add(totals, increment.series)
            merged = Metric(name, increment.help, increment.type)
            for (sample, labels), value in totals.items():
                merged.add_sample(sample, dict(labels), value)
            yield merged
        yield from own.values()
