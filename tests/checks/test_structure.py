import socket

import pytest

from llmguard.checks.schemas import schema_of
from llmguard.exchange import Choice, Tool, ToolCall
from tests.support.checks import score

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = (Tool("weather", parameters=CITY), Tool("shell"))


def calling(*calls):
    return Choice(tool_calls=calls)


def test_json_is_skipped_unless_asked_for():
    assert score("json", "{oops").status == "skipped"
    assert score("json", "{oops", {"always": True}).passed is False


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("Sure! {}", "not valid JSON"),
        ('{"a": NaN}', "not valid JSON"),
        ("", "not valid JSON"),
        ("```json\n{}\n```", "code block"),
        (Choice('{"city": "Ro', stop="length"), "cut off"),
        ("[" * 100_000, "too deeply"),
        ('{"city": 4111111111111111}', 'at $.city, the value is not of type "string"'),
        ("{}", '"city" is a required'),
    ],
    ids=range(8),
)
def test_bad_json_says_what_and_where(answer, cause):
    result = score("json", answer, schema=CITY)
    assert result.passed is False
    assert cause in result.reason


def test_json_is_read_past_a_think_block():
    assert score("json", '<think>Easy.</think>\n{"city": "Rome"}', schema=CITY).passed


@pytest.mark.parametrize("choice", [calling(ToolCall("weather", {})), Choice(refusal="No.")])
def test_json_is_not_due_from_a_tool_call_or_a_providers_refusal(choice):
    assert score("json", choice, wants_json=True).status == "skipped"


def test_a_rules_schema_may_be_inline_or_a_file(tmp_path):
    (tmp_path / "city.json").write_text('{"required": ["city"]}')
    for schema in (CITY, "city.json"):
        assert score("json", '{"city": "Rome"}', {"schema": schema}).passed
        assert score("json", "{}", {"schema": schema}).passed is False


def test_a_reference_fetches_nothing(tmp_path):
    (tmp_path / "number.json").write_text('{"type": "number"}')
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema"
        for schema in ({"$ref": url}, {"$schema": url}, {"$ref": (tmp_path / "number.json").as_uri()}):
            assert score("json", "{}", schema=schema).status == "skipped"
        with pytest.raises(BlockingIOError):
            server.accept()


def test_local_references_are_followed_and_schemas_are_cached():
    schema = {"$defs": {"place": CITY}, "items": {"$ref": "#/$defs/place"}}
    assert "$[1]" in score("json", '[{"city": "Rome"}, {}]', schema=schema).reason
    assert schema_of(schema) is schema_of(dict(schema))


def test_a_schema_that_branches_at_every_level_still_gets_a_verdict():
    branch = {"type": "array", "items": {"$ref": "#"}}
    schema = {"anyOf": [branch, branch | {"minItems": 1}]}
    assert score("json", "[" * 40 + "1" + "]" * 40, schema=schema).passed is False


def test_a_pattern_that_backtracks_is_given_up():
    assert score("json", f'"{"a" * 20_000}"', schema={"pattern": "(?=a)a*b"}).status == "skipped"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (ToolCall("wether", {"city": "Rome"}), "no such tool"),
        (ToolCall("weather", '{"city', malformed=True), "not valid JSON"),
        (ToolCall("weather", {"city": 7}), "$.city"),
    ],
)
def test_a_bad_tool_call_is_named(call, cause):
    result = score("tool_calls", calling(ToolCall("shell", "ls"), call), tools=TOOLS)
    assert result.passed is False
    assert result.reason.startswith("tool call 2")
    assert cause in result.reason


def test_good_tool_calls_pass_and_none_is_skipped():
    assert score("tool_calls", calling(ToolCall("weather", {"city": "Rome"})), tools=TOOLS).passed
    assert score("tool_calls", "Sunny.", tools=TOOLS).status == "skipped"


def test_a_required_call_must_be_made():
    assert score("tool_calls", "Sunny.", tools=TOOLS, parameters={"tool_choice": "required"}).passed is False


def test_tools_that_we_cannot_see_are_not_called_unknown():
    choice = calling(ToolCall("lookup", {}))
    assert score("tool_calls", choice, unseen=("previous_response",)).status == "skipped"
    assert score("tool_calls", choice, format="").status == "skipped"
    assert score("tool_calls", choice, unseen=("image",)).passed is False


def test_no_arguments_suit_only_a_tool_that_needs_none():
    results = [
        score("tool_calls", calling(ToolCall(tool.name, "", malformed=True)), tools=TOOLS) for tool in TOOLS
    ]
    assert [result.passed for result in results] == [False, True]
