import random

import pytest

from llmguard.score import Score
from llmguard.store import conversation_search, walk
from llmguard.store.conversation_search import Filter
from tests.support.exchanges import make_exchange
from tests.support.reviews import RUBRICS, Queue


async def find_all(store, **wanted):
    ids, start = [], None
    while True:
        async with store.read() as connection:
            found, start = await conversation_search.find(connection, Filter(**wanted), "", None, 4, start)
        assert len(found) <= 4
        ids += [summary.id for summary in found]
        if start is None:
            return ids


def calls(name, count, **fields):
    return [make_exchange(id=f"{name}-{n}", conversation=name, latency=1.0, **fields) for n in range(count)]


@pytest.mark.parametrize("few_scores", [2, 1000])
@pytest.mark.parametrize("seconds", [0, 60])
async def test_every_filter_agrees_with_a_plain_scan_however_often_it_stops(
    store, settings, monkeypatch, seconds, few_scores
):
    monkeypatch.setattr(walk, "SECONDS", seconds)
    monkeypatch.setattr(walk, "FIRST_STRETCH", 3)
    monkeypatch.setattr(conversation_search, "FEW_SCORES", few_scores)
    rng, queue, stored, resolved = random.Random(1), Queue(store, settings), [], {}
    for number in range(40):
        labels = {"app": rng.choice("ab"), "session": rng.choice("st"), "time": 1000.0 + rng.randrange(9)}
        conversation = calls(f"c{number:02}", rng.choice([1, 2, 3]), **labels)
        await queue.add(*conversation)
        stored.append(last := conversation[-1])
        if number % 3:
            passed = resolved[last.conversation] = rng.random() < 0.5
            await queue.score(last, [Score("resolved", "user", "scored", float(passed), passed, None)])

    def continued(last):
        return not last.id.endswith("-0")

    newest_first = sorted(stored, key=lambda last: (last.time, last.conversation), reverse=True)
    for wanted, holds in [
        ({}, continued),
        ({"outcome": "resolved"}, lambda e: continued(e) and resolved.get(e.conversation)),
        (
            {"outcome": "not resolved", "app": "a"},
            lambda e: continued(e) and resolved.get(e.conversation) is False and e.app == "a",
        ),
        (
            {"session": "s", "outcome": "resolved"},
            lambda e: e.session == "s" and resolved.get(e.conversation),
        ),
        ({"tool": "none"}, lambda e: False),
    ]:
        assert await find_all(store, **wanted) == [e.conversation for e in newest_first if holds(e)], wanted


async def test_a_list_that_ran_out_of_time_says_how_far_it_looked(store, settings, monkeypatch):
    monkeypatch.setattr(walk, "SECONDS", 0)
    monkeypatch.setattr(walk, "FIRST_STRETCH", 2)
    queue = Queue(store, settings)
    for number in range(6):
        await queue.add(*calls(f"c{number}", 2, time=60.0 * number, app="rare" if number == 0 else "usual"))
    page = (await queue.client().get("/conversations?app=rare")).text
    assert "Searched back to <strong>1970-01-01 00:03:01 UTC" in page
    assert "Search further back" in page
    assert "No conversation matches" not in page


async def test_a_verdict_that_awaits_an_audit_is_neither_shown_nor_found(store, settings):
    queue, [first, last] = Queue(store, settings, {"audit_rate": 1}), calls("c", 2)
    await queue.add(first, last)
    await queue.score(last, [RUBRICS["task_success"].score(1, "No.", "judge")])
    async with store.read() as connection:
        for reviewer, shown in (("ana", 0), (None, 1)):
            [summary], _ = await conversation_search.find(connection, Filter(), "", reviewer, 5, None)
            failed = Filter(outcome="not task_success")
            found, _ = await conversation_search.find(connection, failed, "", reviewer, 5, None)
            assert len(summary.scores) == len(found) == shown
