import random
import time
from pathlib import Path

import msgspec
import pytest

from llmguard.config.drift import DriftSettings
from llmguard.drift import status, watch
from llmguard.drift.detector import Detector
from llmguard.drift.watch import DriftWatch
from llmguard.notify import wording
from llmguard.periods import DAY
from llmguard.quality import aggregator
from llmguard.quality.aggregator import Aggregator
from llmguard.quality.rollup_writer import RollupWriter
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.store import alarms, buckets, drift, incidents, rollups, versions
from tests.support.exchanges import make_exchange

PASS, FAIL = (Score("refusal", "check", "scored", float(ok), ok, None, "1") for ok in (True, False))
SKIPPED = Score("json", "check", "skipped", None, None, None)


class Replica:
    def __init__(self, settings, store, **drift_settings):
        self.runtime = Runtime(settings.model_copy(update={"drift": DriftSettings(**drift_settings)}), store)
        self.runtime.stages = [stage(self.runtime) for stage in (Aggregator, RollupWriter, DriftWatch)]
        self.aggregator, self.rollups, self.watch = self.runtime.stages

    async def answer(self, count, score=PASS, **fields):
        fields = {"scores": [score, SKIPPED]} | fields
        self.aggregator.observe(
            [make_exchange(**{"question": str(random.random())} | fields) for _ in range(count)]
        )
        await self.aggregator.close()
        await self.rollups.step()
        await self.watch.step()

    def samples(self, name):
        found = (s for family in self.runtime.metrics.registry.collect() for s in family.samples)
        return {tuple(s.labels.values()): s.value for s in found if s.name == name}


async def ask(store, query, *arguments, **options):
    async with store.read() as connection:
        return await query(connection, *arguments, **options)


async def total(store, **only):
    return (await ask(store, rollups.totals, 0, by=[], **only))[()]


async def test_a_bad_model_raises_one_alarm_that_outlives_a_restart_until_it_is_accepted(settings, store):
    one = Replica(settings, store)
    assert one.samples("llmguard_drift_alarm") == {("",) * 5: 0}
    await one.answer(50)
    assert one.samples("llmguard_drift_learning") == {("check", "refusal", "default"): 1}
    assert [w.summary for w in await ask(store, status.read, settings)] == [
        "learning its baseline: 50 of 200 scores"
    ]
    await one.answer(1_000)
    (watched,) = await ask(store, status.read, settings)
    assert (watched.state, watched.baseline) == ("watching", 1)
    assert 0.99 < watched.detectable < 1
    await one.watch.close()

    two = Replica(settings, store)
    await two.answer(30, FAIL, model="model-b")
    (alarm,) = await ask(store, alarms.active)
    assert (alarm.cause, alarm.before, alarm.after) == ({"model": "model-b"}, 1, 0)
    assert [v.name for v in await ask(store, versions.recent)] == ["model-b", "model-a", "v1"]
    await two.watch.close()

    three = Replica(settings, store)
    await three.answer(300, FAIL, model="model-b")
    assert await ask(store, alarms.recent) == [msgspec.structs.replace(alarm, count=330)]
    assert three.samples("llmguard_drift_alarm")["check", "refusal", "default", "model-b", ""] == 1

    async with store.write() as connection:
        assert (await alarms.accept(connection, alarm.id)).ending == "accepted"
        assert await alarms.accept(connection, alarm.id) is None
    await three.answer(500, FAIL, model="model-b")
    assert three.samples("llmguard_drift_alarm") == {("check", "refusal", "default", "", ""): 0}
    assert three.samples("llmguard_drift_baseline") == {("check", "refusal", "default"): 0}
    assert (await total(store)).count == 1_880


async def test_a_backlog_of_buckets_is_read_in_short_transactions(settings, store, monkeypatch):
    monkeypatch.setattr(buckets, "MAX_BYTES", 1)
    replica = Replica(settings, store)
    for _ in range(3):
        replica.aggregator.observe([make_exchange(question=str(random.random()), scores=[PASS])])
        await replica.aggregator.close()
    with pytest.raises(OSError):
        async with store.write() as connection:
            assert len(await buckets.take_for_rollups(connection)) == 1
            raise OSError
    await replica.answer(0)
    assert (await total(store)).count == 3
    assert (await ask(store, status.read, settings))[0].learnt == 3 / 200


async def test_roll_ups_are_written_while_another_replica_holds_the_drift_lease(settings, store):
    holder, other = Replica(settings, store), Replica(settings, store)
    await holder.answer(1)
    await other.answer(5)
    assert (await total(store)).count == 6


async def test_an_alarm_on_users_conduct_shows_answers_that_failed_in_its_slice(settings, store):
    replica = Replica(settings, store)
    for count, model, ok in ((600, "model-a", True), (30, "model-b", False)):
        score = Score("regeneration", "user", "scored", float(ok), ok, None)
        for _ in range(count):
            replica.runtime.signal(make_exchange(model=model), score)
        await replica.answer(0)
    kinds = (("model-b", FAIL), ("model-b", PASS), ("model-a", FAIL))
    stored = [make_exchange(model=model, scores=[score], time=time.time()) for model, score in kinds]
    async with store.write() as connection:
        await replica.runtime.add_exchanges(connection, stored)
    (alarm,) = await ask(store, alarms.active)
    assert wording.change(alarm) == "the rate rose from 0.0% to 100.0%"
    rated = msgspec.structs.replace(alarm, signal="feedback")
    assert wording.change(rated) == "positive ratings fell from 100.0% to 0.0%"
    assert await ask(store, alarms.worst_examples, alarm) == [stored[0].id]


async def test_replicas_share_one_verdict_and_count_a_storm_once(settings, store, monkeypatch):
    fleet = [Replica(settings, store) for _ in range(8)]
    for replica in fleet:
        await replica.answer(150)
    for replica in fleet:
        await replica.answer(20, FAIL, session="stuck")
    await fleet[0].watch.step()
    assert await ask(store, alarms.recent) == []

    monkeypatch.setattr(watch, "LEASE_SECONDS", -1)  # each takes over from the last, as after a crash
    for replica in fleet:
        await replica.answer(2, FAIL)
    assert len(await ask(store, alarms.recent)) == 1
    sums = await total(store)
    assert (sums.count, sums.failed) == (8 * 172, 8 * 22)


async def test_a_repeated_request_with_no_session_counts_once(settings, store):
    replica = Replica(settings, store)
    await replica.answer(1_000)
    await replica.answer(100, FAIL, question="Again?")
    assert await ask(store, alarms.recent) == []


async def test_a_failed_step_and_a_repeated_write_lose_and_double_nothing(settings, store, monkeypatch):
    replica = Replica(settings, store)
    await replica.answer(10)
    sent = []

    async def remember(connection, *batch):
        sent.append(batch)
        await put(connection, *batch)

    async def fail(*_):
        raise OSError

    put = buckets.put
    with monkeypatch.context() as patch:
        patch.setattr(buckets, "put", fail)
        with pytest.raises(OSError):
            await replica.answer(10)
        patch.setattr(buckets, "put", remember)
        patch.setattr(drift, "save_baselines", fail)
        with pytest.raises(OSError):
            await replica.answer(10)
    await replica.rollups.step()
    await replica.watch.step()
    async with store.write() as connection:
        await put(connection, *sent[0])
    await replica.rollups.step()
    await replica.watch.step()
    assert (await total(store)).count == 30
    assert (await ask(store, status.read, settings))[0].learnt == 30 / 200


async def test_a_full_backlog_drops_and_says_so(settings, store, monkeypatch):
    monkeypatch.setattr(aggregator, "BACKLOG_BYTES", 0)
    replica = Replica(settings, store)
    await replica.answer(7)
    assert replica.samples("llmguard_dropped_total")["rollup_backlog",] == 7


async def test_late_scores_are_weighted_dated_by_their_exchange_and_counted_once(settings, store):
    replica, then = Replica(settings, store), time.time() - 5 * 3_600
    exchange, runtime = make_exchange(time=then), replica.runtime
    judged = Score("tone", "judge", "scored", 0.75, True, None, "1", "judge-a", (1, 5))
    up, down = (Score("feedback", "user", "scored", float(ok), ok, None) for ok in (True, False))
    async with store.write() as connection:
        await runtime.add_exchanges(connection, [exchange])
    with pytest.raises(OSError):
        async with store.write() as connection:
            await runtime.add_scores(connection, exchange, [judged], 40)
            raise OSError
    async with store.write() as connection:
        await runtime.add_scores(connection, exchange, [judged], None)
        await runtime.add_scores(connection, exchange, [judged], 40)
        await runtime.add_scores(connection, exchange, [up], None)
        exchange.scores.append(up)
        await runtime.add_scores(connection, exchange, [down], None)
    runtime.signal(exchange, Score("regeneration", "user", "scored", 0, False, None))
    await replica.answer(0)
    found = await ask(store, rollups.totals, then - 1, then + 1)
    assert {key: (sums.count, sums.w, sums.mean) for key, sums in found.items()} == {
        ("judge", "tone", "1/judge-a"): (1, 40, 0.75),
        ("user", "feedback", ""): (1, 1, 0),
    }
    assert (await total(store, signal="regeneration")).failed == 1


async def test_junk_names_are_capped_and_a_cut_off_answer_names_no_new_model(settings, store):
    replica = Replica(settings, store)
    await replica.answer(1, FAIL, model="alias", outcome="broken")
    assert [version.kind for version in await ask(store, versions.recent)] == ["prompt"]
    replica.aggregator.observe(
        [make_exchange(model=f"m{n}", prompt=f"p{n}", scores=[PASS]) for n in range(3_000)]
    )
    await replica.answer(0)
    slices = await ask(store, rollups.totals, 0, by=["model", "prompt"])
    assert len(slices) <= 200
    assert sum(sums.count for sums in slices.values()) == 3_001


async def test_alarms_on_one_bad_model_make_one_incident(settings, store):
    replica = Replica(settings, store)
    for count, score, model in ((600, PASS, "model-a"), (30, FAIL, "model-b")):
        scores = [msgspec.structs.replace(score, name=name) for name in ("refusal", "links", "empty")]
        await replica.answer(count, scores=scores, model=model)
    (incident,) = await ask(store, incidents.active)
    assert (len(incident.alarms), incident.cause) == (3, {"model": "model-b"})


@pytest.mark.parametrize("order", [1, -1])
async def test_the_past_gives_a_baseline_and_raises_no_alarm(settings, store, order):
    replica, then = Replica(settings, store), time.time() - 60 * DAY
    days = [
        (600, PASS, "model-a", then),
        (30, FAIL, "model-b", then + DAY),
        (570, PASS, "model-a", then + 2 * DAY),
    ]
    for count, score, model, when in days[::order]:
        await replica.answer(count, score, model=model, time=when, past=True)
    assert await ask(store, alarms.recent) == []
    assert (await ask(store, rollups.totals, then + DAY, then + DAY + 1, by=[]))[()].failed == 30
    (watched,) = await ask(store, status.read, settings)
    assert (watched.state, watched.baseline) == ("watching", 1 - 30 / 1_200)

    await replica.answer(30, FAIL, model="model-c")
    (alarm,) = await ask(store, alarms.active)
    assert (alarm.cause, alarm.after) == ({"model": "model-c"}, 0)


async def test_a_bad_past_leaves_a_live_baseline_alone(settings, store):
    replica, exchange = Replica(settings, store), make_exchange(time=time.time() - DAY, past=True)
    await replica.answer(600)
    await replica.answer(300, FAIL, time=exchange.time, past=True)
    judged = Score("tone", "judge", "scored", 0.75, True, None, "1", "judge-a", (1, 5))
    async with store.write() as connection:
        await replica.aggregator.scored(
            connection, msgspec.structs.replace(exchange, session="s"), [judged], 1
        )
    await replica.answer(0)
    assert await ask(store, alarms.recent) == []
    assert [watched.baseline for watched in await ask(store, status.read, settings)] == [1, 0.75]


async def test_state_and_buckets_of_the_first_format_carry_on(settings, store, monkeypatch):
    saved = msgspec.msgpack.decode(Path(__file__).with_name("state-format-1.msgpack").read_bytes())
    (alarm,) = (msgspec.json.decode(body, type=alarms.Alarm) for body in saved["alarms"])
    async with store.write() as connection:
        await drift.save_baselines(connection, saved["baselines"])
        await alarms.put(connection, alarm)
        await buckets.put(connection, "old", time.time(), saved["batch"])
    found = {signal.signal: signal for signal in await ask(store, status.read, settings)}
    assert (found["links"].state, found["refusal"].state) == ("watching", "alarm")
    assert found["links"].baseline == pytest.approx(1 - 4 / 659)

    monkeypatch.setattr(Detector, "retire", lambda *_: [])  # however long ago the state was saved
    replica = Replica(settings, store)
    await replica.answer(400, msgspec.structs.replace(PASS, version=""), model="old")
    ended = await ask(store, alarms.get, alarm.id)
    assert (ended.ending, ended.before) == ("recovered", alarm.before)
    assert replica.samples("llmguard_drift_baseline")["judge", "tone", "default"] == 0.75
    assert (await total(store, signal="tone")).w == 4
