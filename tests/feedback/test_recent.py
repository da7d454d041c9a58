import tracemalloc
from random import Random

import pytest

from llmguard.exchange import Tool
from llmguard.feedback.recent import TEXT_SHARE, RecentTraffic
from llmguard.feedback.ring import Ring
from llmguard.score import Score
from tests.support.exchanges import make_exchange


def test_an_exchange_comes_back_whole_by_either_id():
    failed = Score("empty", "check", "scored", 0.0, False, "No text.")
    batch = [make_exchange(response_id=f"r{n}", scores=[failed]) for n in range(3)]
    memory = RecentTraffic(60, 1e6)
    memory.add(batch, 0)
    assert memory.find(batch[1].id) == memory.find("r1") == batch[1]
    assert memory.find("r3") is None


def test_a_reused_response_id_means_the_latest_even_after_the_first_has_gone():
    first, second, third = (make_exchange(response_id="chatcmpl-7") for _ in range(3))
    memory = RecentTraffic(60, 1e6)
    memory.add([first], 0)
    memory.add([second, third], 30)
    memory.trim(61)
    assert (memory.find(first.id), memory.find("chatcmpl-7")) == (None, third)
    memory.trim(91)
    assert memory.find("chatcmpl-7") is None


def test_text_is_compressed_unless_traffic_is_heavy():
    batch = [make_exchange("word " * 2000) for _ in range(100)]
    for seconds_apart, whole in ((1, 100), (0.001, 27)):
        memory = RecentTraffic(600, 500_000)
        for number, exchange in enumerate(batch):
            memory.add([exchange], number * seconds_apart)
        assert sum(memory.find(exchange.id) == exchange for exchange in batch) == pytest.approx(whole, abs=1)


def test_an_outline_outlives_the_text():
    random = Random(1)
    batch = [make_exchange(random.randbytes(8000).hex(), session="s1") for _ in range(100)]
    memory = RecentTraffic(600, 500_000)
    for second, exchange in enumerate(batch):
        memory.add([exchange], second)
    oldest = memory.find(batch[0].id)
    assert (oldest.model, oldest.session, oldest.messages, oldest.probability) == ("model-a", "s1", [], None)
    assert memory.find(batch[-1].id) == batch[-1]
    assert 30 <= memory.reach(100) <= 35


def test_one_huge_request_costs_only_its_own_text():
    before, beside, huge = make_exchange(), make_exchange(), make_exchange("x" * 2_000_000)
    memory = RecentTraffic(60, 1e6)
    memory.add([before], 0)
    memory.add([beside, huge], 0)
    assert [memory.find(e.id).answer for e in (before, beside, huge)] == ["Paris.", "Paris.", ""]


@pytest.mark.parametrize("batch_size", [1, 50])
@pytest.mark.parametrize(
    "fields", [{}, {"answer": "é" * 3000}, {"tools": (Tool("t", "", {"x": "y" * 9000}),)}]
)
def test_the_limit_in_bytes_holds_whatever_the_traffic(fields, batch_size):
    tracemalloc.start()
    memory = RecentTraffic(600, 1e6)
    for start in range(0, 3000, batch_size):
        memory.add([make_exchange(response_id=f"r{start + n:030}", **fields) for n in range(batch_size)], 0)
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.2e6 < used < 1.1e6 * (1 - TEXT_SHARE)  # the text's own memory is fixed, and not traced


def test_a_ring_gives_back_what_it_holds_and_holds_the_newest():
    random, ring, added = Random(1), Ring(1000), []
    for _ in range(500):
        data = random.randbytes(random.randrange(250))
        added = [(ring.add(data), data), *added[:30]]
        newer = 0
        for place, data in added:
            newer += len(data)
            assert ring.get(place) == (data if ring.holds(place) else b"")
            assert ring.holds(place) or newer > 750


def test_values_that_the_packer_cannot_hold_do_not_lose_the_batch():
    plain, odd = make_exchange(), make_exchange(parameters={"seed": 10**30})
    memory = RecentTraffic(60, 1e6)
    memory.add([plain, odd], 0)
    assert memory.find(plain.id) == plain
    assert memory.find(odd.id).model == "model-a"
