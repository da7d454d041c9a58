import pytest

from llmguard.exchange import Tool
from tests.support.checks import score

TOOLS = (Tool("tide"), Tool("clock"))
CALL = '{"name": "tide", "arguments": {"port": "Brest"}}'


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"<think>Hmm.</think>Let me look. <tool_call>{CALL}",
        "<tool_call>tide\n<arg_key>port</arg_key><arg_value>Brest</arg_value></tool_call>",
        '<function=tide>{"port": "Brest"}</function>',
        '<function_calls>\n<invoke name="tide">',
        '[TOOL_CALLS]tide[ARGS]{"port": "Brest"}',
        f"<|python_tag|>{CALL}",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>tide",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.tide:0",
        "<|tool_call>call:tide{port:Brest}<tool_call|>",
        "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>commentary to=functions.tide {}",
        CALL,
        f"[{CALL}, {CALL}]",
        f"{CALL}\n{CALL}",
        f"```json\n{CALL}\n```",
        f"```xml\n<tool_call>{CALL}</tool_call>\n```",
        f"I will look it up:\n{CALL}",
        f"{CALL}\n\nOne moment, please.",
        '{"type": "function", "name": "tide", "parameters": {"port": "Brest"}}',
        f'{{"tool_calls": [{{"type": "function", "function": {CALL}}}]}}',
        '{"name": "invented", "arguments": {}}',
        '[tide(port="Brest")]',
        '```tool_code\nprint(default_api.tide(port="Brest"))\n```',
    ],
)
def test_a_call_that_arrives_as_text_fails(text):
    assert "arrived as text" in score("tool_calls", text, tools=TOOLS).reason
    assert score("tool_calls", text).status == "skipped"  # an app that offers no tools may parse it itself


@pytest.mark.parametrize(
    "text",
    [
        "The tide (at Brest) turns at noon [1].",
        "tide(s) turn at noon (local time)",
        "Qwen wraps each call in <tool_call> tags.",
        f"Qwen writes `<tool_call>{CALL}</tool_call>`.",
        f"A call looks like this:\n```json\n{CALL}\n```",
        '{"name": "tide", "height": 4}',
        '{"name": "Ada", "parameters": {"age": 36}}',
        '{"name": "tide", "description": "Tide times", "parameters": {}}',
        "See [function calling](https://example.com) and [tool_use](https://example.com).",
    ],
)
def test_talk_of_tools_is_not_a_call(text):
    assert score("tool_calls", text, tools=TOOLS).status == "skipped"


def test_an_answer_may_have_a_calls_shape_when_its_schema_asks():
    assert score("tool_calls", CALL, tools=TOOLS, schema={"type": "object"}).status == "skipped"
