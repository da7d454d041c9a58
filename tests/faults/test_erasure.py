"""Erasure holds against the copies that running processes have in memory."""

import asyncio
import time

import pytest
from pydantic import SecretStr

from llmguard.feedback.collector import Feedback
from llmguard.feedback.given import Given
from llmguard.privacy import pseudonym
from llmguard.runtime import Runtime, Stage
from llmguard.sampling.erasure import erase
from llmguard.sampling.recorder import Recorder
from llmguard.sampling.retention import Retention
from llmguard.store import Store, erasures, feedback
from llmguard.store.erase import Selection
from tests.support.exchanges import make_exchange
from tests.support.servers import eventually
from tests.support.stages import feedback_and_recorder, stage_of
from tests.support.stores import contents, count, stored_ids

KEY = SecretStr("key")


@pytest.fixture
def runtime(settings, store):
    runtime = Runtime(settings.model_copy(update={"hash_key": KEY}), store)
    runtime.stages = feedback_and_recorder(runtime)
    return runtime


@pytest.mark.parametrize(
    ("selection", "left"),
    [
        (Selection(users=["ana"]), {"c"}),
        (Selection(users=[pseudonym(b"key", "ana")]), {"c"}),
        (Selection(sessions=["ana"]), {"a", "a-1", "b"}),
        (Selection(ids=["a"]), {"b", "c"}),
        (Selection(before=25), {"c"}),
        (Selection(users=["ana"], before=15), {"b", "c"}),
    ],
)
async def test_the_backlog_is_sifted_and_later_traffic_is_not(runtime, store, selection, left):
    for name, user, session, when in [
        ("a", "ana", "", 10),
        ("a-1", "ana", "", 10),
        ("b", "ana", "", 20),
        ("c", "", "ana", 30),
    ]:
        stage_of(runtime, Recorder).keep(make_exchange(id=name, user=user, session=session, time=when))
    await erase(store, selection, KEY)
    stage_of(runtime, Recorder).keep(make_exchange(id="later", user="ana", session="ana"))
    await stage_of(runtime, Recorder).flush()
    assert await stored_ids(store) == left | {"later"}
    value = runtime.metrics.registry.get_sample_value
    assert value("llmguard_stored_total") == len(left) + 1
    assert value("llmguard_dropped_total", {"reason": "erased"}) == 4 - len(left)


async def test_a_dry_run_refuses_nothing_and_a_narrower_erasure_undoes_none(runtime, store):
    stage_of(runtime, Recorder).keep(make_exchange(id="a", user="ana"))
    stage_of(runtime, Recorder).keep(make_exchange(id="b", user="bo"))
    await erase(store, Selection(users=["ana"]), KEY, dry_run=True)
    await erase(store, Selection(users=["bo"]), KEY)
    await erase(store, Selection(users=["bo"], before=1), KEY)
    await stage_of(runtime, Recorder).flush()
    assert await stored_ids(store) == {"a"}


async def test_late_feedback_leaves_neither_the_exchange_nor_its_comment(runtime, store):
    stage = stage_of(runtime, Feedback)
    stage.observe([make_exchange(id="a", response_id="chatcmpl-a", user="ana", probability=None)])
    await erase(store, Selection(users=["ana"]), KEY)
    for _ in range(2):
        await stage.receive(Given("a", comment="canary"))
        async with store.write() as connection:  # as another replica would
            await feedback.add(connection, feedback.Entry("chatcmpl-a", time.time(), 0.0, "canary"))
        await stage.deliver()
        everything = await contents(store)
        assert everything["exchanges"] == everything["feedback_inbox"] == []


async def test_a_batch_that_is_being_written_does_not_slip_through(runtime, settings, store):
    written, erasing = asyncio.Event(), None

    class Slow(Stage):
        async def stored(self, connection, batch):
            written.set()
            await asyncio.wait([erasing], timeout=0.5)

    async def erase_meanwhile():
        await written.wait()
        await erase(other, Selection(users=["ana"]), KEY)

    async with Store(settings) as other:
        await other.open()
        runtime.stages.append(Slow(runtime))
        stage_of(runtime, Recorder).keep(make_exchange(user="ana"))
        erasing = asyncio.create_task(erase_meanwhile())
        await stage_of(runtime, Recorder).flush()
        await erasing
    assert await stored_ids(store) == set()


async def test_retention_forgets_old_erasures(runtime, store):
    await erase(store, Selection(users=["ana"], before=1), KEY)
    await erase(store, Selection(users=["bo"]), KEY)
    await Retention(runtime).prune()
    assert await count(store, erasures.erasures) == 1


def test_through_the_commands(load, start):
    sidecar = start(sample_rate=0)
    ids = [load.ask(sidecar, user=user) for user in ("ana", "bo")]
    assert sidecar.cli("erase", "--user", "ana").returncode == 0
    ids.append(load.ask(sidecar, user="ana"))
    for exchange_id in ids:
        assert sidecar.admin.post("/api/feedback", json={"id": exchange_id, "thumb": "down"}).is_success
    eventually(lambda: sidecar.metric("llmguard_dropped_total", reason="erased"))
    assert [row["id"] for row in sidecar.export()] == ids[1:]
