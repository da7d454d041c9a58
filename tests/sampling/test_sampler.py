import random
import statistics

import pytest

from llmguard.config import Settings
from llmguard.periods import DAY
from llmguard.runtime import Runtime
from llmguard.sampling.sampler import Sampler
from llmguard.stats.pace import MAX_SLICES
from tests.support.day import FAILED, Simulation
from tests.support.exchanges import make_exchange


def make_sampler(store=None, seed=1, **settings):
    sampler = Sampler(Runtime(Settings(**settings), store), keep=lambda _exchange: None)
    sampler.random = random.Random(seed)
    return sampler


def offer(sampler, count, **fields):
    """The probability of each one that is kept."""
    kept = []
    sampler.keep = lambda exchange: kept.append(exchange.probability)
    sampler.observe([make_exchange(**fields)] * count)
    return kept


def test_a_small_app_is_stored_whole_even_in_one_burst_every_day():
    sampler = make_sampler()
    for day, count in enumerate([1000, 950, 950], 1):
        sampler.advance(day * DAY)
        assert offer(sampler, count) == [1.0] * count
        sampler.advance(day * DAY + 2)


def test_a_flood_adds_little_and_the_weights_still_count_it():
    totals = []
    for seed in range(20):
        kept = offer(make_sampler(seed=seed), 20_000)
        assert 1200 < len(kept) < 1400
        totals.append(sum(1 / chance for chance in kept))
    assert statistics.mean(totals) == pytest.approx(20_000, rel=0.04)


def test_a_large_app_settles_at_an_even_thousand_a_day():
    simulation = Simulation(1)
    chances = []
    for _ in range(2):
        simulation.day(20_000)
    simulation.sampler.keep = lambda e: e.scores or chances.append(e.probability)
    simulation.day(20_000)
    assert 850 < len(chances) < 1100
    assert max(chances) < 2.5 * min(chances)


@pytest.mark.parametrize("rate", [0, 0.05, 1])
def test_an_exact_rate_has_no_burst_and_no_ceiling(rate):
    kept = offer(make_sampler(sample_rate=rate), 40_000)
    assert len(kept) == pytest.approx(rate * 40_000, rel=0.07)
    assert set(kept) <= {rate}


def test_failures_are_stored_at_a_bounded_rate_even_with_a_rate_of_zero():
    sampler = make_sampler(sample_rate=0)
    assert offer(sampler, 20, scores=[FAILED]) == [1.0] * 20
    kept = offer(sampler, 20_000, scores=[FAILED])
    assert 500 < len(kept) < 800
    assert sum(1 / chance for chance in kept) == pytest.approx(20_000, rel=0.25)


def test_a_failure_never_has_less_chance_than_the_rest():
    assert min(offer(make_sampler(sample_rate=0.5), 5000, scores=[FAILED])) == 0.5


@pytest.mark.parametrize("newcomer", [{"app": "rare"}, {"model": "new"}, {"prompt": "v2"}])
def test_a_rare_or_new_slice_is_not_drowned_out(newcomer):
    sampler = make_sampler()
    offer(sampler, 50_000)
    assert offer(sampler, 5, **newcomer) == [1.0] * 5


def test_junk_slices_take_bounded_room_and_a_bounded_share():
    sampler = make_sampler()
    offer(sampler, 20_000)
    assert sum(len(offer(sampler, 1, app=f"junk{n}")) for n in range(10_000)) < 200
    assert len(sampler.advance(1)[0].recent) <= MAX_SLICES + 1


def test_rates_by_app_model_and_tag():
    rates = [{"tag": "test", "rate": 0}, {"app": "shop-*", "model": "gpt-4o", "rate": 1}]
    sampler = make_sampler(sample_rate=0.5, sampling={"rates": rates})
    snapshot = {"app": "shop-eu", "model": "gpt-4o-2024-08-06", "requested_model": "gpt-4o"}
    assert offer(sampler, 50, **snapshot) == [1] * 50
    assert offer(sampler, 50, **snapshot, tags=("test",)) == []
    assert set(offer(sampler, 50, app="shop-eu")) == {0.5}


@pytest.mark.parametrize("outcome", ["upstream_error", "cancelled", "uninspected"])
def test_only_answers_are_sampled(outcome):
    assert offer(make_sampler(), 5, outcome=outcome) == []


async def test_replicas_and_restarts_share_one_allowance(store):
    first, second, restarted = (make_sampler(store, seed) for seed in range(3))
    for replica in (first, second):
        assert len(offer(replica, 600)) == 600
        await replica.close()
    await restarted.close()
    assert len(offer(restarted, 600)) < 80
