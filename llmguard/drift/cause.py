"""Which model or prompt version best explains a fall in quality."""

from collections.abc import Sequence
from typing import NamedTuple

from llmguard.stats.sequential import divergence

# Prior odds, in nats, against "everything got worse at once".
WORSE_FROM_START = 4.0  # a new version has been worse ever since it came
WORSE_SOON = 3.0  # it became worse soon after it came
WORSE_LATER = -3.0  # a version with a long good record became worse


class Part(NamedTuple):
    """One combination of model and prompt, over some stretch of time."""

    model: str
    prompt: str
    scores: float
    loss: float
    baseline: float  # its own, or the one that it inherited


class Cause(NamedTuple):
    names: dict[str, str]  # `model`, `prompt`, both or neither
    from_start: bool  # whether it has been worse ever since it first appeared


def _evidence(parts: Sequence[Part], spread: float) -> float:
    count, loss = sum(part.scores for part in parts), sum(part.loss for part in parts)
    expected = sum(part.scores * part.baseline for part in parts)
    return count * divergence(loss / count, expected / count) / spread if loss > expected else 0.0


def find_cause(parts: Sequence[Part], lifetimes: Sequence[Part], baseline: float, spread: float) -> Cause:
    """Weighs "only this version got worse" against "all did". Versions that came together are both named.

    `parts` cover the time since the change, and `lifetimes` the whole lifetime of each variant that is new.
    """
    as_one = [part._replace(baseline=baseline) for part in parts]
    # When no part got worse than it was, traffic has moved to one that always was worse.
    if _evidence(parts, spread) < _evidence(as_one, spread) / 3:
        parts = as_one
    general = _evidence(parts, spread)
    best: dict[str, tuple[float, str, bool]] = {}
    for kind in ("model", "prompt"):
        for name in {getattr(part, kind) for part in parts} - {""}:
            own, lifetime = (
                [part for part in among if getattr(part, kind) == name] for among in (parts, lifetimes)
            )
            new = len(lifetime) == len(own)
            since_change, ever = (sum(part.scores for part in among) for among in (own, lifetime))
            prior = WORSE_SOON if new and ever - since_change <= max(3 * since_change, 200) else WORSE_LATER
            hypotheses = [
                (_evidence(own, spread), prior, False),
                (new * _evidence(lifetime, spread), WORSE_FROM_START, True),
            ]
            for evidence, odds, from_start in hypotheses:
                if evidence > 1:
                    best[kind] = max(
                        best.get(kind, (0.0, "", False)), (evidence + odds - general, name, from_start)
                    )
    top, _, from_start = max(best.values(), default=(0.0, "", False))
    return Cause({kind: name for kind, (odds, name, _) in best.items() if odds > max(top - 1, 0)}, from_start)
