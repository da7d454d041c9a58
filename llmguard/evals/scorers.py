"""Everything that scores a run's answers, and the record of it that makes two runs comparable."""

from collections.abc import Sequence
from functools import partial

from llmguard.checks import Checker, catalog
from llmguard.checks.rule import REVISION, Scope
from llmguard.config import Settings
from llmguard.datasets import Case
from llmguard.evals import judging
from llmguard.evals.calls import CallResult, Calls
from llmguard.evals.measures import metric_name
from llmguard.evals.run import Attempt
from llmguard.evals.scoring_config import BuiltIns, ScoringConfig
from llmguard.exchange import Exchange
from llmguard.judge import OVERALL
from llmguard.llm.spend import Meter
from llmguard.score import Score
from llmguard.text import digest
from llmguard.user_scorers import load_scorers


class Scorers:
    """The checks run in the `Target`, before redaction. The judge and users' scorers run here."""

    def __init__(self, settings: Settings, checker: Checker, *, use_judge: bool = True) -> None:
        self._settings, self._checker, self._use_judge = settings, checker, use_judge
        self.judge = judging.make_judge(settings) if settings.judge.model and use_judge else None
        self._users = load_scorers(settings.judge) if use_judge else []
        self.config = ScoringConfig(built_ins=BuiltIns(REVISION, catalog.DEFAULTS))
        self.has_answers = False
        self.reused: set[str] = set()  # the cases whose stored verdict was used

    def describe(self, named_by_cases: set[str]) -> dict[str, tuple[int, int]]:
        """Fills in `config` for a run that has answers, and gives the scale of each metric."""
        self.has_answers = True
        config, checks = self.config, self._checker.names
        config.checks = self._checker.versions
        config.own_versions = tuple(Scope(rule).name for rule in self._settings.checks.rules if rule.version)
        scales = {"pass_rate": (0, 1)} | {metric_name(name, "check", checks): (0, 1) for name in checks}
        if self.judge:
            judging.describe(config, self.judge, self._settings, named_by_cases)
            rubrics = [*self.judge.choose(list(config.rubrics)), judging.REQUIREMENTS]
            scales |= {OVERALL: (1, 5)} | {metric_name(r.name, "judge", checks): r.scale for r in rubrics}
        config.scorers = {s.name: f"{s.version}, {s.scale}, passing at {s.pass_at:g}" for s in self._users}
        return scales | {metric_name(scorer.name, "judge", checks): scorer.scale for scorer in self._users}

    def notes(self) -> list[str]:
        if self.config.checks and not (self.judge or self._users) and self._use_judge:
            return ["Only the checks scored these answers. --judge-model adds a judge."]
        return []

    async def score(
        self, case: Case, attempt: Attempt, key: str, calls: Calls, stored: Sequence[Score]
    ) -> None:
        """Adds scores to the attempt. `stored` are those that its answer got live. Raises NotMeasured."""
        exchange = attempt.exchange
        if not exchange.choices:
            return
        key = digest(key, self.config, exchange.choices, exchange.context)
        if self.judge and stored and (verdict := judging.reusable(self.judge, exchange, stored)):
            self.reused.add(case.id)
            exchange.scores += verdict
        elif self.judge:
            ask = partial(judging.score, self.judge, case, exchange)
            judged = await calls.make("judge", key, CallResult[list[Score]], ask)
            exchange.scores += judged.value
            attempt.judge_cost = judged.cost
        if self._users:
            call = partial(self._call_users, exchange)
            exchange.scores += (await calls.make("scorer", key, CallResult[list[Score]], call)).value

    async def _call_users(self, exchange: Exchange, _meter: Meter) -> CallResult[list[Score]]:
        scores = [score for scorer in self._users if (score := await scorer.score(exchange))]
        return CallResult(scores, usable=all(score.status != "failed" for score in scores))
