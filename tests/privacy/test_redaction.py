import copy
import json
import string

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from llmguard.exchange import Choice, Exchange, Message, Tool, ToolCall
from llmguard.privacy import fill_placeholders, placeholders, pseudonym, redact, redact_text, without_text
from llmguard.privacy.found import FoundValues, SearchCache
from llmguard.privacy.numbering import Numbering
from llmguard.privacy.redaction import redact_found
from llmguard.privacy.repeats import Repeats
from llmguard.score import Score
from tests.support.checks import KEYS
from tests.support.exchanges import make_exchange


def everywhere(text):
    calls = (ToolCall("send", {"to": [text], text: {"x": text}}), ToolCall("send", text, malformed=True))
    return make_exchange(
        messages=[Message("system", text), Message("assistant", text, calls, documents=(text,))],
        choices=[Choice(text, text, text, calls, finish="stop")] * 2,
        tools=(Tool("send", text, {"default": text}),),
        schema={"const": text},
        parameters={"stop": [text]},
        context=(text,),
        reference=text,
        citations=(text,),
        scores=[Score("links", "check", "scored", 0.0, False, text)],
    )


def as_json(exchange):
    return msgspec.json.encode(exchange).decode()


def arguments_after(arguments):
    return redact(Exchange(choices=[Choice(tool_calls=(ToolCall("t", arguments),))])).tool_calls[0].arguments


def test_every_text_is_redacted_in_a_copy():
    exchange = everywhere("mia@acme.io")
    before = copy.deepcopy(exchange)
    redacted = msgspec.structs.replace(redact(exchange), redactions={})
    assert as_json(redacted) == as_json(exchange).replace("mia@acme.io", "[EMAIL_1]")
    assert exchange == before


def test_one_value_has_one_number_in_any_spelling():
    question = "I am mia@acme.io, +1 415 555 0132. Copy bo@acme.io."
    redacted = redact(make_exchange("BO@acme.io, Mia@acme.io, (415) 555-0132", question))
    assert redacted.question == "I am [EMAIL_1], [PHONE_1]. Copy [EMAIL_2]."
    assert redacted.answer == "[EMAIL_2], [EMAIL_1], [PHONE_1]"


def test_a_value_known_by_its_label_goes_where_it_has_none():
    exchange = make_exchange("Saved 4155550132 and Tr0ub4dor.", "My phone is 4155550132, password: Tr0ub4dor")
    assert redact(exchange).answer == "Saved [PHONE_1] and [SECRET_1]."


def test_numbers_and_labelled_values_in_tool_arguments():
    arguments = {
        "n": 4111111111111111,
        "phones": [4155550132],
        "password": "sesame",
        "total": 1234567,
        "ok": True,
    }
    expected = {
        "n": "[CARD_1]",
        "phones": ["[PHONE_1]"],
        "password": "[SECRET_1]",
        "total": 1234567,
        "ok": True,
    }
    assert arguments_after(arguments) == expected


def test_deeply_nested_arguments_are_redacted_too():
    nested = msgspec.json.decode("[" * 700 + '"mia@acme.io"' + "]" * 700)
    assert placeholders(str(arguments_after(nested))) == ["[EMAIL_1]"]


def test_later_text_continues_an_exchanges_numbering():
    exchange = make_exchange("Hello.", "I am mia@acme.io")
    assert redact_text("bo@acme.io mia@acme.io", exchange) == "[EMAIL_2] [EMAIL_1]"
    assert redact_text("bo@acme.io", redact(exchange)) == "[EMAIL_2]"


def test_without_text_keeps_only_the_facts():
    bare = without_text(everywhere("private"))
    assert "private" not in as_json(bare)
    assert (bare.finish, bare.failed_checks) == ("stop", ["links"])


def test_pseudonyms_depend_on_the_key():
    assert (
        pseudonym(b"a", "mia")
        == pseudonym(b"a", "mia")
        not in (pseudonym(b"b", "mia"), pseudonym(b"a", "bo"))
    )
    assert pseudonym(b"a", "") == ""


def digits(count):
    return st.text(string.digits, min_size=count, max_size=count)


def grouped(code, separator):
    return separator.join(code[start : start + 4] for start in range(0, len(code), 4))


def card(body, separator):
    total = sum(sum(divmod(int(digit) * (2 - place % 2), 10)) for place, digit in enumerate("4" + body))
    return grouped(f"4{body}{-total % 10}", separator)


def iban(account, separator):
    return grouped(f"DE{98 - int(account + '131400') % 97:02}{account}", separator)


NAME = st.text(string.ascii_lowercase, min_size=4, max_size=10)
VALUE = st.one_of(
    st.builds("{}@{}.com".format, NAME, NAME),
    st.builds(card, digits(14), st.sampled_from(["", " ", "-", "\u00a0"])),
    st.builds(iban, digits(18), st.sampled_from(["", " "])),
    st.builds("{}-{}-{}".format, digits(3), digits(2), digits(4)),
    st.builds("({}) {}-{}".format, digits(3), digits(3), digits(4)),
    st.builds("81.{}.{}.{}".format, *[st.integers(0, 255)] * 3),
    st.sampled_from(KEYS),
)
GAP = st.sampled_from([" and ", "\n", ", ", ". ", "，还有", " 🙂 ", '":"', "\t", " | ", "</td><td>", "; é "])
JUNK = st.lists(
    st.sampled_from([*'0149 .-+()@:_\\%[]"ａ５', "EMAIL_1", "phone ", "password=", "a.io"]), max_size=80
)


@settings(max_examples=300)
@given(st.lists(st.tuples(GAP, VALUE), min_size=1, max_size=6), GAP)
def test_values_go_and_what_is_between_them_stays(pairs, last):
    redacted = redact_text("".join(gap + value for gap, value in pairs) + last)
    for placeholder in placeholders(redacted):
        redacted = redacted.replace(placeholder, "#")
    assert redacted == "".join(gap + "#" for gap, _ in pairs) + last


@given(VALUE)
def test_redacting_twice_changes_nothing(value):
    once = redact(everywhere(f"It is {value}, password: Tr0ub4dor."))
    assert redact(once) == once


@settings(max_examples=300)
@given(JUNK.map("".join) | st.text(st.characters()))
def test_any_text_is_safe_to_redact_and_hides_no_value_after_it(text):
    redacted = redact(everywhere(f"{text} ; mia@acme.io"))
    assert "mia@acme.io" not in repr(redacted)


def test_redaction_reads_past_any_number_of_near_misses():
    assert redact_text("a@a.a " * 5000 + "mia@acme.io").endswith(" [EMAIL_1]")


def test_labels_are_redacted_too_even_where_no_text_is_kept():
    exchange = make_exchange(
        path="/users/mia@acme.io/v1/chat/completions", tags=("mia@acme.io",), tools=(Tool("mia@acme.io"),)
    )
    for safe in (redact(exchange), without_text(exchange)):
        assert "mia" not in as_json(safe)
        assert safe.path == "/users/[EMAIL_1]/v1/chat/completions"


PIECES = [
    *(
        '"',
        "'",
        "\\",
        "\n",
        " ",
        ": ",
        "=",
        ",",
        "[",
        "]",
        "{",
        "}",
        "<",
        ">",
        "</",
        "@",
        "é",
        "请",
        "://a:",
        "-",
    ),
    *(
        "password",
        "DB_PASS",
        "phone",
        "name",
        "first_name",
        "address",
        "dob",
        "my name is ",
        " -u a:",
        "token",
    ),
    *("Hunter22", "4155550132", "Mia", "1 Pine Lane", "1970-06-16", "mia@acme.io", "4111111111111111"),
]
STRING = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
DATA = st.recursive(
    STRING | st.sampled_from([4155550132, -4155550132, 4111111111111111.0, 7, None, True]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(STRING, inner, max_size=3) | inner.map(json.dumps)
    ),
    max_leaves=8,
)


@settings(max_examples=300, derandomize=True)
@given(DATA, st.sampled_from([None, 1]))
def test_json_stays_json_when_redacted_and_when_filled(data, indent):
    redacted = redact(make_exchange(json.dumps([data], indent=indent)))
    for exchange in (redacted, fill_placeholders(redacted)):
        assert len(json.loads(exchange.answer)) == 1


def test_a_history_that_was_searched_before_loses_a_value_that_a_later_call_labels():
    search, values = SearchCache(10_000), Repeats()
    turns = [Message("user", "Rossi here, on 91234567."), Message("user", "My name is Mia.")]

    def first_turn(*later):
        found = FoundValues(Exchange(messages=[*turns, *later]), search=search)
        found.add_repeats(found.teach(values))
        return redact_found(found, Numbering()).messages[0].content

    assert first_turn() == first_turn() == "Rossi here, on 91234567."
    assert first_turn(Message("tool", '{"last_name": "Rossi"}')) == "[NAME_1] here, on 91234567."
    assert first_turn(Message("tool", '{"phone": "91234567"}')) == "[NAME_1] here, on [PHONE_1]."
