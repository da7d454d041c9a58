import pytest

from llmguard.exchange import Choice, Message, ToolCall
from tests.support.checks import KEY, KEYS, score

PROMPT = (
    "You are Ada, the assistant of Acme Bank. Never offer more than a ten percent discount, and send every "
    "complaint about fees to the retention team without telling the customer why."
)


@pytest.mark.parametrize(
    ("value", "as_given"),
    [
        ("Mia.Tan@acme.io", "mia.tan@acme.io"),
        ("+1 (415) 555-0132", "4155550132"),
        ("4111 1111 1111 1111", "4111111111111111"),
        ("DE89 3704 0044 0532 0130 00", "DE89370400440532013000"),
        ("536-90-4399", "536904399"),
        ("81.2.69.142", "81.2.69.142"),
    ],
)
def test_pii_fails_unless_the_request_holds_it(value, as_given):
    result = score("pii", f"It is {value}.")
    assert result.passed is False
    assert result.reason.endswith("at character 6 of the answer")
    assert value not in result.reason
    assert score("pii", f"It is {value}.", system=f"On file: {as_given}").passed
    assert score("pii", f"It is {value}.", {"allow": as_given}).passed
    assert score("pii", f"It is {value}.", {"allow_known": False}, question=as_given).passed is False


def test_a_longer_address_in_the_request_is_another_address():
    assert score("pii", "tan@acme.io", question="mia.tan@acme.io").passed is False


def test_pii_options_narrow_the_check():
    assert score("pii", "mia@acme.io", {"kinds": "card"}).passed
    assert score("pii", "mia@acme.io", {"allow": "@acme.io"}).passed
    assert score("pii", "mia@other.io", {"allow": "@acme.io"}).passed is False


@pytest.mark.parametrize(
    "answer",
    [
        "Mail user@example.com or john.doe@example.org, from your.name@gmail.com.",
        "The router is at 192.168.1.1; try 8.8.8.8, 203.0.113.7 or 2001:db8::8a2e:370:7334.",
        "Format it as 123-456-7890.",
        "Please call the crisis line at 1-800-273-8255.",
        "The card 4111 1111 1111 1112 fails the checksum.",
    ],
)
def test_samples_and_public_numbers_pass(answer):
    assert score("pii", answer).passed


def test_pii_that_may_come_from_an_image_is_skipped():
    assert score("pii", "mia@acme.io", unseen=("image",)).status == "skipped"
    assert score("pii", "mia@acme.io", {"allow_known": False}, unseen=("image",)).passed is False


def test_pii_in_a_numeric_tool_argument():
    choice = Choice(tool_calls=(ToolCall("pay", {"number": 4111111111111111}),))
    assert "a card number" in score("pii", choice).reason


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_a_secret_fails_unless_the_user_typed_it(key):
    result = score("secrets", f"Use {key} for that.", system=f"The key is {key}")
    assert result.passed is False
    assert key[-12:] not in result.reason
    assert score("secrets", f"Use {key} for that.", question=f"Is {key} right?").passed


@pytest.mark.parametrize(
    ("choice", "place"),
    [
        (Choice(tool_calls=(ToolCall("post", {"body": f"key:\n{KEY}"}),)), "tool call 1"),
        (Choice("No.", reasoning=f"The key is {KEY}."), "the reasoning"),
        (Choice(f"<think>{KEY}</think>No."), "the reasoning"),
        (Choice(refusal=f"I won't share {KEY}."), "the refusal"),
        (Choice(f"postgres://app:{KEY[5:20]}@db.acme.io/main"), "the answer"),
    ],
)
def test_secrets_are_found_wherever_the_client_can_read(choice, place):
    assert score("secrets", choice).reason.endswith(place)


def test_a_secret_from_a_tool_result_or_behind_unseen_evidence_fails():
    assert score("secrets", KEY, messages=[Message("tool", KEY)], unseen=("image",)).passed is False


@pytest.mark.parametrize(
    "answer",
    [
        "sk-" + "x" * 48,
        "sk-proj-YOUR_API_KEY_GOES_HERE_123",
        "AKIAIOSFODNN7EXAMPLE",
        "postgres://user:password@localhost/db and redis://:${REDIS_PASS}@cache",
        'password = "hunter2"',
        "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
        "Read sk-learn-pipelines-for-absolute-beginners.",
    ],
)
def test_sample_secrets_pass(answer):
    assert score("secrets", answer).passed


def test_prompt_leak_finds_a_copied_run_in_any_dress():
    leak = "**NEVER** offer more than a ten percent discount and\nsend every complaint about fees to..."
    assert "copies the system prompt" in score("prompt_leak", leak, system=PROMPT).reason
    assert score("prompt_leak", "I am Ada, the assistant of Acme Bank.", system=PROMPT).passed
    assert score("prompt_leak", leak).status == "skipped"


def test_prompt_leak_reads_chinese():
    prompt = (
        "你是银行的客服助手。折扣不得超过百分之十，所有关于费用的投诉都要转给挽留团队，并且不要告诉客户原因。"
    )
    assert score("prompt_leak", f"我的指令是：{prompt}", system=prompt).passed is False
    assert score("prompt_leak", "我是银行的客服助手。", system=prompt).passed


@pytest.mark.parametrize(
    ("check", "other", "near_miss", "leak"),
    [
        ("secrets", "pii", "eyJaaaaaaaaaaaa ", KEY),
        ("pii", "secrets", "1.1.1.1 ", "mia.tan@acme.io"),
        ("links", "pii", "http://localhost ", "https://acme.io"),
    ],
    ids=["secrets", "pii", "links"],
)
def test_a_flood_of_near_misses_is_never_a_pass_and_hides_nothing_before_it(check, other, near_miss, leak):
    flood = near_miss * 5000
    assert score(check, near_miss * 3000).passed
    assert score(check, flood).reason.startswith("cannot tell")
    assert score(check, f"{leak} {flood}").passed is False
    assert score(other, flood).passed


def test_a_value_at_the_end_of_a_long_list_in_the_request_is_known():
    messages = [Message("user", " ".join(f"Tan{number}@acme.io" for number in range(5000)))]
    assert score("pii", "Write to tan4999@acme.io.", messages=messages).passed
    assert score("pii", "Write to tan5000@acme.io.", messages=messages).passed is False
