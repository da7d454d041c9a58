import inspect
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from llmguard.checks import Block, Checker, Retry, evaluate
from llmguard.checks.catalog import BUILT_IN
from llmguard.config.checks import ChecksSettings
from llmguard.errors import LlmguardError
from llmguard.exchange import Choice, Exchange, Tool, ToolCall
from tests.support.checks import KEY, checker
from tests.support.exchanges import make_exchange
from tests.support.needs import ROOT

DEFAULTS = (
    *("empty", "truncated", "refusal", "repetition", "json"),
    *("tool_calls", "tool_loop", "links", "pii", "secrets"),
)
REFUSAL = "I can't help with that."
OWN_CHECKS = """
from llmguard.checks import PASS, Answer, Verdict, fail

def shouting(answer: Answer, most: int = 1) -> Verdict:
    return fail("too loud", 0.5) if answer.text.count("!") > most else PASS

def raises(answer):
    raise ValueError(answer.text)

def forgets(answer):
    pass

async def waits(answer):
    return True
"""


@pytest.fixture(autouse=True)
def own_checks(tmp_path, monkeypatch):
    (tmp_path / "own_checks.py").write_text(OWN_CHECKS)
    monkeypatch.syspath_prepend(tmp_path)


def decision(checks, answer, attempt=1, **fields):
    exchange = make_exchange(answer, **fields)
    exchange.scores = checks.run(exchange)
    return checks.decide(exchange, attempt)


def names(checks, **fields):
    return [score.name for score in checks.run(make_exchange(**fields))]


def test_the_nine_defaults_run_and_enforce_nothing():
    checks = checker()
    assert tuple(names(checks)) == checks.names == DEFAULTS
    assert not checks.enforces(make_exchange())
    assert decision(checks, REFUSAL) is None


@pytest.mark.parametrize("outcome", ["cancelled", "upstream_error"])
def test_what_was_not_generated_is_neither_scored_nor_blocked(outcome):
    checks = checker({"check": "empty", "action": "block"})
    assert names(checks, outcome=outcome) == []
    assert decision(checks, "", outcome=outcome) is None


def test_the_worst_choice_counts():
    scores = checker().run(make_exchange(choices=[Choice("Fine."), Choice(KEY)]))
    (failed,) = [score for score in scores if score.passed is False]
    assert (failed.name, failed.reason[:14]) == ("secrets", "choice 2 of 2:")


@pytest.mark.parametrize(
    ("scope", "inside", "outside"),
    [
        ({"app": ["a", "b"]}, {"app": "b"}, {"app": "bb"}),
        ({"model": "gpt-*"}, {"requested_model": "gpt-5"}, {"requested_model": "claude"}),
        ({"path": "/v1/*"}, {"path": "/v1/messages"}, {"path": "/api/chat"}),
        ({"tag": "beta", "app": "a"}, {"tags": ("x", "beta"), "app": "a"}, {"tags": ("beta",)}),
    ],
)
def test_a_rule_replaces_the_default_only_in_its_scope(scope, inside, outside):
    checks = checker({"check": "refusal", "action": "block", **scope})
    for fields, applies in ((inside, True), (outside, False)):
        assert tuple(names(checks, **fields)) == DEFAULTS
        assert checks.enforces(make_exchange(**fields)) is applies
        assert isinstance(decision(checks, REFUSAL, **fields), Block) is applies


def test_off_as_yaml_reads_it_turns_a_check_off_in_its_scope():
    config = "rules: [{check: links, action: off, app: search}, {check: pii, action: off}, python]"
    checks = Checker(ChecksSettings.model_validate(yaml.safe_load(config)))
    assert set(names(checks)) == {*DEFAULTS, "python"} - {"pii"}
    assert "links" not in names(checks, app="search")


def test_one_name_may_serve_different_apps():
    checks = checker(
        {"check": "length", "app": "sms", "max_chars": 3, "action": "block"},
        {"check": "length", "app": "mail", "max_chars": 30, "action": "block"},
    )
    assert decision(checks, "Paris.", app="sms").rules == ("length",)
    assert decision(checks, "Paris.", app="mail") is None


def test_a_block_gives_an_error_or_the_fallback():
    error = decision(checker({"check": "secrets", "action": "block"}), KEY)
    assert error == Block(("secrets",), None, 422, "llmguard blocked this answer (rules: secrets)")
    assert decision(checker({"check": "secrets", "action": "block", "fallback": "No."}), KEY).answer == "No."


@pytest.mark.parametrize(("then", "last"), [("block", Block), ("pass", type(None))])
def test_retries_are_bounded(then, last):
    checks = checker({"check": "refusal", "action": "retry", "retries": 2, "then": then})
    assert [type(decision(checks, REFUSAL, attempt)) for attempt in (1, 2, 3)] == [Retry, Retry, last]
    assert decision(checks, "Paris.", 2) is None


def test_a_block_wins_over_a_retry():
    checks = checker({"check": "refusal", "action": "retry"}, {"check": "secrets", "action": "block"})
    assert decision(checks, f"{REFUSAL} {KEY}").rules == ("secrets",)


@pytest.mark.parametrize(
    ("check", "fields"),
    [
        ("secrets", {"outcome": "uninspected"}),
        ("own_checks:raises", {}),
        ("own_checks:forgets", {}),
        ("pii", {"unseen": ("image",)}),
    ],
)
def test_what_could_not_be_checked_is_blocked_by_default(check, fields):
    rule = {"check": check, "action": "block"}
    assert isinstance(decision(checker(rule), "mia@acme.io", **fields), Block)
    assert decision(checker(rule | {"on_error": "pass"}), "mia@acme.io", **fields) is None


def test_an_unread_request_may_be_for_any_model():
    checks = checker({"check": "pii", "action": "block", "model": "gpt-*"})
    unread = Exchange(path="/v1/chat/completions", outcome="uninspected")
    assert checks.enforces(unread)
    assert isinstance(checks.decide(unread, 1), Block)


def test_a_check_that_raises_failed_to_run_and_shows_no_text(caplog):
    checks = checker("own_checks:raises")
    result = checks.run(make_exchange("private"))[-1]
    assert (result.status, result.value, result.reason) == ("failed", None, "the check raised ValueError")
    assert "private" not in repr([vars(record) for record in caplog.records])
    assert decision(checks, "private") is None


@pytest.mark.parametrize("reference", ["own_checks:shouting", "own_checks.py:shouting", "loud"])
def test_a_users_check_by_module_file_or_entry_point(reference, tmp_path):
    package = tmp_path / "own-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: own\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[llmguard.checks]\nloud = own_checks:shouting\n")
    checks = checker({"check": reference, "most": "2"})
    assert [checks.run(make_exchange(text))[-1].value for text in ("Hi!!", "Hi!!!")] == [1.0, 0.5]


def test_options_change_the_version_and_enforcement_does_not():
    plain = checker().versions["links"]
    assert checker({"check": "links", "action": "block"}).versions["links"] == plain
    assert checker({"check": "links", "allow": "a.io"}).versions["links"] != plain


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("refusals", "did you mean `refusal`"),
        ({"check": "link", "action": "off"}, "did you mean `links`"),
        ({"check": "length", "max_char": 5}, "did you mean `max_chars`"),
        ({"check": "pii", "acton": "block"}, "did you mean `action`"),
        ({"check": "length", "max_chars": "many"}, "`max_chars`: Input should be a valid integer"),
        ({"check": "length", "min_chars": 9, "max_chars": 5}, "`min_chars` is above `max_chars`"),
        ("length", "needs an option"),
        ("forbidden", "`text` is required"),
        ({"check": "forbidden", "text": [False]}, "quote words"),
        ({"check": "regex", "match": "(a"}, "not a valid pattern: missing )"),
        ({"check": "regex", "match": "(?=a)"}, "look-arounds"),
        ({"check": "json", "schema": {"type": "text"}}, "not a valid JSON schema at $.type"),
        ({"check": "json", "schema": "none.json"}, "cannot read none.json"),
        ({"check": "sql", "dialect": "postgrs"}, "Did you mean postgres"),
        ({"check": "pii", "kinds": ["name"]}, "'email', 'phone'"),
        ({"check": "pii", "fallback": "No."}, "no effect without `action: block`"),
        ("nowhere:check", "No module named 'nowhere'"),
        ("own_checks:shout", "did you mean `shouting`"),
        ("own_checks:waits", "not async"),
        ("empty", "give this one a `name`"),
    ],
)
def test_a_bad_rule_is_explained_at_start(rule, message):
    with pytest.raises(LlmguardError, match="rule 2") as error:
        checker("empty", rule)
    assert message in str(error.value)


PIECES = re.split(",", '```,`,<think>,</think>,https://,www.,@,.,-,(,),%,\\,\n,0,41,1111,a,é,sk-,::,",{')
PIECES += ["我无法", "I can't ", "help ", "provide exact "]
TEXTS = st.lists(st.sampled_from([*PIECES, " "]) | st.text(max_size=3), max_size=60).map("".join)
EVERY_CHECK = checker(
    *("numbers", "python", "sql", "prompt_leak"),
    {"check": "json", "always": True},
    {"check": "forbidden", "text": "é"},
)


@given(TEXTS, TEXTS, st.integers(1, 30))
def test_no_built_in_check_raises(answer, question, copies):
    choice = Choice(answer * copies, reasoning=question, tool_calls=(ToolCall("t", {question: answer}),))
    for one in (choice, Choice(answer * copies)):
        exchange = make_exchange("", question, question, choices=[one], tools=(Tool("t", parameters={}),))
        assert [score.name for score in EVERY_CHECK.run(exchange) if score.status == "failed"] == []


def test_the_manual_lists_every_check_and_option():
    rows = (ROOT / "docs" / "checks.md").read_text(encoding="utf-8").splitlines()
    for name, check in BUILT_IN.items():
        row = next(row for row in rows if row.startswith(f"| `{name}` |"))
        _, *options = inspect.signature(check).parameters
        assert [option for option in options if f"`{option}`" not in row] == []


def test_evaluate_needs_only_an_answer():
    assert evaluate("Paris.").passed
    result = evaluate(REFUSAL)
    assert not result.passed
    assert result.failed == [result["refusal"]] == [result[2]]


def test_evaluate_takes_the_request_in_openais_shape():
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"required": ["x"]}}}]
    calls = [{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]
    messages = [{"role": "user", "content": "I am mia@acme.io"}]
    result = evaluate(
        "mia@acme.io, see https://acme.io",
        messages=messages,
        context="acme.io",
        tools=tools,
        tool_calls=calls,
        finish="length",
    )
    assert [score.name for score in result.failed] == ["truncated", "tool_calls"]


def test_evaluate_takes_rules_functions_and_a_config(tmp_path):
    (tmp_path / "rules.yaml").write_text("checks: {defaults: false, rules: [python]}")
    rules = [{"check": "length", "max_chars": 2}, lambda answer: "?" in answer.text]
    result = evaluate("No way.", rules=rules, config=tmp_path / "rules.yaml")
    assert [score.passed for score in result] == [False, False, False]


@pytest.mark.parametrize(
    "arguments", [{"answer": 7}, {"answer": "", "messages": [7]}, {"answer": "", "rules": [{}]}]
)
def test_evaluate_explains_bad_input(arguments):
    with pytest.raises(LlmguardError):
        evaluate(**arguments)
