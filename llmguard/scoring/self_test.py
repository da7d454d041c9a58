"""Tests the judge on stored traffic: by itself in a worker, and on demand in `llmguard judge test`."""

import time

from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from llmguard.calibration import self_tests
from llmguard.config import Settings
from llmguard.exchange import Exchange
from llmguard.judge import Judge
from llmguard.judge.selftest import SelfTest, TestResults, results_of
from llmguard.llm.errors import ModelUnavailable
from llmguard.llm.spend import Meter, Share
from llmguard.periods import MINUTE, WEEK
from llmguard.runtime import Runtime, log
from llmguard.scoring.admission import can_be_judged
from llmguard.scoring.budget import DailyBudget
from llmguard.scoring.circuit_breaker import CircuitBreaker
from llmguard.scoring.foreground import COMMAND_RETRIES, calling
from llmguard.store import Store, exchanges, sample, state

AUTOMATIC = Share("self_test", 0.05)
ON_DEMAND = Share("judge test")
CANDIDATES = 30  # for each criterion
CLAIM = "judge_self_test_claim"
CLAIM_SECONDS = 10 * MINUTE  # after which a replica that stopped in mid-test is passed over
# While there are too few answers to finish the test, the pause between tries grows from one to the other.
SHORTEST_PAUSE, LONGEST_PAUSE = 10.0, 10 * MINUTE


class TestReport(Struct, frozen=True):
    judge: str
    criteria: TestResults
    untested: list[str]  # no stored answer that the judge passed suits their faults
    calls: int
    bad_replies: int


async def _candidates(
    connection: AsyncConnection, test: SelfTest, judge: Judge, *, unjudged_too: bool
) -> list[Exchange]:
    """Recent answers. Those with the most scores and passes go first, since each serves many faults."""
    ids = [await sample.newest_judged(connection, name, CANDIDATES) for name in sorted(test.wanted)]
    ids += [await sample.newest_stored(connection, 2 * CANDIDATES)] if unjudged_too else []
    found = await exchanges.get_many(connection, {exchange_id for some in ids for exchange_id in some})

    def usefulness(exchange: Exchange) -> tuple[int, int, float]:
        passed = {score.name for score in exchange.scores if score.source == "judge" and score.passed}
        return len(judge.current_scores(exchange)), len(passed), exchange.time

    return sorted(filter(can_be_judged, found.values()), key=usefulness, reverse=True)


async def _run(store: Store, judge: Judge, test: SelfTest, answers: list[Exchange], meter: Meter) -> None:
    try:
        await test.run(answers, meter)
        await test.run_on_sound_answers(meter)
    finally:
        if meter.spent.calls:
            async with store.write() as connection:
                await self_tests.save(connection, judge, list(test.trials.values()))


async def test_now(store: Store, settings: Settings) -> TestReport:
    """Raises ModelUnavailable."""
    judge = Judge(settings, COMMAND_RETRIES)
    test = SelfTest(judge)
    async with store.read() as connection:
        answers = await _candidates(connection, test, judge, unjudged_too=True)
    async with calling(store, judge, Meter(DailyBudget(store, settings.judge), ON_DEMAND)) as meter:
        await _run(store, judge, test, answers, meter)
    results = results_of(test.trials.values())
    untested = sorted(test.wanted - results.keys())
    return TestReport(judge.name, results, untested, meter.spent.calls, test.bad_replies)


class AutomaticTest:
    """A new judge or rubric has no trials, and those of others expire in a week. One replica makes more."""

    def __init__(self, runtime: Runtime, judge: Judge, budget: Meter, breaker: CircuitBreaker) -> None:
        self._runtime, self._judge, self._budget, self._breaker = runtime, judge, budget, breaker
        self._pause, self._due = SHORTEST_PAUSE, time.monotonic() + SHORTEST_PAUSE

    def hurry(self) -> None:
        """Call it when a rubric may have changed."""
        self._pause, self._due = SHORTEST_PAUSE, 0.0

    async def run(self) -> None:
        await self._runtime.every(1, "judge_self_test", self._step_if_due)

    async def _step_if_due(self) -> None:
        if (
            self._runtime.settings.judge.self_test
            and not self._breaker.open
            and time.monotonic() >= self._due
        ):
            self._pause, self._due = min(1.25 * self._pause, LONGEST_PAUSE), time.monotonic() + self._pause
            await self.step(time.time())

    async def step(self, now: float) -> None:
        async with self._runtime.store.read() as connection:
            is_due = (await self._resumed(connection, now)).wanted
        if not is_due or not await self._claim(now):
            return
        try:
            async with self._runtime.store.read() as connection:
                test = await self._resumed(connection, now)
                answers = await _candidates(connection, test, self._judge, unjudged_too=False)
            await _run(self._runtime.store, self._judge, test, answers, Meter(self._budget, AUTOMATIC))
        except ModelUnavailable as error:
            log.debug("the judge's test goes on later", extra={"reason": error.reason})
        finally:
            async with self._runtime.store.write() as connection:
                await state.put(connection, CLAIM, 0)

    async def _resumed(self, connection: AsyncConnection, now: float) -> SelfTest:
        earlier = self_tests.trials_of(await self_tests.read(connection), self._judge)
        return SelfTest(self._judge, earlier=earlier, since=now - WEEK)

    async def _claim(self, now: float) -> bool:
        async with self._runtime.store.write() as connection:
            if is_free := await state.lock(connection, CLAIM, 0) <= now:
                await state.put(connection, CLAIM, now + CLAIM_SECONDS)
        return bool(is_free)
