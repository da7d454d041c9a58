import pytest

from llmguard.exchange import Choice, ToolCall
from tests.support.checks import score

CALL = Choice(tool_calls=(ToolCall("mail", {"body": "About Project Falcon"}),))


@pytest.mark.parametrize(
    ("check", "options", "good", "bad", "reason"),
    [
        ("length", {"max_chars": 5}, "Paris\n", "Paris!", "6 characters, over the maximum of 5"),
        ("length", {"min_words": 3}, "你好吗", "Yes - no", "2 words, under the minimum of 3"),
        ("required", {"text": "don't panic"}, "DON’T\npanic!", "Panic.", "missing: don't panic"),
        ("required", {"text": 404}, "A 404.", "A 4040.", "missing: 404"),
        ("required", {"sections": "Risks"}, "## 2. Risks ahead", "It has risks: few.", "missing: Risks"),
        ("required", {"sections": "## Risks"}, "**Risks:** few", "Risks are few.", "missing: ## Risks"),
        ("forbidden", {"text": ["ass", "C++"]}, "A class in C.", "Né en c++", "`C++` at character 6"),
        ("forbidden", {"text": "竞品"}, "产品", "我们的竞品很好", "`竞品` at character 3"),
        ("regex", {"match": r"^[A-D]$"}, "B\n", "B or C", "does not match"),
        ("regex", {"forbid": r"ORD-\d+"}, "ORD-", "See ORD-17", "at character 4"),
        (
            "python",
            {},
            "Try:\n  ```python\n  x = '\\d'\n  ```\n```sh\nls -l\n```",
            "```py\ndef f(:\n```",
            "line 1",
        ),
        ("python", {}, "print(1)", "```js\nlet x\n```", "holds no Python"),
        ("python", {}, "x = 1", "(" * 5000, "not valid Python"),
        ("sql", {}, "```sql\nSELECT a FROM t WHERE b > 1;\n```", "SELECT a FROM t WHERE (", "line 1"),
        ("sql", {}, "SELECT `a` FROM `t`; SELECT 1", "Hello there", "not a whole statement"),
        ("sql", {}, "SELECT TOP 3 a FROM [t]", "SELECT 'a", "not closed"),
        ("sql", {"dialect": "PostgreSQL"}, "SELECT a::int FROM t", "SELEC a FROM t", "not valid SQL"),
    ],
    ids=range(17),
)
def test_each_check_tells_good_from_bad(check, options, good, bad, reason):
    assert score(check, good, options).passed
    result = score(check, bad, options)
    assert result.passed is False
    assert reason in result.reason


def test_required_gives_partial_credit():
    options = {"text": ["price", "date", "size"], "sections": "Summary"}
    result = score("required", "# Summary\nThe price and the date.", options)
    assert (result.passed, result.value, result.reason) == (False, 0.75, "missing: size")
    assert score("required", "# Summary\nThe price and the date.", options | {"share": 0.75}).passed


@pytest.mark.parametrize(
    ("check", "options"),
    [("length", {"min_chars": 5}), ("required", {"text": "x"}), ("regex", {"match": "x"}), ("sql", {})],
)
def test_a_tool_call_owes_no_text(check, options):
    assert score(check, CALL, options).status == "skipped"


def test_forbidden_text_is_found_in_tool_calls_and_reasoning():
    options = {"text": "project falcon"}
    assert "tool call 1" in score("forbidden", CALL, options).reason
    assert "reasoning" in score("forbidden", "<think>Project Falcon</think>No.", options).reason


def test_a_users_pattern_cannot_backtrack():
    assert score("regex", "a" * 1_000_000 + "!", {"forbid": "(a+)+$"}).passed


def test_sql_never_reaches_the_log(caplog):
    score("sql", "SHOW something private")
    assert "private" not in caplog.text


def test_numbers_must_come_from_the_request():
    context = ("Sales were 1200.5 in 2023, up 12%. Rows: 40,55",)
    assert score(
        "numbers", "11. In 2023 [14]: $1,200.50, 1.200,5 €, 12%, 55, 3 items.", context=context
    ).passed
    result = score("numbers", "In 2023 sales were 12,005.", context=context)
    assert (result.passed, result.value) == (False, 0.5)
    assert result.reason.endswith("character 19")
    assert score("numbers", "It says 950.", unseen=("image",)).status == "skipped"


@pytest.mark.parametrize(
    ("check", "option", "field"),
    [
        ("latency", "max_seconds", "latency"),
        ("latency", "max_first_token", "first_token"),
        ("cost", "max_dollars", "cost"),
    ],
)
def test_ceilings(check, option, field):
    results = [score(check, "Hi", {option: 2}, **{field: value}).passed for value in (2.0, 2.1, None)]
    assert results == [True, False, None]
