import random
import time

import pytest
from sqlalchemy import func, select

from llmguard.periods import DAY, HOUR
from llmguard.stats.estimate import Sums
from llmguard.store import rollups
from llmguard.store.rollups import Series


def series(model="a"):
    return Series("judge", "tone", "1", "shop", model, "p")


def one(value=1.0):
    return Sums(1, 2, 2 * value, 4, 4 * value, 4 * value**2, 0, 1, 5)


async def test_any_period_sums_exactly_the_minutes_in_it(store):
    rng, now = random.Random(1), time.time() // 60 * 60
    times = [now - rng.uniform(0, rng.choice([HOUR, DAY, 300 * DAY])) for _ in range(600)]
    async with store.write() as connection:
        await rollups.add(connection, [(when, series(), one()) for when in times[:300]])
        await rollups.add(connection, [(when, series(), one()) for when in times[300:]])
        before = await connection.scalar(select(func.count()).select_from(rollups.rollups))
        await rollups.compact(connection, now)
        assert await connection.scalar(select(func.count()).select_from(rollups.rollups)) < 0.7 * before
        for unit, most in [(60, 1_400), (HOUR, 300), (DAY, 350)] * 5:
            since = (now // unit - rng.randrange(1, most)) * unit
            until = rng.choice([None, since + unit * rng.randint(1, int((now - since) // unit))])
            found = await rollups.totals(connection, since, until, by=[])
            assert found.get((), Sums()).count == sum(since <= when < (until or now) for when in times)


async def test_sums_are_grouped_filtered_and_laid_out_over_time(store):
    now = time.time()
    async with store.write() as connection:
        found = [
            (now, series("a"), one(1)),
            (now - 3 * HOUR, series("a"), one(0.5)),
            (now, series("b"), one(0)),
        ]
        await rollups.add(connection, found)
        by_model = await rollups.totals(connection, now - DAY, by=["model"], app="shop", prompt=None)
        assert {key: (sums.mean, sums.scale) for key, sums in by_model.items()} == {
            ("a",): (0.75, (1, 5)),
            ("b",): (0, (1, 5)),
        }
        assert await rollups.totals(connection, now - DAY, app="other") == {}
        (line,) = (await rollups.over_time(connection, now - DAY, model="a")).values()
    assert [sums.mean for _, sums in line] == [0.5, 1]
    assert line[1][0] == pytest.approx(now // HOUR * HOUR)
