"""A run, from a data set to its file."""

import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from llmguard import privacy
from llmguard.config import Settings
from llmguard.datasets import Case
from llmguard.errors import LlmguardError, Unavailable
from llmguard.evals import gates, judging, relapse
from llmguard.evals.caseload import Caseload
from llmguard.evals.compare import compare
from llmguard.evals.functions import UserFunction
from llmguard.evals.journal import Journal
from llmguard.evals.measures import Measures
from llmguard.evals.outcome import Outcome
from llmguard.evals.purse import Bought, NotMeasured, Purse, each
from llmguard.evals.run import Attempt, CaseResult, Run, Spend, case_record, write_run
from llmguard.evals.subject import Subject
from llmguard.evals.yardstick import Yardstick, require_same_yardstick
from llmguard.judge import OVERALL, load_rubrics
from llmguard.score import Score
from llmguard.stats.retrieval import RETRIEVAL_METRICS
from llmguard.text import digest

Progress = Callable[[int, int, Spend], None]  # cases done, cases in all, the spend so far


class Job(Struct, kw_only=True):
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
    def __init__(self, job: Job, settings: Settings) -> None:
        self._job, self._settings, self._options = job, settings, settings.eval
        self._subject = Subject(settings, job.target, job.retriever, job.system_prompt)
        self._judge = judging.make_judge(settings) if settings.judge.model and job.use_judge else None
        self._measures = Measures(self._subject.checker.names, settings.eval.k, settings.eval.repeats)
        self._journal = Journal(job.out, fresh=job.fresh)
        self._purse = Purse(settings.eval, self._journal)
        self._yardstick = Yardstick()
        self._models: set[str] = set()
        # These cannot relapse, so no more tries are bought for them.
        earlier = job.baseline.cases if job.baseline else []
        self._failed_before = {case.id for case in earlier if case.values.get("pass_rate") != 1}
        self.details = self._purse.details  # others' words on what went wrong, which no file gets

    async def run(self, progress: Progress = lambda *_: None) -> Outcome:
        baseline, require = self._job.baseline, self._options.require
        run = await self._measure(progress)
        if not baseline:
            return Outcome(run=run)
        comparison = compare(baseline, run, self._options)
        return Outcome(run=run, baseline=baseline, comparison=comparison, require=require)

    async def _measure(self, progress: Progress) -> Run:
        started, subject = time.time(), self._subject
        async with AsyncExitStack() as stack:
            cases = stack.enter_context(closing(Caseload(subject, self._judge, self._options.model)))
            dataset = cases.read(self._job.file, self._job.mapping)
            notes = cases.notes() + self._prepare(cases)
            stack.enter_context(self._journal)
            if subject.endpoint:
                stack.push_async_callback(subject.endpoint.close)
            if self._judge:
                await stack.enter_async_context(self._judge)
            finished: dict[int, CaseResult] = {}

            async def run_case(entry: tuple[int, Case]) -> None:
                finished[entry[0]] = await self._run_case(*entry)
                progress(len(finished), dataset.cases, self._purse.spent)

            await each(enumerate(cases), run_case, self._options.concurrency)
            results = [finished[index] for index in range(dataset.cases)]
            metrics = self._measures.metrics(results)
            checked = gates.apply_gates(metrics, self._options, answers=cases.answers)
            problems = gates.find_problems(results, checked, self._options.max_unscored)
            run = Run(
                verdict=gates.verdict(checked, problems),
                problems=problems,
                notes=notes + self._closing_notes(results, problems),
                time=started,
                seconds=time.time() - started,
                dataset=dataset,
                yardstick=self._yardstick,
                target=subject.target,
                retriever=subject.retriever.name if subject.retriever else None,
                models=sorted(self._models - {""})[:20],
                prompt=cases.prompt,
                labels=self._job.labels,
                repeats=self._options.repeats,
                spend=self._purse.spent,
                gates=checked,
                metrics=metrics,
                categories=self._measures.by_category(results),
                cases=results,
            )
            if self._job.out:
                write_run(self._job.out, run, (self._journal.read(f"case-{i}") for i in range(dataset.cases)))
            if not (problems and self._purse.spent.calls):
                self._journal.discard()
            return run

    def _prepare(self, cases: Caseload) -> list[str]:
        """Settle what the run measures, and refuse now whatever could not be told at its end."""
        yardstick, name = self._yardstick, self._measures.name
        scales: dict[str, tuple[int, int]] = {}
        if cases.answers:
            yardstick.checks = self._subject.checker.versions
            scales = {"pass_rate": (0, 1)} | {name(check, "check"): (0, 1) for check in yardstick.checks}
        else:
            self._judge = None
        if self._judge:
            judging.describe(yardstick, self._judge, self._settings, cases.criteria)
            rubrics = [*self._judge.choose(list(yardstick.rubrics)), judging.REQUIREMENTS]
            scales |= {OVERALL: (1, 5)} | {name(rubric.name, "judge"): rubric.scale for rubric in rubrics}
        if cases.retrieves:
            yardstick.k = self._options.k
            scales |= dict.fromkeys(RETRIEVAL_METRICS, (0, 1))
        waived = [] if self._job.use_judge else self._waive_the_judges_floors()
        gates.check_floors(self._options.floors, scales)
        if baseline := self._job.baseline:
            if baseline.problems:
                raise Unavailable(f"the baseline is incomplete, so nothing was run. {baseline.problems[0]}")
            require_same_yardstick(baseline.yardstick, yardstick)
            if {case.id for case in baseline.cases}.isdisjoint(case.id for case in cases):
                raise LlmguardError("the baseline has none of these cases: they are paired by `id`")
        return [f"Floors that need the judge were not applied: {', '.join(waived)}."] if waived else []

    def _waive_the_judges_floors(self) -> list[str]:
        rubrics = [OVERALL, judging.REQUIREMENTS.name, *load_rubrics(self._settings.judge)]
        judged, floors = {self._measures.name(rubric, "judge") for rubric in rubrics}, self._options.floors
        kept = {name: floor for name, floor in floors.items() if name not in judged}
        self._options = self._options.model_copy(update={"floors": kept})
        return sorted(judged & floors.keys())

    async def _run_case(self, index: int, case: Case) -> CaseResult:
        attempts: list[Attempt] = []
        error = ""
        try:
            for _ in range(self._options.repeats):
                await self._attempt(case, attempts)
            while case.origin and case.id not in self._failed_before and relapse.needs_another_try(attempts):
                await self._attempt(case, attempts)
        except NotMeasured as cause:
            error = str(cause)
        if attempts:
            question = attempts[0].exchange.question
        else:
            question = privacy.redact_text(case.question) if self._settings.redact else case.question
        result = self._measures.result(case, attempts, error, question)
        result.always_fails = relapse.always_fails(attempts) and not relapse.needs_another_try(attempts)
        self._journal.put(f"case-{index}", case_record(result, attempts))
        return result

    async def _attempt(self, case: Case, attempts: list[Attempt]) -> None:
        """The attempt joins the list before it is judged, so that its checks outlive the judge's outage."""
        key = digest(self._subject.version, self._job.labels, replace(case, line=0), len(attempts))
        attempt = await self._subject.attempt(case, key, self._purse)
        attempts.append(attempt)
        exchange = attempt.exchange
        self._models.add(exchange.model)
        if self._judge and exchange.choices:
            key = digest(key, self._yardstick, exchange.choices, exchange.context)
            call = partial(judging.score, self._judge, case, exchange)
            judged = await self._purse.buy("judge", key, Bought[list[Score]], call)
            exchange.scores += judged.value
            attempt.judge_cost = None if judged.spend.unpriced else judged.spend.dollars

    def _closing_notes(self, results: list[CaseResult], problems: list[str]) -> list[str]:
        notes = [note for note in gates.unscored_notes(results) if note not in problems]
        spent = self._purse.spent
        if self._yardstick.checks and not self._judge and self._job.use_judge:
            notes.append("Only the checks scored these answers. --judge-model adds a judge.")
        if self._journal.reused:
            notes.append(
                f"Resumed: {self._journal.reused:,} results come from an earlier try. --fresh starts over."
            )
        if spent.unpriced and not self._options.max_calls:
            notes.append(
                f"{spent.unpriced:,} calls have no known price, so only --max-calls would limit them."
            )
        if problems and spent.calls and self._journal.path:
            notes.append("The same command goes on from here, and pays for nothing twice.")
        return notes
