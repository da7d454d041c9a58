import base64
import random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmguard import privacy
from llmguard.checks import Checker
from llmguard.config.checks import ChecksSettings
from llmguard.exchange import CUT_ANSWER, CUT_QUESTION, CUT_REQUEST, Choice, Message, Tool, ToolCall
from llmguard.sampling.excerpt import excerpt
from llmguard.sampling.truncation import truncated
from llmguard.score import Score
from tests.support.exchanges import make_exchange

LIMIT = 20_000
LONG = "one more page of the manual, " * 2000
KEY_BODY = base64.encodebytes(random.Random(1).randbytes(1200)).decode()
PRIVATE_KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{KEY_BODY}-----END RSA PRIVATE KEY-----"
# Each is a text, and the part of it that must not be stored.
SECRETS = [
    ("sk-ant-{}", "api03-Zq8xW2vK9mB4nT7yR1cF5hJ3"),
    ("my password is {}", "Qz7!wX9#kV"),
    ('{{"password": "{}"}}', "Vex Quoz Jynx Wyrm"),
    ("postgres://jo:{}@db.internal/shop", "Xk29vBq7Lw"),
    ("card {}", "4539 1488 0343 6467"),
    ("IBAN {}", "DE89 3704 0044 0532 0130 00"),
    ("call me on {}", "+1 415 867 5309"),
    ("{}", "zyxw.qujv@kvetz-mx.org"),
    (PRIVATE_KEY.replace(KEY_BODY, "{}"), KEY_BODY),
    (PRIVATE_KEY.replace(KEY_BODY, "{}").replace("\n", "\\n"), KEY_BODY.replace("\n", "\\n")),
]


def size(value):
    return len(msgspec.json.encode(value))


@pytest.mark.parametrize("filler", ["and so on ", "还有更多。"])
@pytest.mark.parametrize(("form", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_no_cut_leaves_part_of_a_secret(form, secret, filler):
    told, padding = form.format(secret), filler * (700 // len(filler))
    pieces = {secret[start : start + 4] for start in range(len(secret) - 3)}
    pieces = {piece for piece in pieces if piece not in form + "[llmguard characters here]\\n"}
    text = padding + told + f" {padding * 3}" + told + f" {padding}"
    for each_end in range(len(padding) - 2, len(padding) + len(told) + 3, 1 + len(told) // 100):
        stored = privacy.redact_text(excerpt(text, each_end))
        assert [piece for piece in pieces if piece in stored] == [], each_end
        assert stored.startswith(filler * 20) and stored.endswith(filler * 20)


def test_a_long_question_keeps_its_start_and_end_and_says_how_much_went():
    question = f"Read this. {LONG} Which page is wrong?"
    failed = Score("refusal", "check", "scored", 0.0, False, "It declined.")
    short = truncated(make_exchange("Page 3.", question, "Be brief.", scores=[failed]), LIMIT)
    head, marker, tail = short.question.split("\n")
    assert question.startswith(head) and question.endswith(tail)
    assert marker == f"[llmguard cut {len(question) - len(head) - len(tail):,} characters here]"
    assert 0.9 * LIMIT < size(short) < 1.01 * LIMIT
    assert (short.system_prompt, short.answer, short.scores) == ("Be brief.", "Page 3.", [failed])
    assert short.unseen == (CUT_REQUEST, CUT_QUESTION)


def test_a_long_agent_run_keeps_its_instructions_its_question_and_its_latest_steps():
    exchange = make_exchange(system="Be brief.")
    exchange.messages += [Message("tool", f"Result {number}. " * 20) for number in range(1000)]
    short = truncated(exchange, LIMIT)
    left_out = len(exchange.messages) - len(short.messages) + 1
    assert short.messages[:2] == exchange.messages[:2]
    assert short.messages[2].content == f"[llmguard cut {left_out} messages here]"
    assert short.messages[-30:] == exchange.messages[-30:]
    assert short.unseen == (CUT_REQUEST,)


@pytest.mark.parametrize(
    ("choice", "unseen"),
    [
        (Choice(LONG), ("image", CUT_ANSWER)),
        (Choice(tool_calls=(ToolCall("save", {"password": LONG}),)), ("image", CUT_ANSWER)),
        (Choice("Paris.", reasoning=LONG), ("image",)),
    ],
)
def test_only_a_cut_in_the_answer_itself_is_called_one(choice, unseen):
    short = truncated(make_exchange(choices=[choice], unseen=("image",)), LIMIT)
    assert short.unseen == unseen
    assert size(short) <= LIMIT and b"llmguard cut" in msgspec.json.encode(short)


texts = st.builds(str.__mul__, st.sampled_from(["a", "to be ", "📦 ", "\x01", '"']), st.integers(0, 9000))
calls = st.builds(ToolCall, st.just("find"), texts | st.dictionaries(texts, texts, max_size=2))
messages = st.builds(
    Message,
    st.sampled_from(["system", "user", "assistant", "tool"]),
    texts,
    st.lists(calls, max_size=2).map(tuple),
    documents=st.lists(texts, max_size=3).map(tuple),
)


@given(st.lists(messages, max_size=6), st.integers(1, 20), texts, texts, st.sampled_from([8000, 50_000]))
def test_any_exchange_fits_and_reads_back(turns, repeats, answer, description, limit):
    exchange = make_exchange(answer, messages=turns * repeats, tools=(Tool("find", description),))
    short = truncated(exchange, limit)
    assert size(short) <= 1.1 * limit
    assert msgspec.json.decode(msgspec.json.encode(short), type=type(exchange)).id == exchange.id
    assert (short == exchange) == (size(exchange) < limit) == (not short.unseen)


def test_with_no_room_at_all_the_labels_and_scores_remain():
    failed = Score("refusal", "check", "scored", 0.0, False, "It declined.")
    exchange = make_exchange(LONG, LONG, scores=[failed])
    short = truncated(exchange, 0)
    assert (short.id, short.model, short.scores) == (exchange.id, exchange.model, [failed])
    assert size(short) < 1000 and short.unseen == (CUT_REQUEST, CUT_QUESTION, CUT_ANSWER)


def test_a_later_check_whose_evidence_was_cut_is_skipped():
    def links(exchange):
        return next(
            score.status
            for score in Checker(ChecksSettings(rules=[{"check": "links"}])).run(exchange)
            if score.name == "links"
        )

    link = "https://acme-shop.com/returns"
    exchange = make_exchange(f"See {link} for that.", f"{LONG} {link} {LONG}")
    assert (links(exchange), links(truncated(exchange, LIMIT))) == ("scored", "skipped")
    scores = Checker(ChecksSettings()).run(truncated(make_exchange(LONG), LIMIT))
    assert {score.status for score in scores} == {"skipped"}
