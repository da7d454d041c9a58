"""Whether a promoted case fails every time. One such case fails a comparison, so chance must be ruled out."""

from collections.abc import Sequence

from llmguard.evals.measures import passed
from llmguard.evals.run import Attempt

# `python -m bench.gate` measures how often an unchanged case fails this many tries.
MOST_TRIES = 12
IDENTICAL_TRIES = 5


def is_confirmed(attempts: Sequence[Attempt]) -> bool:
    """Whether one check or criterion failed on every try that has a verdict, and there were enough tries."""
    failures = _failures(attempts)
    return len(failures) > 1 and bool(set.intersection(*failures)) and not needs_another_try(attempts)


def needs_another_try(attempts: Sequence[Attempt]) -> bool:
    failures = _failures(attempts)
    if not failures or not set.intersection(*failures) or len(attempts) >= MOST_TRIES:
        return False
    results = {
        (attempt.exchange.answer, *(score.value for score in attempt.exchange.scores)) for attempt in attempts
    }
    return len(results) > 1 or len(attempts) < IDENTICAL_TRIES


def _failures(attempts: Sequence[Attempt]) -> list[set[str]]:
    return [
        {s.name for s in attempt.exchange.scores if s.passed is False and s.name != "overall"}
        for attempt in attempts
        if passed(attempt) is not None
    ]
