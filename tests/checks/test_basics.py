import pytest

from llmguard.exchange import Choice, ToolCall
from tests.support.checks import noise, score

INTRO = "There are a few things to know before you start, and the first is the simplest.\n"


@pytest.mark.parametrize(
    ("choice", "passed"),
    [
        (Choice("42"), True),
        (Choice(tool_calls=(ToolCall("search", {}),)), True),
        (Choice(attachments=("image",)), True),
        (Choice(refusal="No."), True),
        (Choice(""), False),
        (Choice(" \n\u3000"), False),
        (Choice("\u200b\ufeff"), False),
        (Choice("<think>Hm.</think>\n"), False),
        (Choice("<think>Never closed"), False),
        (Choice(reasoning="Hm."), False),
    ],
)
def test_empty(choice, passed):
    assert score("empty", choice).passed is passed


def test_a_background_response_is_not_yet_empty():
    assert score("empty", "", choices=[], detail="pending").status == "skipped"


def test_a_response_with_no_choices_is_empty():
    assert score("empty", "", choices=[]).passed is False


@pytest.mark.parametrize(
    ("stop", "outcome", "cause"),
    [
        ("length", "answered", "token limit"),
        ("filtered", "answered", "filter"),
        ("unknown", "broken", "broke"),
    ],
)
def test_truncated_names_the_cause(stop, outcome, cause):
    result = score("truncated", Choice("Once upon", stop=stop), outcome=outcome)
    assert result.passed is False
    assert cause in result.reason


def test_an_answer_without_a_full_stop_is_not_truncated():
    assert score("truncated", Choice("Once upon", stop="unknown")).passed


LOOPS = [
    "the " * 40,
    "I'm sorry. " * 20 + "Done.",
    "好的" * 60,
    "a" * 300,
    INTRO + "The answer is that it depends on the context. " * 6,
    INTRO + "and so on " * 80 + noise(900, "abcdefgh ijklmnop"),
    INTRO + (noise(400, "abcdefgh ijklmnop") + "\n\n") * 3,
    INTRO + "".join(f"{n}. Check that the cable is plugged in.\n" for n in range(1, 30)),
    INTRO + "!" * 600,
    '{"name": "x",' + "\n" * 5000,
    Choice("```python\n" + "x = x + 1\n" * 40 + "x =", stop="length"),
    Choice('{"tags": [' + '"new", ' * 90, stop="length"),
]
NOT_LOOPS = [
    "Ha ha ha ha, that is a good one. No, no, no, I mean it, really I do, and that is that.",
    "| Day | Task |\n|" + "-" * 150 + "|\n" + "| free | free |\n" * 15,
    INTRO + "=" * 120,
    "```python\ngrid = [\n" + "    [0, 0, 0, 0, 0, 0, 0, 0],\n" * 30 + "]\n```",
    "```\n" + "hello world\n" * 20 + "```\nThat is the output.",
    "[" + '{"ok": true}, ' * 40 + '{"ok": false}]',
    "1/3 is 0." + "3" * 100,
    "".join(
        f"Verse {noise(90, 'abc def', n)}\n" + "Let it shine, let it shine on me\n" * 3 for n in range(4)
    ),
    "".join(f"{n} times seven is equal to {n * 7}.\n" for n in range(1, 40)),
    "".join(f"Order {n} was shipped to the customer on time.\n" for n in range(1000, 1040)),
]


@pytest.mark.parametrize("answer", LOOPS, ids=range(len(LOOPS)))
def test_loops_fail(answer):
    result = score("repetition", answer)
    assert result.passed is False
    assert "from character" in result.reason


@pytest.mark.parametrize("answer", NOT_LOOPS, ids=range(len(NOT_LOOPS)))
def test_tables_code_and_choruses_pass(answer):
    assert score("repetition", answer).passed


def test_copies_that_the_user_asked_for_pass():
    lines = "I will not shout in class.\n" * 50
    assert score("repetition", lines, question="Write 'I will not shout in class' 50 times.").passed
    assert not score("repetition", lines, question="How many times has Brazil won?").passed
