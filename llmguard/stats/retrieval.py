"""How well one ranked list of ids finds the relevant ones, as trec_eval defines it."""

from collections.abc import Iterable, Mapping, Sequence
from math import log2

RETRIEVAL_METRICS = ("hit_rate", "mrr", "recall", "precision", "ndcg")


def retrieval_metrics(retrieved: Sequence[str], grades: Mapping[str, float], k: int) -> dict[str, float]:
    """Each metric at `k`, or nothing when no id has a grade above zero and so none is defined.

    An id that comes back twice counts once, and its repeat still uses up one of the `k` places.
    """
    relevant = {name: grade for name, grade in grades.items() if grade > 0}
    if not relevant:
        return {}
    top = retrieved[:k]
    found = sorted((top.index(name) + 1, relevant[name]) for name in relevant.keys() & top)
    ideal = enumerate(sorted(relevant.values(), reverse=True)[:k], 1)
    return {
        "hit_rate": float(bool(found)),
        "mrr": 1 / found[0][0] if found else 0.0,
        "recall": len(found) / len(relevant),
        "precision": len(found) / k,
        "ndcg": _gain(found) / _gain(ideal),
    }


def _gain(ranked_grades: Iterable[tuple[int, float]]) -> float:
    return sum(grade / log2(rank + 1) for rank, grade in ranked_grades)
