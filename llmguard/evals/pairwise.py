"""Asks the judge which of two runs' answers is better."""

from collections import Counter
from functools import partial
from pathlib import Path

import msgspec

from llmguard import display
from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.evals.budget import RunBudget
from llmguard.evals.calls import CallResult, Calls, NotMeasured
from llmguard.evals.compare import Comparison, compare
from llmguard.evals.journal import Journal
from llmguard.evals.judging import make_judge
from llmguard.evals.run import RecordedRun
from llmguard.evals.runner import Progress
from llmguard.evals.workers import for_each
from llmguard.exchange import Exchange
from llmguard.judge.judge import Judge
from llmguard.llm.spend import Meter
from llmguard.text import digest

_SIDES = {"a": -1, "tie": 0, "b": 1}


async def compare_pairwise(
    before: RecordedRun, after: RecordedRun, new_file: Path, settings: Settings, progress: Progress
) -> Comparison:
    """An answer wins only if it wins in both orders, which cancels the judge's bias toward one position."""
    judge, base, new = make_judge(settings), before.run, after.run
    if (plain := compare(base, new, settings.eval)).problems:
        return plain
    earlier = {case.id for case in base.cases}
    shared = [case.id for case in new.cases if case.id in earlier]
    preferences: dict[str, int] = {}
    errors, counts = Counter[str](), Counter[str]()

    async def ask(name: str) -> None:
        old, now = _exchange(before, name), _exchange(after, name)
        try:
            if old.choices and now.choices:
                sides = await _both_orders(judge, calls, old, now)
                counts["unusable" if sides is None else "judged"] += 1
                if sides is not None:
                    counts["split"] += sides[0] != sides[1]
                    preferences[name] = sides[0] if sides[0] == sides[1] else 0
        except NotMeasured as error:
            errors[str(error)] += 1
        counts["done"] += 1
        progress(counts["done"], len(shared), budget.spent)

    with Journal(new_file, ".pairwise.partial") as journal:
        budget = RunBudget(settings.eval, journal, digest(judge.name, base.time, new.time))
        calls = Calls(budget, journal)
        async with judge:
            await for_each(shared, ask, settings.eval.concurrency)
        problems = [
            f"{n:,} of {len(shared):,} pairs could not be judged: {error}." for error, n in errors.items()
        ]
        if counts["unusable"] > settings.eval.max_unscored * (counts["unusable"] + counts["judged"]):
            problems.append(
                f"The judge's reply was unusable for {counts['unusable']:,} of {len(shared):,} pairs."
            )
        if problems:
            return Comparison(verdict="unmeasured", problems=problems)
        journal.discard()
    if not preferences:
        raise LlmguardError("--pairwise needs answers, and no case has one in both runs")
    comparison = compare(base, new, settings.eval, preferences)
    results = Counter(preferences.values())
    comparison.notes.append(
        f"By {judge.name}, the new answer won {results[1]:,}, lost {results[-1]:,} and tied {results[0]:,}. "
        f"In {counts['split']:,} of the ties, the two orders disagreed. "
        f"That took {budget.spent.calls:,} calls"
        + (f" and {display.dollars(budget.spent.dollars)}." if budget.spent.dollars else ".")
    )
    return comparison


def _exchange(run: RecordedRun, case_id: str) -> Exchange:
    return next((attempt.exchange for attempt in run.attempts(case_id)), Exchange())


async def _both_orders(judge: Judge, calls: Calls, old: Exchange, new: Exchange) -> tuple[int, int] | None:
    """Each order's view: 1 for the new answer, -1 for the old, 0 for neither."""
    if (old.answer, old.tool_calls) == (new.answer, new.tool_calls):
        return 0, 0
    # The judge sees one request for both answers, with the evidence that either had.
    context = tuple(dict.fromkeys(old.context + new.context))
    first, second = (
        msgspec.structs.replace(new, context=context, choices=e.choices, scores=[]) for e in (old, new)
    )
    views = []
    for a, b in ((first, second), (second, first)):
        call = partial(_prefer, judge, a, b)
        result = await calls.make("judge", digest(judge.name, a, b), CallResult[int | None], call)
        views.append(result.value)
    forward, backward = views
    return None if forward is None or backward is None else (forward, -backward)


async def _prefer(judge: Judge, a: Exchange, b: Exchange, meter: Meter) -> CallResult[int | None]:
    winner = (await judge.prefer(a, b, meter)).winner
    return CallResult(_SIDES[winner] if winner else None, usable=winner is not None)
