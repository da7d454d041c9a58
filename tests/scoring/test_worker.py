import asyncio
import random
import time
from contextlib import asynccontextmanager
from functools import partial

import pytest
from sqlalchemy import select

from llmguard.config.judge import JudgeSettings
from llmguard.runtime import Runtime, Stage
from llmguard.scoring import circuit_breaker, dispatcher
from llmguard.scoring.admission import LIVE
from llmguard.scoring.summary import summarise
from llmguard.scoring.worker import LONGEST_WAIT, JudgeWorker
from llmguard.store import Store, exchanges, jobs
from llmguard.store.exchanges import scores as score_rows
from tests.support import dialects
from tests.support.exchanges import make_exchange
from tests.support.judge import MockJudge, error, never

on_one_database = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr("llmguard.scoring.worker.START_DELAY", 0)
    monkeypatch.setattr("llmguard.scoring.worker.WATCH_SECONDS", 0.1)
    monkeypatch.setattr(dispatcher, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(circuit_breaker, "LONGEST_BACKOFF", 0.1)


@pytest.fixture
def mock():
    with MockJudge() as mock:
        yield mock


class Witness(Stage):
    """Sees each score as the roll-ups would."""

    def __init__(self, runtime):
        super().__init__(runtime)
        self.seen = []

    async def scored(self, connection, exchange, scores, weight):
        self.seen += [(exchange.id, score.name, score.status, weight) for score in scores]


class Replica:
    def __init__(self, settings, store, mock=None, top=None, **judge):
        judge = {"model": "mock-judge", "url": mock.url, "self_test": False} | judge if mock else {}
        self.settings = settings.model_copy(update={"judge": JudgeSettings(**judge)} | (top or {}))
        self.store = store
        self.runtime = Runtime(self.settings, store)
        self.stage, self.witness = self.runtime.stages = [JudgeWorker(self.runtime), Witness(self.runtime)]
        if runner := self.stage.runner:
            self.dispatcher = runner.dispatcher
            runner.live.admission.random = random.Random(1)

    async def add(self, *answers, **fields):
        batch = [make_exchange(str(answer), **fields) for answer in answers]
        async with self.store.write() as connection:
            await self.runtime.add_exchanges(connection, batch)
        return batch

    @asynccontextmanager
    async def running(self):
        task = asyncio.create_task(self.stage.run())
        try:
            yield self
        finally:
            task.cancel()
            await asyncio.wait([task])
            await self.stage.close()

    async def until(self, condition):
        """The judge's summary, once it meets the condition."""
        async with asyncio.timeout(30):
            while True:
                async with self.store.read() as connection:
                    if condition(summary := await summarise(connection, self.settings)):
                        return summary
                await asyncio.sleep(0.03)

    async def drain(self):
        async with self.running():
            return await self.until(lambda summary: summary.queued == 0 and summary.state != "stopped")

    def results(self, name="overall"):
        return [(status, weight) for _, found, status, weight in self.witness.seen if found == name]

    def metric(self, name, **labels):
        samples = [s for family in self.runtime.metrics.registry.collect() for s in family.samples]
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


@pytest.fixture
def replica(settings, store, mock):
    return partial(Replica, settings, store, mock)


async def test_scores_are_stored_and_exported_with_their_weights(replica, mock):
    mock.score = lambda call, criterion: 1 if call.answer == "bad" else 5
    worker = replica(model="gpt-4o-mini")
    await worker.add("bad")
    (good,) = await worker.add("good", probability=0.25)
    await worker.add("brought in by feedback", probability=None)
    await worker.add("comes later", detail="pending")
    summary = await worker.drain()
    async with worker.store.read() as connection:
        assert [score.value for score in (await exchanges.get(connection, good.id)).scores] == [1.0] * 6
    assert {weight for _, weight in worker.results()} == {1, 4, None}
    of = partial(worker.metric, criterion="accuracy")
    assert (of("llmguard_judge_score_count"), of("llmguard_judge_score_sum")) == (3, 2)
    assert of("llmguard_judge_weighted_score_total") / of("llmguard_judge_weight_total") == 0.8
    assert of("llmguard_judge_weighted_passes_total") == 4
    assert summary.calls == worker.metric("llmguard_judge_calls_total") == 3
    assert 0 < summary.dollars == pytest.approx(worker.metric("llmguard_judge_cost_dollars_total"))


async def test_workers_share_what_a_proxy_with_no_judge_stored(settings, store, mock):
    await Replica(settings, store, top={"worker": False}).add(*range(30))
    mock.delay = 0.05
    async with Store(settings) as other:
        workers = [Replica(settings, store, mock), Replica(settings, other, mock)]
        async with workers[0].running(), workers[1].running():
            summary = await workers[0].until(lambda summary: summary.queued == 0)
    seen = workers[0].witness.seen + workers[1].witness.seen
    assert len(seen) == len(set(seen)) == 30 * 6
    assert len(mock.calls) == summary.calls == 30
    assert (summary.dollars, summary.spend) == (None, "30 of 1,000 calls today, cost unknown")


async def test_a_slow_worker_that_lost_its_lease_writes_nothing(replica, mock, monkeypatch):
    monkeypatch.setattr(dispatcher, "LEASE_SECONDS", 1000)  # so that it is not renewed meanwhile
    slow, quick = replica(), replica()
    await slow.add("once")
    mock.gate = lambda call: call is not mock.calls[0]
    async with slow.running():
        await slow.until(lambda _: mock.calls)
        slow.dispatcher.breaker.open = True  # so that it does not take the job again itself
        async with slow.store.write() as connection:
            await connection.execute(jobs.jobs.update().values(due=0))
        await quick.drain()
        mock.gate = None
        await slow.until(lambda _: not slow.dispatcher.held)
    assert len(mock.calls) == 2
    assert len(slow.witness.seen + quick.witness.seen) == 6
    assert sum(w.metric("llmguard_judge_score_count") for w in (slow, quick)) == 6


async def test_a_live_worker_keeps_its_lease_through_a_slow_call(replica, mock, monkeypatch):
    async def lease_ends():
        async with worker.store.read() as connection:
            return await connection.scalar(select(jobs.jobs.c.due))

    monkeypatch.setattr(dispatcher, "LEASE_SECONDS", 8)
    mock.gate = never
    worker = replica()
    await worker.add("slow")
    async with worker.running(), asyncio.timeout(30):
        await worker.until(lambda _: mock.calls)
        at_first = await lease_ends()
        while await lease_ends() <= at_first:
            await asyncio.sleep(0.05)
        mock.gate = None
        assert (await worker.until(lambda summary: summary.queued == 0)).calls == 1


@on_one_database
async def test_stopping_hands_jobs_back_at_once(replica, mock):
    mock.gate = never
    worker = replica()
    await worker.add("interrupted")
    async with worker.running():
        await worker.until(lambda _: mock.calls)
    async with worker.store.write() as connection:
        assert (await summarise(connection, worker.settings)).state == "stopped"
        assert [job.attempts for job in await jobs.lease(connection, [LIVE], 9, time.time(), 0)] == [1]


async def test_identical_inputs_and_rejected_parameters_are_remembered_across_restarts(replica, mock):
    mock.reply = partial(dialects.openai_reasoning, mock)
    for answers in (["same"] * 6, ["same", "other"]):
        worker = replica()
        await worker.add(*answers)
        await worker.drain()
        assert worker.results() == [("scored", 1)] * len(answers)
    assert [(call.answer, "temperature" in call.body) for call in mock.calls] == [
        ("same", True),
        ("same", True),
        ("same", False),
        ("other", False),
    ]


@on_one_database
async def test_a_changed_rubric_or_a_median_reuses_nothing(replica, mock):
    for judge in ({}, {"pass_at": {"safety": 4.5}}, {"repeats": 3}):
        worker = replica(**judge)
        await worker.add("same")
        await worker.drain()
    assert len(mock.calls) == 5


@on_one_database
async def test_a_burst_past_a_quarter_of_the_budget_lowers_the_probability(replica):
    worker = replica(daily_calls=100)
    await worker.add(*range(300), probability=0.5)
    summary = await worker.drain()
    weights = sorted(weight for _, weight in worker.results())
    assert weights[:25] == [2] * 25
    assert weights[25] > 2
    assert 35 < summary.calls < 70
    assert sum(weights) == pytest.approx(600, rel=0.5)


@on_one_database
async def test_rates_thin_the_sample_and_weights_undo_them(replica):
    worker = replica(rates=[{"tag": "test", "rate": 0}, {"app": "busy", "rate": 0.25}])
    await worker.add(*range(10), tags=("test",))
    await worker.add(*range(40), app="busy")
    await worker.drain()
    assert {weight for _, weight in worker.results()} == {4}
    assert 3 < len(worker.results()) < 20


@on_one_database
async def test_failures_alone_make_no_estimate(replica):
    worker = replica(top={"sample_rate": 0})
    await worker.add("a refusal")
    assert "sample rate is 0" in (await worker.drain()).why
    assert worker.results() == [("scored", None)]


@on_one_database
async def test_every_attempt_counts_against_the_budget(replica, mock):
    mock.reply = lambda call: error(500)
    worker = replica(daily_calls=4)
    await worker.add("never judged")
    async with worker.running():
        await worker.until(lambda _: worker.dispatcher.breaker.fault == "budget_spent")
        await worker.until(lambda _: worker.metric("llmguard_judge_state", state="budget_spent"))
        await worker.add("turned away")
        await worker.until(lambda _: worker.metric("llmguard_dropped_total", reason="judge_budget"))
    assert (len(mock.calls), worker.witness.seen) == (4, [])
    assert worker.metric("llmguard_judge_budget_used_ratio") == 1


async def test_a_long_outage_leaves_no_score_and_then_the_backlog_drains(replica, mock):
    mock.reply = lambda call: error(503)
    worker = replica(attempts=3)
    await worker.add(*range(4))
    async with worker.running():
        await worker.until(lambda summary: len(mock.calls) > 4 * 3 and summary.state == "server_error")
        await worker.until(lambda _: worker.metric("llmguard_judge_queue_age_seconds") > 0)
        assert worker.metric("llmguard_judge_queue_size") == 4
        assert worker.witness.seen == []
        mock.reply = None
        await worker.until(lambda summary: summary.state == "idle")
    assert worker.results() == [("scored", 1)] * 4


@on_one_database
async def test_retry_after_holds_back_every_job(replica, mock):
    mock.reply = lambda call: error(429, headers={"retry-after": "1"}) if len(mock.calls) == 1 else None
    worker = replica(concurrency=1)
    await worker.add(1, 2)
    await worker.drain()
    assert mock.calls[1].time - mock.calls[0].time >= 1
    assert worker.results() == [("scored", 1)] * 2


@on_one_database
async def test_exhausted_credit_pauses_the_judge_and_loses_nothing(replica, mock, monkeypatch):
    monkeypatch.setattr(circuit_breaker, "PAUSE_SECONDS", 1.5)
    mock.reply = lambda call: error(429, type="insufficient_quota")
    worker = replica(concurrency=1, attempts=1)
    await worker.add(1, 2, 3)
    async with worker.running():
        assert "out of credit" in (await worker.until(lambda summary: summary.state == "no_credit")).why
        mock.reply = None
        await worker.until(lambda summary: summary.state == "idle")
    assert mock.calls[1].time - mock.calls[0].time >= 1.5
    assert worker.results() == [("scored", 1)] * 3


async def test_what_fails_holds_nothing_up_and_can_be_retried(replica, mock):
    mock.reply = lambda call: {"poison": error(500), "garbled": "Five stars!"}.get(call.answer)
    worker = replica(attempts=3)
    await worker.add("poison", "garbled", *range(5))
    summary = await worker.drain()
    answers = [call.answer for call in mock.calls]
    assert (answers.count("poison"), answers.count("garbled"), summary.failed) == (3, 1, 2)
    assert summary.last_failure
    assert sorted(status for status, _ in worker.results("safety")) == ["failed"] * 2 + ["scored"] * 5
    mock.reply = None
    async with worker.store.write() as connection:
        assert await jobs.retry_failed(connection, time.time()) == 2
    assert (await replica().drain()).failed == 0
    async with worker.store.read() as connection:
        assert [row.status for row in await connection.execute(score_rows.select())] == ["scored"] * 7 * 6


@on_one_database
async def test_a_retry_does_not_count_again_what_was_scored_before(replica, mock):
    first, second = replica(criteria=["clarity"]), replica(criteria=["clarity", "accuracy"])
    await first.add("half done")
    await first.drain()
    async with first.store.write() as connection:
        await connection.execute(score_rows.delete().where(score_rows.c.name == "overall"))
        await connection.execute(jobs.jobs.update().values(state="failed"))
        await jobs.retry_failed(connection, time.time())
    await second.drain()
    assert [name for _, name, *_ in second.witness.seen] == ["accuracy", "overall"]


async def test_an_exchange_erased_during_its_call_gets_no_score(replica, mock):
    mock.gate = never
    worker = replica()
    await worker.add("erase me")
    async with worker.running():
        await worker.until(lambda _: mock.calls)
        async with worker.store.write() as connection:
            await connection.execute(exchanges.exchanges.delete())
        mock.gate = None
        await worker.until(lambda _: not worker.dispatcher.held)
    assert (worker.witness.seen, worker.metric("llmguard_faults_total")) == ([], 0)


async def test_scores_that_cannot_be_written_do_not_sink_the_others(replica, mock, monkeypatch):
    async def choosy(connection, exchange, scores, weight, put_scores=exchanges.put_scores):
        assert exchange.answer != "0"
        await put_scores(connection, exchange, scores, weight)

    mock.delay = 0.1
    worker = replica()
    await worker.add(*range(4))
    monkeypatch.setattr(exchanges, "put_scores", choosy)
    async with worker.running():
        await worker.until(lambda _: worker.metric("llmguard_judge_score_count") == 3 * 6)
        assert (
            await worker.until(lambda _: worker.metric("llmguard_faults_total", task="judge"))
        ).queued == 1


async def test_what_has_waited_too_long_is_given_up(replica, mock):
    worker = replica()
    await worker.add("queued")
    async with worker.store.write() as connection:
        await worker.stage.runner.live.admission.admit(connection, time.time())
    await worker.add("new")
    async with worker.store.write() as connection:
        await connection.execute(jobs.jobs.update().values(time=time.time() - LONGEST_WAIT - 1))
    await worker.stage.expire()
    assert (await worker.drain()).failed == 1
    assert (mock.calls, worker.metric("llmguard_dropped_total", reason="judge_expired")) == ([], 2)


async def test_a_users_scorer_needs_no_judge(settings, store, tmp_path):
    (tmp_path / "mine.py").write_text("def short(answer): return len(answer) < 3")
    section = JudgeSettings(scorers=[{"function": f"{tmp_path}/mine.py:short", "app": "shop"}])
    replica = Replica(settings, store, top={"judge": section})
    await replica.add("elsewhere")
    (covered,) = await replica.add("ok", app="shop", probability=0.25)
    await replica.stage.functions[0].drain()
    assert replica.witness.seen == [(covered.id, "short", "scored", 4)]


@on_one_database
async def test_a_reload_changes_the_criteria(settings, store, mock):
    replica = Replica(settings, store, mock)
    replica.settings.judge = replica.settings.judge.model_copy(update={"criteria": ["helpfulness"]})
    await replica.stage.reload()
    await replica.add("Paris.")
    async with replica.stage.runner.judge:
        await replica.dispatcher.drain()
    assert [call.criteria for call in mock.calls] == [["helpfulness"]]
