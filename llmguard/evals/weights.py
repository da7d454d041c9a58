"""Sampling weights. An export holds more than its share of failures, and these undo that."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import fsum
from statistics import fmean
from typing import TypeVar

from llmguard import display
from llmguard.evals.run import CaseResult

T = TypeVar("T")


def weight_of(probability: float | None) -> float:
    """A row without a probability was picked for a reason, such as a complaint, so it estimates nothing."""
    return 1 / probability if probability else 0.0


def weighted(items: Iterable[tuple[T, float]]) -> tuple[list[T], list[float]]:
    """The items that count, and their weights. Where none was drawn at random, all count equally."""
    pairs = list(items)
    pairs = [pair for pair in pairs if pair[1]] or [(item, 1.0) for item, _ in pairs]
    return [item for item, _ in pairs], [weight for _, weight in pairs]


def by_conversation(
    values: Iterable[float], weights: Iterable[float], conversations: Iterable[str]
) -> tuple[list[float], list[float]]:
    """Independent observations and their weights: the calls of one conversation become their mean."""
    groups = defaultdict[str | int, list[tuple[float, float]]](list)
    for index, (value, weight, name) in enumerate(zip(values, weights, conversations, strict=True)):
        groups[name or index].append((value, weight))
    means = [
        group[0][0] if len(group) == 1 else fmean(*zip(*group, strict=True)) for group in groups.values()
    ]
    return means, [fsum(weight for _, weight in group) for group in groups.values()]


def is_weighted(cases: Sequence[CaseResult]) -> bool:
    return len({case.weight for case in cases}) > 1


def weight_notes(cases: Sequence[CaseResult]) -> list[str]:
    notes = []
    drawn = [case for case in cases if case.weight]
    if is_weighted(drawn):
        notes.append(
            "Cases are weighted by 1 / `probability`, so the figures describe the traffic that "
            "they were sampled from, not the share of rows."
        )
    if 0 < len(drawn) < len(cases):
        notes.append(
            "Cases with an empty `probability`, which are scored but enter no mean: "
            f"{len(cases) - len(drawn):,} of {len(cases):,}."
        )
    observations = len({case.conversation or case.id for case in cases})
    if observations < len(cases):
        notes.append(
            f"The {len(cases):,} cases are the calls of {display.count(observations, 'conversation')}. "
            "Intervals and tests count each conversation as one observation."
        )
    return notes
