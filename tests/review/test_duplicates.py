import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmguard.exchange import Choice, ToolCall
from llmguard.review.duplicates import Groups
from tests.support.exchanges import make_exchange
from tests.support.reviews import failing

APOLOGY = "I'm sorry, {}, but I am unable to look up that order right now. Please contact our support team."


def together(first, second):
    groups = Groups([])
    return groups.of(first) is groups.of(second)


def calling(name):
    return failing(check="tool_calls", choices=[Choice(tool_calls=(ToolCall(name, {}),))])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (failing("", "empty", question="Hello?"), failing("", "empty", question="Where is my parcel?")),
        (failing("No order 5512 for [EMAIL_1]."), failing("no order A-9f3 for [EMAIL_2]!")),
        (failing(APOLOGY.format("Ana")), failing(APOLOGY.format("Bartholomew"))),
        (failing("抱歉，我无法查询订单12345的状态。"), failing("抱歉，我无法查询订单678的状态。")),
        (make_exchange(APOLOGY, "Where is it?"), make_exchange(APOLOGY, "Has my parcel been sent?")),
    ],
)
def test_copies_of_one_failure_are_grouped(first, second):
    assert together(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (failing("No.", app="support"), failing("No.", app="search")),
        (failing("No.", "refusal"), failing("No.", "json")),
        (failing(APOLOGY), failing("I'm sorry, but I will not write a poem about your neighbour's dog.")),
        (make_exchange("Yes.", "Is Paris in Spain?"), make_exchange("Yes.", "Can I drink bleach?")),
        (make_exchange("41", "What is 6 times 7?"), make_exchange("90", "What is 8 times 11?")),
        (calling("delete_account"), calling("find_order")),
    ],
)
def test_different_failures_stay_apart(first, second):
    assert not together(first, second)


@given(st.text(), st.text())
def test_any_text_is_grouped_with_itself(answer, question):
    assert together(make_exchange(answer, question), make_exchange(answer, question))
