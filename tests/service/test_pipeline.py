"""`ingest` from a source other than the proxy, and stages that raise."""

import asyncio

import pytest

from llmguard.exchange import Choice, Exchange, Message
from llmguard.runtime import Runtime, Stage
from llmguard.score import Score
from llmguard.service.pipeline import Pipeline
from llmguard.store import exchanges, state
from tests.support.exchanges import make_exchange
from tests.support.stores import stored_ids


def faults(runtime, task):
    return runtime.metrics.registry.get_sample_value("llmguard_faults_total", {"task": task})


def logged(**fields):
    return Exchange(
        id="a",
        messages=[Message("user", "Hi")],
        choices=[Choice("I'm sorry, but I can't help with that.", stop="complete")],
        input_tokens=1000,
        output_tokens=100,
        **{"requested_model": "gpt-4o"} | fields,
    )


@pytest.fixture
async def pipeline(settings):
    pipeline = Pipeline(settings)
    async with pipeline.runtime.store:
        yield pipeline


async def test_an_exchange_from_a_plain_thread_is_named_priced_checked_and_stored(pipeline):
    await asyncio.to_thread(pipeline.ingest, logged(), 10**6)
    await pipeline.flush()
    async with pipeline.runtime.store.read() as connection:
        stored = await exchanges.get(connection, "a")
    assert (stored.app, stored.model, stored.failed_checks) == ("default", "gpt-4o", ["refusal"])
    assert stored.cost == pytest.approx(0.0035)


async def test_labels_lose_their_personal_data_before_they_are_counted(pipeline):
    address = "mia@acme.io"
    pipeline.ingest(logged(requested_model=f"ft:{address}", app=f"{'x' * 120} {address}", prompt=address))
    await pipeline.flush()
    labels = [sample.labels for family in pipeline.runtime.metrics.collect() for sample in family.samples]
    assert "ft:[EMAIL]" in str(labels)
    assert "mia@" not in str(labels)


async def test_a_step_that_raises_does_not_lose_the_exchange(pipeline):
    pipeline._ingest(logged(), enforce=lambda _exchange: 1 / 0)
    await pipeline.flush()
    assert (await stored_ids(pipeline.runtime.store), faults(pipeline.runtime, "ingest")) == ({"a"}, 1)


class Noting(Stage):
    """Writes a row for each exchange and score."""

    def observe(self, batch):
        self.observed = [exchange.id for exchange in batch]

    async def stored(self, connection, batch):
        for exchange in batch:
            await self._note(connection, exchange, "stored")

    async def scored(self, connection, exchange, scores, weight):
        await self._note(connection, exchange, "scored")

    async def _note(self, connection, exchange, hook):
        await state.put(connection, f"{type(self).__name__} {hook} {exchange.id}", True)


class Faulty(Noting):
    def observe(self, batch):
        raise ValueError

    async def _note(self, connection, exchange, hook):
        await super()._note(connection, exchange, hook)
        if exchange.id == "poison":
            await exchanges.put_scores(
                connection, make_exchange(id=None), [LIKED], None
            )  # breaks a constraint


LIKED = Score("feedback", "user", "scored", 1.0, True, None)


async def test_a_stage_that_raises_loses_only_its_own_work_on_that_exchange(settings, store):
    runtime = Runtime(settings, store)
    runtime.stages = [Faulty(runtime), noting := Noting(runtime)]
    batch = [make_exchange(id=name) for name in ("one", "poison", "two")]
    runtime.observe(batch)
    async with store.write() as connection:
        await runtime.add_exchanges(connection, batch)
        await runtime.add_scores(connection, batch[1], [LIKED], None)

    assert noting.observed == ["one", "poison", "two"]
    assert await stored_ids(store) == {"one", "poison", "two"}
    expected = {
        "Faulty stored one": True,
        "Faulty stored two": True,
        "Faulty stored poison": None,
        "Faulty scored poison": None,
        "Noting stored poison": True,
        "Noting scored poison": True,
    }
    async with store.read() as connection:
        assert {name: await state.get(connection, name) for name in expected} == expected
        assert LIKED in (await exchanges.get(connection, "poison")).scores
    assert faults(runtime, "Faulty") == 4
