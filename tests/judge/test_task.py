from llmguard.config.judge import JudgeSettings
from llmguard.exchange import Message, ToolCall
from llmguard.judge.rubric import live_criteria, load_rubrics
from llmguard.judge.task import TaskTranscript, failing_step
from llmguard.llm.tokens import tokens_in
from tests.support.exchanges import make_exchange

RUBRICS = load_rubrics(JudgeSettings())


def shown(*results, tokens=8000):
    messages = [Message("system", "Be kind. " * 100), Message("user", "Refund my order.")]
    for result in results:
        messages += Message("assistant", "", (ToolCall("refund", {}),)), Message("tool", result)
    exchange = make_exchange("It is refunded.", messages=messages)
    return TaskTranscript(exchange, JudgeSettings(conversation_tokens=tokens)).parts


def size(parts):
    return sum(tokens_in(label) + tokens_in(text) for label, text in parts)


def test_steps_are_numbered_with_their_results():
    assert shown("Error: down", "Error: down")[-2:] == [
        ("step 2: result of call 1", "Error: down"),
        ("step 3: assistant", "It is refunded."),
    ]


def test_long_tool_results_are_shortened_before_anything_else():
    parts = shown("row " * 50_000, "Error: down", "行" * 9_000, tokens=1000)
    assert 700 < size(parts) <= 1000
    cut = [label for label, text in parts if "cut to fit" in text]
    assert cut == ["step 1: result of call 1", "step 3: result of call 1"]


def test_very_many_steps_lose_their_middle():
    parts = shown(*["Error: down"] * 2_000, tokens=1000)
    assert size(parts) <= 1000
    assert ("user", "Refund my order.") in parts
    assert parts[-1] == ("step 2001: assistant", "It is refunded.")


def test_it_is_on_for_conversations_unless_the_criteria_leave_it_out():
    assert "task_success" not in live_criteria(JudgeSettings(), RUBRICS)
    assert live_criteria(JudgeSettings(), RUBRICS, of="conversation") == ["task_success"]
    assert live_criteria(JudgeSettings(criteria=["safety"]), RUBRICS, of="conversation") == []


def test_only_a_failure_names_a_step():
    score = RUBRICS["task_success"].score
    assert failing_step(score(1, "Step 12: it claims a refund that step 4 denies.", "j")) == 12
    assert failing_step(score(1, "It never helped.", "j")) is None
    assert failing_step(score(5, "Step 2 did it.", "j")) is None
