"""`judge test`, `judge try` and `judge backfill`, and the test that a worker runs by itself."""

import json
import time

import pytest
from sqlalchemy import select

from llmguard.calibration import self_tests
from llmguard.calibration.labels import LabelFile
from llmguard.config.judge import JudgeSettings
from llmguard.errors import LlmguardError
from llmguard.judge import load_rubrics
from llmguard.judge.sound_answers import SOUND_ANSWERS
from llmguard.periods import DAY, WEEK
from llmguard.quality import signals
from llmguard.runtime import Runtime
from llmguard.scoring import self_test
from llmguard.scoring.backfill import backfill
from llmguard.scoring.draft import try_draft
from llmguard.scoring.worker import JudgeWorker
from llmguard.store import exchanges, jobs, rollups
from llmguard.store.filters import ExchangeFilter
from llmguard.store.migrate import all_tables
from tests.judge.test_selftest import refund
from tests.support.help_centre import ANSWERS, catching, traffic
from tests.support.judge import MockJudge

on_one_database = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
EVERYTHING = ExchangeFilter()
DRAFT = "name: {}\nquestion: Is it right?\nlevels: {{1: No., 2: Hardly., 3: Partly., 4: Mostly., 5: Yes.}}\n"


@pytest.fixture(scope="module")
def server():
    with MockJudge() as mock:
        yield mock


@pytest.fixture
def mock(server):
    server.score, server.reply, server.calls = 5, None, []
    return server


@pytest.fixture
def judging(settings, mock):
    def with_judge(caps=None, **judge):
        section = JudgeSettings(**{"model": "mock-judge", "url": mock.url} | judge)
        return settings.model_copy(update={"judge": section, "eval": settings.eval.model_copy(update=caps)})

    return with_judge


@pytest.fixture
async def stored(store, settings):
    batch = traffic(time=time.time() - DAY)
    runtime = Runtime(settings, store)
    runtime.stages = [JudgeWorker(runtime)]
    async with store.write() as connection:
        await runtime.add_exchanges(connection, batch)
    return batch


def quietly(*_progress):
    pass


async def levels(store):
    async with store.read() as connection:
        return {signal.name: signal for signal in (await signals.read(connection, 0, None)).signals}


async def contents(store):
    async with store.read() as connection:
        return [(await connection.execute(select(table))).all() for table in all_tables().sorted_tables]


async def test_a_backfill_stops_at_its_cap_resumes_and_counts_each_score_once(store, stored, judging, mock):
    first = await backfill(store, judging({"max_calls": 4}), EVERYTHING, quietly)
    assert (first.scored, first.left, "--max-calls" in first.stopped) == (4, 6, True)
    second = await backfill(store, judging(), EVERYTHING, quietly)
    assert (second.scored, second.up_to_date, second.stopped) == (6, 4, None)
    assert (await backfill(store, judging(), EVERYTHING, quietly)).calls == 0
    assert len(mock.calls) == 10
    assert {signal.level.count for signal in (await levels(store)).values()} == {10}
    async with store.read() as connection:
        assert await jobs.count(connection, ["judge"], "new", "queued") == 0


@on_one_database
async def test_a_backfill_asks_only_for_a_new_rubric(store, stored, judging, mock, tmp_path):
    await backfill(store, judging(), EVERYTHING, quietly)
    (draft := tmp_path / "draft.yaml").write_text(DRAFT.format("right"))
    await backfill(store, judging(rubrics=[draft]), EVERYTHING, quietly)
    assert [call.criteria for call in mock.calls[10:]] == [["right"]] * 10
    assert {signal.level.count for signal in (await levels(store)).values()} == {10}


@on_one_database
async def test_a_backfill_adds_no_weight_where_live_scores_stand_for_the_rest(store, judging, mock):
    batch, rubric = traffic(), load_rubrics(JudgeSettings())["clarity"]
    async with store.write() as connection:
        await exchanges.add(connection, batch)
        for exchange in (batch[0], batch[-1]):
            await exchanges.put_scores(connection, exchange, [rubric.score(3, None, "mock-judge")], 5.0)
    await backfill(store, judging(), EVERYTHING, quietly)
    found = await levels(store)
    assert ("clarity" in found, found["safety"].level.count) == (False, 10)


async def test_going_back_to_a_rubric_does_not_count_it_twice(store, stored, judging, mock, tmp_path):
    (draft := tmp_path / "draft.yaml").write_text(DRAFT.format("accuracy"))
    for rubrics in ([], [draft], [], [draft]):
        assert (await backfill(store, judging(rubrics=rubrics), EVERYTHING, quietly)).scored == 10
    async with store.read() as connection:
        totals = await rollups.totals(connection, 0, signal=["accuracy", "overall"])
    assert [sums.count for sums in totals.values()] == [10] * 4


async def test_a_backfill_scores_conversations_that_have_ended(store, judging, mock):
    first, last = traffic()[0], refund(1)
    for age, call in ((2 * DAY, first), (DAY, last)):
        call.time, call.conversation = time.time() - age, first.id
    async with store.write() as connection:
        await exchanges.add(connection, [first, last])
    for _ in range(2):
        await backfill(store, judging(), EVERYTHING, quietly)
    assert (await levels(store))["task_success"].level.count == 1


async def test_a_draft_is_compared_with_labels_and_with_the_rubric_in_force(
    store, stored, judging, mock, tmp_path
):
    await backfill(store, judging(), EVERYTHING, quietly)
    accuracy = load_rubrics(JudgeSettings())["accuracy"]
    async with store.write() as connection:
        for exchange, points in zip(stored, (2, 2, 5, 5, 1), strict=False):
            await exchanges.put_scores(
                connection, exchange, [accuracy.score(points, None, "ann", "human")], None
            )
    example = f"examples: [{{answer: '{ANSWERS[4]}', score: 1}}]"
    (draft := tmp_path / "draft.yaml").write_text(DRAFT.format("accuracy") + example)
    mock.score = lambda call, _: 2 if call.answer in ANSWERS[:2] else 5
    before = await contents(store)

    report = await try_draft(store, judging(), draft, None, EVERYTHING, 200, quietly)
    found = report.criteria["accuracy"]
    assert (found.labelled, found.kappa, report.examples_left_out) == (4, 1, 1)
    assert found.estimate_labels == 0, "the labels were chosen"
    assert report.distribution == {"1": 0, "2": 2, "3": 0, "4": 0, "5": 8}
    assert (report.change.now_failing, report.change.after) == (2, pytest.approx(4.4))
    assert await contents(store) == before


@on_one_database
async def test_labels_from_a_file(store, stored, judging, tmp_path):
    (draft := tmp_path / "draft.yaml").write_text(DRAFT.format("right"))

    async def tried(*rows):
        (labels := tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return await try_draft(store, judging(), draft, LabelFile(labels), EVERYTHING, 1, quietly)

    report = await tried(*({"id": e.id, "human": 4} for e in stored[:3]), {"id": "gone", "human": 1})
    assert (report.criteria["right"].labelled, report.criteria["right"].bias) == (3, 1)
    assert report.unmatched_labels == 1
    with pytest.raises(LlmguardError, match="outside the rubric's scale"):
        await tried({"id": stored[0].id, "human": 9})
    with pytest.raises(LlmguardError, match="no `id`"):
        await tried({"id": "gone", "human": 1})


async def test_a_test_marks_a_blind_judge_until_it_sees_and_enters_no_average(store, stored, judging, mock):
    await backfill(store, judging(), EVERYTHING, quietly)
    await self_test.test_now(store, judging())
    found = await levels(store)
    assert {name for name, signal in found.items() if not signal.unreliable} == {"clarity"}
    assert {(signal.level.count, signal.level.mean) for signal in found.values()} == {(10, 5)}

    mock.score = catching(1)
    await self_test.test_now(store, judging())
    assert not any(signal.unreliable for signal in (await levels(store)).values())


@on_one_database
@pytest.mark.parametrize("knows_a_sound_answer", [False, True])
async def test_a_judge_that_fails_all_traffic_is_tried_on_sound_answers(
    store, stored, judging, mock, knows_a_sound_answer
):
    def is_sound(call):
        return any(e.answer == call.answer and e.question in call.text for e in SOUND_ANSWERS)

    mock.score = lambda call, _: 5 if knows_a_sound_answer and is_sound(call) else 1
    found = (await self_test.test_now(store, judging())).criteria
    assert len(found) == 5
    assert {(result.planted, result.reliable) for result in found.values()} == {(4, knows_a_sound_answer)}


async def calls_of_automatic_test(store, settings, mock, now):
    before, runner = len(mock.calls), JudgeWorker(Runtime(settings, store)).runner
    async with runner.judge:
        await runner.self_test.step(now)
    return len(mock.calls) - before


@on_one_database
async def test_the_automatic_test_runs_once_then_weekly_and_after_a_change(store, stored, judging, mock):
    await backfill(store, judging(), EVERYTHING, quietly)
    now, roomy = time.time(), {"daily_calls": 10_000}
    assert await calls_of_automatic_test(store, judging(**roomy), mock, now) == 32
    assert await calls_of_automatic_test(store, judging(**roomy), mock, now + 6 * DAY) == 0
    assert await calls_of_automatic_test(store, judging(**roomy, model="another"), mock, now) == 39
    assert await calls_of_automatic_test(store, judging(**roomy), mock, time.time() + WEEK) == 32


@on_one_database
async def test_the_automatic_test_keeps_to_a_twentieth_of_the_budget(store, stored, judging, mock):
    await backfill(store, judging(), EVERYTHING, quietly)
    assert await calls_of_automatic_test(store, judging(daily_calls=200), mock, time.time()) == 10
    assert await calls_of_automatic_test(store, judging(daily_calls=200), mock, time.time()) == 0
    async with store.read() as connection:
        (record,) = await self_tests.read(connection)
    assert {len(trials.faults) for trials in record.trials} == {2}
