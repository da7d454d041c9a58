"""Why an example of a finding counts as a failure, in sentences."""

from llmguard.exchange import Exchange
from llmguard.findings.observations import COMMENT, GAP, TOOL, observe
from llmguard.judge import OVERALL
from llmguard.score import Score


def why_failed(exchange: Exchange) -> list[str]:
    """Some signs of failure are no score, so an answer with full marks and no flag can have one."""
    failing = [score for score in exchange.scores if score.passed is False]
    if any(score.source == "judge" and score.name != OVERALL for score in failing):
        failing = [score for score in failing if (score.source, score.name) != ("judge", OVERALL)]
    reasons = [f"{_verdict(s)}: {s.reason}" if s.reason else f"{_verdict(s)}." for s in failing]
    for sign in observe(exchange).evidence:
        if sign.source == GAP:
            reasons.append("The answer says that it lacks the information.")
        elif sign.source == TOOL:
            reasons.append(f"The tool {sign.name} failed: {sign.text}")
        elif sign.source == COMMENT and not any(sign.text in reason for reason in reasons):
            reasons.append(f"A user commented: {sign.text}")
    return list(dict.fromkeys(reasons))


def _verdict(score: Score) -> str:
    if score.source == "check":
        return f"It failed the {score.name} check"
    if score.source == "user":
        return "A user rated it badly"
    return f"{'A reviewer' if score.source == 'human' else 'The judge'} failed it on {score.name}"
