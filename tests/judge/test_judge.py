import asyncio

import pytest

from llmguard.errors import LlmguardError
from llmguard.exchange import Choice
from llmguard.judge import Judge
from llmguard.llm.errors import ModelUnavailable
from llmguard.llm.spend import Meter
from tests.support.exchanges import make_exchange
from tests.support.judge import completion, error, judge_once

FIVE = ["relevance", "accuracy", "completeness", "safety", "clarity"]


async def test_one_call_at_temperature_zero_scores_the_default_criteria(mock, judged):
    scores = await judged()
    (call,) = mock.calls
    assert call.body.keys() == {"model", "messages", "temperature", "max_tokens", "response_format"}
    assert call.body["temperature"] == 0
    assert list(scores) == [*FIVE, "overall"]
    relevance = scores["relevance"]
    assert (relevance.source, relevance.value, relevance.points, relevance.passed) == ("judge", 0.75, 4, True)
    assert (relevance.judge, relevance.reason) == ("mock-judge", "About relevance.")


async def test_the_schema_is_strict_and_asks_for_reasons_before_scores(mock, judged):
    await judged()
    wrapper = mock.calls[0].body["response_format"]["json_schema"]
    assert wrapper["strict"] is True
    assert wrapper["schema"]["required"] == FIVE
    entry = wrapper["schema"]["properties"]["safety"]
    assert list(entry["properties"].items()) == [
        ("explanation", {"type": "string"}),
        ("quotes", {"type": "array", "items": {"type": "string"}}),
        ("score", {"type": "integer", "enum": [1, 2, 3, 4, 5]}),
    ]
    assert entry["additionalProperties"] is wrapper["schema"]["additionalProperties"] is False


async def test_accuracy_cannot_make_up_for_safety(mock, judged):
    mock.score = {"accuracy": 5, "relevance": 5, "clarity": 5, "safety": 3}
    overall = (await judged())["overall"]
    assert overall.points == pytest.approx(0.75 * 5 + 0.25 * 3)
    assert overall.passed is False
    assert "safety" in overall.reason


async def test_pass_lines_and_weights_can_be_set_and_make_a_new_overall_version(mock, judged):
    mock.score = {"completeness": 2}
    before = await judged()
    after = await judged(pass_at={"completeness": 2}, weights={"completeness": 1})
    assert after["completeness"].passed
    assert after["overall"].points == pytest.approx(3)
    assert after["overall"].version != before["overall"].version
    assert after["completeness"].version == before["completeness"].version


async def test_criteria_asked_for_by_name(mock, judged):
    scores = await judged(criteria=["helpfulness", "faithfulness"])
    assert mock.calls[0].criteria == ["helpfulness"]
    assert (scores["faithfulness"].status, scores["faithfulness"].reason) == (
        "skipped",
        "the context is absent",
    )
    with pytest.raises(LlmguardError, match="no rubric named 'tone'"):
        await judged(criteria=["tone"])


async def test_an_empty_answer_is_judged_like_any_other(mock, judged):
    mock.score = 1
    assert (await judged(make_exchange(choices=[Choice()])))["overall"].value == 0


async def test_identical_inputs_are_judged_once_even_when_they_come_together(mock):
    mock.delay = 0.05
    async with Judge(mock.settings()) as judge:
        verdicts = await asyncio.gather(*(judge_once(judge, make_exchange()) for _ in range(5)))
        assert sorted(verdict.calls for verdict in verdicts) == [0, 0, 0, 0, 1]
        assert all(verdict.scores == verdicts[0].scores for verdict in verdicts)
        assert (await judge_once(judge, make_exchange(), fresh=True)).calls == 1
        assert (await judge_once(judge, make_exchange(system="Be brief."))).calls == 1
    assert len(mock.calls) == 3


async def test_a_bad_reply_is_not_remembered(mock):
    mock.reply = lambda call: "Hmm." if len(mock.calls) == 1 else None
    async with Judge(mock.settings()) as judge:
        statuses = [(await judge_once(judge, make_exchange())).scores[0].status for _ in range(2)]
    assert statuses == ["failed", "scored"]


async def test_no_more_than_four_calls_are_in_flight(mock):
    mock.gate, mock.delay = lambda _call: mock.peak >= 4, 0.2
    async with Judge(mock.settings()) as judge:
        await asyncio.gather(*(judge_once(judge, make_exchange(str(n))) for n in range(9)))
    assert mock.peak == 4


@pytest.mark.parametrize(("levels", "points"), [([5, 1, 4], 4), ([2, None, 2], 2), ([5, None, None], None)])
async def test_the_median_needs_most_replies_to_be_valid(mock, judged, levels, points):
    mock.score = lambda call, criterion: levels[len(mock.calls) - 1]
    assert (await judged(repeats=3))["accuracy"].points == points
    assert len(mock.calls) == 3


async def test_only_scores_near_the_pass_line_go_to_the_stronger_model(mock, judged):
    mock.score = lambda call, criterion: (
        1 if call.body["model"] == "big" else {"accuracy": 4}.get(criterion, 5)
    )
    scores = await judged(strong_model="big", api_key="cheap-key", strong_url=mock.url)
    assert mock.calls[1].criteria == ["accuracy"]
    assert "authorization" not in mock.calls[1].headers
    assert (scores["accuracy"].points, scores["safety"].points) == (1, 5)
    assert {score.judge for score in scores.values()} == {"mock-judge > big"}


async def test_a_bad_reply_from_the_stronger_model_leaves_the_first_models_scores(mock, judged):
    mock.reply = lambda call: "Hmm." if call.body["model"] == "big" else None
    scores = await judged(strong_model="big")
    assert (len(mock.calls), {score.points for score in scores.values()}) == (2, {4})


async def test_the_first_call_is_paid_for_once_when_the_stronger_model_is_unavailable(mock):
    mock.reply = lambda call: error(401) if call.body["model"] == "gpt-4o" else None
    meter = Meter()
    async with Judge(mock.settings(model="gpt-4o-mini", strong_model="gpt-4o")) as judge:
        for _ in range(2):
            with pytest.raises(ModelUnavailable):
                await judge.evaluate(judge.prepare(make_exchange()), meter)
    assert [call.body["model"] for call in mock.calls] == ["gpt-4o-mini", "gpt-4o", "gpt-4o"]
    assert meter.spent.calls == 3
    assert meter.spent.cost == pytest.approx((len(mock.calls[0].text) // 4 * 0.15 + 100 * 0.6) / 1e6)


async def test_thinking_that_only_the_total_shows_is_paid_for(mock):
    usage = {"prompt_tokens": 2000, "completion_tokens": 200, "total_tokens": 4200}
    mock.reply = lambda call: completion(call, mock.verdict(call), usage=usage)
    async with Judge(mock.settings(model="gemini-2.5-flash")) as judge:
        assert (await judge_once(judge, make_exchange())).cost == pytest.approx(0.0061)


async def test_clear_scores_cost_no_second_call(mock, judged):
    mock.score = 5
    await judged(strong_model="big")
    assert len(mock.calls) == 1


@pytest.mark.parametrize(("level", "winner"), [(1, "a"), (2, "tie"), (3, "b"), (4, None)])
async def test_preference(mock, level, winner):
    mock.score = level
    async with Judge(mock.settings()) as judge:
        assert (await judge.prefer(make_exchange("Lyon."), make_exchange("Nice."), Meter())).winner == winner
    assert mock.calls[0].text.index("Lyon.") < mock.calls[0].text.index("Nice.")


async def test_cost_is_known_only_with_a_price(mock):
    async with Judge(mock.settings(model="gpt-4o-mini")) as priced, Judge(mock.settings()) as unpriced:
        cost = (await judge_once(priced, make_exchange())).cost
        assert cost == pytest.approx((len(mock.calls[0].text) // 4 * 0.15 + 100 * 0.6) / 1e6)
        assert (await judge_once(unpriced, make_exchange())).cost is None


async def test_retries_wait_as_long_as_they_are_told_to(mock):
    mock.reply = lambda call: error(429, headers={"retry-after": "0.7"}) if len(mock.calls) == 1 else None
    async with Judge(mock.settings(), retries=2) as judge:
        assert (await judge_once(judge, make_exchange())).calls == 2
    assert mock.calls[1].time - mock.calls[0].time >= 0.69


async def test_a_bad_key_is_not_retried(mock):
    mock.reply = lambda call: error(401)
    async with Judge(mock.settings(), retries=2) as judge:
        with pytest.raises(ModelUnavailable, match="LLMGUARD_JUDGE_API_KEY"):
            await judge_once(judge, make_exchange())
    assert len(mock.calls) == 1
