"""The little that the search keeps of each exchange: what was asked, whether it failed, and why."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from llmguard.config.judge import Marker
from llmguard.exchange import Exchange
from llmguard.findings.gaps import admits_gap
from llmguard.judge import OVERALL
from llmguard.judge.context import without_context
from llmguard.store import feedback
from llmguard.text import ends
from llmguard.tool_results import ToolUse, error_in, steps_backwards

REQUEST_ENDS = 200  # characters kept from each end of a request
OPENING_TURNS = 2  # a conversation's first messages say what it is about, and later ones say "yes, please"
LONGEST_REASON = 400
TOOL, JUDGE, COMMENT, GAP = "tool", "judge", "comment", "gap"


class Evidence(NamedTuple):
    """One sign of what went wrong."""

    source: str  # `check NAME`, TOOL, JUDGE, COMMENT or GAP
    text: str
    name: str = ""  # of the check, the tool or the criterion


class Observation(Struct, gc=False):
    id: str
    time: float  # 0 if it is unknown
    model: str
    prompt: str
    conversation: str
    request: str
    evidence: tuple[Evidence, ...]
    failed: bool
    weight: float  # the answers that it stands for in a failure rate; see `share_out`
    sample_weight: float  # the answers that it stands for as a stored exchange; 0 if it was not drawn
    judge_weight: float | None  # and as a judged one; None if it was not judged
    needs_judge: bool  # only the judge can tell whether it failed
    share: float  # the chance that it had of being read, which the weights above allow for

    def weight_of(self, evidence: Evidence) -> float:
        """An exchange that was not drawn at random stands for itself."""
        if evidence.source == COMMENT:
            return 1 / self.share
        return (self.judge_weight if evidence.source == JUDGE else self.sample_weight) or 1 / self.share


def observe(
    exchange: Exchange,
    markers: Sequence[Marker] = (),
    *,
    judge_weight: float | None = None,
    share: float = 1.0,
    passed: bool | None = None,
    tool_uses: Sequence[ToolUse] | None = None,
) -> Observation:
    """`passed` overrules the scores. `tool_uses` default to those whose results are new in the request."""
    scores = exchange.scores
    verdicts = [s.passed for s in scores if (s.source, s.name, s.status) == ("human", OVERALL, "scored")]
    if passed is None and verdicts:
        passed = all(verdicts)
    failing = [] if passed else [score for score in scores if score.passed is False]
    unrated_comments = [score for score in scores if score.source == "user" and score.passed is None]
    sources = {score.source for score in failing}
    evidence = [
        Evidence({"user": COMMENT, "judge": JUDGE}.get(s.source, f"check {s.name}"), reason, s.name)
        for s in failing + unrated_comments
        if (reason := (s.reason or "")[:LONGEST_REASON]) or s.source == "check"
        if s.source != "human" and (s.name != OVERALL or not reason.startswith("below the pass line"))
    ]
    request = _request(exchange, markers)
    if gap := bool(exchange.choices) and admits_gap(exchange.choices[0].final):
        evidence.append(Evidence(GAP, request))
    for call, result in _latest_uses(exchange) if tool_uses is None else tool_uses:
        if result and (error := error_in(result)):
            evidence.append(Evidence(TOOL, error, call.name))

    sample_weight = 1 / (exchange.probability * share) if exchange.probability else 0.0
    judged = any((score.source, score.status) == ("judge", "scored") for score in scores)
    # Whatever a user complains of is stored, so a complaint stands for itself alone.
    complaint = any(score.source == "user" and score.name == feedback.NAME for score in failing)
    return Observation(
        exchange.id,
        exchange.time,
        sys.intern(exchange.model),
        sys.intern(exchange.prompt),
        exchange.conversation,
        request,
        tuple(evidence),
        failed=bool(failing or gap) if passed is None else not passed,
        weight=1 / share if complaint else sample_weight,
        sample_weight=sample_weight,
        judge_weight=(sample_weight if judge_weight is None else judge_weight / share) if judged else None,
        needs_judge=passed is None and not (gap or sources - {"judge"}),
        share=share,
    )


def share_out(observations: Sequence[Observation], *, judge_weights_known: bool) -> None:
    """Lets the judged answers stand for those that the judge never saw, which may have failed too.

    Where they stand for fewer than all, as when the judge was off for a time, the rest count as passing.
    """
    open_ones = [seen for seen in observations if seen.needs_judge]
    total = sum(seen.sample_weight for seen in open_ones)
    judged = sum(seen.judge_weight or 0 for seen in open_ones)
    unjudged = sum(seen.sample_weight for seen in open_ones if seen.judge_weight is None)
    # A file whose only verdicts are failures lists what went wrong, and is no sample of what was judged.
    is_sample = any(seen.judge_weight and not seen.failed for seen in open_ones)
    scale = total / judged if is_sample and not judge_weights_known else 1
    left = max(total - judged * scale, 0) / (unjudged or 1)
    for seen in open_ones:
        if seen.judge_weight is None:
            seen.weight = seen.sample_weight * round(left, 6)
        else:
            seen.weight = seen.judge_weight = seen.judge_weight * scale


def _latest_uses(exchange: Exchange) -> list[ToolUse]:
    return next(steps_backwards(exchange.messages), [])


def _request(exchange: Exchange, markers: Sequence[Marker]) -> str:
    said = [message.content for message in exchange.messages if message.role == "user"]
    if len(said) > OPENING_TURNS + 1:
        said[OPENING_TURNS:-1] = []
    return ends(" ".join(without_context(text, markers) for text in said).strip(), REQUEST_ENDS)
