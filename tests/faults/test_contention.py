"""Replicas on one PostgreSQL store never deadlock, and one that hangs does not stop the rest for good."""

import asyncio
import itertools
import time

import psycopg
import pytest
from pydantic import SecretStr
from sqlalchemy import event
from sqlalchemy.exc import DBAPIError
from sqlalchemy.util import await_only

from llmguard.config import Settings
from llmguard.conversations.linker import Linker
from llmguard.errors import LlmguardError
from llmguard.feedback.collector import Feedback
from llmguard.findings import actions, identity
from llmguard.findings.analysis import analyse
from llmguard.findings.observations import observe
from llmguard.findings.vectors import text_vectors
from llmguard.notify.notifier import Notifier
from llmguard.runtime import Runtime
from llmguard.sampling.erasure import erase
from llmguard.sampling.recorder import Recorder
from llmguard.sampling.retention import Retention
from llmguard.sampling.sampler import Sampler
from llmguard.scoring.admission import LIVE, candidate
from llmguard.scoring.dispatcher import Finished
from llmguard.scoring.scorer import JobResult
from llmguard.scoring.worker import JudgeWorker
from llmguard.store import Store, exchanges, feedback, jobs, locks, retention, review_queue, sightings
from llmguard.store.erase import Selection
from llmguard.store.errors import is_outage
from llmguard.store.findings import Finding
from llmguard.store.migrate import all_tables
from tests.support.incidents import accept, make_alarm, raise_alarms
from tests.support.reviews import Queue, failing, judged, unlike_any_other
from tests.support.stages import feedback_and_recorder, stage_of
from tests.support.stores import stored_ids

pytestmark = pytest.mark.parametrize("database", ["postgresql"], indirect=True)

DEADLOCK = "40P01"
KEY = SecretStr("key")
ANSWERS = [unlike_any_other(), unlike_any_other()]  # each makes a review item of its own


class Replica(Queue):
    """Each piece of work touches both review items. One replica meets them in the other's opposite order."""

    def __init__(self, store, settings, order):
        judge = {"model": "never-called", "url": "http://127.0.0.1:9"}
        super().__init__(store, settings, {"max_items": 1}, judge=judge, hash_key=KEY)
        self.runtime.stages += [
            *feedback_and_recorder(self.runtime),
            JudgeWorker(self.runtime),
            Retention(self.runtime),
        ]
        self.dispatcher = stage_of(self.runtime, JudgeWorker).runner.dispatcher
        self.notifier = Notifier(Runtime(Settings(drift={"webhook": "http://127.0.0.1:9"}), store))
        self.answers = ANSWERS[::order]
        self.deadlocks, self.pause = [], None
        engine = store._writer.sync_engine
        event.listen(engine, "after_cursor_execute", lambda *_: self.pause and await_only(self.pause()))
        event.listen(engine, "handle_error", self._note_deadlock)

    def _note_deadlock(self, context):
        if getattr(context.original_exception, "sqlstate", None) == DEADLOCK:
            self.deadlocks.append(context.statement)

    async def prepare(self):
        self.incident = await raise_alarms(self.store, make_alarm(age=60))
        self.exchanges = [failing(answer, user="ana", time=1.0) for answer in self.answers]
        await self.add(*self.exchanges)
        async with self.store.write() as connection:
            self.jobs = []
            for exchange in self.exchanges:
                await jobs.schedule(connection, [candidate(exchange, self.runtime.settings)], 0)
                self.jobs += await jobs.lease(connection, [LIVE], 1, time.time(), time.time() + 60)
                await feedback.add(connection, feedback.Entry(exchange.id, 1.0, 0.0, None))

    async def record(self):
        for answer in self.answers:
            stage_of(self.runtime, Recorder).keep(failing(answer))
        await stage_of(self.runtime, Recorder).flush()

    async def continue_conversations(self):
        recorder = stage_of(self.runtime, Recorder)
        linker = Linker(self.runtime, Sampler(self.runtime, recorder.keep), lambda _id: None)
        for first in self.exchanges:
            recorder.keep(failing("Write to ana@corp-mail.com", conversation=first.id))
        await recorder.flush()
        await linker.take_turn(is_leaving=True)

    async def write_verdicts(self):
        results = zip(self.jobs, self.exchanges, [JobResult(judged(1))] * 2, strict=True)
        await self.dispatcher.save([Finished(*result) for result in results])

    async def hand_back(self):
        self.dispatcher.held = set(self.jobs)
        await self.dispatcher.release_all()

    async def replace_jobs(self):
        again = [candidate(exchange, self.runtime.settings) for exchange in self.exchanges]
        async with self.store.write() as connection:
            stored = await exchanges.get_many(connection, [exchange.id for exchange in self.exchanges])
            await jobs.schedule(connection, [job for job in again if job.key.subject in stored], 0)

    async def attach_feedback(self):
        await stage_of(self.runtime, Feedback).deliver()

    async def trim_queue(self):
        await self.stage._trim(time.time(), expired=time.time())

    async def review(self):
        if assignment := await self.reviews.next("ana"):
            await self.reviews.score(assignment.id, 1)

    async def share_sightings(self):
        async with self.store.write() as connection:
            await sightings.put(connection, self.answers[0][:20] + str(time.time()), 1.0, b"")
            await sightings.prune(connection, time.time())
            await sightings.add_imported(connection, [hash(answer) for answer in self.answers])

    async def announce(self):
        await self.notifier._queue_messages()

    async def accept(self):
        await accept(self.store, self.incident.id)

    async def save_findings(self):
        found = analyse("default", [observe(exchange) for exchange in self.exchanges], 2.0, text_vectors)
        async with self.store.write() as connection:
            await identity.save(connection, "default", found, 2.0)

    async def review_examples(self):
        examples = [exchange.id for exchange in self.exchanges]
        finding = Finding(app="default", kind="topic", title="", answers=2, examples=examples)
        async with self.store.write() as connection:
            await actions.send_to_review(connection, finding)

    async def prune(self):
        await stage_of(self.runtime, Retention)._batch(before=2.0)

    async def erase(self):
        await erase(self.store, Selection(users=["ana"]), KEY)


WORK = [
    "record",
    "continue_conversations",
    "write_verdicts",
    "hand_back",
    "replace_jobs",
    "attach_feedback",
    "trim_queue",
    "review",
    "prune",
    "erase",
]


@pytest.fixture
async def admin(database):
    connection = await psycopg.AsyncConnection.connect(database, autocommit=True)
    await connection.execute(f"ALTER DATABASE {database.rpartition('/')[2]} SET deadlock_timeout = '20ms'")
    yield connection
    await connection.close()


@pytest.fixture
async def pair(admin, settings, monkeypatch):
    monkeypatch.setattr(retention, "REST_SECONDS", 0)
    monkeypatch.setattr("llmguard.sampling.erasure.REST_SECONDS", 0)
    async with Store(settings) as one, Store(settings) as other:
        await one.open()
        yield Replica(one, settings, 1), Replica(other, settings, -1)


async def until_done_or_waiting(admin, task):
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    while not task.done() and (await (await admin.execute(waiting)).fetchone()) == (0,):
        await asyncio.wait([task], timeout=0.002)


async def interleave(admin, pair, first, second, statement):
    """Starts `second` after that statement of `first`. Gives the errors, or None if `first` has no more."""
    one, other = pair
    await admin.execute("".join(f"DELETE FROM {table.name};" for table in all_tables().sorted_tables[::-1]))
    await one.prepare()
    await other.prepare()
    numbers, tasks = itertools.count(), []

    async def pause():
        if next(numbers) == statement:
            tasks.append(asyncio.create_task(getattr(other, second)()))
            await until_done_or_waiting(admin, tasks[0])

    one.pause = pause
    results = await asyncio.gather(getattr(one, first)(), return_exceptions=True)
    one.pause = None
    results += await asyncio.gather(*tasks, return_exceptions=True)
    # A reviewer may be told that the item has gone.
    return [error for error in results if error and not isinstance(error, LlmguardError)] if tasks else None


FINDINGS_PAIRS = [
    *itertools.product(["save_findings"], ["save_findings", "prune", "erase"]),
    *itertools.product(["review_examples"], ["review_examples", "write_verdicts", "trim_queue", "review"]),
]


@pytest.mark.parametrize(("first", "second"), [*itertools.product(WORK, repeat=2), *FINDINGS_PAIRS])
async def test_no_interleaving_deadlocks_or_fails(admin, pair, first, second):
    for statement in itertools.count():
        errors = await interleave(admin, pair, first, second, statement)
        assert [replica.deadlocks for replica in pair] == [[], []], f"after statement {statement}"
        assert not errors, f"after statement {statement}"
        if errors is None:
            break
    assert statement > 1


async def test_a_replica_that_hangs_in_a_transaction_loses_its_locks(pair, monkeypatch):
    hung, other = pair
    patient = locks.IDLE_SECONDS
    monkeypatch.setattr(locks, "IDLE_SECONDS", 1)
    with pytest.raises(DBAPIError) as raised:
        async with hung.store.write() as connection:
            await review_queue.lock(connection)
            monkeypatch.setattr(locks, "IDLE_SECONDS", patient)
            await other.record()
    assert is_outage(raised.value)
    await hung.record()
    assert len(await stored_ids(other.store)) == 4


async def test_a_deletion_that_cannot_have_its_turn_lets_the_others_go_on(admin, pair, monkeypatch):
    slow, other = pair
    monkeypatch.setattr(locks, "WAIT_SECONDS", 0.2)
    await other.prepare()
    async with slow.store.write():
        pruning = asyncio.create_task(other.prune())
        await until_done_or_waiting(admin, pruning)
        await other.record()
        with pytest.raises(DBAPIError, match="lock timeout"):
            await pruning
    assert len(await stored_ids(other.store)) == 4
    await other.prune()
    assert len(await stored_ids(other.store)) == 2


@pytest.mark.parametrize(("first", "second"), list(itertools.product(["announce", "accept"], repeat=2)))
async def test_an_incident_is_announced_once_whatever_interleaves(admin, pair, first, second):
    for statement in itertools.count():
        errors = await interleave(admin, pair, first, second, statement)
        assert not errors, f"after statement {statement}"
        await pair[0].announce()
        (queued,) = await (await admin.execute("SELECT count(*) FROM drift_notices")).fetchone()
        accepted = first == "accept" or (second == "accept" and errors is not None)
        assert queued == 1 + accepted, f"after statement {statement}"
        if errors is None:
            break
    assert statement > 1


async def test_two_replicas_note_the_same_calls(admin, pair):
    for statement in itertools.count():
        errors = await interleave(admin, pair, "share_sightings", "share_sightings", statement)
        assert not errors, f"after statement {statement}"
        assert await (await admin.execute("SELECT count(*) FROM imported")).fetchone() == (2,)
        if errors is None:
            break
