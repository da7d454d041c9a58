"""What a client sends cannot make the process, or its metrics, grow without bound."""

import gzip
import json
import threading

import pytest

from tests.support.raw import RawUpstream, chat_body, chat_request, fetch, post
from tests.support.servers import Sidecar, eventually

TEXT = json.dumps(chat_request("word " * 120_000)).encode()
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 600_000}}


@pytest.fixture(scope="module")
def upstream():
    with RawUpstream() as server:
        yield server


@pytest.fixture(scope="module")
def sidecar(upstream, tmp_path_factory):
    config = {"proxy": {"buffer_limit": "1MB"}}
    with Sidecar(tmp_path_factory.mktemp("limits"), upstream.url, config=config) as running:
        yield running


@pytest.mark.parametrize(
    ("body", "headers", "unread"),
    [
        (TEXT, [], 1),
        (gzip.compress(TEXT), [("content-encoding", "gzip")], 1),
        (chat_request([IMAGE]), [], 0),
    ],
    ids=["text", "compressed text", "image"],
)
def test_a_waiting_requests_text_counts_toward_the_buffer_limit(sidecar, upstream, body, headers, unread):
    def counts():
        return sidecar.metric("llmguard_requests_total"), sidecar.metric(
            "llmguard_uninspected_total", reason="memory"
        )

    requests, passed_unread = counts()
    reached, released = threading.Event(), threading.Event()
    upstream.handle = lambda p: (p.read_body(), reached.set(), released.wait(30), p.respond(chat_body("Hi.")))
    waiting = post(sidecar.url, body, headers=headers)
    assert reached.wait(30)
    upstream.answer(chat_body("Hi."))
    assert fetch(sidecar.url, TEXT).status == 200
    released.set()
    waiting.read_head()
    assert fetch(sidecar.url, TEXT).status == 200
    eventually(lambda: counts()[0] == requests + 3)
    assert counts()[1] == passed_unread + unread


def test_a_huge_model_name_is_cut(sidecar, upstream):
    upstream.answer(chat_body("Hi.", model=""))
    fetch(sidecar.url, chat_request(model="m" * 10_000))
    eventually(lambda: sidecar.metric("llmguard_requests_total", model="m" * 256))
    assert "m" * 257 not in sidecar.admin.get("/metrics").text


def test_a_response_that_nobody_reads_takes_its_room_until_the_idle_timeout(tmp_path, upstream):
    body = chat_body("Hi.") + b" " * 24_000_000
    upstream.answer(body)
    config = {"proxy": {"buffer_limit": "30MB", "idle_timeout": 5}}
    with Sidecar(tmp_path, upstream.url, config=config) as sidecar:

        def answered():
            return sidecar.metric("llmguard_requests_total", outcome="answered")

        stalled = post(sidecar.url, chat_request())
        stalled.read_head()
        assert fetch(sidecar.url, chat_request()).body == body
        eventually(lambda: sidecar.metric("llmguard_uninspected_total", reason="memory") == 1)
        eventually(lambda: fetch(sidecar.url, chat_request()) and answered() > 1)
        with pytest.raises(EOFError):
            stalled.read_body()
