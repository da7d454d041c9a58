"""The small test of a run's judge with planted faults, and the memory that saves repeating it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from llmguard.data_folder import prepare_folder
from llmguard.errors import LlmguardError
from llmguard.evals.calls import Calls, NotMeasured
from llmguard.evals.files import read_bytes, write_atomically
from llmguard.evals.progress import activity_log
from llmguard.evals.run import JudgeTest, RecordedRun
from llmguard.exchange import Exchange
from llmguard.judge.judge import Judge
from llmguard.judge.selftest import SMALL, SelfTest, results_of, test_key
from llmguard.llm.errors import BudgetSpent, ModelError
from llmguard.periods import WEEK
from llmguard.text import digest

MOST_ANSWERS = 100  # that the test chooses from


async def add_judge_test(
    recorded: RecordedRun,
    judge: Judge,
    calls: Calls,
    folder: Path,
    baseline: JudgeTest | None,
    *,
    fresh: bool,
) -> None:
    """Plants only the faults that the baseline, or a run of the past week, has not already tried."""
    run, key = recorded.run, test_key(judge)
    file = folder / f"judge-test-{digest(key, [model.label for model in judge.models])[:16]}.json"
    earlier = baseline if baseline and baseline.key == key else None if fresh else _remembered(file)
    test = SelfTest(judge, SMALL, earlier.trials if earlier else ())
    if not earlier:
        activity_log.info("testing the judge with planted faults")
    before = calls.budget.spent.calls
    try:
        await test.run(_answers(recorded), calls.meter("judge"))
    except (BudgetSpent, ModelError, NotMeasured) as error:
        run.notes.append(f"The test of the judge with planted faults was skipped or cut short: {error}.")
    trials = list(test.trials.values())
    run.judge_test, run.spend = JudgeTest(key, results_of(trials), trials), calls.budget.spent
    if run.unreliable_criteria and run.verdict == "pass":
        run.verdict = "inconclusive"
    if made := run.spend.calls - before:
        run.notes.append(f"Testing the judge with planted faults took {made:,} of the calls.")
        with suppress(LlmguardError):  # in a read-only checkout, the next run tests again
            prepare_folder(folder)
            write_atomically(file, [msgspec.json.encode(run.judge_test)])


def _remembered(file: Path) -> JudgeTest | None:
    with suppress(OSError, LlmguardError, msgspec.DecodeError):
        if time.time() - file.stat().st_mtime < WEEK:
            return msgspec.json.decode(read_bytes(file), type=JudgeTest)
    return None


def _answers(recorded: RecordedRun) -> Sequence[Exchange]:
    """Those that passed everything come first."""
    cases = sorted(recorded.run.cases, key=lambda case: len(case.failures))
    found = (attempt.exchange for case in cases for attempt in recorded.attempts(case.id)[:1])
    return list(islice((exchange for exchange in found if exchange.choices), MOST_ANSWERS))
