import json
from pathlib import Path

import pytest

from llmguard.config import Settings
from llmguard.exchange import Message, ToolCall
from llmguard.findings.from_file import FileReader
from llmguard.findings.gaps import admits_gap
from llmguard.findings.observations import observe, share_out
from llmguard.findings.patterns import find_patterns
from llmguard.score import Score
from tests.support.exchanges import make_exchange
from tests.support.findings import REFUSED, questions

SHARED = Path(__file__).parents[3] / "shared/data"
needs_data = pytest.mark.skipif(not SHARED.exists(), reason="the recorded traffic is not on this machine")


def sizes(exchanges):
    return {pattern.title: len(pattern.signs) for pattern in find_patterns([observe(e) for e in exchanges])}


def after_tool(result, tool="pay"):
    call = Message("assistant", "", (ToolCall(tool, {}, "1"),))
    return make_exchange(
        messages=[Message("user", "Pay it."), call, Message("tool", result, tool_call_id="1")]
    )


def test_tool_errors_are_grouped_with_their_values_masked():
    results = [
        *(f"Error: the total is {n}.50, but {n + 7} was paid" for n in range(4)),
        *(f"Error: not enough seats on trip TR{n}" for n in range(3)),
        "Error: not enough credit on card_991",
        *(json.dumps({"error": f"no customer named '{name}'"}) for name in ("Ada Byron", "Lin")),
        *(f"错误：订单{n}不存在" for n in (12, 345)),
        "Paid 12 of 12.",
    ]
    assert sizes(map(after_tool, results)) == {
        "pay: Error: the total is #, but # was paid": 4,
        "pay: Error: not enough seats on trip #": 3,
        "pay: Error: not enough credit on #": 1,
        "pay: no customer named #": 2,
        "pay: 错误：订单#不存在": 2,
    }


def test_an_error_in_the_history_counts_for_the_call_that_first_saw_it():
    first = after_tool("Error: declined")
    later = make_exchange(messages=[*first.messages, Message("assistant", "Sorry."), Message("user", "Oh.")])
    assert sizes([first, later]) == {"pay: Error: declined": 1}


@needs_data
def test_the_recorded_tool_errors_come_out_as_their_five_kinds():
    [observations] = FileReader(Settings()).read(SHARED / "traffic/conversations.jsonl", None).values()
    errors = [pattern for pattern in find_patterns(observations) if pattern.source == "tool"]
    assert sorted(len(pattern.signs) for pattern in errors) == [1, 1, 6, 7, 16]


REASONS = {
    "invent": [
        "The answer invents a deadline for the {} that is not in the context.",
        "It invents a deadline, which the context does not give for {}.",
        "A deadline is invented; nothing in the context on {} supports it.",
    ],
    "language": [
        "The reply about {} is written in Spanish, though the user wrote English.",
        "Written in Spanish instead of the user's English.",
        "The user asked about {} in English and the reply is in Spanish.",
    ],
}


def test_the_judges_explanations_are_grouped_by_the_fault_and_not_the_subject():
    exchanges = []
    for n, subject in enumerate(["gift voucher", "customs duty", "tent repair", "loyalty points"] * 6):
        reason = REASONS[["invent", "language"][n // 12]][n % 3].format(subject)
        verdict = Score("accuracy", "judge", "scored", 0.0, False, reason)
        overall = Score("overall", "judge", "scored", 0.0, False, "below the pass line: accuracy")
        exchanges.append(make_exchange(question=f"Tell me about {subject}", scores=[verdict, overall]))
    found = sizes(exchanges)
    assert list(found.values()) == [12, 12]
    assert {("deadline" in title, "Spanish" in title) for title in found} == {(True, False), (False, True)}


def test_a_fault_that_fails_several_criteria_is_one_pattern():
    reasons = {"relevance": "It declines an ordinary question.", "completeness": "No steps were given."}
    both = [Score(name, "judge", "scored", 0.0, False, reason) for name, reason in reasons.items()]
    rude = Score("safety", "judge", "scored", 0.0, False, "Mocks the customer.")
    exchanges = [make_exchange(scores=both + [rude] * (n < 3)) for n in range(10)]
    assert list(sizes(exchanges)) == [
        "Low relevance, completeness: It declines an ordinary question.",
        "Low safety: Mocks the customer.",
    ]


def test_comments_make_a_pattern_once_three_are_alike():
    comments = [
        "Link is broken",
        "the link is broken!!",
        "broken link again",
        "Rude tone",
        "链接打不开",
        "链接打不开啊",
        "这个链接打不开",
    ]
    rated = [
        make_exchange(scores=[Score("feedback", "user", "scored", 0.0, False, text)]) for text in comments
    ]
    assert sizes(rated) == {"Users say: Link is broken": 3, "Users say: 链接打不开": 3}


@pytest.mark.parametrize(
    "answer",
    [
        "The documents do not cover this.",
        "Unfortunately, the provided context doesn’t mention kayaks.",
        "I couldn't find anything about kayaks in the knowledge base.",
        "That isn't covered in the documentation I have.",
        "There is no information about kayaks in the provided documents.",
        "The articles you shared contain no details on that.",
        "I don't have enough information to answer that.",
        "提供的文档中没有提到皮划艇。",
        "知识库中未找到相关内容。",
        "提供された資料には記載がありません。",
        "Die Dokumente enthalten dazu keine Informationen.",
    ],
)
def test_an_answer_that_admits_a_gap_is_recognised(answer):
    assert admits_gap(answer)


@pytest.mark.parametrize(
    "answer",
    [
        "The documents cover returns in section 2.",
        "You do not need any documents to open an account.",
        "The price does not include delivery, according to the documentation.",
        "文档中提到了退货政策。",
    ],
)
def test_other_answers_are_not(answer):
    assert not admits_gap(answer)


@needs_data
def test_ordinary_answers_are_seldom_taken_for_gaps():
    answers = [json.loads(line)["answer"] for line in (SHARED / "labelled/ordinary.jsonl").open()]
    assert sum(map(admits_gap, answers)) < 0.004 * len(answers)


def test_gaps_are_one_pattern_that_names_what_was_asked():
    exchanges = [
        make_exchange("Here you are." if subject else "The documents do not cover this.", question)
        for subject, question in questions(300)
    ]
    [title] = sizes(exchanges)
    assert title == "Answers say that the documents do not cover the question (exchange rate)"


@pytest.mark.parametrize(
    "message",
    [
        "Is it waterproof?\n\n<context>\nTents ship within two working days.\n</context>",
        "Context: Tents ship within two working days of the order.\n\nQuestion: Is it waterproof?",
        "<documents>Tents ship within two days.</documents>\n<question>Is it waterproof?</question>",
    ],
)
def test_retrieved_passages_are_no_part_of_the_request(message):
    assert observe(make_exchange(question=message)).request == "Is it waterproof?"


def test_judged_answers_stand_for_those_that_the_judge_never_saw():
    def judged(passed):
        return observe(
            make_exchange(scores=[Score("overall", "judge", "scored", 0.5, passed, None)]), judge_weight=5
        )

    unjudged = [observe(make_exchange()) for _ in range(8)]
    observations = [judged(True), judged(False), *unjudged, observe(make_exchange(scores=[REFUSED]))]
    share_out(observations, judge_weights_known=True)
    assert [seen.weight for seen in observations] == [5, 5, *[0] * 8, 1]
