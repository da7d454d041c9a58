"""The weighted score over an exchange's criteria."""

from collections.abc import Sequence

from llmguard.judge.rubric import OVERALL, Rubric, digest
from llmguard.score import Score, Status

SCALE = (1, 5)
# The versions in existing stores and run files have these two default rubrics in their digest. They stay in
# it as constants, so that the default `overall` keeps its version, and with it its chart and its baseline.
_DIGEST_SEED = [("completeness", "1-9fd3bc", 0.0, 3.5), ("faithfulness", "1-80a01a", 0.0, 3.5)]


def overall_version(rubrics: Sequence[Rubric]) -> str:
    """Only rubrics with a weight are part of the score, so only they can start a new version of it."""
    weighted = [(r.name, r.version, r.weight, r.pass_at) for r in rubrics if r.weight]
    return digest(sorted(_DIGEST_SEED + weighted))[:6]


def overall_score(
    rubrics: Sequence[Rubric], scores: Sequence[Score], version: str, judge: str
) -> Score | None:
    """It passes only if every criterion does, so that accuracy cannot make up for safety."""
    weighted = [
        (rubric.weight, score) for rubric, score in zip(rubrics, scores, strict=True) if rubric.weight
    ]
    if not weighted:
        return None
    # A mean of the remaining criteria would be a different measure under the same name.
    missing = [s for s in scores if s.status == "failed"] or [s for _, s in weighted if s.status == "skipped"]
    if missing:
        status: Status = missing[0].status
        reason = f"{missing[0].name} has no score: {missing[0].reason}"
        return Score(OVERALL, "judge", status, None, None, reason, version, judge, SCALE)
    value = sum(weight * (score.value or 0) for weight, score in weighted) / sum(w for w, _ in weighted)
    below = [score.name for score in scores if score.passed is False]
    why = f"below the pass line: {', '.join(below)}" if below else None
    return Score(OVERALL, "judge", "scored", round(value, 9), not below, why, version, judge, SCALE)
