"""One case, from its question to its result."""

from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from llmguard import privacy
from llmguard.config import Settings
from llmguard.datasets import Case
from llmguard.evals import judging, repeated_failure
from llmguard.evals.calls import CallResult, Calls, NotMeasured
from llmguard.evals.measures import Measures
from llmguard.evals.run import Attempt, CaseResult
from llmguard.evals.scoring_config import ScoringConfig
from llmguard.evals.target import Target
from llmguard.judge.judge import Judge
from llmguard.score import Score
from llmguard.text import digest


class CaseRunner:
    """It knows nothing of files or gates. Runners for several targets can share one judge and one `Calls`."""

    def __init__(
        self,
        settings: Settings,
        target: Target,
        judge: Judge | None,
        scoring: ScoringConfig,
        calls: Calls,
        labels: Mapping[str, str],
    ) -> None:
        self.measures = Measures(target.checker.names, settings.eval.k, settings.eval.repeats)
        self.models: set[str] = set()  # that gave the answers
        self._settings, self._target, self._judge = settings, target, judge
        self._scoring, self._calls, self._labels = scoring, calls, labels

    async def run(self, case: Case, *, confirm_failure: bool = False) -> tuple[CaseResult, list[Attempt]]:
        """With `confirm_failure`, a case that fails is tried again until chance is ruled out."""
        attempts: list[Attempt] = []
        error = ""
        try:
            for _ in range(self._settings.eval.repeats):
                await self._attempt(case, attempts)
            while confirm_failure and repeated_failure.needs_another_try(attempts):
                await self._attempt(case, attempts)
        except NotMeasured as cause:
            error = str(cause)
        if attempts:
            question = attempts[0].exchange.question
        else:
            question = privacy.redact_text(case.question) if self._settings.redact else case.question
        result = self.measures.result(case, attempts, error, question)
        result.always_fails = repeated_failure.is_confirmed(attempts)
        return result, attempts

    async def _attempt(self, case: Case, attempts: list[Attempt]) -> None:
        """The attempt joins the list before it is judged, so its checks are kept if the judge is down."""
        key = digest(self._target.version, self._labels, replace(case, line=0), len(attempts))
        attempt = await self._target.attempt(case, key, self._calls)
        attempts.append(attempt)
        exchange = attempt.exchange
        self.models.add(exchange.model)
        if self._judge and exchange.choices:
            key = digest(key, self._scoring, exchange.choices, exchange.context)
            score = partial(judging.score, self._judge, case, exchange)
            judged = await self._calls.make("judge", key, CallResult[list[Score]], score)
            exchange.scores += judged.value
            attempt.judge_cost = judged.cost
