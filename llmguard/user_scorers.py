"""A user's own scorer: a Python function that scores an exchange as the judge does."""

import logging
from collections.abc import Mapping
from typing import Any

from llmguard.config.judge import JudgeSettings, ScorerSettings
from llmguard.config.scope import covers
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.formats import clean
from llmguard.judge import OVERALL, load_rubrics
from llmguard.judge.quotes import verified
from llmguard.judge.reply import LONGEST_EXPLANATION
from llmguard.judge.transcript import retrieved_context
from llmguard.score import Score, Status, from_points
from llmguard.user_function import Caller, FunctionFailed

log = logging.getLogger("llmguard")

OFFERED = ("answer", "question", "context", "reference", "messages", "exchange")


class UserScorer:
    """Its scores have the source `judge`, so charts, drift and gates treat it as one more criterion."""

    def __init__(self, settings: ScorerSettings, judge: JudgeSettings) -> None:
        self.name, self.version, self.scale = settings.criterion, settings.version, settings.scale
        self.pass_at = settings.pass_line
        self._settings, self._markers = settings, judge.context_markers
        self._call = Caller(f"scorer {self.name}", settings.function, OFFERED, judge.timeout, "judge.timeout")
        self._has_failed = False

    async def score(self, exchange: Exchange) -> Score | None:
        """None outside its scope. Whatever goes wrong in the function gives a failed score."""
        if not exchange.choices or not covers(self._settings, exchange):
            return None
        choice = exchange.choices[0]
        answer = choice.visible or choice.refusal
        try:
            result, _ = await self._call(
                answer=answer,
                question=exchange.question,
                context=retrieved_context(exchange, self._markers),
                reference=exchange.reference,
                messages=[{"role": turn.role, "content": turn.content} for turn in exchange.messages],
                exchange=exchange,
            )
            return self._read(result, answer)
        except FunctionFailed as error:
            if not self._has_failed:
                self._has_failed = True
                log.warning("a scorer failed", extra={"scorer": self.name, "cause": str(error)})
            return self.unscored("failed", str(error))

    def unscored(self, status: Status, reason: str) -> Score:
        return Score(self.name, "judge", status, None, None, reason, self.version, self.name, self.scale)

    def _read(self, result: Any, answer: str) -> Score:
        fields = result if isinstance(result, Mapping) and "score" in result else {"score": result}
        given, quotes = fields["score"], fields.get("quotes")
        reason = clean(str(fields.get("reason") or "")[:LONGEST_EXPLANATION]) or None
        if given is None:
            return self.unscored("skipped", reason or "the scorer gave no score")
        low, high = self.scale
        try:
            points = float(self.scale[given] if isinstance(given, bool) else given)
        except (TypeError, ValueError, OverflowError):
            raise FunctionFailed(f"the scorer returned {type(given).__name__}, not a number") from None
        if not low <= points <= high:
            raise FunctionFailed(f"the scorer returned {points:g}, outside its scale of {low} to {high}")
        verdict = (from_points(points, self.scale), points >= self.pass_at, reason)
        kept = verified(quotes, [answer])
        return Score(self.name, "judge", "scored", *verdict, self.version, self.name, self.scale, kept)


def load_scorers(settings: JudgeSettings) -> list[UserScorer]:
    """Imports the user's code. Raises LlmguardError for a scorer that cannot work."""
    taken = {OVERALL, *load_rubrics(settings)} if settings.scorers else set()
    for scorer in settings.scorers:
        if scorer.criterion in taken:
            raise LlmguardError(
                f"judge.scorers: {scorer.criterion} is already the name of a rubric or a scorer; "
                f"give {scorer.function} a `name` of its own"
            )
        taken.add(scorer.criterion)
    return [UserScorer(scorer, settings) for scorer in settings.scorers]
