"""Counters and histograms as increments, which one process can hand to another to export."""

from collections.abc import Iterable, Iterator

from msgspec import Struct
from prometheus_client import Metric

SeriesKey = tuple[str, tuple[tuple[str, str], ...]]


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
        self.add(increments)

    def add(self, increments: Iterable[Increment]) -> None:
        for increment in increments:
            _add(self._metrics.setdefault(increment.name, (increment, {}))[1], increment.series)

    def total(self) -> list[Increment]:
        return [
            Increment(i.name, i.type, i.help, list(totals.items())) for i, totals in self._metrics.values()
        ]

    def missing_from(self, metrics: Iterable[Metric]) -> list[Increment]:
        """What would have to be added to bring the sum up to these metrics."""
        increments = []
        for metric in metrics:
            if metric.type in ("counter", "histogram") and not metric.name.startswith("llmguard_process_"):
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
        for name, (increment, received) in self._metrics.items():
            totals = _series(own.pop(name)) if name in own else {}
            _add(totals, received.items())
            merged = Metric(name, increment.help, increment.type)
            for (sample, labels), value in totals.items():
                merged.add_sample(sample, dict(labels), value)
            yield merged
        yield from own.values()
