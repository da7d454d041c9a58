"""What a run was measured with. Two runs compare only when that agrees."""

from msgspec import Struct, field

from llmguard.errors import LlmguardError


class BuiltIns(Struct, frozen=True):
    """What the release decides about the checks, as opposed to the user."""

    revision: str
    defaults: tuple[str, ...]


# Of the run files that do not say.
FIRST_BUILT_INS = BuiltIns(
    "1", ("empty", "truncated", "refusal", "repetition", "json", "tool_calls", "links", "pii", "secrets")
)


class ScoringConfig(Struct, kw_only=True):
    judge: str | None = None
    judge_repeats: int | None = None
    judge_method: str | None = None  # a digest of the other settings that move its scores
    rubrics: dict[str, str] = field(default_factory=dict)  # versions by name
    checks: dict[str, str] = field(default_factory=dict)
    k: int | None = None
    scorers: dict[str, str] = field(default_factory=dict)
    built_ins: BuiltIns = FIRST_BUILT_INS
    own_versions: tuple[str, ...] = ()  # the checks whose `version` the user set


def revised_checks(base: ScoringConfig, new: ScoringConfig) -> set[str]:
    """The checks that differ only because a later release wrote `new`."""
    old, now = base.built_ins, new.built_ins
    if old == now:
        return set()
    expected = {name: now.revision for name in now.defaults if name not in old.defaults}
    for name, version in base.checks.items():
        revision, dash, options = version.partition("-")
        expected[name] = now.revision + dash + options if revision == old.revision else version
    return {
        name
        for name, version in new.checks.items()
        if version != base.checks.get(name) and version == expected.get(name) and name not in new.own_versions
    }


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
        found += _edits("check", base.checks, new.checks) + _edits("scorer", base.scorers, new.scorers)
    if base.k and new.k and base.k != new.k:
        found.append(f"k was {base.k} and is now {new.k}")
    return found


def _edits(kind: str, base: dict[str, str], new: dict[str, str]) -> list[str]:
    return [
        f"the {kind} {name} was {'added' if name not in base else 'changed' if name in new else 'removed'}"
        for name in sorted(base.keys() | new.keys())
        if base.get(name) != new.get(name)
    ]


def require_same_scoring(base: ScoringConfig, new: ScoringConfig) -> None:
    if differences := scoring_differences(base, new):
        raise LlmguardError(
            f"the runs were measured differently, so they cannot be compared: {'; '.join(differences)}. "
            "Run the baseline again with today's settings"
        )
