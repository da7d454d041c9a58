import asyncio

import pytest
from sqlalchemy import delete, update

from llmguard.judge import load_rubrics
from llmguard.score import Score
from llmguard.store import Store, reviews
from llmguard.store.exchanges import exchanges
from tests.support.exchanges import make_exchange
from tests.support.reviews import RUBRICS, THUMBS_DOWN, Queue, failing, judged

SIZE = "llmguard_review_queue_size"


def dropped(queue, reason):
    return queue.metric("llmguard_dropped_total", reason=reason)


async def age_items(store, days):
    async with store.write() as connection:
        await connection.execute(update(reviews.items).values(added=reviews.items.c.added - days * 86_400))


async def test_takes_failed_checks_low_scores_and_thumbs_down_most_useful_first(store, settings):
    queue = Queue(store, settings)
    checked = await queue.add(failing())
    poor, worst = await queue.add_judged(3), await queue.add_judged(1)
    await queue.add_judged(5)
    disliked = await queue.add_judged(4)
    await queue.score(disliked, [THUMBS_DOWN], None)
    unscored = await queue.add(make_exchange(scores=[Score("links", "check", "failed", None, None, "fault")]))
    await queue.score(unscored, [RUBRICS["accuracy"].unscored("failed", "prose", "judge-1")])

    order = [(await queue.reviews.next(name)).exchange.id for name in "abcd"]
    assert order == [disliked.id, worst.id, poor.id, checked.id]
    assert sorted(await queue.waiting()) == sorted(order)


async def test_an_exchange_flagged_twice_waits_once_and_moves_up(store, settings):
    queue = Queue(store, settings)
    await queue.add_judged(1)
    both = await queue.add(failing())
    await queue.score(both, judged(2))
    await queue.stage.step()
    assert queue.metric(SIZE) == 2
    assert (await queue.reviews.next("ana")).exchange.id == both.id


async def test_500_copies_are_one_item_and_each_is_exported(store, settings):
    queue = Queue(store, settings)
    copies = [failing(f"I'm sorry, but I can't help with order #{n * 37}.") for n in range(500)]
    await queue.add(*copies[:300])
    await queue.add(*copies[300:], other := failing())
    await queue.stage.step()
    assert queue.metric(SIZE) == 2
    assert len(await queue.waiting()) == 501

    assignment = await queue.reviews.next("ana")
    assert assignment.copies == 500
    await queue.reviews.score(assignment.id, 1)
    assert await queue.waiting() == [other.id]


async def test_a_failure_that_returns_after_its_review_waits_behind_new_ones(store, settings):
    queue = Queue(store, settings)
    await queue.add(failing("I cannot help with that."))
    await queue.reviews.score((await queue.reviews.next("ana")).id, 1)
    again = [failing("I cannot help with that.") for _ in range(20)]
    await queue.add(*again[:10])
    await queue.add(*again[10:])
    new = await queue.add(failing())
    assert (await queue.reviews.next("ana")).exchange.id == new.id
    assert (await queue.reviews.next("bo")).copies == 20


async def test_copies_that_reach_replicas_at_once_meet_in_one_item(store, settings):
    async with Store(settings) as second:
        replicas = [Queue(store, settings), Queue(second, settings)]
        await store.open(), await second.open()
        await asyncio.gather(*(queue.add(failing("No."), failing("", "empty")) for queue in replicas * 3))
        await replicas[1].stage.step()
        assert replicas[1].metric(SIZE) == 2


async def test_the_cap_drops_the_least_useful_and_counts_them(store, settings):
    queue = Queue(store, settings, {"max_items": 2})
    await queue.add(failing(), failing(), failing("No."), failing("No."))
    worst = [await queue.add_judged(1), await queue.add_judged(1)]
    await queue.stage.step()
    assert await queue.waiting() == [exchange.id for exchange in worst]
    assert (queue.metric(SIZE), dropped(queue, "review_cap")) == (2, 4)


async def test_a_flood_of_failures_leaves_room_for_audits_whatever_their_scores(store, settings):
    queue = Queue(store, settings, {"max_items": 8, "audit_rate": 1})
    audited = [await queue.add_judged(points) for points in (4, 5, 4, 5)]
    await queue.add(*(failing() for _ in range(10)))
    await queue.stage.step()
    waiting = await queue.waiting()
    assert len(waiting) == 8
    assert [exchange.id in waiting for exchange in audited] == [False, False, True, True]


async def test_old_items_expire_and_are_counted_but_not_one_that_is_open(store, settings):
    queue = Queue(store, settings)
    await queue.add(failing(), failing(), failing(), failing())
    await queue.reviews.score((await queue.reviews.next("ana")).id, 2)
    held = await queue.reviews.next("ana")
    await age_items(store, 13)
    await queue.stage.step()
    assert queue.metric("llmguard_review_queue_oldest_seconds") == pytest.approx(13 * 86_400, abs=200)

    await age_items(store, 2)
    await queue.stage.step()
    assert await queue.waiting() == [held.exchange.id]
    assert dropped(queue, "review_expired") == 2


async def test_a_proxy_only_replica_measures_but_does_not_trim(store, settings):
    queue = Queue(store, settings, {"max_items": 1}, worker=False)
    await queue.add(failing(), failing())
    await queue.stage.step()
    assert queue.metric(SIZE) == 2


async def test_erasing_an_exchange_passes_its_item_to_another_copy(store, settings):
    queue = Queue(store, settings)
    await queue.add(failing("No."), failing("No."))
    for left in (1, 0):
        assignment = await queue.reviews.next("ana")
        async with store.write() as connection:
            await connection.execute(delete(exchanges).where(exchanges.c.id == assignment.exchange.id))
        await queue.stage.step()
        assert queue.metric(SIZE) == left
    assert await queue.reviews.next("ana") is None


async def test_nothing_waits_when_there_is_no_text_to_read(store, settings):
    await Queue(store, settings, keep_text=False).add(failing())
    queue = Queue(store, settings)
    await queue.score(await queue.add(make_exchange(messages=[], choices=[])), [THUMBS_DOWN], None)
    assert await queue.waiting() == []


async def test_audits_are_drawn_at_their_rate_and_only_from_the_random_sample(store, settings):
    queue = Queue(store, settings, {"audit_rate": 0.2})
    batch = [make_exchange() for _ in range(200)]
    await queue.add(*batch)
    async with store.write() as connection:
        for place, exchange in enumerate(batch):
            await queue.stage.scored(connection, exchange, judged(5), 1.0 if place < 150 else None)
    waiting = set(await queue.waiting())
    assert 18 <= len(waiting) <= 42
    assert waiting <= {exchange.id for exchange in batch[:150]}


async def test_audits_ask_the_new_question_after_a_reload(store, settings, tmp_path):
    rubric = tmp_path / "depth.yaml"
    rubric.write_text("{name: depth, question: 'Deep?', levels: {1: Shallow., 2: Deep.}}")
    queue = Queue(store, settings, {"audit_rate": 1}, judge={"rubrics": [rubric]})
    await queue.add_judged(5)
    await queue.reviews.score((await queue.reviews.next("ana")).id, 5)
    rubric.write_text(rubric.read_text().replace("Deep?", "Profound?"))
    await queue.stage.reload()
    edited = load_rubrics(queue.runtime.settings.judge)["depth"]
    await queue.score(await queue.add(make_exchange()), [edited.score(2, "", "judge-1")])
    assert (await queue.reviews.next("ana")).rubric.question == "Profound?"
