"""What a client sends cannot make the process, or its metrics, grow without bound."""

import gzip
import json
import secrets
import threading

import pytest

from tests.support.raw import CHAT, RawUpstream, chat_body, chat_request, connect, fetch, post
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Reply, Upstream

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


def passes_unread(sidecar, body):
    """Sends a request, and gives how many more have passed unread once it has been counted."""
    app, before = secrets.token_hex(4), sidecar.metric("llmguard_uninspected_total", reason="memory")
    assert fetch(sidecar.url, body, headers=[("x-llmguard-app", app)]).status == 200
    eventually(lambda: sidecar.metric("llmguard_requests_total", app=app))
    return sidecar.metric("llmguard_uninspected_total", reason="memory") - before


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
    def stream(peer):
        peer.read_body()
        peer.start()
        released.wait(30)
        peer.send_chunks(b"data: [DONE]\n\n", b"")

    released = threading.Event()
    upstream.handle = stream
    waiting = post(sidecar.url, body, headers=headers)
    waiting.read_head()  # the proxy sends it once it has read the request
    upstream.answer(chat_body("Hi."))
    assert passes_unread(sidecar, TEXT) == unread
    released.set()
    waiting.read_body()
    eventually(lambda: not passes_unread(sidecar, TEXT))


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


def test_wide_characters_count_at_their_size_in_memory(sidecar, upstream):
    upstream.answer(chat_body("Hi."))
    assert not passes_unread(sidecar, chat_request("a" + "word " * 60_000))
    assert passes_unread(sidecar, chat_request("😀" + "word " * 60_000))


def test_a_streams_text_counts_but_its_framing_does_not(tmp_path):
    def stream(text, count):
        event = {"id": "x" * 1000, "choices": [{"delta": {"content": text}}]}
        return Reply(body=[b"data: %b\n\n" % json.dumps(event).encode() * 20] * (count // 20))

    with (
        Upstream() as upstream,
        Sidecar(tmp_path, upstream.url, config={"proxy": {"buffer_limit": "1MB"}}) as sidecar,
    ):
        upstream.script(stream("word ", 2000), stream("😀" + "word " * 100, 2000))
        for requests, unread in ((1, 0), (2, 1)):
            assert len(fetch(sidecar.url, chat_request(stream=True)).body) > 2_000_000
            eventually(lambda count=requests: sidecar.metric("llmguard_requests_total") == count)
            assert sidecar.metric("llmguard_uninspected_total", reason="memory") == unread


def test_with_no_room_an_enforced_request_gets_a_503_before_it_is_forwarded(tmp_path):
    rules = [
        {"check": "secrets", "action": "block", "app": "strict"},
        {"check": "secrets", "action": "block", "app": "lenient", "on_error": "pass"},
    ]
    config = {"proxy": {"buffer_limit": "2MB"}, "checks": {"rules": rules}}
    strict, released = [("x-llmguard-app", "strict")], threading.Event()
    with Upstream() as upstream, Sidecar(tmp_path, upstream.url, config=config) as sidecar:
        upstream.script(Reply(gate=lambda _: released.is_set()))
        waiting = post(sidecar.url, TEXT, headers=strict)
        eventually(lambda: upstream.requests)
        for body in (TEXT, TEXT * 10):
            refused = fetch(sidecar.url, body, headers=strict)
            assert (refused.status, refused.named["x-llmguard-error"]) == (503, "overloaded")
        assert len(upstream.requests) == 1
        eventually(lambda: sidecar.metric("llmguard_uninspected_total", reason="memory") == 2)
        assert fetch(sidecar.url, TEXT, headers=[("x-llmguard-app", "lenient")]).status == 200
        assert upstream.requests[-1].body == TEXT

        released.set()
        waiting.read_head()
        assert (waiting.status, b"Paris" in waiting.read_body()) == (200, True)
        eventually(lambda: fetch(sidecar.url, TEXT, headers=strict).status == 200)
        upstream.script(Reply("word " * 500_000))
        assert fetch(sidecar.url, chat_request(), headers=strict).status == 503


def test_a_held_request_that_stalls_is_timed_out(tmp_path):
    config = {"proxy": {"idle_timeout": 0.2}, "checks": {"rules": [{"check": "secrets", "action": "block"}]}}
    with Upstream() as upstream, Sidecar(tmp_path, upstream.url, config=config) as sidecar:
        stalled = connect(sidecar.url)
        stalled.send_head(f"POST {CHAT} HTTP/1.1", [("host", "app"), ("content-length", 100)])
        stalled.read_head()
        assert stalled.status == 408
