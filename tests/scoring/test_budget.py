import asyncio
import time

import pytest

from llmguard.config import Settings
from llmguard.config.judge import JudgeSettings
from llmguard.errors import LlmguardError
from llmguard.llm.errors import BudgetSpent, ModelUnavailable
from llmguard.llm.spend import Charge, Meter, Share, Spend
from llmguard.periods import DAY
from llmguard.runtime import Runtime
from llmguard.scoring.budget import DailyBudget, ShareSpent
from llmguard.scoring.circuit_breaker import CircuitBreaker
from llmguard.scoring.worker import JudgeWorker
from llmguard.store import Store
from llmguard.store.budget import by_scorer, day_of, spent
from tests.support.day import Simulation


def test_a_day_with_a_cycle_a_spike_and_boosted_failures_stays_in_budget_and_is_estimated_truly():
    days = [Simulation(seed).day(4000, spike_at=seed % 23) for seed in range(46)]
    assert all(700 < day.spend.calls <= 1000 for day in days)
    assert all(any(day.judged_by_hour[22:]) for day in days), "judging goes on until midnight"
    means = [day.sums.estimate() for day in days]
    assert sum(mean.low <= day.truth <= mean.high for mean, day in zip(means, days, strict=True)) >= 0.9 * 46


@pytest.mark.parametrize("call_cost", [0.0002, 0.004])
def test_a_money_budget_follows_what_calls_really_cost(call_cost):
    day = Simulation(1, call_cost, daily_dollars=500 * call_cost).day(4000, spike_at=9)
    assert 350 < day.spend.calls <= 500


def test_with_budget_to_spare_the_whole_sample_is_judged_whatever_its_weights():
    simulation = Simulation(1)
    simulation.settings.sample_rate = 0.02
    day = simulation.day(6000)
    assert day.spend.calls == day.stored


def test_task_success_spreads_half_of_the_budget_over_the_day():
    simulation = Simulation(1)
    simulation.admission = JudgeWorker(Runtime(simulation.settings, None)).runner.task.admission
    simulation.admission.random = simulation.random
    day = simulation.day(4000)
    assert 350 < day.spend.calls <= 500 < day.stored
    assert any(day.judged_by_hour[22:])


def test_a_small_app_has_everything_judged():
    day = Simulation(1).day(600)
    assert day.spend.calls == day.requests


async def test_replicas_share_one_budget_that_renews_each_day(store, settings):
    limits = JudgeSettings(daily_calls=7)
    async with Store(settings) as other:
        attempts = [DailyBudget(replica, limits).reserve(Charge("m", None)) for replica in (store, other) * 6]
        results = await asyncio.gather(*attempts, return_exceptions=True)
    assert sum(isinstance(result, BudgetSpent) for result in results) == 5
    async with store.read() as connection:
        assert await spent(connection, time.time()) == Spend(calls=7, unpriced=7)
        assert await spent(connection, time.time() + DAY) == Spend()


async def test_a_scorer_stops_at_its_share_and_the_others_go_on(store):
    budget = DailyBudget(store, JudgeSettings(daily_calls=40))
    small, large = Meter(budget, Share("small", 0.05)), Meter(budget, Share("large"))
    attempts = [meter.reserve(Charge("m", None)) for meter in (small, large) * 5]
    results = await asyncio.gather(*attempts, return_exceptions=True)
    assert [type(result) for result in results if result] == [ShareSpent] * 3
    async with store.read() as connection:
        parts = await by_scorer(connection, day_of(time.time()))
    assert {name: part.calls for name, part in parts.items()} == {"small": 2, "large": 5}


async def test_money_is_set_aside_before_a_call_and_stays_so_if_its_cost_is_unknown(store):
    budget = DailyBudget(store, JudgeSettings(daily_dollars=1))
    async with budget.charge("m", 0.4) as known, budget.charge("m", 0.4):
        with pytest.raises(BudgetSpent):
            await budget.reserve(Charge("m", 0.4))
        known.cost = 0.1
    await budget.reserve(Charge("m", 0.4))
    async with store.read() as connection:
        assert await spent(connection, time.time()) == budget.spent == Spend(0.1, 3, 2, 0.8)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"judge": {"model": "mine", "daily_dollars": 5}}, "needs the price of mine"),
        (
            {"judge": {"model": "gpt-4o", "strong_model": "mine", "daily_dollars": 5}},
            "needs the price of mine",
        ),
        ({"judge": {"model": "m"}, "keep_text": False}, "keep_text"),
        ({"judge": {"model": "m", "criteria": ["speed"]}}, "no rubric named 'speed'"),
    ],
)
def test_a_judge_that_could_not_work_is_an_error_at_start(settings, message):
    with pytest.raises(LlmguardError, match=message):
        JudgeWorker(Runtime(Settings(upstream="http://127.0.0.1", **settings), None))


@pytest.mark.parametrize(
    ("reason", "seconds", "most_calls", "longest_lag"),
    [("server_error", 600, 50, 80), ("unreachable", DAY, 350, 300), ("bad_key", DAY, 120, 900)],
)
def test_an_outage_costs_few_calls_and_its_end_is_soon_noticed(reason, seconds, most_calls, longest_lag):
    breaker, calls = CircuitBreaker(), 0
    for now in range(seconds):
        for _ in range(breaker.allowed_calls(4, now)):
            breaker.record_failure(ModelUnavailable(reason, ""), True, now)
            calls += 1
    assert calls <= most_calls
    assert breaker.allowed_calls(4, seconds + longest_lag) == 1
    breaker.record_success()
    assert breaker.allowed_calls(4, seconds + longest_lag) == 4


def test_one_exchange_that_keeps_failing_does_not_open_the_breaker():
    breaker = CircuitBreaker()
    for attempt in range(12):
        breaker.record_failure(ModelUnavailable("server_error", ""), attempt == 0, attempt)
    assert breaker.allowed_calls(4, 11) == 4
