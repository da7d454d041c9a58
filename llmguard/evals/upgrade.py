"""Lets a baseline that an earlier release wrote be compared with a run of this one."""

from msgspec.structs import replace

from llmguard import privacy
from llmguard.checks import Checker
from llmguard.config import Settings
from llmguard.datasets import Case
from llmguard.evals.measures import Measures, metric_name
from llmguard.evals.run import Attempt, CaseResult, RecordedRun
from llmguard.evals.scoring_config import ScoringConfig, revised_checks


def upgrade_baseline(base: RecordedRun, scoring: ScoringConfig, checker: Checker) -> RecordedRun:
    """The baseline, with its stored answers checked again by the checks that a release revised or added.

    What the user changed stays different from `scoring`, so the comparison still refuses it.
    """
    run = base.run
    revised = revised_checks(run.scoring, scoring) if run.scoring.checks else set()
    if not revised:
        return base
    # `compare` may lack the settings that the runs had, and so some of their rules.
    available = {name for name in revised if checker.versions.get(name) == scoring.checks[name]}
    added = available - run.scoring.checks.keys()
    measures = Measures(scoring.checks, run.scoring.k or 1, run.repeats)

    def attempts(case_id: str) -> list[Attempt]:
        return [_checked_again(attempt, checker, available, added) for attempt in base.attempts(case_id)]

    def rescored(case: CaseResult) -> CaseResult:
        again = measures.result(
            Case(), [replace(a, retrieved=None) for a in attempts(case.id)], case.error, ""
        )
        kept = {name: value for name, value in case.values.items() if name not in outdated}
        return replace(case, values=kept | again.values, failures=again.failures)

    outdated = {"pass_rate", *(metric_name(name, "check", scoring.checks) for name in available)}
    versions = run.scoring.checks | {name: scoring.checks[name] for name in revised}
    cases = [rescored(case) for case in run.cases]
    upgraded = replace(
        run,
        scoring=replace(run.scoring, checks=versions, built_ins=scoring.built_ins),
        metrics=measures.metrics(cases),
        cases=cases,
    )
    notes = [
        "The baseline is from an earlier release, so its answers were checked again with today's checks."
    ]
    if kept_verdicts := sorted(revised - available):
        notes.append(
            f"These checks keep the baseline's own verdicts, as the settings here lack their rules: "
            f"{', '.join(kept_verdicts)}."
        )
    return RecordedRun(upgraded, attempts, notes)


def on_the_same_checks(a: RecordedRun, b: RecordedRun, settings: Settings) -> tuple[RecordedRun, RecordedRun]:
    """Upgrades whichever of two runs has the earlier checks."""
    checker = Checker(settings.checks)
    old, now = (run.run.scoring.built_ins for run in (a, b))
    if (int(old.revision), len(old.defaults)) < (int(now.revision), len(now.defaults)):
        return upgrade_baseline(a, b.run.scoring, checker), b
    return a, upgrade_baseline(b, a.run.scoring, checker)


def _checked_again(attempt: Attempt, checker: Checker, revised: set[str], added: set[str]) -> Attempt:
    exchange = attempt.exchange
    if not exchange.choices:
        return attempt
    in_scope = added | {score.name for score in exchange.scores if score.source == "check"}
    fresh = {
        score.name: replace(score, reason=score.reason and privacy.redact_text(score.reason))
        for score in checker.run(privacy.fill_placeholders(exchange))
        if score.name in revised and score.name in in_scope
    }
    kept = [score for score in exchange.scores if score.source != "check" or score.name not in fresh]
    return replace(attempt, exchange=replace(exchange, scores=[*fresh.values(), *kept]))
