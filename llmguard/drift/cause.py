"""Which model or prompt version best explains a fall in quality."""

from collections.abc import Sequence
from typing import NamedTuple

from llmguard.stats.sequential import divergence

# Prior odds, in nats, against "everything got worse at once".
FOR_A_NEWCOMER = 3.0
FOR_AN_OLD_HAND = -3.0


class Part(NamedTuple):
    """One pair of model and prompt, since the change."""

    model: str
    prompt: str
    count: float
    loss: float
    baseline: float  # its own, or the one that it inherited
    record: float  # scores that it had before the change
    founder: bool  # whether it was there while the baseline was learnt


def _evidence(parts: Sequence[Part], spread: float) -> float:
    count, loss = sum(part.count for part in parts), sum(part.loss for part in parts)
    expected = sum(part.count * part.baseline for part in parts)
    return count * divergence(loss / count, expected / count) / spread if loss > expected else 0.0


def _is_new(parts: Sequence[Part]) -> bool:
    record, since = sum(part.record for part in parts), sum(part.count for part in parts)
    return not any(part.founder for part in parts) and record <= max(3 * since, 200)


def find_cause(parts: Sequence[Part], baseline: float, spread: float) -> dict[str, str]:
    """Weighs "only this version got worse" against "all did". Versions that came together are both named."""
    as_one = [part._replace(baseline=baseline) for part in parts]
    # When no part got worse than it was, traffic has moved to one that always was worse.
    if _evidence(parts, spread) < _evidence(as_one, spread) / 3:
        parts = as_one
    general = _evidence(parts, spread)
    best: dict[str, tuple[float, str]] = {}
    for kind in ("model", "prompt"):
        for name in sorted({getattr(part, kind) for part in parts} - {""}):
            own = [part for part in parts if getattr(part, kind) == name]
            if evidence := _evidence(own, spread):
                odds = evidence - general + (FOR_A_NEWCOMER if _is_new(own) else FOR_AN_OLD_HAND)
                best[kind] = max(best.get(kind, (0.0, "")), (odds, name))
    top = max((odds for odds, _ in best.values()), default=0.0)
    return {kind: name for kind, (odds, name) in best.items() if odds > max(top - 1, 0)}
