"""Tests a judge: takes answers that it passed, spoils each in a known way, and has it judge them again."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Iterable, Sequence
from random import Random
from typing import NamedTuple

from llmguard.exchange import Exchange
from llmguard.judge.faults import FAULTS, Fault, padded
from llmguard.judge.judge import Judge
from llmguard.judge.reliability import FEWEST_FAULTS, CriterionResult, Trial, Trials
from llmguard.judge.rubric import Rubric, digest
from llmguard.judge.sound_answers import SOUND_ANSWERS
from llmguard.llm.spend import Meter
from llmguard.score import Score

FULL, SMALL = 7, 4  # faults for each criterion
# The most verdicts that the small test asks for, bad replies aside: the faults, and then the padding.
MOST_CALLS = SMALL * len(set(FAULTS.values())) + (SMALL + 1) // 2

TestResults = dict[str, CriterionResult]


class _Alteration(NamedTuple):
    fault: Fault
    answer: str  # the original's digest
    exchange: Exchange
    before: list[Score]  # of the criteria that it tests


def _answer_digest(exchange: Exchange) -> str:
    return digest([exchange.messages, exchange.context, exchange.choices])[:12]


def test_key(judge: Judge) -> str:
    """The same for as long as neither the judge nor a rubric changes."""
    return digest(
        [judge.method, [(rubric.name, rubric.version, rubric.pass_at) for rubric in judge.in_force]]
    )


class SelfTest:
    """Adds trials until each criterion has `size` that were made after `since`. Older ones then drop out."""

    def __init__(
        self, judge: Judge, size: int = FULL, earlier: Iterable[Trials] = (), since: float = 0.0
    ) -> None:
        self._judge, self._size, self._since = judge, size, since
        known = {(trials.name, trials.version): trials for trials in earlier}
        tested = [(rubric.name, rubric.version) for rubric in judge.in_force if rubric.name in FAULTS]
        self.trials = {key: known.get(key) or Trials(*key) for key in tested}
        self.bad_replies = 0
        self._failed = Counter[str]()  # of the answers as they were, by criterion
        self._spare_calls = 2 * size  # for answers that the judge turns out to fail, and for bad replies

    @property
    def wanted(self) -> set[str]:
        """The criteria that need more faults."""
        return {t.name for t in self.trials.values() if len(self._recent(t.faults)) < self._size}

    async def run(self, exchanges: Sequence[Exchange], meter: Meter, *, score_first: bool = True) -> None:
        """An answer that this judge has not scored is left out, unless `score_first`.

        If a call raises, the trials so far are kept.
        """
        for exchange in {_answer_digest(exchange): exchange for exchange in exchanges}.values():
            if not self.wanted or self._spare_calls <= 0:
                return
            await self._test_on(exchange, exchanges, meter, score_first)

    async def run_on_sound_answers(self, meter: Meter) -> None:
        """For the criteria on which `run` found the judge failing nearly everything.

        That may be the app's doing or the judge's, so these faults are planted in answers of our own. One
        counts as caught only if the judge passes the answer as it was.
        """
        untold = {t.name for t in self.trials.values() if len(self._recent(t.faults)) < FEWEST_FAULTS}
        names = {name for name in untold if self._failed[name] >= FEWEST_FAULTS}
        for exchange in SOUND_ANSWERS if names else ():
            answer, by_fault = _answer_digest(exchange), defaultdict[Fault, list[Score]](list)
            for score in await self._judge.evaluate(self._judge.prepare(exchange), meter):
                if score.name in names and score.status == "scored":
                    by_fault[FAULTS[score.name]].append(score)
            await _all(
                self._judge_again(_Alteration(fault, answer, altered, before), None, meter)
                for fault, before in by_fault.items()
                if (altered := fault(exchange, SOUND_ANSWERS, Random(answer)))
            )

    def _recent(self, trials: list[Trial]) -> list[Trial]:
        return [trial for trial in trials if trial.time >= self._since]

    def _series(self, name: str, version: str, fault: Fault) -> tuple[list[Trial], int]:
        """Where trials of this kind go, and how many are kept."""
        trials = self.trials[name, version]
        return (trials.padding, (self._size + 1) // 2) if fault is padded else (trials.faults, self._size)

    def _needs(self, rubric: Rubric, fault: Fault, answer: str) -> bool:
        if (rubric.name, rubric.version) not in self.trials or fault not in (FAULTS[rubric.name], padded):
            return False
        trials, size = self._series(rubric.name, rubric.version, fault)
        recent = self._recent(trials)
        return len(recent) < size and all(trial.answer != answer for trial in recent)

    async def _test_on(
        self, exchange: Exchange, others: Sequence[Exchange], meter: Meter, score_first: bool
    ) -> None:
        answer = _answer_digest(exchange)
        random = Random(answer)
        # None stands for the criteria of an answer, which are judged together, as they are in production.
        for criteria in (None, *([name] for name in self._judge.task_criteria)):
            input, scores = self._judge.prepare(exchange, criteria), self._judge.current_scores(exchange)
            rubrics = [
                rubric
                for rubric in input.rubrics
                if not input.skip_reason(rubric) and (score_first or rubric.name in scores)
            ]
            plans = []
            for fault in (*dict.fromkeys(FAULTS.values()), *(() if criteria else (padded,))):
                tested = [rubric for rubric in rubrics if self._needs(rubric, fault, answer)]
                if tested and (altered := fault(exchange, others, random)):
                    plans.append((fault, altered, tested))
            if all(fault is padded for fault, _, _ in plans):
                continue
            is_new = any(rubric.name not in scores for _, _, tested in plans for rubric in tested)
            if is_new:
                scores = {score.name: score for score in await self._judge.evaluate(input, meter)}
                self.bad_replies += any(score.status == "failed" for score in scores.values())
            self._failed.update(name for name, score in scores.items() if score.passed is False)
            alterations = [
                _Alteration(fault, answer, altered, passed)
                for fault, altered, tested in plans
                if (passed := [scores[rubric.name] for rubric in tested if scores[rubric.name].passed])
            ]
            self._spare_calls -= is_new and not alterations
            await _all(self._judge_again(alteration, criteria, meter) for alteration in alterations)

    async def _judge_again(self, alteration: _Alteration, criteria: list[str] | None, meter: Meter) -> None:
        fault, answer, exchange, before = alteration
        scores = await self._judge.evaluate(self._judge.prepare(exchange, criteria), meter, fresh=True)
        if any(score.status == "failed" for score in scores):
            self.bad_replies += 1
            self._spare_calls -= 1
        after = {score.name: score for score in scores}
        for old in before:
            if (new := after.get(old.name)) and new.points is not None and old.points is not None:
                change = new.points - old.points
                noticed = change != 0 if fault is padded else bool(old.passed and not new.passed)
                trial = Trial(answer, time.time(), noticed, change)
                trials, size = self._series(old.name, old.version, fault)
                trials[:] = [*(other for other in trials if other.answer != answer), trial][-size:]


async def _all(calls: Iterable[Awaitable[None]]) -> None:
    """Calls that are under way have been paid for, so an error in one waits for the others."""
    for error in await asyncio.gather(*calls, return_exceptions=True):
        if error:
            raise error


def results_of(trials: Iterable[Trials]) -> TestResults:
    """By criterion. Where scopes give one name several rubrics, it is the one that did worst."""
    found = [(each.name, result) for each in trials if (result := each.result())]
    return dict(sorted(found, key=lambda pair: (pair[0], pair[1].reliable is False, -pair[1].high)))


async def run_test(
    judge: Judge, exchanges: Sequence[Exchange], meter: Meter, per_criterion: int = SMALL
) -> TestResults:
    """A criterion is left out if no answer that the judge passed suits its fault."""
    test = SelfTest(judge, per_criterion)
    await test.run(exchanges, meter, score_first=False)
    return results_of(test.trials.values())
