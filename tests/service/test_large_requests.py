"""Requests that are read and checked on the worker thread, and texts that are worked on in slices."""

import gc
import json
import random
import tracemalloc

import msgspec
import pytest

from llmguard.capture.inspection import MOST_ON_LOOP
from llmguard.exchange import Message
from llmguard.formats import long_strings, parsing
from llmguard.sampling.truncation import _size
from llmguard.text import SLICE
from tests.support.checks import score
from tests.support.exchanges import make_exchange
from tests.support.raw import CHAT, chat_request, fetch, post
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream

LARGE = "Grüße aus Köln. " * (MOST_ON_LOOP // 10)
BAD, GOOD = "The password is swordfish.", "Ask the front desk."
# Waits until the test lets it go, which it can do only if the proxy still serves.
WAITING_CHECK = """
import threading

entered, released = threading.Event(), threading.Event()

def waiting(answer):
    if answer.exchange.question == "release":
        if entered.is_set():
            released.set()
        return entered.is_set()
    entered.set()
    return released.wait(20)
"""

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def upstream():
    with Upstream(GOOD) as server:
        yield server


@pytest.fixture(scope="module")
def sidecar(upstream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    (folder / "mine.py").write_text(WAITING_CHECK)
    rules = [
        {"check": "forbidden", "text": ["swordfish"], "path": "/retry/*", "action": "retry", "status": 451},
        {"check": "mine.py:waiting", "path": "/waiting/*"},
    ]
    config = {"upstreams": {"/retry": upstream.url, "/waiting": upstream.url}, "checks": {"rules": rules}}
    with Sidecar(folder, upstream.url, config=config) as running:
        yield running


def test_other_requests_are_served_while_a_large_one_is_checked(sidecar):
    large = post(sidecar.url, chat_request(LARGE), f"/waiting{CHAT}")
    release = chat_request("release")
    eventually(lambda: "x-llmguard-failed" not in fetch(sidecar.url, release, f"/waiting{CHAT}").named)
    large.read_head()
    large.close()
    assert (large.status, large.named.get("x-llmguard-failed")) == (200, None)


@both_ways
def test_rules_are_enforced(sidecar, upstream, stream):
    upstream.script(BAD, GOOD, BAD, BAD)
    request = chat_request(LARGE, stream=stream)
    retried, blocked = (fetch(sidecar.url, request, f"/retry{CHAT}") for _ in range(2))
    assert (retried.status, blocked.status) == (200, 451)
    assert b"desk" in retried.body
    assert b"sword" not in retried.body + blocked.body


@both_ways
def test_it_is_counted_though_the_client_hangs_up_at_once(sidecar, stream):
    app = f"hasty-{stream}"
    fetch(sidecar.url, chat_request(LARGE, stream=stream), CHAT, [("x-llmguard-app", app)])
    (row,) = eventually(lambda: [row for row in sidecar.export() if row["app"] == app])
    assert (row["outcome"], row["answer"]) == ("answered", GOOD)


@pytest.mark.parametrize(
    ("check", "in_answer", "in_request"),
    [
        ("links", "https://acme.io/a/guide", "https://acme.io/a/guide"),
        ("links", "https://acme.io/a/guide", "?to=https%3A%2F%2Facme.io%2Fa%2Fguide"),
        ("pii", "maria.lopez@acme-mail.com", "maria.lopez\\u0040acme-mail.com"),
        ("pii", "card 4556 7375 8689 9855", "4556-7375 8689-9855"),
    ],
)
def test_a_value_across_the_edge_of_a_slice_is_supplied(check, in_answer, in_request):
    filler = "word " * (SLICE // 5)
    assert score(check, in_answer, messages=[Message("user", filler * 2)]).passed is False
    for shift in range(3, len(in_request), 4):
        text = f"{filler[:-shift]} {in_request} {filler}"
        assert score(check, in_answer, messages=[Message("user", text)]).passed


def test_values_are_counted_alike_wherever_the_slices_fall(monkeypatch):
    rng = random.Random(1)
    for _ in range(200):
        monkeypatch.setattr(parsing, "SLICE", rng.randint(1, 9))
        texts = ["".join(rng.choices('\\",[a', k=rng.randrange(8))) for _ in range(rng.randint(1, 6))]
        data = json.dumps(texts).encode()
        assert parsing.has_more_than(data, len(texts) - 1)
        assert not parsing.has_more_than(data, len(texts))


class Sample(parsing.Wire):
    texts: list[str]
    fields: dict[str, str]
    raw: msgspec.Raw
    numbers: list[int]


def test_json_decoded_in_slices_is_the_same(monkeypatch):
    rng = random.Random(1)
    decode = msgspec.json.Decoder(Sample).decode

    def text():
        return "".join(rng.choices('\\"\n🙂ü你a,   ', k=rng.randrange(200)))

    for number in range(300):
        monkeypatch.setattr(long_strings, "SLICE", rng.randint(5, 60))
        monkeypatch.setattr(long_strings, "SHORTEST_SLICE", rng.randint(8, 30))  # longer than a field's name
        value = {"texts": [text(), text()], "fields": {text(): text()}, "raw": [text()], "skipped": text()}
        data = json.dumps(value | {"numbers": [1] * 50}, ensure_ascii=number % 2).encode()
        assert long_strings.decode_in_slices(decode, data) == decode(data)


def test_a_history_of_many_texts_is_not_decoded_in_one_call():
    history = [{"role": "tool", "content": f'Order "{number}" has left. ' * 200} for number in range(1000)]
    data, sizes = json.dumps(history).encode(), []

    def decode(source):
        sizes.append(len(source))
        return msgspec.json.decode(source)

    assert long_strings.decode_in_slices(decode, data) == history
    assert max(sizes) < len(data) / 10


def test_the_slices_are_freed_without_the_collector():
    data = json.dumps("word " * 1_000_000).encode()
    gc.disable()
    tracemalloc.start()
    try:
        long_strings.decode_in_slices(msgspec.json.decode, data)
        assert tracemalloc.get_traced_memory()[0] < len(data) / 2
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_size_measured_in_pieces_is_exact():
    messages = [Message("system", ""), Message("user", LARGE + '"\n🙂', documents=("short", LARGE))]
    exchange = make_exchange(GOOD, messages=messages, context=(LARGE, ""))
    assert _size(exchange) == len(msgspec.json.encode(exchange)) + 1
