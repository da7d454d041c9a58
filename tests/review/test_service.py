import asyncio

import msgspec
import pytest
from sqlalchemy import delete, update

from llmguard.errors import LlmguardError
from llmguard.review.service import AlreadyAnswered, NoSuchAssignment, Progress
from llmguard.store import Store, reviews
from tests.support.reviews import JUDGE_REASON, RUBRICS, Queue, failing, judged

EVERY_ONE_ONCE = {"audit_rate": 1, "second_opinion_rate": 0}


async def test_a_score_is_stored_and_only_then_is_the_judges_shown(store, settings):
    queue = Queue(store, settings)
    exchange = await queue.add_judged(1)
    turn = await queue.desk.next("Ana")
    assert JUDGE_REASON.encode() not in msgspec.json.encode(turn)
    assert turn.exchange.scores == []

    answer = await queue.desk.score(turn.id, 2, "wrong city")
    assert (answer.judge.points, answer.judge.reason) == (1, JUDGE_REASON)
    async with Store(settings) as elsewhere:
        [score] = await Queue(elsewhere, settings).human_scores(exchange)
    assert (score.name, score.points, score.passed, score.reason) == ("overall", 2, False, "wrong city")
    assert score.judge == "Ana"
    assert await queue.desk.progress("Ana") == Progress(today=1, week=1, left=0)
    assert await queue.labels() == []
    assert queue.metric("llmguard_reviews_total", kind="flagged") == 1


async def test_every_third_item_is_an_audit_that_asks_the_judges_question(store, settings):
    queue = Queue(store, settings, EVERY_ONE_ONCE)
    await queue.add(*(failing() for _ in range(5)))
    for _ in range(3):
        await queue.add_judged(5)
    kinds = []
    while turn := await queue.desk.next("ana"):
        kinds.append(turn.kind[0])
        assert (turn.rubric == RUBRICS["accuracy"]) == (turn.kind == "audit")
        await queue.desk.score(turn.id, 4)
    assert "".join(kinds) == "ffaffafa"


async def test_an_audit_label_carries_its_weights_and_outlives_the_queue(store, settings):
    queue = Queue(store, settings, {"audit_rate": 0.9, "second_opinion_rate": 0})
    exchange = await queue.add_judged(5, weight=40)
    await queue.desk.score((await queue.desk.next("ana")).id, 4, "nearly")
    async with store.write() as connection:
        await connection.execute(delete(reviews.items))
    [label] = await queue.labels()
    assert (label.exchange_id, label.criterion, label.reviewer) == (exchange.id, "accuracy", "ana")
    assert (label.human, label.judge, label.weight, label.audit_probability) == (0.75, 1.0, 40, 0.9)
    assert (label.version, label.scale, label.judge_model) == (RUBRICS["accuracy"].version, (1, 5), "judge-1")


async def test_a_second_opinion_comes_from_someone_else_who_cannot_see_the_first(store, settings):
    queue = Queue(store, settings, {"audit_rate": 1, "second_opinion_rate": 1})
    await queue.add_judged(5)
    await queue.desk.score((await queue.desk.next("Ana")).id, 2)
    assert await queue.desk.next(" ana") is None
    second = await queue.desk.next("Bo")
    assert second.exchange.scores == []
    await queue.desk.score(second.id, 3)
    assert [label.reviewer for label in await queue.labels()] == ["Ana", "Bo"]
    assert await queue.desk.next("Cy") is None


async def test_the_judge_stays_hidden_while_the_same_exchange_waits_as_an_audit(store, settings):
    queue = Queue(store, settings, EVERY_ONE_ONCE)
    await queue.score(await queue.add(failing()), judged(1))
    flagged = await queue.desk.next("ana")
    assert flagged.exchange.failed_checks == ["refusal"]
    assert (await queue.desk.score(flagged.id, 1)).judge is None
    audit = await queue.desk.next("ana")
    assert (audit.kind, audit.exchange.scores) == ("audit", [])
    assert (await queue.desk.score(audit.id, 1)).judge.name == "accuracy"


async def test_reviewers_on_different_replicas_never_get_the_same_item(store, settings):
    async with Store(settings) as second:
        replicas = [Queue(store, settings), Queue(second, settings)]
        await replicas[0].add(*(failing() for _ in range(8)))
        turns = await asyncio.gather(*(replicas[n % 2].desk.next(f"reviewer {n}") for n in range(10)))
        assert len({turn.exchange.id for turn in turns if turn}) == 8
        assert turns.count(None) == 2
        holder = next(n for n, turn in enumerate(turns) if turn)
        assert (await replicas[1].desk.next(f"reviewer {holder}")).id == turns[holder].id


async def test_an_abandoned_item_is_freed_and_a_late_score_is_still_kept(store, settings):
    queue = Queue(store, settings)
    exchange = await queue.add(failing())
    late = await queue.desk.next("ana")
    assert await queue.desk.next("bo") is None
    async with store.write() as connection:
        await connection.execute(
            update(reviews.assignments).values(time=reviews.assignments.c.time - 31 * 60)
        )
    await queue.desk.score((await queue.desk.next("bo")).id, 2)
    await queue.desk.score(late.id, 1)
    assert [score.judge for score in await queue.human_scores(exchange)] == ["ana", "bo"]


async def test_a_skipped_item_is_left_to_others(store, settings):
    queue = Queue(store, settings)
    exchange = await queue.add(failing())
    await queue.desk.skip((await queue.desk.next("ana")).id)
    assert await queue.desk.next("ana") is None
    assert (await queue.desk.next("bo")).exchange.id == exchange.id


async def test_undo_takes_the_label_back_and_returns_the_item_with_its_text(store, settings):
    queue = Queue(store, settings)
    await queue.add(failing(), failing())
    first = await queue.desk.next("ana")
    await queue.desk.score(first.id, 1, "a slip", "Lyon.")
    second = await queue.desk.next("ana")
    await queue.desk.undo(first.id)
    assert await queue.human_scores(first.exchange) == []
    assert len(await queue.waiting()) == 2

    again = await queue.desk.next("ana")
    assert (again.id, again.note, again.corrected) == (first.id, "a slip", "Lyon.")
    await queue.desk.score(again.id, 5)
    assert (await queue.desk.next("ana")).id == second.id
    assert [score.points for score in await queue.human_scores(first.exchange)] == [5]


@pytest.mark.parametrize("then", ["score", "skip", "leave"])
async def test_undo_after_seeing_the_judge_leaves_the_blind_label_for_calibration(store, settings, then):
    queue = Queue(store, settings, EVERY_ONE_ONCE)
    await queue.add_judged(5)
    turn = await queue.desk.next("ana")
    assert (await queue.desk.score(turn.id, 1)).judge.points == 5
    assert (turn.labelled, (await queue.desk.undo(turn.id)).labelled) == (False, True)
    if then == "skip":
        await queue.desk.skip(turn.id)
    else:
        if then == "leave":
            await queue.desk.leave("ana")
        assert (await queue.desk.score((await queue.desk.next("ana")).id, 5)).score.points == 5
    assert [label.human for label in await queue.labels()] == [0]
    assert await queue.desk.next("bo") is None


@pytest.mark.parametrize(("redact", "kept"), [(True, "[EMAIL_2]"), (False, "ana@gmail.com")])
async def test_notes_and_corrections_are_redacted_like_the_exchange(store, settings, redact, kept):
    queue = Queue(store, settings, redact=redact)
    exchange = await queue.add(failing(question="I am [EMAIL_1]"))
    await queue.desk.score(
        (await queue.desk.next("ana")).id, 1, "ask ana@gmail.com", "Write to ana@gmail.com"
    )
    async with store.read() as connection:
        review = await reviews.correction(connection, exchange.id)
    assert (review.note, review.corrected) == (f"ask {kept}", f"Write to {kept}")
    assert (await queue.human_scores(exchange))[0].reason == f"ask {kept}"


async def test_bad_answers_are_refused_and_change_nothing(store, settings):
    queue = Queue(store, settings)
    exchange = await queue.add(failing())
    turn = await queue.desk.next("ana")
    for points in (0, 6):
        with pytest.raises(LlmguardError, match="from 1 to 5"):
            await queue.desk.score(turn.id, points)
    with pytest.raises(LlmguardError, match="100,000 characters"):
        await queue.desk.score(turn.id, 3, "x" * 100_001)
    for name in ("", "  ", "x" * 61, "a\x1b[2J"):
        with pytest.raises(LlmguardError, match="reviewer's name"):
            await queue.desk.next(name)
    for unknown in (turn.id + 1, 10**30):
        with pytest.raises(NoSuchAssignment):
            await queue.desk.score(unknown, 3)
    await queue.desk.score(turn.id, 3)
    with pytest.raises(AlreadyAnswered):
        await queue.desk.score(turn.id, 5)
    assert [score.points for score in await queue.human_scores(exchange)] == [3]
