"""A run, from a data set to its file."""

import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, closing
from pathlib import Path

from msgspec import Struct, field

from llmguard.config import Settings
from llmguard.datasets import Case, read_cases
from llmguard.errors import LlmguardError, Unavailable
from llmguard.evals import gates, judging
from llmguard.evals.budget import RunBudget
from llmguard.evals.calls import Calls
from llmguard.evals.case_runner import CaseRunner
from llmguard.evals.compare import compare
from llmguard.evals.dataset import Dataset
from llmguard.evals.journal import RESUME_NOTE, Journal
from llmguard.evals.judge_test import add_judge_test
from llmguard.evals.measures import metric_name
from llmguard.evals.outcome import Outcome
from llmguard.evals.run import CaseResult, RecordedRun, attempts_in, case_record, record_key, write_run
from llmguard.evals.scorers import Scorers
from llmguard.evals.scoring_config import require_same_scoring
from llmguard.evals.target import Target
from llmguard.evals.upgrade import upgrade_baseline
from llmguard.evals.workers import for_each
from llmguard.judge import OVERALL, load_rubrics
from llmguard.llm.spend import Spend
from llmguard.stats.retrieval import RETRIEVAL_METRICS
from llmguard.text import digest
from llmguard.user_function import UserFunction

Progress = Callable[[int, int, Spend], None]  # cases done, cases in all, the spend so far


class RunSpec(Struct, kw_only=True):
    """What differs from run to run. The rest is in the settings."""

    file: Path
    out: Path | None = None
    mapping: Mapping[str, str] | None = None
    target: UserFunction | None = None
    retriever: UserFunction | None = None
    system_prompt: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    baseline: RecordedRun | None = None
    use_judge: bool = True
    fresh: bool = False


class Runner:
    def __init__(self, spec: RunSpec, settings: Settings) -> None:
        self._spec, self._settings, self._options = spec, settings, settings.eval
        self._target = Target(settings, spec.target, spec.retriever, spec.system_prompt)
        self._scorers = Scorers(settings, self._target.checker, use_judge=spec.use_judge)
        self._journal = Journal(spec.out, fresh=spec.fresh)
        self._baseline = spec.baseline
        self._notes: list[str] = []
        self.details: dict[str, str] = {}  # what servers and tracebacks said of each problem; in no file

    async def run(self, progress: Progress = lambda *_: None) -> Outcome:
        started, spec, scorers = time.time(), self._spec, self._scorers
        async with AsyncExitStack() as stack:
            dataset = stack.enter_context(closing(Dataset(self._target, scorers.judge)))
            info = dataset.load(spec.file, read_cases(spec.file, spec.mapping))
            self._notes += dataset.notes()
            self._prepare(dataset)
            journal = stack.enter_context(self._journal)
            budget = RunBudget(self._options, journal, digest(info.name, self._target.version, spec.labels))
            calls = Calls(budget, journal)
            self.details = calls.details
            await stack.enter_async_context(self._target)
            if scorers.judge:
                await stack.enter_async_context(scorers.judge)
            runner = CaseRunner(self._settings, self._target, scorers, calls, spec.labels)
            results = await self._run_cases(
                dataset, runner, lambda done: progress(done, info.cases, budget.spent)
            )
            run = runner.summarise(info, results, started, prompt=dataset.prompt, gated_by=self._options)
            recorded = RecordedRun(run, lambda case: attempts_in(journal.read(record_key(case))))
            if scorers.judge and self._settings.judge.self_test and not run.problems:
                earlier = self._baseline.run.judge_test if self._baseline else None
                folder = self._settings.data_dir
                await add_judge_test(recorded, scorers.judge, calls, folder, earlier, fresh=spec.fresh)
            run.notes = self._notes + run.notes + scorers.notes() + calls.notes()
            can_resume = run.problems and run.spend.calls and journal.path
            if can_resume:
                run.notes.append(RESUME_NOTE)
            if spec.out:
                write_run(spec.out, run, (journal.read(record_key(case.id)) for case in results))
            outcome = self._outcome(recorded)
            if not can_resume:
                journal.discard()
            return outcome

    def _outcome(self, new: RecordedRun) -> Outcome:
        if not (base := self._baseline):
            return Outcome(run=new.run)
        comparison = compare(base.run, new.run, self._options)
        comparison.add_details(base, new)
        return Outcome(run=new.run, baseline=base.run, comparison=comparison, require=self._options.require)

    async def _run_cases(
        self, dataset: Dataset, runner: CaseRunner, progress: Callable[[int], None]
    ) -> list[CaseResult]:
        """Each case's attempts go to the journal, so that memory holds only its result."""
        earlier = self._baseline.run.cases if self._baseline else []
        failed_before = {case.id for case in earlier if case.values.get("pass_rate") != 1}
        finished: dict[int, CaseResult] = {}

        async def run_case(entry: tuple[int, Case]) -> None:
            index, case = entry
            can_regress_alone = case.origin is not None and case.id not in failed_before
            finished[index], attempts = await runner.run(case, confirm_failure=can_regress_alone)
            self._journal.put(record_key(case.id), case_record(finished[index], attempts))
            progress(len(finished))

        await for_each(enumerate(dataset), run_case, self._options.concurrency)
        return [finished[index] for index in sorted(finished)]

    def _prepare(self, dataset: Dataset) -> None:
        """Decide what the run measures, and refuse a floor or a baseline that does not fit."""
        scoring = self._scorers.config
        scales: dict[str, tuple[int, int]] = {}
        if dataset.has_answers:
            scales = self._scorers.describe(dataset.criteria)
        else:
            self._scorers.judge = None
        if dataset.has_retrieval:
            scoring.k = self._options.k
            scales |= dict.fromkeys(RETRIEVAL_METRICS, (0, 1))
        if not self._spec.use_judge:
            self._waive_judge_floors()
        gates.check_floors(self._options.floors, scales)
        if self._baseline:
            self._baseline = upgrade_baseline(self._baseline, scoring, self._target.checker)
            baseline = self._baseline.run
            if baseline.problems:
                raise Unavailable(f"the baseline is incomplete, so nothing was run. {baseline.problems[0]}")
            require_same_scoring(baseline.scoring, scoring)
            if {case.id for case in baseline.cases}.isdisjoint(case.id for case in dataset):
                raise LlmguardError("the baseline has none of these cases: they are paired by `id`")

    def _waive_judge_floors(self) -> None:
        rubrics = [OVERALL, judging.REQUIREMENTS.name, *load_rubrics(self._settings.judge)]
        rubrics += [scorer.criterion for scorer in self._settings.judge.scorers]
        judged = {metric_name(rubric, "judge", self._target.checker.names) for rubric in rubrics}
        floors = self._options.floors
        if waived := sorted(judged & floors.keys()):
            kept = {name: floor for name, floor in floors.items() if name not in judged}
            self._options = self._options.model_copy(update={"floors": kept})
            self._notes.append(f"Floors that need the judge were not applied: {', '.join(waived)}.")
