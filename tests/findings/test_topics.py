from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmguard.demo.shop import SHOP
from llmguard.findings import neighbours
from llmguard.findings.topics import find_topics
from tests.support.findings import CHINESE, ENGLISH, failures, questions


def texts_of(asked):
    return [question for _, question in asked]


def subjects_in(topic, asked):
    return [asked[number][0] for number in topic.members]


@pytest.mark.parametrize(("language", "words"), [(ENGLISH, "exchange rate"), (CHINESE, "外币汇率")])
def test_a_failing_topic_is_found_and_titled(language, words):
    asked = questions(600, language=language)
    [topic] = find_topics(texts_of(asked), failures(asked))
    assert topic.title.startswith(words)
    assert subjects_in(topic, asked).count(0) >= 0.8 * max(len(topic.members), [s for s, _ in asked].count(0))
    assert topic.rate > 0.45
    assert topic.other_rate < 0.06


def test_two_failing_topics_come_out_apart():
    asked = questions(800)
    failed = [
        bad or (subject == 5 and n % 3 > 0)
        for n, ((subject, _), bad) in enumerate(zip(asked, failures(asked), strict=True))
    ]
    titles = {topic.title.split(",")[0] for topic in find_topics(texts_of(asked), failed)}
    assert titles == {"exchange rate", "warranty claim"}


def test_ways_of_asking_that_share_a_word_of_the_name_are_one_topic():
    greetings = ["", "Hi! ", "Hello, ", "Quick question. ", "Sorry if this is obvious. "]
    asked = [(t.name, hello + q) for t in SHOP.topics for q in t.questions for hello in greetings]
    failed = [name == "customs" and "included" not in text for name, text in asked]
    [topic] = find_topics(texts_of(asked), failed)
    assert sum(failed[number] for number in topic.members) == sum(failed)


def test_a_topic_is_whole_though_the_requests_are_split_into_blocks(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK_ROWS", 600)
    asked = questions(2000)
    [topic] = find_topics(texts_of(asked), failures(asked))
    assert subjects_in(topic, asked).count(0) >= 0.9 * [subject for subject, _ in asked].count(0)


@pytest.mark.parametrize("rate", [0.05, 0.5])
def test_evenly_spread_failures_seldom_give_a_topic(rate):
    asked = questions(250)
    runs = [find_topics(texts_of(asked), failures(asked, rate, rate, seed)) for seed in range(40)]
    assert sum(map(bool, runs)) <= 3


def test_a_repeated_request_counts_once():
    asked = questions(400)
    retries = ["Why is my kayak late?", "why is my KAYAK late", "Why is my kayak late???"] * 20
    assert not find_topics(texts_of(asked) + retries, failures(asked, 0.04) + [True] * 60)


def test_a_conversation_counts_once():
    asked = questions(400)
    texts = texts_of(asked) + [f"Why is my kayak late, for time number {n}?" for n in range(30)]
    failed = failures(asked, 0.04) + [True] * 30
    assert find_topics(texts, failed)
    assert not find_topics(texts, failed, conversations=[""] * 400 + ["one"] * 30)


def sampled(asked, failed, chance_of_a_pass):
    """As the sampler stores them: every failure, and some of the rest."""
    draw = Random(1)
    rows = [(q, bad, 1 if bad else chance_of_a_pass(s)) for (s, q), bad in zip(asked, failed, strict=True)]
    return zip(*[(question, bad, 1 / p) for question, bad, p in rows if draw.random() < p], strict=True)


def test_a_topic_whose_passes_are_seldom_stored_is_no_finding():
    asked = questions(5000)
    texts, failed, weights = sampled(
        asked, failures(asked, 0.1, 0.1), lambda subject: 0.3 if subject else 0.02
    )
    assert find_topics(texts, failed)
    assert not find_topics(texts, failed, weights)


def test_rates_are_those_of_all_traffic():
    asked = questions(4000)
    texts, failed, weights = sampled(asked, failures(asked, 0.4), lambda subject: 0.1 if subject else 1)
    [topic] = find_topics(texts, failed, weights)
    assert topic.title.startswith("exchange rate")
    assert topic.rate == pytest.approx(0.4, abs=0.1)
    assert topic.other_rate == pytest.approx(0.04, abs=0.015)


@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(st.lists(st.tuples(st.text(max_size=8), st.booleans(), st.floats(1, 1e6)), max_size=40))
def test_any_rows_can_be_searched(rows):
    for topic in find_topics(*([row[column] for row in rows] for column in range(3))):
        assert topic.rate > topic.other_rate
        assert len(set(topic.members)) == len(topic.members)
