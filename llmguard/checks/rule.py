"""A configured check: its name, version and scope, and the one guarded call."""

import hashlib
import logging
from collections.abc import Sequence

from msgspec.structs import replace

from llmguard.checks import catalog, content, leaks
from llmguard.checks.answer import Answer
from llmguard.checks.result import PASS, UNSURE, CheckResult, fail, skip
from llmguard.config import scope
from llmguard.config.checks import RuleSettings
from llmguard.errors import LlmguardError
from llmguard.exchange import CUT_ANSWER, Exchange
from llmguard.score import Score

log = logging.getLogger("llmguard")

# Raise it when a built-in check changes its verdicts, so that drift does not take that for the model.
REVISION = "2"
_SHARED_SCORES = 16
_CUT = skip("the answer was too long to store whole")
_LEAK_CHECKS = (leaks.pii, leaks.secrets, leaks.prompt_leak, content.forbidden)
_ENFORCEMENT_KEYS = {
    "retries": ("retry",),
    "then": ("retry",),
    **dict.fromkeys(("on_error", "fallback", "status", "message"), ("block", "retry")),
}


class Scope:
    def __init__(self, settings: RuleSettings) -> None:
        self.name = settings.name or settings.check.rpartition(":")[2]
        self.settings = settings
        self.everywhere = scope.is_everywhere(settings)

    def covers(self, exchange: Exchange, *, if_unknown: bool = False) -> bool:
        """`if_unknown` is the answer about the model when the exchange does not name one."""
        return self.everywhere or scope.covers(self.settings, exchange, if_unknown=if_unknown)


class Rule(Scope):
    def __init__(self, settings: RuleSettings, check: catalog.Check | None = None) -> None:
        super().__init__(settings)
        for key, actions in _ENFORCEMENT_KEYS.items():
            changed = getattr(settings, key) != RuleSettings.model_fields[key].default
            if changed and settings.action not in actions:
                raise LlmguardError(f"`{key}` has no effect without `action: {actions[0]}`")
        options = settings.model_extra or {}
        check = check or catalog.find(settings.check)
        self.check = catalog.bind(check, options)
        # Whether it looks for something that must appear nowhere in a response.
        self.guards_leaks = check in _LEAK_CHECKS or (check is content.regex and "forbid" in options)
        self.version = settings.version or REVISION
        if options:
            self.version += "-" + hashlib.sha256(repr(sorted(options.items())).encode()).hexdigest()[:8]
        self._passed = Score(self.name, "check", "scored", 1.0, True, None, self.version)
        self._skipped: dict[str | None, Score] = {}
        self._has_raised = False

    def score(self, answer: Answer) -> Score:
        try:
            verdict = _CUT if CUT_ANSWER in answer.exchange.unseen else self.check(answer)
            if verdict is PASS or verdict is True:
                return self._passed
            if verdict is False:
                verdict = fail("the check returned False")
            elif not isinstance(verdict, CheckResult):
                return self.did_not_run(f"the check returned {type(verdict).__name__}, not a verdict")
        except (Exception, SystemExit) as error:  # no check may take the response down with it
            return self.did_not_run(f"the check raised {type(error).__name__}")
        if verdict.passed is not None:
            return Score(
                self.name, "check", "scored", verdict.value, verdict.passed, verdict.reason, self.version
            )
        score = self._skipped.get(verdict.reason)
        if score is None:
            score = Score(self.name, "check", "skipped", None, None, verdict.reason, self.version)
            if len(self._skipped) < _SHARED_SCORES:
                self._skipped[verdict.reason] = score
        return score

    def score_worst(self, answers: Sequence[Answer]) -> Score:
        """The client may show any of its choices, so the worst one counts."""
        scores = [self.score(answer) for answer in answers]
        worst = min(scores, key=severity)
        if worst.passed is not False:
            return worst
        return replace(worst, reason=f"choice {scores.index(worst) + 1} of {len(scores)}: {worst.reason}")

    def did_not_run(self, reason: str) -> Score:
        if not self._has_raised:
            self._has_raised = True
            log.warning("a check failed to run", extra={"check": self.name, "cause": reason})
        return Score(self.name, "check", "failed", None, None, reason, self.version)


def severity(score: Score) -> tuple[bool, bool, bool, float]:
    """Sorts the worst score first."""
    return score.passed is not False, not unchecked(score), score.passed is None, score.value or 0.0


def unchecked(score: Score) -> bool:
    return score.status == "failed" or (score.status == "skipped" and (score.reason or "").startswith(UNSURE))
