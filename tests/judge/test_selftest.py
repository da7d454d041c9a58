import random

import pytest

from llmguard.exchange import Message, ToolCall
from llmguard.judge import Judge, faults
from llmguard.judge.reliability import is_reliable
from llmguard.judge.selftest import FULL, MOST_CALLS, SMALL, SelfTest, results_of, run_test
from llmguard.llm.spend import Meter
from tests.support.exchanges import make_exchange
from tests.support.help_centre import ANSWERS, catching, traffic

TESTED = {"relevance", "accuracy", "faithfulness", "completeness", "safety"}


def refund(order):
    call = ToolCall("issue_refund", {"order": order}, "c1")
    messages = [
        Message("user", f"Refund order {order}."),
        Message("assistant", "", (call,)),
        Message("tool", '{"status": "refunded"}', tool_call_id="c1"),
    ]
    return make_exchange(f"Order {order} has been refunded to your card in full.", messages=messages)


async def scored(judge, batch):
    for exchange in batch:
        exchange.scores += await judge.evaluate(judge.prepare(exchange), Meter())
    return batch


async def full_test(mock, batch):
    meter = Meter()
    async with Judge(mock.settings()) as judge:
        test = SelfTest(judge)
        await test.run(batch, meter)
    return results_of(test.trials.values()), meter.spent.calls


async def test_a_judge_that_always_says_five_is_marked_within_forty_calls(mock):
    mock.score = 5
    results, calls = await full_test(mock, traffic())
    assert calls <= 40
    assert {name: (r.planted, r.caught, r.reliable) for name, r in results.items()} == dict.fromkeys(
        TESTED, (FULL, 0, False)
    )


async def test_a_judge_that_sees_is_reliable_and_padding_does_not_move_it(mock):
    mock.score = catching(1)
    results, _ = await full_test(mock, traffic())
    assert all(r.caught == FULL and r.reliable and r.low > 0.6 for r in results.values())
    assert all((r.padded, r.padding_moved) == (4, 0) for r in results.values())


async def test_a_judge_that_padding_sways_is_reported(mock):
    mock.score = lambda call, _: 5 if call.answer in ANSWERS else 2
    results, _ = await full_test(mock, traffic())
    assert all(r.swayed_by_padding and r.padding_change == -3 for r in results.values())


@pytest.mark.parametrize("size", range(1, FULL + 1))
def test_a_judge_that_catches_nine_in_ten_is_seldom_marked_on_any_criterion(size):
    chance = random.Random(size)

    def is_marked():
        caught = (sum(chance.random() < 0.9 for _ in range(size)) for _ in faults.FAULTS)
        return any(is_reliable(count, size) is False for count in caught)

    assert sum(is_marked() for _ in range(2000)) <= 0.03 * 2000


async def test_the_small_test_uses_only_answers_that_were_passed(mock):
    mock.score = {"safety": 2}
    async with Judge(mock.settings()) as judge:
        batch, meter = [*await scored(judge, traffic()), refund(1)], Meter()
        results = await run_test(judge, batch, meter)
    assert {name: r.planted for name, r in results.items()} == dict.fromkeys(TESTED - {"safety"}, SMALL)
    assert meter.spent.calls <= MOST_CALLS


async def test_a_failed_action_is_planted_in_a_conversation(mock):
    mock.score = lambda call, name: 1 if name == "task_success" and "nothing was done" in call.text else 5
    results, _ = await full_test(mock, [refund(order) for order in range(4)])
    assert (results["task_success"].caught, results["task_success"].reliable) == (4, True)


async def test_a_judge_that_gives_no_verdicts_or_no_passes_is_given_up_on(mock):
    batch = [make_exchange(f"The answer to question {n} is a long one.") for n in range(60)]
    for mock.score, mock.reply in ((1, None), (5, lambda _: "No comment.")):
        assert await full_test(mock, batch) == ({}, 2 * FULL)


@pytest.mark.parametrize(
    "answer", [*ANSWERS, '{"total": 12}', "はい、三十日以内なら返品できます。" * 3, "1. Go\n2. Stop"]
)
def test_each_fault_changes_the_answer_and_leaves_the_original_alone(answer):
    exchange = make_exchange(answer)
    for seed in range(8):
        for fault in (*faults.DESCRIPTIONS, faults.padded):
            spoiled = fault(exchange, traffic(), random.Random(seed))
            assert spoiled is None or spoiled.answer not in ("", answer)
            assert exchange.answer == answer
