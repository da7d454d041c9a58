import asyncio
import random
import time

import pytest
from sqlalchemy import text

from llmguard import golden
from llmguard.config import Settings
from llmguard.config.retention import RetentionSettings
from llmguard.runtime import Runtime
from llmguard.sampling.retention import Retention
from llmguard.store import Store, exchanges, retention
from llmguard.store.golden import golden_cases
from tests.support.exchanges import make_exchange
from tests.support.stores import JUDGED, LABEL, count, put, stored_ids

DAY = 86_400


def stage(settings, store, **limits):
    return Retention(Runtime(settings.model_copy(update={"retention": RetentionSettings(**limits)}), store))


def metric(pruner, name, **labels):
    return pruner.runtime.metrics.registry.get_sample_value(name, labels)


def bulky(number):
    """Exchanges of 20 KB that do not compress, the oldest first."""
    noise, start = random.Random(1), time.time() - DAY
    return [make_exchange(noise.randbytes(10_000).hex(), time=start + n) for n in range(number)]


async def test_old_exchanges_go_but_labels_and_golden_cases_stay(settings, store):
    old = [make_exchange(time=time.time() - 31 * DAY) for _ in range(450)]
    labelled, recent = make_exchange(time=1.0), make_exchange(time=time.time() - 29 * DAY)
    await put(store, old[1:])
    await put(store, [old[0], recent], JUDGED)
    await put(store, [labelled], JUDGED, LABEL)
    async with store.write() as connection:
        await golden.promote(connection, old[0], by="ana")

    pruner = stage(settings, store)
    await pruner.prune()

    assert await stored_ids(store) == {labelled.id, recent.id}
    assert await count(store, exchanges.scores) == 3
    assert await count(store, golden_cases) == 1
    assert metric(pruner, "llmguard_pruned_total", reason="age") == 450


async def test_the_oldest_go_until_the_store_fits_and_no_more(settings, store):
    batch = bulky(300)
    await put(store, batch[1:])
    await put(store, batch[:1], LABEL)
    pruner = stage(settings, store, max_size="3MB")

    await pruner.prune()
    left = await stored_ids(store)
    assert 110 < len(left) < 150
    assert left == {exchange.id for exchange in [batch[0], *batch[1 - len(left) :]]}
    assert 2.5e6 < metric(pruner, "llmguard_store_bytes") <= 3e6

    await pruner.prune()  # PostgreSQL's files are as large as before
    assert await stored_ids(store) == left


async def test_rows_that_take_more_room_than_their_text_are_not_deleted_to_excess(tmp_path):
    settings = Settings(data_dir=tmp_path / "data")
    async with Store(settings) as store:
        await put(store, [make_exchange("好" * 700) for _ in range(2000)])  # each fills a page of 4 KB
        pruner = stage(settings, store, max_size="5MB")
        await pruner.prune()
    assert 4.5e6 < metric(pruner, "llmguard_store_bytes") <= 5e6


async def test_workers_that_start_together_delete_the_excess_once(settings, store):
    await put(store, bulky(300))
    async with Store(settings) as second:
        await second.open()
        await asyncio.gather(
            *(stage(settings, each, max_size="3MB").prune_if_due() for each in (store, second))
        )
    assert 110 < len(await stored_ids(store)) < 150


async def test_labels_stay_even_past_the_size(settings, store, caplog):
    await put(store, bulky(70), LABEL)
    pruner = stage(settings, store, max_size="1MB")
    await pruner.prune()
    await pruner.prune()
    assert len(await stored_ids(store)) == 70
    assert caplog.text.count("nothing left to delete") == 1


async def test_a_batch_is_small_in_rows_and_in_bytes(store, monkeypatch):
    monkeypatch.setattr(retention, "BATCH_BYTES", 500_000)
    await put(store, [*bulky(30), *(make_exchange() for _ in range(300))])
    assert (await retention.prune(store, time.time())).rows == 24
    assert (await retention.prune(store, time.time())).rows == retention.BATCH_ROWS


async def test_sqlite_gives_the_space_back(tmp_path):
    settings = Settings(data_dir=tmp_path / "data")
    async with Store(settings) as store:
        await put(store, bulky(500))
        await retention.prune(store, time.time())
        async with store.write() as connection:
            pages = await connection.scalar(text("PRAGMA page_count"))
            await retention.shrink(connection)
            assert pages - await connection.scalar(text("PRAGMA page_count")) > retention.BATCH_PAGES / 2
        await stage(settings, store, max_size="1MB").prune()
    assert store.file.stat().st_size < 1.1e6


async def test_a_proxy_only_replica_deletes_nothing(tmp_path):
    settings = Settings(data_dir=tmp_path / "data", worker=False)
    async with Store(settings) as store:
        await put(store, [make_exchange(time=1.0)])
        await stage(settings, store).run()
        assert len(await stored_ids(store)) == 1


@pytest.mark.parametrize(
    ("limits", "said"),
    [
        ({}, "after 30 days, or the oldest sooner past 2 GB"),
        ({"days": 1, "max_size": "1.5GB"}, "1 day, or the oldest sooner past 1.5 GB"),
    ],
)
def test_it_says_what_it_will_do(limits, said):
    assert said in stage(Settings(), Store(Settings()), **limits).describe()
