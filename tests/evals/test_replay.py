import json
import random
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from bench.replay import Scenario, simulate
from llmguard.config import Settings
from llmguard.errors import LlmguardError
from llmguard.evals.replay import saving
from llmguard.evals.replay.draw import Draw
from llmguard.evals.replay.runner import Replay, ReplaySpec
from llmguard.evals.reports.words import reasons
from llmguard.exchange import Choice, Message, Tool, ToolCall
from llmguard.judge.judge import Judge
from llmguard.privacy import redact
from llmguard.sampling.erasure import erase
from llmguard.store import Store, exchanges, golden
from llmguard.store.erase import Selection
from llmguard.store.filters import ExchangeFilter
from llmguard.store.replays import Drawable
from tests.support.exchanges import make_exchange
from tests.support.judge import judge_once
from tests.support.servers import run_cli
from tests.support.stores import contents, put
from tests.support.upstream import Reply

REFUSAL = "I'm sorry, but I can't help with that."


def traffic(count, answer="This deserves 5.", **fields):
    return [make_exchange(answer, f"What is {n} squared?", id=f"e{n}", **fields) for n in range(count)]


@pytest.fixture
async def sqlite():
    async with Store(Settings()) as store:
        await store.open()
        yield store


async def replay(store, upstream, spec=None, settings=None, **options):
    options = {"target": f"{upstream.url}/v1", "model": "model-b", "retries": 0} | options
    return await Replay(ReplaySpec(**spec or {}), Settings(**settings or {}, eval=options), store).run()


def test_any_start_of_the_draw_represents_the_traffic():
    """A tenth of the traffic fails, and makes up half of the store."""
    shares = Counter()
    for seed in range(40):
        rows = [Drawable(f"{seed}-{n}", n, 0.1 if n < 90 else 1.0) for n in range(190)]
        draw = Draw(rows)
        for drawn in (20, 120, 190):
            weights = {draw.id_at(n): draw.weight_at(n, drawn) for n in range(drawn)}
            failing = sum(weight for name, weight in weights.items() if int(name.split("-")[1]) >= 90)
            shares[drawn] += failing / sum(weights.values()) / 40
    assert shares == pytest.approx({20: 0.1, 120: 0.1, 190: 0.1}, abs=0.025)


def test_a_clearly_worse_candidate_is_found_within_a_few_dozen_cases():
    found = simulate(Scenario(0.04, 0.44, requests=3000), 15)
    assert {verdict for verdict, _ in found} == {"regression"}
    assert sorted(cases for _, cases in found)[7] <= 60


async def test_a_regression_stops_early_and_is_kept_until_its_exchanges_are_erased(store, upstream):
    await put(store, traffic(300, user="u"))
    upstream.default = Reply(REFUSAL)
    outcome = await replay(store, upstream, {"save_worse": True})
    result = outcome.replay
    assert (outcome.verdict, outcome.exit_code, result.stopped) == ("regression", 1, "settled")
    assert result.cases <= len(upstream.requests) < 50
    assert json.loads(outcome.json())["cases"] == result.cases == result.saved
    async with store.read() as connection:
        loaded = await saving.load(connection, result.id, ())
        assert (
            len(await golden.came_from(connection, [change.id for change in loaded.comparison.moved]))
            == result.cases
        )
    assert loaded.comparison.moved == outcome.comparison.moved
    assert loaded.comparison.moved[0].new_answer.text == REFUSAL
    assert (await replay(store, upstream, {"save_worse": True})).replay.saved == 0

    await erase(store, Selection(users=["u"]), None)
    assert "help with that" not in repr(await contents(store))
    async with store.read() as connection:
        assert (await saving.load(connection, result.id, ())).verdict == "regression"


async def test_no_case_getting_worse_does_not_stop_it_early(sqlite, upstream):
    await put(sqlite, traffic(200))
    outcome = await replay(sqlite, upstream)
    assert (outcome.verdict, outcome.replay.stopped) == ("pass", "settled")
    assert 59 <= outcome.replay.cases < 150  # fewer could not rule out 5% getting worse
    assert -0.05 <= outcome.comparison.metrics["pass_rate"].low < 0

    assert (await replay(sqlite, upstream, {"min_cases": 160})).replay.cases == 160
    outcome = await replay(sqlite, upstream, {"max_cases": 7})
    assert (outcome.verdict, outcome.replay.cases, outcome.replay.stopped) == ("inconclusive", 7, "max_cases")


async def test_a_better_candidate_is_an_improvement_and_not_just_a_pass(sqlite, upstream):
    await put(
        sqlite,
        [replace(e, choices=[Choice(REFUSAL)]) if n % 3 == 0 else e for n, e in enumerate(traffic(300))],
    )
    assert (await replay(sqlite, upstream)).verdict == "improvement"


async def test_weights_and_prices_give_the_month(sqlite, upstream):
    """Ten passes stand for 100 requests and ten failures for themselves, over one day."""
    stored = [
        replace(e, time=1e9 + n * 86400 / 19, cost=0.01, latency=2.0, probability=0.1 if n % 2 == 0 else 1.0)
        for n, e in enumerate(traffic(20))
    ]
    await put(sqlite, [e if e.probability < 1 else replace(e, choices=[Choice(REFUSAL)]) for e in stored])
    upstream.default = Reply("Fine.", tokens=(1000, 0))
    outcome = await replay(sqlite, upstream, model="gpt-4o-mini")
    assert outcome.baseline.metrics["pass_rate"].mean == pytest.approx(100 / 110)
    assert outcome.replay.traffic.requests_a_month == pytest.approx(3000)
    assert outcome.replay.monthly_cost == pytest.approx({"base": 30, "new": 0.45})
    assert outcome.baseline.metrics["latency"].percentiles["p50"][0] == 2


async def test_the_cap_stops_it_and_a_resumed_replay_pays_nothing_twice(sqlite, upstream):
    await put(sqlite, traffic(40))
    upstream.default = Reply("Fine.", tokens=(1_000_000, 0))
    capped = await replay(sqlite, upstream, model="gpt-4o-mini", max_cost=3)
    assert (capped.verdict, capped.exit_code, len(upstream.requests)) == ("unmeasured", 3, 20)
    assert "--max-cost" in reasons(capped)[0]
    assert capped.comparison.metrics["pass_rate"].low < -0.05

    done = await replay(sqlite, upstream, model="gpt-4o-mini", max_cost=30)
    assert (done.verdict, done.replay.cases, len(upstream.requests)) == ("pass", 40, 40)
    assert not list(Path(".llmguard").glob("*.partial"))


async def test_erasure_deletes_an_unfinished_replays_journal(sqlite, upstream):
    await put(sqlite, traffic(5))
    await replay(sqlite, upstream, max_calls=2)
    [journal] = Path(".llmguard").glob("*.partial")
    assert run_cli("erase", "--id", "e1").returncode == 0
    assert not journal.exists()


async def test_an_outage_is_no_verdict_and_one_rejected_request_is_left_out(sqlite, upstream):
    await put(sqlite, traffic(40))
    upstream.default = Reply("Down.", status=500)
    outcome = await replay(sqlite, upstream)
    assert (outcome.exit_code, outcome.replay.cases) == (3, 0)

    upstream.default = lambda got: Reply("No.", status=400) if "is 7 " in got.exchange.question else "Fine."
    outcome = await replay(sqlite, upstream)
    assert (outcome.verdict, outcome.replay.cases, sum(outcome.replay.left_out.values())) == ("pass", 39, 1)


async def test_what_cannot_be_replayed_is_left_out_and_counted(sqlite, upstream):
    odd = [
        make_exchange(unseen=("image",), app="odd"),
        make_exchange(unseen=("server_tool",), app="odd"),
        make_exchange(outcome="broken", app="odd"),
        make_exchange(probability=None),
    ]
    await put(sqlite, traffic(3) + odd)
    result = (await replay(sqlite, upstream)).replay
    assert (result.cases, list(result.left_out.values()), len(upstream.requests)) == (3, [1, 1, 1, 1], 3)
    for app, message in (("odd", "none of the stored exchanges can be replayed"), ("other", "app other")):
        with pytest.raises(LlmguardError, match=message):
            await replay(sqlite, upstream, {"wanted": ExchangeFilter(app=app)})


async def test_steps_are_replayed_in_another_format_with_placeholders_filled(sqlite, upstream):
    def step(number, call):
        asked = Message("user", f"Refund order {number} for ana.lima@corp-mail.com")
        history = [
            asked,
            Message("assistant", "", (ToolCall("find", {}, "c1"),)),
            Message("tool", "Found.", tool_call_id="c1"),
        ]
        choices = [Choice(tool_calls=(call,), stop="complete")]
        tools = (Tool("find"), Tool("refund"))
        return redact(make_exchange(messages=history, choices=choices, tools=tools, conversation="c"))

    def answer(got):
        return Reply("", tool_calls=(ToolCall("refund", {"to": got.exchange.question.split()[-1]}, "c2"),))

    calls = [("refund", {"to": "ana.lima@corp-mail.com"})] * 2 + [("refund", {"to": "me"}), ("find", {})]
    await put(sqlite, [step(n, ToolCall(*call)) for n, call in enumerate(calls)])
    upstream.default = answer
    tools = (await replay(sqlite, upstream, target=f"{upstream.url}/v1/messages")).replay.tools
    assert (tools.steps, tools.same_tool, tools.same_arguments) == (4, 0.75, 0.5)
    for request in upstream.requests:
        assert request.exchange.format == "anthropic-messages"
        assert request.exchange.messages[-1].content == "Found."
        assert b"@example." in request.body
        assert b"EMAIL" not in request.body


async def test_a_rule_for_the_stored_model_applies_to_the_candidate_too(sqlite, upstream):
    await put(sqlite, traffic(20))
    upstream.default = Reply("Banana.")
    rules = [{"check": "regex", "forbid": "Banana", "model": "model-a"}]
    assert (await replay(sqlite, upstream, settings={"checks": {"rules": rules}})).verdict == "regression"


@pytest.mark.parametrize(
    ("today", "reused"),
    [({}, 4), ({"model": "other"}, 0), ({"pass_at": {"safety": 5}}, 0), ({"criteria": ["helpfulness"]}, 0)],
)
async def test_stored_verdicts_are_reused_only_if_comparable(sqlite, upstream, judge, today, reused):
    stored = traffic(4, "This deserves 4.")
    await put(sqlite, stored)
    async with Judge(judge.settings()) as live, sqlite.write() as connection:
        for exchange in stored:
            await exchanges.put_scores(connection, exchange, (await judge_once(live, exchange)).scores, 1)
    judge.calls.clear()
    section = {"model": "mock-judge", "url": judge.url, "self_test": False} | today
    outcome = await replay(sqlite, upstream, settings={"judge": section})
    assert (outcome.replay.reused_verdicts, len(judge.calls)) == (reused, 8 - reused)
    assert {change.base for change in outcome.comparison.metrics.values() if change.kind == "criterion"} == {
        4
    }


async def test_a_pass_by_a_blind_judge_is_inconclusive(sqlite, upstream, judge):
    await put(sqlite, traffic(12))
    judge.score = 5
    outcome = await replay(sqlite, upstream, settings={"judge": {"model": "mock-judge", "url": judge.url}})
    assert outcome.verdict == "inconclusive"
    assert "planted faults" in reasons(outcome)[0]


@pytest.mark.parametrize(
    "context", ["", f"<context>{'Our branches open at nine. ' * 40}</context>\n"], ids=["plain", "rag"]
)
async def test_the_topic_on_which_the_candidate_is_worse_is_named(sqlite, upstream, context):
    words = random.Random(1).choice
    subjects = ["exchange rate", "lost card", "pin code", "cash withdrawal", "direct debit", "home address"]
    openings = ["Tell me about", "I need help with", "A question on", "Please explain", "What about"]
    endings = ["today", "abroad", "again", "online", "for my son", "this week", "in the app"]
    questions = [f"{context}{words(openings)} {words(subjects)} {words(endings)}" for _ in range(300)]
    await put(sqlite, [make_exchange(question=question, id=f"e{n}") for n, question in enumerate(questions)])
    upstream.default = lambda got: REFUSAL if "exchange rate" in got.exchange.question else "Fine."
    outcome = await replay(sqlite, upstream)
    assert outcome.verdict == "regression"
    assert ["exchange rate" in topic.title for topic in outcome.replay.topics] == [True]
    assert all("exchange rate" in change.asked[:60] for change in outcome.comparison.moved)
