"""Metrics of the judge's calibration. They describe the store, so every worker shows the same: use max."""

from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

GAUGES = {
    "labels": ("Audited exchanges that the judge is compared with.", ["criterion"]),
    "kappa": (
        "Cohen's kappa between the judge and reviewers, or among reviewers; plain or quadratic.",
        ["criterion", "raters", "weights"],
    ),
    "exact_agreement_ratio": ("How often the judge and a reviewer gave the same score.", ["criterion"]),
    "bias_points": ("The judge's score minus the reviewers', on the rubric's scale.", ["criterion"]),
    "length_bias_points": ("The bias that each doubling of an answer's length adds.", ["criterion"]),
    "human_score": (
        "The live score as humans would have given it, from 0 to 1: its mean, low and high at 95%.",
        ["criterion", "stat"],
    ),
    "feedback_concordance_ratio": (
        "The chance that the judge scores an answer that users liked above one that they did not.",
        ["criterion"],
    ),
    "self_agreement_ratio": ("How often the judge gave a frozen answer the same score twice.", []),
    "judge_shift_points": ("How far the judge's scores of the frozen set moved.", ["criterion"]),
    "judge_changed": ("1 if the last round on the frozen set found that the judge had changed.", []),
    "rejudged_timestamp_seconds": ("When the frozen set was last judged.", []),
    "warnings": (
        "Warnings in `llmguard calibrate`. No criterion: about the judge as a whole.",
        ["criterion"],
    ),
}

Reading = tuple[str, tuple[str, ...], float | None]  # a gauge, its labels' values, and None for unknown


class CalibrationMetrics(Collector):
    """Shows one report at a time, so that a criterion that has gone takes its series with it."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._readings: list[Reading] = []
        registry.register(self)

    def show(self, readings: Iterable[Reading]) -> None:
        self._readings = list(readings)

    def collect(self) -> Iterator[Metric]:
        families = {
            name: GaugeMetricFamily(f"llmguard_calibration_{name}", description, labels=labels)
            for name, (description, labels) in GAUGES.items()
        }
        for name, labels, value in self._readings:
            if value is not None:
                families[name].add_metric(labels, value)
        yield from families.values()
