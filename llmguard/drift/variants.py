"""The baselines of one signal's models and prompts, and the record of how they stood at earlier moments."""

from msgspec import Struct

from llmguard.drift.baseline import LEARNING_SCORES, LOWEST_NULL, Baseline, Totals
from llmguard.drift.cause import Part
from llmguard.stats.sequential import divergence

WHOLE = 0  # in a checkpoint, the id of the baseline of the whole app
MAX_CHECKPOINTS = 64

# The keys under which attributes are saved, where the two differ.
STORED_NAMES = {
    "baseline": "track",
    "first_seen": "born",
    "variants": "pairs",
    "checkpoints": "marks",
    "active": "trouble",
    "max_weight": "heaviest",
    "earlier_max_weight": "heaviest_before",
}


class Variant(Struct, gc=False, rename=STORED_NAMES):
    """One combination of model and prompt."""

    id: int
    model: str
    prompt: str
    baseline: Baseline
    inherited: Totals  # the baseline that it began with, copied from the variant that it replaces
    first_seen: float
    seen: float

    def since(self, start: Totals, app_mean: float) -> Part:
        """Its scores after `start`. With no baseline of its own by then, it is held to the app's."""
        count, loss = start
        expected = max(self.baseline.mean_at(start) if count >= LEARNING_SCORES else app_mean, LOWEST_NULL)
        return Part(self.model, self.prompt, self.baseline.count - count, self.baseline.loss - loss, expected)


class Checkpoint(Struct, gc=False, array_like=True):
    """A moment at which a change may have begun, and every baseline's totals just before it."""

    time: float
    totals: dict[int, Totals]
    discounted: float = 0.0  # as in `Monitor`

    def of(self, variant: Variant | None) -> Totals:
        """None stands for the whole app."""
        return self.totals.get(variant.id, variant.inherited) if variant else self.totals[WHOLE]


def thinned(checkpoints: list[Checkpoint], scores: float) -> list[Checkpoint]:
    """Keeps fewer of the older ones, so that a change is dated to about the same share of its age."""
    kept, min_age = [], 0.0
    for checkpoint in reversed(checkpoints):
        age = scores - checkpoint.of(None)[0]
        if age >= min_age:
            kept.append(checkpoint)
            min_age = age * 1.15
    return kept[: MAX_CHECKPOINTS * 3 // 4][::-1]


def change_point(
    checkpoints: list[Checkpoint], variant: Variant | None, baseline: Baseline
) -> Checkpoint | None:
    """The checkpoint after which the scores most clearly show a fall, if any does."""

    def evidence(checkpoint: Checkpoint) -> float:
        earlier_count, earlier_loss = checkpoint.of(variant)
        count, loss, null = baseline.count - earlier_count, baseline.loss - earlier_loss, baseline.bets.null
        risen = earlier_count >= LEARNING_SCORES / 2 and count > 0 and loss > null * count
        return count * divergence(loss / count, null) if risen else 0.0

    best = max(reversed(checkpoints), key=evidence, default=None)
    return best if best and evidence(best) else None
