"""When a replay looks at its results, and when it has seen enough."""

from llmguard.evals.compare import Comparison

FIRST_LOOK = 10


def next_look(cases: int) -> int:
    """The test allows a look after every case. These save its time, and cost at most 10% more cases."""
    return max(cases + 1 + cases // 10, FIRST_LOOK)


def is_settled(comparison: Comparison, require: str | None) -> bool:
    """A `pass` comes before an `improvement` can, so it does not end a replay that may yet show one."""
    if comparison.verdict != "pass":
        return comparison.verdict in ("regression", "improvement")
    return not any(
        (change.high if require == "improvement" else change.change) > change.tolerance
        for change in comparison.metrics.values()
        if change.tolerance is not None
    )
