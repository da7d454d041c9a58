"""A replay, from the store to its outcome."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from llmguard import display
from llmguard.config import Settings
from llmguard.data_folder import prepare_folder, replay_journal
from llmguard.datasets.cases import case_of
from llmguard.errors import LlmguardError
from llmguard.evals.budget import RunBudget
from llmguard.evals.calls import Calls
from llmguard.evals.case_runner import CaseRunner
from llmguard.evals.compare import Comparison
from llmguard.evals.journal import RESUME_NOTE, Journal
from llmguard.evals.judge_test import add_judge_test
from llmguard.evals.outcome import Outcome
from llmguard.evals.replay import saving
from llmguard.evals.replay.differences import match_tools, tool_agreement, worse_topics
from llmguard.evals.replay.draw import Draw, why_left_out
from llmguard.evals.replay.result import ReplayResult
from llmguard.evals.replay.trial import Replayed, Runners, Trial
from llmguard.evals.run import RecordedRun, Run, attempts_in, case_record, record_key
from llmguard.evals.scorers import Scorers
from llmguard.evals.target import Target
from llmguard.evals.workers import for_each
from llmguard.exchange import Exchange
from llmguard.llm.spend import Spend
from llmguard.store import Store, exchanges, replays
from llmguard.store.filters import ExchangeFilter
from llmguard.text import digest

Progress = Callable[[int, Spend, Comparison | None], None]  # cases done, the spend, the latest look

LOOKAHEAD = 3  # times the concurrency: how far workers may run ahead of a slow case, which may settle it


class ReplaySpec(Struct, kw_only=True):
    wanted: ExchangeFilter = ExchangeFilter()
    system_prompt: str | None = None
    min_cases: int = 0
    max_cases: int = 1000
    use_judge: bool = True
    fresh: bool = False
    save_worse: bool = False


class Replay:
    def __init__(self, spec: ReplaySpec, settings: Settings, store: Store) -> None:
        self._spec, self._store = spec, store
        # A stored answer is one try, so the candidate gets one too, and the context that the request had.
        self._options = options = settings.eval.model_copy(update={"repeats": 1, "retriever": None})
        self._settings = settings = settings.model_copy(update={"eval": options})
        if not (options.target or options.model or spec.system_prompt is not None):
            raise LlmguardError("name the candidate with --model, --system-prompt or --target")
        self._candidate = Target(settings, prompt=spec.system_prompt, scope_as_stored=True)
        no_target = options.model_copy(update={"target": None, "model": None})
        self._targets = Target(settings.model_copy(update={"eval": no_target})), self._candidate
        self._scorers = Scorers(settings, self._candidate.checker, use_judge=spec.use_judge)
        self._scorers.describe(set())
        # Without the period, because `--since 7d` means another moment each time that it is run.
        self._key = digest(store.name, self._candidate.version, replace(spec.wanted, since=None, until=None))
        self._journal = Journal(replay_journal(settings.data_dir, self._key), "", fresh=spec.fresh)
        self.details: dict[str, str] = {}

    async def run(self, progress: Progress = lambda *_: None) -> Outcome:
        async with self._store.read() as connection:
            stored = await replays.drawable(connection, self._spec.wanted)
        if not stored:
            raise LlmguardError(
                f"there is nothing to replay ({self._spec.wanted.describe()}); "
                "only sampled and flagged exchanges are stored, and `llmguard export` lists them"
            )
        draw = Draw(stored)
        prepare_folder(self._settings.data_dir)
        async with AsyncExitStack() as stack:
            journal = stack.enter_context(self._journal)
            calls = Calls(RunBudget(self._options, journal, self._key), journal)
            self.details = calls.details
            await stack.enter_async_context(self._candidate)
            if self._scorers.judge:
                await stack.enter_async_context(self._scorers.judge)
            runners = Runners(
                *(CaseRunner(self._settings, t, self._scorers, calls, {}) for t in self._targets)
            )
            trial = Trial(draw, runners, self._options, self._spec.max_cases, self._spec.min_cases)
            await self._run_cases(draw, trial, runners, calls, progress)
            if not (trial.cases or trial.errors or calls.stopped):
                reasons = "; ".join(f"{reason} ({n:,})" for reason, n in trial.left_out.most_common())
                raise LlmguardError(f"none of the stored exchanges can be replayed: {reasons}")
            outcome = await self._conclude(draw, trial, calls)
            if not outcome.problems or not calls.budget.spent.calls:
                journal.discard()
            return outcome

    async def _run_cases(
        self,
        draw: Draw,
        trial: Trial,
        runners: Runners,
        calls: Calls,
        progress: Progress,
    ) -> None:
        finished: dict[int, Replayed | str] = {}
        loading, advanced = asyncio.Lock(), asyncio.Condition()
        lookahead, started = LOOKAHEAD * self._options.concurrency, 0

        async def work(position: int) -> None:
            nonlocal started
            async with loading:  # first come, first served, so that --max-cases leaves no gap in the draw
                async with advanced:
                    await advanced.wait_for(lambda: trial.stopped or position < trial.drawn + lookahead)
                if trial.stopped or started >= self._spec.max_cases:
                    return
                exchange = await self._load(draw.id_at(position))
                started += not isinstance(exchange, str)
            if isinstance(exchange, str):
                finished[position] = exchange
            else:
                finished[position] = await self._replay(position, exchange, runners)
            while not trial.stopped and trial.drawn in finished:
                result = finished.pop(trial.drawn)
                if calls.stopped and not isinstance(result, str) and (result.base.error or result.new.error):
                    trial.stopped = "interrupted"
                else:
                    trial.add(result)
            progress(len(trial.cases), calls.budget.spent, trial.latest)
            async with advanced:
                advanced.notify_all()

        positions = takewhile(
            lambda _: not trial.stopped and started < self._spec.max_cases, range(len(draw))
        )
        await for_each(positions, work, self._options.concurrency)

    async def _load(self, exchange_id: str) -> Exchange | str:
        """The exchange, or why it is left out."""
        async with self._store.read() as connection:
            exchange = await exchanges.get(connection, exchange_id)
        if exchange is None:
            return "deleted meanwhile"
        if reason := why_left_out(exchange):
            return reason
        if self._candidate.template.would_drop_context(case_of(exchange)):
            return "passages that --system-prompt would drop (see judge.context_markers)"
        if self._candidate.needs_model and not (exchange.requested_model or exchange.model):
            return "no model named"
        return exchange

    async def _replay(self, position: int, exchange: Exchange, runners: Runners) -> Replayed:
        case = replace(case_of(exchange), model=exchange.requested_model or exchange.model)
        new, answers = await runners.candidate.run(case)
        if new.error:
            return Replayed(position, new, new, "none")
        base, stored = await runners.stored.run(case, stored_scores=exchange.scores)
        self._journal.put(record_key(case.id, "base"), case_record(base, stored))
        self._journal.put(record_key(case.id, "new"), case_record(new, answers))
        tools = match_tools(stored[0].exchange.tool_calls, answers[0].exchange.tool_calls)
        return Replayed(position, base, new, tools)

    async def _conclude(self, draw: Draw, trial: Trial, calls: Calls) -> Outcome:
        base, new = trial.runs()
        comparison = trial.compare(base, new)
        recorded = self._recorded(base, "base"), self._recorded(new, "new")
        judge, folder = self._scorers.judge, self._settings.data_dir
        may_pass = trial.stopped != "interrupted" and comparison.verdict not in ("regression", "unmeasured")
        if judge and self._settings.judge.self_test and may_pass:
            await add_judge_test(recorded[1], judge, calls, folder, None, fresh=self._spec.fresh)
            comparison = trial.compare(base, new)
        comparison.add_details(*recorded)
        if trial.stopped == "interrupted":
            comparison.verdict = "unmeasured"
            stop = f"The replay stopped after {display.count(len(trial.cases), 'case')}: {calls.stopped}."
            comparison.problems = [stop] if calls.stopped else comparison.problems
        comparison.notes += new.notes + self._scorers.notes() + calls.notes()
        if comparison.problems and calls.budget.spent.calls:
            comparison.notes.append(RESUME_NOTE)
        result = self._result(draw, trial, base, new, comparison)
        outcome = Outcome(
            run=new,
            baseline=base,
            comparison=comparison,
            require=self._options.require,
            gated=False,
            replay=result,
        )
        if self._spec.save_worse:
            result.saved = await saving.promote_worse(self._store, comparison, result.candidate)
        await saving.save(self._store, outcome, *recorded)
        return outcome

    def _recorded(self, run: Run, side: str) -> RecordedRun:
        return RecordedRun(run, lambda case: attempts_in(self._journal.read(record_key(case, side))))

    def _result(self, draw: Draw, trial: Trial, base: Run, new: Run, comparison: Comparison) -> ReplayResult:
        left_out = trial.left_out + Counter({f"could not be run: {e}": n for e, n in trial.errors.items()})
        left_out["not stored at random"] = draw.not_at_random
        prompt = self._spec.system_prompt
        named = [self._candidate.model, None if prompt is None else f"prompt {digest(prompt)[:12]}"]
        result = ReplayResult(
            id=self._key[:8] + digest(new.time)[:8],
            scope=self._spec.wanted.describe(),
            candidate=", ".join(filter(None, named)) or str(self._candidate.name),
            cases=len(trial.cases),
            stored=len(draw) + draw.not_at_random,
            stopped=trial.stopped or "interrupted",
            left_out=dict((+left_out).most_common()),
            reused_verdicts=len(self._scorers.reused.intersection(case.id for case in base.cases)),
            traffic=draw.traffic,
            tools=tool_agreement([case.tools for case in trial.cases], new.cases),
            topics=worse_topics(new.cases, comparison),
        )
        result.monthly_cost = {"base": _monthly_cost(base, draw), "new": _monthly_cost(new, draw)}
        return result


def _monthly_cost(run: Run, draw: Draw) -> float | None:
    cost = run.metrics.get("cost")
    return cost.mean * draw.traffic.requests_a_month if cost and draw.traffic else None
