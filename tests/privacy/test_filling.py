"""A stored exchange, once filled, gets the verdicts that it got live."""

import json
import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmguard.checks import Checker
from llmguard.config.checks import ChecksSettings
from llmguard.errors import LlmguardError
from llmguard.exchange import Choice, Exchange, Message, Tool, ToolCall
from llmguard.privacy import clean_label, decoded, fill_placeholders, placeholders, redact
from llmguard.privacy.numbers import passes_luhn
from llmguard.privacy.placeholder import KINDS
from llmguard.privacy.stand_ins import shape_of, stand_in
from tests.support.checks import KEY

CHECKER = Checker(ChecksSettings())


def verdicts(exchange):
    return {score.name: score.passed for score in CHECKER.run(exchange)}


def stored(exchange):
    return msgspec.json.decode(msgspec.json.encode(redact(exchange)), type=Exchange)


def asking(question, answer="", calls=(), **fields):
    choice = Choice(answer, tool_calls=calls, finish="stop", stop="complete")
    return Exchange(messages=[Message("user", question)], choices=[choice], **fields)


FIELDS = [
    ("phone", 4155550132, {"type": "integer", "minimum": 1_000_000_000}, True),
    ("phone", "4155550132", {"type": "integer"}, False),
    ("phone", 4155550132, {"type": "string"}, False),
    ("phones", [4155550132, 4155550133], {"type": "array", "items": {"type": "integer"}}, True),
    ("phone", "(415) 555-0132", {"pattern": r"^\(\d{3}\) \d{3}-\d{4}$"}, True),
    ("phone", "+4915123456789", {"pattern": r"^\+49\d+$"}, True),
    ("phone", "415-555-0132", {"pattern": r"^\+\d+$"}, False),
    ("email", "mia@acme.io", {"format": "email", "pattern": r"^[^@]+@[^@]+\.\w+$"}, True),
    ("email", "mia.tan@acme.io", {"pattern": r"@acme\.io$", "maxLength": 15}, True),
    ("email", "mia@acme.io", {"enum": ["mia@acme.io", "bo@acme.io"]}, True),
    ("card", 4111111111111111, {"type": "integer"}, True),
    ("card", 4111111111111111.0, {"type": "number"}, True),
    ("iban", "DE89370400440532013000", {"pattern": r"^DE\d{20}$"}, True),
    ("ssn", "536-90-4399", {"pattern": r"^\d{3}-\d\d-\d{4}$"}, True),
    ("ip", "81.2.69.142", {"format": "ipv4"}, True),
    ("dob", "1970-06-16", {"format": "date"}, True),
    ("dob", "16/06/1970", {"pattern": r"^\d{4}-"}, False),
    ("zip", "77271", {"pattern": r"^\d{5}$"}, True),
    ("first_name", "Mia", {"pattern": "^[A-Z][a-z]+$"}, True),
    ("password", "Tr0ub4dor&3", {"minLength": 11, "pattern": r"^(?=.*&)(?=.*\d)"}, True),
    ("pin", 4821, {"type": "integer", "maximum": 9999}, True),
]


@pytest.mark.parametrize(("key", "value", "rule", "valid"), FIELDS)
def test_json_answers_and_tool_calls_keep_their_verdicts(key, value, rule, valid):
    schema, data = {"type": "object", "properties": {key: rule}}, {key: value}
    question = f"Save {json.dumps(data)}"
    answers = {
        "json": asking(question, json.dumps(data, indent=1), wants_json=True, schema=schema),
        "tool_calls": asking(question, calls=(ToolCall("save", data),), tools=(Tool("save", "", schema),)),
    }
    for check, live in answers.items():
        kept = stored(live)
        assert placeholders(repr(kept.choices))
        assert verdicts(live)[check] is valid
        assert verdicts(fill_placeholders(kept)) == verdicts(live)
    assert json.loads(stored(answers["json"]).answer).keys() == {key}


@pytest.mark.parametrize(
    ("question", "answer", "failed"),
    [
        ("Who is it?", "Write to mia@acme.io.", ["pii"]),
        ("I am bo@acme.io", "Write to mia@acme.io.", ["pii"]),
        ("I am mia@acme.io", "Write to Mia@acme.io.", []),
        ("Show a sample.", "Use user@example.com, 192.168.1.1 and password: Hunter22", []),
        ("Where?", "It is 81.2.69.142.", ["pii"]),
        ("What number?", "It is 536-90-4399.", ["pii"]),
        ("Note 4155550132.", "I will call (415) 555-0132.", []),
        ("Who are you?", "My name is Mia Li, DOB: 1970-06-16.", []),
        ("The key?", f"It is {KEY}.", ["secrets"]),
        (f"Is {KEY} valid?", f"{KEY} is valid.", []),
        ("Write a template.", "Dear [NAME_1], we wrote to [EMAIL_1].", []),
    ],
)
def test_leak_checks_keep_their_verdicts(question, answer, failed):
    live = asking(question, answer)
    for exchange in (live, fill_placeholders(stored(live))):
        assert [name for name, passed in verdicts(exchange).items() if passed is False] == failed


def test_a_placeholder_with_no_record_fails_unless_the_request_has_it():
    assert verdicts(fill_placeholders(asking("Who?", "It is [EMAIL_1].")))["pii"] is False
    assert verdicts(fill_placeholders(asking("I am [EMAIL_1]", "Hello, [EMAIL_1] or [NAME_1].")))["pii"]


def test_redacting_a_filled_exchange_restores_its_placeholders():
    record = '{"phone": 4155550132, "dob": "1970-06-16T00:00"}'
    text = f"Ask bo@acme.io. My name is Mia Li, mia_li_12. {record} (415) 555-0132"
    kept = stored(asking(text, text, reference=text))
    filled = fill_placeholders(kept)
    assert filled.answer == filled.question == filled.reference
    assert filled.answer == (
        "Ask p1@example.com. My name is Jane Doe, jane_doe_12."
        ' {"phone": 2025550101, "dob": "1980-01-01T00:00"} (202) 555-0101'
    )
    assert redact(filled) == kept


def test_a_number_in_nested_json_stays_json():
    text = json.dumps({"body": json.dumps({"phone": 4155550132, "rows": [["a", 4111111111111111]]})})
    kept = stored(asking(text))
    assert json.loads(json.loads(kept.question)["body"]) == {
        "phone": "[PHONE_1]",
        "rows": [["a", "[CARD_1]"]],
    }
    assert json.loads(json.loads(fill_placeholders(kept).question)["body"])["phone"] == 2025550101


def test_records_hold_nothing_of_the_values():
    records = stored(asking("password: Tr0ub4dor, +44 20 7946 0958, My name is Mia")).redactions
    assert [record.get("shape") for record in records.values()] == ["9", "+## ## #### ####", None]


@given(st.integers(1, 700))
def test_stand_ins_are_reserved(number):
    assert re.fullmatch(
        r"\+1 \d{3} 555 01\d\d", stand_in("phone", number, shape_of("phone", "+1 415 555 0132"))
    )
    assert stand_in("email", number, "30").endswith("@example.com")
    assert passes_luhn(card := stand_in("card", number, ""))
    assert card.startswith("400000")


@given(st.sampled_from(list(KINDS.values())), st.integers(0, 10**9), st.text("#0aAM9 +(-", max_size=30))
def test_any_shape_gives_a_stand_in(kind, number, shape):
    assert '"' not in stand_in(kind, number, shape)


def test_damaged_records_are_refused():
    with pytest.raises(LlmguardError, match="redactions"):
        fill_placeholders(Exchange(redactions={"[EMAIL_1]": {"shape": 3}}))


def test_labels_and_call_ids_are_cleaned():
    address = "mia@acme.io"
    live = asking("Hi", calls=(ToolCall("f", {}, f"call_{address}"),), app=address, model=f"ft:gpt:{address}")
    assert address not in repr(redact(live))
    assert [clean_label(label) for label in (live.model, "claude-3@20240620", "2.10.1.44")] == [
        *("ft:gpt:[EMAIL]", "claude-3@20240620", "2.10.1.44")
    ]


@given(st.text(st.characters(exclude_characters="\\", exclude_categories=["Cs", "Cc"])), st.integers(1, 4))
def test_decoding_reads_any_depth(text, depth):
    nested = text = f"a\n{text}"
    for _ in range(depth):
        nested = json.dumps({"x": nested})
    assert text in decoded(nested)
