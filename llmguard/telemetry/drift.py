"""Metrics of drift and of versions. The gauges show the store, so every replica has the same."""

from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

STREAM = ("source", "signal", "app")

Samples = dict[tuple[str, ...], float]


class DriftMetrics(Collector):
    """Its owner replaces each dict of samples whole."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.alarms: Samples = {}
        self.learning: Samples = {}
        self.baselines: Samples = {}
        self.mix_changes: Samples = {}
        self.versions: Samples = {}
        registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield _gauge(
            "llmguard_drift_alarm",
            "1 while a signal is below its baseline, else 0. `model` and `prompt` name the suspect.",
            (*STREAM, "model", "prompt"),
            self.alarms or {("",) * 5: 0},
        )
        yield _gauge(
            "llmguard_drift_learning",
            "1 while a signal has too few scores for a baseline, and so cannot raise an alarm.",
            STREAM,
            self.learning,
        )
        yield _gauge(
            "llmguard_drift_baseline",
            "The mean score, from 0 to 1, that a signal is held to.",
            STREAM,
            self.baselines,
        )
        yield _gauge(
            "llmguard_drift_mix_change_timestamp_seconds",
            "When a signal's overall level last fell only because this harder app grew; 0 if it has not.",
            STREAM,
            self.mix_changes,
        )
        yield _gauge(
            "llmguard_version_first_seen_timestamp_seconds",
            "When each model or prompt version first appeared in an app.",
            ("kind", "app", "version"),
            self.versions,
        )


def notification_counter(registry: CollectorRegistry) -> Counter:
    counter = Counter(
        "llmguard_drift_notifications",
        "Attempts to tell a target about an incident, by result: sent, retried or abandoned.",
        ["result"],
        registry=registry,
    )
    for result in ("sent", "retried", "abandoned"):
        counter.labels(result)
    return counter


def _gauge(name: str, meaning: str, labels: Sequence[str], samples: Samples) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=labels)
    for values, value in samples.items():
        family.add_metric(values, value)
    return family
