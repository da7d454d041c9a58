"""What a run was measured with. Two runs compare only when that agrees."""

from msgspec import Struct, field

from llmguard.errors import LlmguardError


class ScoringConfig(Struct, kw_only=True):
    judge: str | None = None
    judge_repeats: int | None = None
    judge_method: str | None = None  # a digest of the other settings that move its scores
    rubrics: dict[str, str] = field(default_factory=dict)  # versions by name
    checks: dict[str, str] = field(default_factory=dict)
    k: int | None = None


def scoring_differences(base: ScoringConfig, new: ScoringConfig) -> list[str]:
    found = []
    # A run with no answers met no check and no judge, and still compares on retrieval.
    if (base.checks or base.judge) and (new.checks or new.judge):
        if base.judge != new.judge:
            return [f"the judge was {base.judge or 'off'} and is now {new.judge or 'off'}"]
        if base.judge_repeats != new.judge_repeats:
            found.append(f"the judge's repeats were {base.judge_repeats} and are now {new.judge_repeats}")
        # A rubric that only one run has belongs to a case that only that run has.
        edited = [name for name, version in new.rubrics.items() if base.rubrics.get(name, version) != version]
        found += [f"the rubric {name} changed" for name in edited]
        if base.judge_method != new.judge_method and not edited:
            found.append("the judge's criteria, rubric weights or parameters changed")
        for name in sorted(base.checks.keys() | new.checks.keys()):
            if base.checks.get(name) != new.checks.get(name):
                how = "added" if name not in base.checks else "changed" if name in new.checks else "removed"
                found.append(f"the check {name} was {how}")
    if base.k and new.k and base.k != new.k:
        found.append(f"k was {base.k} and is now {new.k}")
    return found


def require_same_scoring(base: ScoringConfig, new: ScoringConfig) -> None:
    if differences := scoring_differences(base, new):
        raise LlmguardError(
            f"the runs were measured differently, so they cannot be compared: {'; '.join(differences)}. "
            "Run the baseline again with today's settings"
        )
