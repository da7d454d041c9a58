"""A run, from a data set to its file."""

import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, closing
from pathlib import Path

from msgspec import Struct, field

from llmguard import display
from llmguard.config import Settings
from llmguard.datasets import Case, read_cases
from llmguard.errors import LlmguardError, Unavailable
from llmguard.evals import gates, judging
from llmguard.evals.budget import RunBudget
from llmguard.evals.calls import Calls
from llmguard.evals.case_runner import CaseRunner
from llmguard.evals.compare import compare
from llmguard.evals.dataset import Dataset
from llmguard.evals.functions import UserFunction
from llmguard.evals.journal import Journal
from llmguard.evals.measures import metric_name
from llmguard.evals.outcome import Outcome
from llmguard.evals.run import CaseResult, DatasetInfo, Run, case_record, write_run
from llmguard.evals.scoring_config import ScoringConfig, require_same_scoring
from llmguard.evals.target import Target
from llmguard.evals.weights import weight_notes
from llmguard.evals.workers import for_each
from llmguard.judge import OVERALL, load_rubrics
from llmguard.llm.spend import Spend
from llmguard.stats.retrieval import RETRIEVAL_METRICS
from llmguard.text import digest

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
    baseline: Run | None = None
    use_judge: bool = True
    fresh: bool = False


class Runner:
    def __init__(self, spec: RunSpec, settings: Settings) -> None:
        self._spec, self._settings, self._options = spec, settings, settings.eval
        self._target = Target(settings, spec.target, spec.retriever, spec.system_prompt)
        self._judge = judging.make_judge(settings) if settings.judge.model and spec.use_judge else None
        self._journal = Journal(spec.out, fresh=spec.fresh)
        self._scoring = ScoringConfig()
        self._notes: list[str] = []
        self.details: dict[str, str] = {}  # what servers and tracebacks said of each problem; in no file

    async def run(self, progress: Progress = lambda *_: None) -> Outcome:
        baseline, require = self._spec.baseline, self._options.require
        run = await self._measure(progress)
        if not baseline:
            return Outcome(run=run)
        comparison = compare(baseline, run, self._options)
        return Outcome(run=run, baseline=baseline, comparison=comparison, require=require)

    async def _measure(self, progress: Progress) -> Run:
        started, spec = time.time(), self._spec
        async with AsyncExitStack() as stack:
            dataset = stack.enter_context(closing(Dataset(self._target, self._judge)))
            info = dataset.load(spec.file, read_cases(spec.file, spec.mapping))
            self._notes += dataset.notes()
            self._prepare(dataset)
            journal = stack.enter_context(self._journal)
            budget = RunBudget(self._options, journal, digest(info.name, self._target.version, spec.labels))
            calls = Calls(budget, journal)
            self.details = calls.details
            await stack.enter_async_context(self._target)
            if self._judge:
                await stack.enter_async_context(self._judge)
            runner = CaseRunner(self._settings, self._target, self._judge, self._scoring, calls, spec.labels)
            results = await self._run_cases(
                dataset, runner, lambda done: progress(done, info.cases, budget.spent)
            )
            run = self._summarise(dataset, info, runner, calls, results, started)
            if spec.out:
                write_run(spec.out, run, (journal.read(f"case-{index}") for index in range(info.cases)))
            if not (run.problems and run.spend.calls):
                journal.discard()
            return run

    async def _run_cases(
        self, dataset: Dataset, runner: CaseRunner, progress: Callable[[int], None]
    ) -> list[CaseResult]:
        """Each case's attempts go to the journal, so that memory holds only its result."""
        earlier = self._spec.baseline.cases if self._spec.baseline else []
        failed_before = {case.id for case in earlier if case.values.get("pass_rate") != 1}
        finished: dict[int, CaseResult] = {}

        async def run_case(entry: tuple[int, Case]) -> None:
            index, case = entry
            can_regress_alone = case.origin is not None and case.id not in failed_before
            finished[index], attempts = await runner.run(case, confirm_failure=can_regress_alone)
            self._journal.put(f"case-{index}", case_record(finished[index], attempts))
            progress(len(finished))

        await for_each(enumerate(dataset), run_case, self._options.concurrency)
        return [finished[index] for index in sorted(finished)]

    def _summarise(
        self,
        dataset: Dataset,
        info: DatasetInfo,
        runner: CaseRunner,
        calls: Calls,
        results: list[CaseResult],
        started: float,
    ) -> Run:
        metrics = runner.measures.metrics(results)
        checked = gates.apply_gates(metrics, self._options, answers=dataset.has_answers)
        problems = gates.find_problems(results, checked, self._options.max_unscored)
        return Run(
            verdict=gates.verdict(checked, problems),
            problems=problems,
            notes=self._notes + weight_notes(results) + self._closing_notes(calls, results, problems),
            time=started,
            seconds=time.time() - started,
            dataset=info,
            scoring=self._scoring,
            target=self._target.name,
            retriever=self._target.retriever.name if self._target.retriever else None,
            models=sorted(runner.models - {""})[:20],
            prompt=dataset.prompt,
            labels=self._spec.labels,
            repeats=self._options.repeats,
            spend=calls.budget.spent,
            gates=checked,
            metrics=metrics,
            categories=runner.measures.by_category(results),
            cases=results,
        )

    def _prepare(self, dataset: Dataset) -> None:
        """Decide what the run measures, and refuse a floor or a baseline that does not fit."""
        scoring, checks = self._scoring, self._target.checker.names
        scales: dict[str, tuple[int, int]] = {}
        if dataset.has_answers:
            scoring.checks = self._target.checker.versions
            scales = {"pass_rate": (0, 1)} | {metric_name(name, "check", checks): (0, 1) for name in checks}
        else:
            self._judge = None
        if self._judge:
            judging.describe(scoring, self._judge, self._settings, dataset.criteria)
            rubrics = [*self._judge.choose(list(scoring.rubrics)), judging.REQUIREMENTS]
            scales |= {OVERALL: (1, 5)} | {metric_name(r.name, "judge", checks): r.scale for r in rubrics}
        if dataset.has_retrieval:
            scoring.k = self._options.k
            scales |= dict.fromkeys(RETRIEVAL_METRICS, (0, 1))
        if not self._spec.use_judge:
            self._waive_judge_floors()
        gates.check_floors(self._options.floors, scales)
        if baseline := self._spec.baseline:
            if baseline.problems:
                raise Unavailable(f"the baseline is incomplete, so nothing was run. {baseline.problems[0]}")
            require_same_scoring(baseline.scoring, scoring)
            if {case.id for case in baseline.cases}.isdisjoint(case.id for case in dataset):
                raise LlmguardError("the baseline has none of these cases: they are paired by `id`")

    def _waive_judge_floors(self) -> None:
        rubrics = [OVERALL, judging.REQUIREMENTS.name, *load_rubrics(self._settings.judge)]
        judged = {metric_name(rubric, "judge", self._target.checker.names) for rubric in rubrics}
        floors = self._options.floors
        if waived := sorted(judged & floors.keys()):
            kept = {name: floor for name, floor in floors.items() if name not in judged}
            self._options = self._options.model_copy(update={"floors": kept})
            self._notes.append(f"Floors that need the judge were not applied: {', '.join(waived)}.")

    def _closing_notes(self, calls: Calls, results: list[CaseResult], problems: list[str]) -> list[str]:
        notes = [note for note in gates.unscored_notes(results) if note not in problems]
        spent = calls.budget.spent
        if self._scoring.checks and not self._judge and self._spec.use_judge:
            notes.append("Only the checks scored these answers. --judge-model adds a judge.")
        if calls.reused:
            notes.append(f"Resumed: {calls.reused:,} results come from an earlier try. --fresh starts over.")
        if spent.estimated:
            notes.append(
                f"Calls that reported no cost count as {display.dollars(spent.estimated)} toward --max-cost."
            )
        elif spent.unpriced and not self._options.max_calls:
            notes.append(
                f"{spent.unpriced:,} calls have no known price, so only --max-calls would limit them."
            )
        if problems and spent.calls and self._journal.path:
            notes.append("The same command goes on from here, and keeps the answers and verdicts so far.")
        return notes
