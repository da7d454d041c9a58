"""The queue with a scorer that is not the judge."""

import asyncio
import time

import pytest

from llmguard.llm.spend import Meter
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.scoring.dispatcher import Dispatcher
from llmguard.scoring.scorer import JobResult, Scorer
from llmguard.store import exchanges, jobs
from llmguard.store.jobs import Candidate, JobKey
from tests.support.exchanges import make_exchange


class Echo(Scorer):
    """Gives a score that is named for the job's version, with the answer as its reason."""

    name = "echo"

    async def score(self, job, exchange, meter):
        await self.meanwhile(job)
        return JobResult([Score(job.key.version, "judge", "scored", 1.0, True, exchange.answer)])

    async def meanwhile(self, job):
        pass


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr("llmguard.scoring.dispatcher.POLL_SECONDS", 0.02)


@pytest.fixture
def scorer(settings, store):
    return Echo(Runtime(settings, store))


async def schedule(store, answer, *keys, due=0.0):
    exchange = make_exchange(answer)
    async with store.write() as connection:
        await exchanges.add(connection, [exchange])
        await jobs.schedule(connection, [Candidate(key, exchange) for key in keys], due)


async def drain(scorer):
    async with asyncio.timeout(30):
        await Dispatcher(scorer.runtime, [scorer], Meter()).drain()
    async with scorer.runtime.store.read() as connection:
        return sorted((row.name, row.reason) for row in await connection.execute(exchanges.scores.select()))


async def test_each_version_is_a_job_and_other_scorers_jobs_are_left_alone(store, scorer):
    await schedule(store, "A", JobKey("a", "echo", "v1"), JobKey("a", "echo", "v2"), JobKey("a", "other"))
    assert await drain(scorer) == [("v1", "A"), ("v2", "A")]
    async with store.read() as connection:
        assert await jobs.count(connection, ["other"], "queued") == 1


async def test_a_job_is_not_leased_before_it_is_due(store):
    await schedule(store, "A", JobKey("a", "echo"), due=300)
    async with store.write() as connection:
        assert [len(await jobs.lease(connection, ["echo"], 1, now, now + 20)) for now in (299, 300)] == [0, 1]


async def test_a_job_that_is_replaced_while_it_runs_saves_only_the_later_result(store, scorer):
    key, replacements = JobKey("conversation", "echo", "v1"), ["second turn"]

    async def replace(_job):
        if replacements:
            await schedule(store, replacements.pop(), key, due=time.time())

    scorer.meanwhile = replace
    await schedule(store, "first turn", key)
    assert await drain(scorer) == [("v1", "second turn")]


async def test_a_command_stops_at_a_failure_and_the_rest_stay_queued(store, scorer, settings):
    async def fail(_job):
        raise ZeroDivisionError

    scorer.meanwhile, settings.judge.concurrency = fail, 1
    await schedule(store, "A", *(JobKey(subject, "echo") for subject in "abc"))
    with pytest.raises(ZeroDivisionError):
        await drain(scorer)
    async with store.write() as connection:
        assert [job.attempts for job in await jobs.lease(connection, ["echo"], 9, time.time(), 0)] == [1, 1]


async def test_a_result_that_cannot_be_saved_does_not_lose_the_others_in_its_batch(store, scorer):
    async def save(connection, job, exchange, scores):
        assert job.key.version != "v1"
        await Echo.save(scorer, connection, job, exchange, scores)

    scorer.save = save
    await schedule(store, "A", *(JobKey("a", "echo", version) for version in ("v1", "v2", "v3")))
    with pytest.raises(AssertionError):
        await drain(scorer)
    async with store.read() as connection:
        assert await jobs.count(connection, ["echo"], "done") == 2
