"""One case, from its question to its result."""

import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from llmguard import privacy
from llmguard.config import Settings
from llmguard.config.evals import EvalSettings
from llmguard.datasets import Case
from llmguard.display import count
from llmguard.evals import gates, repeated_failure
from llmguard.evals.calls import Calls, NotMeasured
from llmguard.evals.measures import EXCERPT, Measures
from llmguard.evals.run import Attempt, CaseResult, DatasetInfo, Run
from llmguard.evals.scorers import Scorers
from llmguard.evals.target import Target
from llmguard.evals.weights import weight_notes
from llmguard.judge.context import without_context
from llmguard.score import Score
from llmguard.text import digest


class CaseRunner:
    """It knows nothing of files or gates. Runners for several targets can share `Scorers` and `Calls`."""

    def __init__(
        self,
        settings: Settings,
        target: Target,
        scorers: Scorers,
        calls: Calls,
        labels: Mapping[str, str],
    ) -> None:
        self.measures = Measures(target.checker.names, settings.eval.k, settings.eval.repeats)
        self.models: set[str] = set()  # that gave the answers
        self._extra_tries = 0
        self._settings, self._target, self._scorers = settings, target, scorers
        self._calls, self._labels = calls, labels

    async def run(
        self, case: Case, *, confirm_failure: bool = False, stored_scores: Sequence[Score] = ()
    ) -> tuple[CaseResult, list[Attempt]]:
        """With `confirm_failure`, a case that fails is tried again until chance is ruled out."""
        attempts: list[Attempt] = []
        error = ""
        try:
            for _ in range(self._settings.eval.repeats):
                await self._attempt(case, attempts, stored_scores)
            while confirm_failure and repeated_failure.needs_another_try(attempts):
                await self._attempt(case, attempts, ())
                self._extra_tries += 1
        except NotMeasured as cause:
            error = str(cause)
        if attempts:
            question = attempts[0].exchange.question
        else:
            question = privacy.redact_text(case.question) if self._settings.redact else case.question
        result = self.measures.result(case, attempts, error, question)
        if (asked := without_context(question, self._settings.judge.context_markers)) != question.strip():
            result.asked = asked[:EXCERPT]
        result.always_fails = repeated_failure.is_confirmed(attempts)
        return result, attempts

    async def _attempt(self, case: Case, attempts: list[Attempt], stored_scores: Sequence[Score]) -> None:
        """The attempt joins the list before it is judged, so its checks are kept if the judge is down."""
        key = digest(self._target.version, self._labels, replace(case, line=0), len(attempts))
        attempt = await self._target.attempt(case, key, self._calls)
        attempts.append(attempt)
        self.models.add(attempt.exchange.model)
        await self._scorers.score(case, attempt, key, self._calls, stored_scores)

    def summarise(
        self,
        dataset: DatasetInfo,
        results: list[CaseResult],
        started: float,
        *,
        prompt: str | None = None,
        gated_by: EvalSettings | None = None,
    ) -> Run:
        metrics, scoring = self.measures.metrics(results), self._scorers.config
        checked = gates.apply_gates(metrics, gated_by, answers=self._scorers.has_answers) if gated_by else []
        problems = gates.find_problems(results, checked, self._settings.eval.max_unscored)
        notes = weight_notes(results) + [n for n in gates.unscored_notes(results) if n not in problems]
        if self._extra_tries:
            notes.append(
                f"To rule out chance, failing promoted cases had {count(self._extra_tries, 'more attempt')}."
            )
        return Run(
            verdict=gates.verdict(checked, problems),
            problems=problems,
            notes=notes,
            time=started,
            seconds=time.time() - started,
            dataset=dataset,
            scoring=scoring,
            target=self._target.name,
            retriever=self._target.retriever.name if self._target.retriever else None,
            models=sorted(self.models - {""})[:20],
            prompt=prompt,
            labels=dict(self._labels),
            repeats=self._settings.eval.repeats,
            spend=self._calls.budget.spent,
            gates=checked,
            metrics=metrics,
            categories=self.measures.by_category(results),
            cases=results,
        )
