from msgspec.structs import replace

from llmguard.store import complaints, exchanges
from tests.support.reviews import THUMBS_DOWN, Queue, failing

REFUSAL = "I'm sorry, but I can't help with that."


async def rate(queue, exchange, comment=None, *, up=False):
    async with queue.store.read() as connection:
        current = await exchanges.get(connection, exchange.id)
    await queue.score(current, [replace(THUMBS_DOWN, value=float(up), passed=up, reason=comment)], None)


def comments(assignment):
    return [comment.text for comment in assignment.complaints.comments]


async def test_a_complaint_brings_back_an_exchange_that_was_reviewed(store, settings):
    queue = Queue(store, settings)
    exchange = await queue.add(failing())
    await queue.reviews.score((await queue.reviews.next("ana")).id, 4)
    await rate(queue, exchange, "Useless.")
    again = await queue.reviews.next("ana")
    assert comments(again) == ["Useless."]

    await queue.reviews.score(again.id, 1)
    await queue.reviews.undo(again.id)
    assert [score.points for score in await queue.human_scores(exchange)] == [4]
    await rate(queue, exchange, up=True)
    assert await queue.reviews.next("ana") is None


async def test_every_comment_on_a_group_is_shown_before_it_closes(store, settings):
    queue = Queue(store, settings)
    group = [failing(REFUSAL) for _ in range(complaints.SHOWN_AT_ONCE + 4)]
    await queue.add(*group)
    for number, exchange in enumerate(group[2:]):
        await rate(queue, exchange, f"comment {number}")
    first = await queue.reviews.next("ana")
    assert first.complaints.later == 2
    await rate(queue, group[0], "while it was open")
    await queue.reviews.score(first.id, 1)

    second = await queue.reviews.next("ana")
    assert comments(second) == ["while it was open", "comment 1", "comment 0"]
    assert len(set(comments(first) + comments(second))) == len(group) - 1
    await queue.reviews.score(second.id, 1)
    assert await queue.waiting() == []


async def test_a_complaint_reaches_the_reviewer_who_skipped_its_item(store, settings):
    queue = Queue(store, settings)
    exchange = await queue.add(failing())
    await queue.reviews.skip((await queue.reviews.next("ana")).id)
    await rate(queue, exchange, "Useless.")
    assert comments(await queue.reviews.next("ana")) == ["Useless."]


async def test_a_fresh_complaint_comes_first_and_leaves_with_a_thumbs_up(store, settings):
    queue = Queue(store, settings)
    await queue.add(failing(REFUSAL))
    await queue.reviews.score((await queue.reviews.next("ana")).id, 1)
    worst = await queue.add_judged(1)
    repeat, fine = await queue.add(failing(REFUSAL)), await queue.add_judged(5)
    await rate(queue, fine)
    await rate(queue, repeat)
    assert [(await queue.reviews.next(name)).exchange.id for name in "ab"] == [repeat.id, fine.id]

    for exchange in (repeat, fine):
        await rate(queue, exchange, up=True)
    assert set(await queue.waiting()) == {worst.id, repeat.id}  # which still fails a check
    assert (await queue.reviews.next("b")).exchange.id == worst.id


async def test_complaints_delay_an_audit_by_one_item_at_most(store, settings):
    queue = Queue(store, settings, {"audit_rate": 1, "second_opinion_rate": 0})
    await queue.add_judged(5)
    for _ in range(5):
        await rate(queue, await queue.add(failing()))
    kinds = ""
    while assignment := await queue.reviews.next("ana"):
        kinds += assignment.kind[0]
        await queue.reviews.score(assignment.id, 4)
    assert kinds == "fffaff"
