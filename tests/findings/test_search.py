"""Searches of a store, one after another."""

import json
import time
import zlib

import pytest
from sqlalchemy import func, select
from starlette.requests import Request
from starlette.responses import JSONResponse

from llmguard.config import Settings
from llmguard.findings import actions, search
from llmguard.llm.errors import ModelUnavailable
from llmguard.periods import DAY
from llmguard.sampling.erasure import erase
from llmguard.scoring import shared_state
from llmguard.service.findings_search import search_store
from llmguard.store import budget, findings, retention
from llmguard.store.embeddings import embeddings
from llmguard.store.erase import Selection
from tests.support.findings import add, traffic
from tests.support.judge import MockJudge, error
from tests.support.servers import serving

only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


async def topics(store, settings):
    await search_store(store, settings)
    async with store.read() as connection:
        return [f for f in await findings.listing(connection, None, everything=True) if f.kind == "topic"]


async def mark(store, finding, status, days_ago=0):
    async with store.write() as connection:
        await actions.set_status(connection, finding, status, by="ana")
        await findings.change(connection, finding.id, status_time=time.time() - days_ago * DAY)


async def stored_text(store):
    async with store.read() as connection:
        return str((await connection.execute(select(findings.findings))).all())


def changed(settings, **sections):
    return Settings(database=settings.database, **sections)


async def test_a_finding_has_its_figures_for_all_traffic(store, settings):
    old, new = traffic(days=(12, 8), probability=0.1), traffic(seed=1, model="model-b", probability=0.5)
    await add(store, old + new + traffic(topic_rate=0.04, seed=2, app="other"))
    [topic] = await topics(store, settings)
    failed = [e for e in old + new if e.id in topic.exchanges and e.failed_checks]
    last_week, this_week = (sum(1 / e.probability for e in failed if e.model == f"model-{m}") for m in "ab")
    assert (topic.app, topic.title.split(",")[0]) == ("default", "exchange rate")
    assert (topic.answers, topic.this_week, topic.last_week) == (last_week + this_week, this_week, last_week)
    assert (topic.first_seen, topic.last_seen) == (failed[0].time, failed[-1].time)
    assert [(v.model, v.answers) for v in topic.versions] == [("model-a", last_week), ("model-b", this_week)]
    assert len({e.question for e in failed if e.id in topic.examples}) == 5


async def test_a_large_store_is_sampled_and_the_figures_still_stand_for_all(store, settings, monkeypatch):
    stored = traffic(2400, probability=0.5)
    await add(store, stored)
    [whole] = await topics(store, settings)
    failures = sum(bool(exchange.failed_checks) for exchange in stored)
    for most in (4 * failures, failures):  # room for every failure, and then for half of them
        monkeypatch.setattr(search, "MOST_EXCHANGES", most)
        [topic] = await topics(store, settings)
        assert (topic.id, topic.title.split(",")[0]) == (whole.id, "exchange rate")
        assert len(topic.exchanges) < len(whole.exchanges)
        assert (topic.answers, topic.other_rate) == pytest.approx((whole.answers, whole.other_rate), rel=0.2)
        async with store.read() as connection:
            [pattern] = [found for found in await findings.top(connection) if found.kind == "pattern"]
        assert pattern.answers == pytest.approx(2 * failures, rel=0.1 if most == failures else 0)


async def test_a_finding_keeps_its_identity_name_and_status(store, settings):
    await add(store, traffic(days=(3, 2)))
    [topic] = await topics(store, settings)
    async with store.write() as connection:
        await actions.rename(connection, topic, "Currency", by="ana")
    await mark(store, topic, "muted")
    await add(store, traffic(seed=1))
    [again] = await topics(store, settings)
    assert (again.id, again.title, again.status) == (topic.id, "Currency", "muted")
    assert again.answers > topic.answers
    async with store.read() as connection:
        assert [finding.kind for finding in await findings.top(connection)] == ["pattern"]


@only_sqlite
async def test_a_fixed_topic_comes_back_only_when_it_fails_again(store, settings):
    await add(store, traffic(days=(6, 5)))
    [topic] = await topics(store, settings)
    await mark(store, topic, "fixed", days_ago=5)
    await add(store, traffic(topic_rate=0.04, seed=1, days=(5, 2)))
    assert [(f.id, f.status) for f in await topics(store, settings)] == [(topic.id, "fixed")]
    await add(store, traffic(seed=2))
    assert [(f.id, f.status) for f in await topics(store, settings)] == [(topic.id, "returned")]


async def test_a_fixed_finding_is_known_again_after_retention_took_its_text(store, settings):
    await add(store, traffic(days=(6, 5)))
    [topic] = await topics(store, settings)
    await mark(store, topic, "fixed", days_ago=5)
    while (await retention.prune(store, time.time())).rows:
        pass
    async with store.write() as connection:
        await findings.expire(connection)
    assert "exchange rate" not in await stored_text(store)
    await add(store, traffic(seed=1))
    [again] = await topics(store, settings)
    assert (again.id, again.status, again.first_seen) == (topic.id, "returned", topic.first_seen)


@only_sqlite
async def test_a_topic_that_began_to_fail_today_is_found_and_has_grown(store, settings):
    await add(store, traffic(6000, 0.04, days=(13, 1)) + traffic(300, seed=1, days=(0.2, 0)))
    [topic] = await topics(store, settings)
    async with store.read() as connection:
        [growth] = await findings.grown_since(connection, "default", time.time() - 0.2 * DAY, limit=1)
    assert topic.title.startswith("exchange rate")
    assert growth.answers > 2 * growth.expected


async def test_erasure_takes_the_titles_that_the_erased_text_was_part_of(store, settings):
    batch = traffic()
    for exchange in batch:
        exchange.user = (
            "ana" if "exchange rate" in exchange.question and "urgent" in exchange.question else ""
        )
    await add(store, batch)
    [topic] = await topics(store, settings)
    await erase(store, Selection(users=["ana"]), None)
    assert "exchange rate" not in await stored_text(store)
    [again] = await topics(store, settings)
    assert (again.id, again.title.split(",")[0]) == (topic.id, "exchange rate")


@only_sqlite
async def test_a_search_that_read_what_was_then_erased_is_not_saved(store, settings, monkeypatch):
    await add(store, batch := traffic())
    analyse, waiting = search._analyse, [[e.id for e in batch if "exchange rate" in e.question]]

    async def erase_meanwhile(*arguments):
        if waiting:
            await erase(store, Selection(ids=waiting.pop()), None)
        return await analyse(*arguments)

    monkeypatch.setattr(search, "_analyse", erase_meanwhile)
    assert await topics(store, settings) == []
    assert "exchange rate" not in await stored_text(store)


@only_sqlite
@pytest.mark.parametrize(
    ("reply", "title"), [('{"title": "Currency questions"}', "Currency questions"), ("No.", "exchange rate")]
)
async def test_the_judge_is_asked_once_for_a_title_within_its_budget(store, settings, reply, title):
    await add(store, traffic())
    with MockJudge(reply=lambda _: reply) as judge:
        judged = changed(settings, judge={"model": "mock", "url": judge.url})
        assert [(await topics(store, judged))[0].title.split(",")[0] for _ in range(2)] == [title] * 2
    async with store.read() as connection:
        assert len(judge.calls) == (await budget.spent(connection, time.time())).calls == 1


@only_sqlite
async def test_a_judge_that_is_down_spoils_nothing(store, settings):
    await add(store, traffic())
    with MockJudge(reply=lambda _: error(503)) as judge:
        [topic] = await topics(store, changed(settings, judge={"model": "mock", "url": judge.url}))
    assert topic.title.startswith("exchange rate")


class EmbeddingServer:
    """It takes exchange rates and customs duty for one subject, as no comparison of words would."""

    def __init__(self):
        self.texts = []

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        texts = (await request.json())["input"]
        reply = error(404) if request.url.path != "/v1/embeddings" else error(413)
        if request.url.path == "/v1/embeddings" and len(texts) <= 16:
            self.texts += texts
            data = [{"index": n, "embedding": self.vector(text)} for n, text in enumerate(texts)]
            reply = JSONResponse({"data": data[::-1], "usage": {"prompt_tokens": 1000 * len(texts)}})
        await reply(scope, receive, send)

    def vector(self, text):
        noise = [zlib.crc32(json.dumps([text, n]).encode()) % 7 - 3 for n in range(15)]
        return [30 * ("exchange rate" in text or "customs" in text), *noise]


async def test_an_embedding_model_replaces_the_vectors_and_is_paid_once_for_each_text(store, settings):
    await add(store, batch := traffic(400, topic_rate=0.9))
    with serving(server := EmbeddingServer(), interface="asgi3") as url:
        named = {"embedding_model": "e", "embedding_url": f"{url}/v1"}
        embedding = changed(settings, findings=named, prices={"e": {"input": 1, "output": 0}})
        [topic], _ = await topics(store, embedding), await topics(store, embedding)
        with pytest.raises(ModelUnavailable, match=r"findings\.embedding_url"):
            await topics(store, changed(settings, findings={"embedding_model": "f", "embedding_url": url}))
    assert sum("customs" in e.question for e in batch if e.id in topic.exchanges) > 5
    assert len(server.texts) == len({exchange.question for exchange in batch})
    async with store.write() as connection:
        assert (await shared_state.take_spend(connection))["e"].dollars == pytest.approx(
            len(server.texts) / 1000
        )
    await erase(store, Selection(before=time.time()), None)
    async with store.read() as connection:
        assert await connection.scalar(select(func.count()).select_from(embeddings)) == 0


async def test_past_the_days_embedding_calls_topics_are_grouped_by_wording(store, settings):
    await add(store, traffic(400, topic_rate=0.9))
    with serving(server := EmbeddingServer(), interface="asgi3") as url:
        named = {"embedding_model": "e", "embedding_url": f"{url}/v1", "embedding_daily_calls": 6}
        [topic] = await topics(store, changed(settings, findings=named))
        sent = len(server.texts)
        await topics(store, changed(settings, findings=named))
    assert topic.title.startswith("exchange rate")
    assert 0 < sent == len(server.texts) <= 6 * 16
