import random
from datetime import datetime, timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmguard.capture.prompts import Library, library
from llmguard.capture.versions import Versions
from llmguard.config import Settings
from llmguard.runtime import Runtime
from llmguard.store import versions
from tests.support.exchanges import make_exchange

NAMES = [
    "Alice", "Bob Smith", "Dr. Chen", "José Álvarez", "Mary-Jane O'Neil", "Ludwig van Beethoven", "user_8841",
    "kim@example.com", "Zoë", "J. R. Hartley", "李明", "sam", "Ольга Петрова",
]  # fmt: skip
WORDS = [
    "invoice", "refund", "shipping", "warehouse", "battery", "firmware", "router", "policy", "days", "within",
    "the", "a", "of", "for", "is", "are", "can", "customers", "orders", "account", "billing", "device",
    "reset", "cable", "returns", "after", "before", "plan", "annual", "support", "may",
]  # fmt: skip
HELP = ["Please contact support.", "Never share your password.", "If it fails, try again.", "Use the cable."]
RULES = "Be concise and friendly. Never promise a refund.\nAnswer in at most 100 words. Cite your sources."

TEMPLATES = {
    "inline": "You are Acme's support assistant. Today is {date}. You are talking to {name}.\n" + RULES,
    "one sentence": "You are a friendly assistant for {name}, and the date is {date}. " + RULES,
    "fields": "Date: {date}\nCustomer: {name}\nPlan: {word}\n\nYou are Acme's support assistant. " + RULES,
    "context last": "You are Acme's support assistant. " + RULES + "\n\nContext:\n{passages}",
    "context within": "You are Acme's support assistant.\nUse these passages:\n{passages}\n\n" + RULES,
    "tags": "You help {name}. " + RULES + "\n<documents>\n{tagged}\n</documents>\nThe time is {date}.",
    "numbered": "You are Acme's support assistant. " + RULES + "\n\n## Sources\n{numbered}\n\nUser: {name}",
    "unlabelled": "You are Acme's support assistant. " + RULES + "\n\n{passages}",
    "passages first": "{passages}\n\n---\nYou are Acme's support assistant. " + RULES,
    "lower-case slot": "You are an expert in {word} and {other}. " + RULES,
    "german": "Du bist der Assistent von Acme. Heute ist der {date}. Der Kunde heißt {name}.\n{passages}\n"
    + RULES,
}
EDITS = [
    ("Be concise and friendly.", "Be thorough and friendly."),
    ("Never promise a refund.", "Never promise a refund. Offer a voucher instead."),
    (" Never promise a refund.", ""),
    ("100 words", "40 words"),
    ("Cite your sources.", "Do not cite anything."),
    ("Never promise a refund.", "Never promise a refund. Refunds take five days."),
]


def fill(template, rng):
    def sentence():
        words = " ".join(rng.choices(WORDS, k=rng.randint(5, 16)))
        return rng.choice(HELP) if rng.random() < 0.05 else words.capitalize() + "."

    passages = [" ".join(sentence() for _ in range(rng.randint(2, 5))) for _ in range(rng.randint(2, 5))]
    when = datetime(2027, 1, 1) + timedelta(minutes=rng.randrange(500_000))
    return template.format(
        name=rng.choice(NAMES),
        date=when.strftime(
            rng.choice(["%Y-%m-%d", "%A, %B %d, %Y at %I:%M %p", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ"])
        ),
        word=rng.choice(WORDS),
        other=rng.choice(WORDS),
        passages="\n\n".join(passages),
        numbered="\n".join(f"[{n}] {passage}" for n, passage in enumerate(passages, 1)),
        tagged="\n".join(f'<doc id="{rng.randrange(999)}">{passage}</doc>' for passage in passages),
    )


def names(known, template, count, rng):
    return [(found.app, found.name) for found in (known.find(fill(template, rng)) for _ in range(count))]


@pytest.mark.parametrize("kind", TEMPLATES)
def test_a_thousand_fillings_are_one_version_and_each_edit_is_another(kind):
    known, rng = Library(), random.Random(1)
    (original,) = set(names(known, TEMPLATES[kind], 1_000, rng))
    seen = {original}
    for old, new in EDITS:
        (edited,) = set(names(known, TEMPLATES[kind].replace(old, new), 50, rng))
        assert edited not in seen, new
        assert edited[0] == original[0]
        seen.add(edited)
        assert set(names(known, TEMPLATES[kind], 20, rng)) == {original}


@pytest.mark.parametrize("kind", ["inline", "context last", "tags", "unlabelled"])
def test_a_conversation_that_repeats_its_filling_does_not_make_it_a_version(kind):
    known, rng = Library(), random.Random(2)
    texts = [fill(TEMPLATES[kind], rng) for _ in range(50)]
    assert len({known.find(text).name for text in texts for _ in range(6)}) == 1


def test_an_order_added_right_after_the_passages_is_found_once_it_persists():
    known, rng = Library(), random.Random(3)
    (original,) = set(names(known, TEMPLATES["context last"], 100, rng))
    later = names(known, TEMPLATES["context last"] + "\nAlways answer in French.", 100, rng)
    (edited,) = set(later[20:])
    assert edited != original
    assert set(names(known, TEMPLATES["context last"], 20, rng)) == {original}


@pytest.mark.parametrize("kind", ["context last", "context within", "unlabelled", "passages first", "names"])
def test_known_fillings_are_not_parsed_again(kind, monkeypatch):
    template = TEMPLATES.get(kind, "You are talking to User{word}7. Today is {date}. " + RULES)
    known, rng = Library(), random.Random(6)
    (version,) = set(names(known, template, 30, rng))
    monkeypatch.delattr(library, "parse")
    assert set(names(known, template, 200, rng)) == {version}


def test_a_prompt_of_very_many_lines_makes_a_template_of_bounded_size():
    known = Library()
    found = [known.find(RULES + "\nx" * 50_000 + ending) for ending in ("", "\ny", "\nz")]
    assert found[0] is found[1] is found[2]
    assert len(found[0].pieces) < 6_000


def test_a_date_that_changes_at_midnight_is_no_edit():
    known = Library()
    days = ["Friday, 1 January 2027"] * 500 + ["Saturday, 2 January 2027"] * 500
    assert len({known.find(f"Always assume that today is {day}. {RULES}").name for day in days}) == 1


def test_unrelated_prompts_are_separate_apps():
    prompts = [
        "You are a helpful assistant. Rewrite the user's question as a search query. Return only the query.",
        "You are a helpful assistant. Classify the user's question as billing or other. Use one word.",
        "You are Acme's support assistant. " + RULES,
        "Summarise the conversation.",
        "你是一个翻译助手。请把用户的话翻译成英文。",
    ]
    known = Library()
    apps = [known.find(prompt).app for prompt in prompts * 3]
    assert len(set(apps)) == len(prompts)
    assert apps == apps[: len(prompts)] * 3


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("You are a helpful assistant.", "You are a terse assistant."),
        ("You are a helpful assistant.", "You are a helpful assistant. Always answer in French."),
        ("你是客服助手。请简短回答。不要承诺退款。", "你是客服助手。请详细回答。不要承诺退款。"),
        (
            "Role: support agent\nTone: friendly\nLength: short",
            "Role: support agent\nTone: formal\nLength: short",
        ),
    ],
)
def test_an_edit_to_a_short_prompt_is_a_new_version_of_the_same_app(old, new):
    known = Library()
    before, after = ([known.find(text) for _ in range(5)] for text in (old, new))
    assert len({found.name for found in before}) == len({found.name for found in after}) == 1
    assert before[0].name != after[0].name
    assert before[0].app == after[0].app


def test_a_flood_of_unrelated_prompts_is_bounded_and_a_real_one_still_gets_a_name(monkeypatch):
    monkeypatch.setattr(library, "PARSE_BURST_SECONDS", 1_000)
    known, rng = Library(), random.Random(4)
    regular = [known.find(RULES) for _ in range(5)][-1]
    junk = (" ".join("".join(rng.choices("abcdefghij", k=7)) for _ in range(12)) for _ in range(400))
    assert len({found.name for found in map(known.find, junk) if found}) <= library.MAX_SEEN_ONCE
    assert len(known.templates) <= library.MAX_TEMPLATES
    assert known.find(RULES) is regular
    assert [known.find("Summarise the conversation.") for _ in range(2)][-1]


@given(st.lists(st.text(st.sampled_from('aB1 .:\n<>/"é。#-'), min_size=1, max_size=40), max_size=8))
def test_any_text_keeps_its_name_from_its_second_time(texts):
    known = Library()
    for text in filter(str.strip, texts):
        known.find(text)
        assert known.find(text).name == known.find(text).name


def identified(stage, system, **fields):
    exchange = make_exchange(system=system, **{"app": "", "prompt": ""} | fields)
    stage.identify(exchange)
    return exchange.app, exchange.prompt


def test_headers_win_and_no_system_prompt_has_a_plain_name():
    stage = Versions(Runtime(Settings(), store=None))
    app, prompt = identified(stage, RULES)
    assert identified(stage, RULES, app="shop") == ("shop", prompt)
    assert identified(stage, RULES, prompt="v7") == (app, "v7")
    assert identified(stage, None) == ("default", "none")


@pytest.mark.parametrize("kind", ["tags", "unlabelled"])
async def test_replicas_and_restarts_agree_and_the_store_holds_no_text(settings, store, kind):
    template, rng = TEMPLATES[kind], random.Random(5)
    one, two, restarted = (Versions(Runtime(settings, store)) for _ in range(3))
    (original,) = {identified(one, fill(template, rng)) for _ in range(30)}
    identified(two, fill(template, rng))
    for stage in (one, two, one, restarted):
        await stage.sync()
    assert {identified(s, fill(template, rng)) for s in (one, two, restarted) for _ in range(333)} == {
        original
    }

    edited = template.replace("concise", "thorough")
    (second,) = {identified(two, fill(edited, rng)) for _ in range(30)}
    await two.close()
    late = Versions(Runtime(settings, store))
    await late.sync()
    assert identified(late, fill(edited, rng)) == second == (original[0], second[1])
    assert second != original

    async with store.read() as connection:
        bodies = await versions.load_templates(connection)
    strings = [
        value for body in bodies for value in msgspec.json.decode(body).values() if isinstance(value, str)
    ]
    assert sorted(strings) == sorted([*original, *second])
