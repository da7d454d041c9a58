import asyncio

import msgspec
import pytest
from sqlalchemy import delete, update

from llmguard.errors import LlmguardError
from llmguard.review.service import AlreadyAnswered, NoSuchAssignment, NotYours, Progress, Taken
from llmguard.store import Store, reviews
from tests.support.reviews import JUDGE_REASON, RUBRICS, Queue, failing, judged

EVERY_ONE_ONCE = {"audit_rate": 1, "second_opinion_rate": 0}


async def test_a_score_is_stored_and_only_then_is_the_judges_shown(store, settings):
    queue = Queue(store, settings)
    exchange = await queue.add_judged(1)
    assignment = await queue.reviews.next("Ana")
    assert JUDGE_REASON.encode() not in msgspec.json.encode(assignment)
    assert assignment.exchange.scores == []

    answer = await queue.reviews.score(assignment.id, 2, "wrong city")
    assert (answer.judge.points, answer.judge.reason) == (1, JUDGE_REASON)
    async with Store(settings) as elsewhere:
        [score] = await Queue(elsewhere, settings).human_scores(exchange)
    assert (score.name, score.points, score.passed, score.reason) == ("overall", 2, False, "wrong city")
    assert score.judge == "Ana"
    assert await queue.reviews.progress("Ana") == Progress(today=1, week=1, left=0)
    assert await queue.labels() == []
    assert queue.metric("llmguard_reviews_total", kind="flagged") == 1


async def test_every_third_item_is_an_audit_that_asks_the_judges_question(store, settings):
    queue = Queue(store, settings, EVERY_ONE_ONCE)
    await queue.add(*(failing() for _ in range(5)))
    for _ in range(3):
        await queue.add_judged(5)
    kinds = []
    while assignment := await queue.reviews.next("ana"):
        kinds.append(assignment.kind[0])
        assert (assignment.rubric == RUBRICS["accuracy"]) == (assignment.kind == "audit")
        await queue.reviews.score(assignment.id, 4)
    assert "".join(kinds) == "ffaffafa"


async def test_an_audit_label_carries_its_weights_and_outlives_the_queue(store, settings):
    queue = Queue(store, settings, {"audit_rate": 0.9, "second_opinion_rate": 0})
    exchange = await queue.add_judged(5, weight=40)
    await queue.reviews.score((await queue.reviews.next("ana")).id, 4, "nearly")
    async with store.write() as connection:
        await connection.execute(delete(reviews.items))
    [label] = await queue.labels()
    assert (label.exchange_id, label.criterion, label.reviewer) == (exchange.id, "accuracy", "ana")
    assert (label.human, label.judge, label.weight, label.audit_probability) == (0.75, 1.0, 40, 0.9)
    assert (label.version, label.scale, label.judge_model) == (RUBRICS["accuracy"].version, (1, 5), "judge-1")


async def test_a_second_opinion_comes_from_someone_else_who_cannot_see_the_first(store, settings):
    queue = Queue(store, settings, {"audit_rate": 1, "second_opinion_rate": 1})
    await queue.add_judged(5)
    await queue.reviews.score((await queue.reviews.next("Ana")).id, 2)
    assert await queue.reviews.next(" ana") is None
    second = await queue.reviews.next("Bo")
    assert second.exchange.scores == []
    await queue.reviews.score(second.id, 3)
    assert [label.reviewer for label in await queue.labels()] == ["Ana", "Bo"]
    assert await queue.reviews.next("Cy") is None


async def test_the_judge_stays_hidden_while_the_same_exchange_waits_as_an_audit(store, settings):
    queue = Queue(store, settings, EVERY_ONE_ONCE)
    await queue.score(await queue.add(failing()), judged(1))
    flagged = await queue.reviews.next("ana")
    assert flagged.exchange.failed_checks == ["refusal"]
    assert (await queue.reviews.score(flagged.id, 1)).judge is None
    audit = await queue.reviews.next("ana")
    assert (audit.kind, audit.exchange.scores) == ("audit", [])
    assert (await queue.reviews.score(audit.id, 1)).judge.name == "accuracy"


async def test_reviewers_on_different_replicas_never_get_the_same_item(store, settings):
    async with Store(settings) as second:
        replicas = [Queue(store, settings), Queue(second, settings)]
        await replicas[0].add(*(failing() for _ in range(8)))
        turns = await asyncio.gather(*(replicas[n % 2].reviews.next(f"reviewer {n}") for n in range(10)))
        assert len({assignment.exchange.id for assignment in turns if assignment}) == 8
        assert turns.count(None) == 2
        holder = next(n for n, assignment in enumerate(turns) if assignment)
        assert (await replicas[1].reviews.next(f"reviewer {holder}")).id == turns[holder].id


async def let_holds_run_out(store):
    async with store.write() as connection:
        await connection.execute(
            update(reviews.assignments).values(time=reviews.assignments.c.time - 31 * 60)
        )


async def test_a_late_score_is_kept_only_if_nobody_took_the_item(store, settings):
    queue = Queue(store, settings)
    exchange = await queue.add(failing())
    late = await queue.reviews.next("ana")
    assert await queue.reviews.next("bo") is None
    await let_holds_run_out(store)
    taken = await queue.reviews.next("bo")
    with pytest.raises(NoSuchAssignment):
        await queue.reviews.score(late.id, 1)
    await let_holds_run_out(store)
    await queue.reviews.score(taken.id, 2)
    assert [score.judge for score in await queue.human_scores(exchange)] == ["bo"]


async def test_a_skip_cannot_be_undone_once_the_item_is_someone_elses(store, settings):
    queue = Queue(store, settings)
    await queue.add(failing())
    skipped = await queue.reviews.skip((await queue.reviews.next("ana")).id)
    taken = await queue.reviews.next("bo")
    with pytest.raises(Taken):
        await queue.reviews.undo(skipped.id)
    with pytest.raises(NotYours):
        await queue.reviews.score(taken.id, 2, by="ana")
    await queue.reviews.score(taken.id, 2, by="Bo")
    with pytest.raises(Taken):
        await queue.reviews.undo(skipped.id)


async def test_a_skipped_item_is_left_to_others(store, settings):
    queue = Queue(store, settings)
    exchange = await queue.add(failing())
    await queue.reviews.skip((await queue.reviews.next("ana")).id)
    assert await queue.reviews.next("ana") is None
    assert (await queue.reviews.next("bo")).exchange.id == exchange.id


async def test_undo_takes_the_label_back_and_returns_the_item_with_its_text(store, settings):
    queue = Queue(store, settings)
    await queue.add(failing(), failing())
    first = await queue.reviews.next("ana")
    await queue.reviews.score(first.id, 1, "a slip", "Lyon.")
    second = await queue.reviews.next("ana")
    await queue.reviews.undo(first.id)
    assert await queue.human_scores(first.exchange) == []
    assert len(await queue.waiting()) == 2

    again = await queue.reviews.next("ana")
    assert (again.id, again.note, again.corrected) == (first.id, "a slip", "Lyon.")
    await queue.reviews.score(again.id, 5)
    assert (await queue.reviews.next("ana")).id == second.id
    assert [score.points for score in await queue.human_scores(first.exchange)] == [5]


@pytest.mark.parametrize("then", ["score", "skip", "leave"])
async def test_undo_after_seeing_the_judge_leaves_the_blind_label_for_calibration(store, settings, then):
    queue = Queue(store, settings, EVERY_ONE_ONCE)
    await queue.add_judged(5)
    assignment = await queue.reviews.next("ana")
    assert (await queue.reviews.score(assignment.id, 1)).judge.points == 5
    assert (assignment.labelled, (await queue.reviews.undo(assignment.id)).labelled) == (False, True)
    if then == "skip":
        assert (await queue.reviews.skip(assignment.id)).score.points == 1
    elif then == "leave":
        await queue.reviews.leave("ana")
    else:
        assert (await queue.reviews.score(assignment.id, 5, "a slip")).score.points == 1
        assert [label.note for label in await queue.labels()] == ["a slip"]
    assert (await queue.reviews.last_answer("ana")).score.points == 1
    assert [label.human for label in await queue.labels()] == [0]
    assert await queue.reviews.next("bo") is None


@pytest.mark.parametrize(("redact", "kept"), [(True, "[EMAIL_2]"), (False, "ana@gmail.com")])
async def test_notes_and_corrections_are_redacted_like_the_exchange(store, settings, redact, kept):
    queue = Queue(store, settings, redact=redact)
    exchange = await queue.add(failing(question="I am [EMAIL_1]"))
    await queue.reviews.score(
        (await queue.reviews.next("ana")).id, 1, "ask ana@gmail.com", "Write to ana@gmail.com"
    )
    async with store.read() as connection:
        review = await reviews.correction(connection, exchange.id)
    assert (review.note, review.corrected) == (f"ask {kept}", f"Write to {kept}")
    assert (await queue.human_scores(exchange))[0].reason == f"ask {kept}"


async def test_bad_answers_are_refused_and_change_nothing(store, settings):
    queue = Queue(store, settings)
    exchange = await queue.add(failing())
    assignment = await queue.reviews.next("ana")
    for points in (0, 6):
        with pytest.raises(LlmguardError, match="from 1 to 5"):
            await queue.reviews.score(assignment.id, points)
    with pytest.raises(LlmguardError, match="100,000 characters"):
        await queue.reviews.score(assignment.id, 3, "x" * 100_001)
    for name in ("", "  ", "x" * 61, "a\x1b[2J"):
        with pytest.raises(LlmguardError, match="a name must"):
            await queue.reviews.next(name)
    for unknown in (assignment.id + 1, 10**30):
        with pytest.raises(NoSuchAssignment):
            await queue.reviews.score(unknown, 3)
    await queue.reviews.score(assignment.id, 3)
    with pytest.raises(AlreadyAnswered):
        await queue.reviews.score(assignment.id, 5)
    assert [score.points for score in await queue.human_scores(exchange)] == [3]
