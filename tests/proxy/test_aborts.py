"""Either side may vanish in any phase. The other is told, and exactly one outcome is counted."""

import asyncio
import json
import socket
import ssl
import threading
import uuid

import aiohttp
import pytest

from llmguard_proxy import relay
from tests.support.raw import (
    CHAT,
    DONE,
    JSON,
    SSE,
    chat_body,
    chat_event,
    chat_request,
    connect,
    fetch,
    post,
)
from tests.support.servers import Sidecar, eventually


@pytest.fixture
def app(sidecar, upstream):
    """An app name that already has its place among the labels."""
    name = uuid.uuid4().hex
    upstream.answer(b"unreadable")
    fetch(sidecar.url, chat_request(), headers=[("x-llmguard-app", name)])
    eventually(lambda: sidecar.metric("llmguard_requests_total", app=name, outcome="uninspected"))
    return name


def outcomes(sidecar, app):
    def counted():
        mine = [
            s for s in sidecar.samples() if s.name == "llmguard_requests_total" and s.labels["app"] == app
        ]
        return [s.labels["outcome"] for s in mine for _ in range(int(s.value))]

    eventually(lambda: len(counted()) > 1)
    return [outcome for outcome in counted() if outcome != "uninspected"]


def begin(peer, phase):
    if phase != "upload":
        peer.read_body()
    if phase == "whole body":
        peer.send_head("HTTP/1.1 200 OK", [*JSON, ("content-length", 999)])
        peer.socket.sendall(chat_body("Hello.")[:20])
    elif phase == "stream":
        peer.start()
        peer.send_chunks(chat_event("Hello"))
    elif phase == "after the final event":
        peer.start()
        peer.send_chunks(chat_event("Hello", "stop") + DONE)


@pytest.mark.parametrize("phase", ["upload", "waiting", "whole body", "stream", "after the final event"])
def test_a_client_that_leaves_closes_the_upstream(sidecar, upstream, app, phase):
    reached, closed = threading.Event(), threading.Event()
    upstream.handle = lambda peer: (begin(peer, phase), reached.set(), peer.is_closed_by_peer(), closed.set())
    streamed = phase in ("stream", "after the final event")
    body = json.dumps(chat_request(stream=streamed)).encode()
    client = connect(sidecar.url)
    client.send_head(f"POST {CHAT} HTTP/1.1", [("x-llmguard-app", app), ("content-length", len(body))])
    client.socket.sendall(body[:10] if phase == "upload" else body)
    assert reached.wait(30)
    if streamed:
        client.read_head()
        client.read_chunk()
    client.close()
    assert closed.wait(30)
    assert outcomes(sidecar, app) == ["answered" if phase == "after the final event" else "cancelled"]
    assert sidecar.metric("llmguard_checks_total", app=app, result="fail") == 0


@pytest.mark.parametrize("reset", [False, True])
def test_an_upstream_that_gives_no_answer_is_a_502_and_is_not_asked_again(sidecar, upstream, app, reset):
    asked = []
    upstream.handle = lambda peer: (asked.append(peer.read_body()), peer.close(reset))
    response = fetch(sidecar.url, chat_request(), headers=[("x-llmguard-app", app)])
    assert (response.status, len(asked)) == (502, 1)
    assert json.loads(response.body)["error"]["type"] == "upstream_closed"
    assert outcomes(sidecar, app) == ["upstream_error"]


@pytest.mark.parametrize(("phase", "outcome"), [("whole body", "upstream_error"), ("stream", "broken")])
def test_an_upstream_that_aborts_aborts_the_client(sidecar, upstream, app, phase, outcome):
    upstream.handle = lambda peer: (begin(peer, phase), peer.close())
    client = post(sidecar.url, chat_request(stream=phase == "stream"), headers=[("x-llmguard-app", app)])
    client.read_head()
    assert client.status == 200
    if phase == "stream":
        assert client.read_chunk() == chat_event("Hello")
    with pytest.raises(EOFError):
        client.read_body()
    assert outcomes(sidecar, app) == [outcome]
    assert sidecar.metric("llmguard_checks_total", app=app, result="fail") == (phase == "stream")


@pytest.mark.parametrize("fault", ["bad framing", "a reset of a body with no length"])
def test_a_stream_that_breaks_neither_hangs_nor_ends_well(sidecar, upstream, app, fault):
    received = threading.Event()

    def handle(peer):
        if fault == "bad framing":
            begin(peer, "stream")
            received.wait(30)
            peer.socket.sendall(b"not a size\r\n")
        else:
            peer.read_body()
            peer.send_head("HTTP/1.1 200 OK", SSE)
            peer.socket.sendall(chat_event("Hello"))
            received.wait(30)
            peer.close(reset=True)

    upstream.handle = handle
    client = post(sidecar.url, chat_request(stream=True), headers=[("x-llmguard-app", app)])
    client.read_head()
    assert client.read_chunk() == chat_event("Hello")
    received.set()
    with pytest.raises(EOFError):
        client.read_body()
    assert outcomes(sidecar, app) == ["broken"]


def test_a_status_that_http_does_not_have_is_a_502(sidecar, upstream):
    upstream.answer(b"{}", 999)
    assert fetch(sidecar.url, chat_request()).status == 502


def test_an_error_event_under_status_200_is_an_error(sidecar, upstream, app):
    events = chat_event("Hel") + b'data: {"error": {"message": "overloaded"}}\n\n'
    upstream.handle = lambda peer: (peer.read_body(), peer.start(), peer.send_chunks(events, b""))
    assert fetch(sidecar.url, chat_request(stream=True), headers=[("x-llmguard-app", app)]).body == events
    assert outcomes(sidecar, app) == ["upstream_error"]
    assert sidecar.metric("llmguard_checks_total", app=app) == 0


def test_connections_are_reused_until_the_upstream_closes_them(sidecar, upstream):
    upstream.answer(b"ok")
    before = upstream.connections
    for _ in range(5):
        fetch(sidecar.url, b"", "/x")
    assert upstream.connections - before <= 1
    closed = threading.Semaphore(0)

    def answer_and_close(peer):
        peer.read_body()
        peer.respond(b"ok")
        peer.socket.shutdown(socket.SHUT_WR)
        peer.is_closed_by_peer()
        closed.release()

    upstream.handle = answer_and_close
    for _ in range(5):
        assert fetch(sidecar.url, b"", "/x").body == b"ok"
        assert closed.acquire(timeout=30)


async def test_a_thousand_streams_are_held_at_once_and_a_cancel_storm_frees_them(sidecar, upstream):
    held = set()

    def handle(peer):
        held.add(peer)
        begin(peer, "stream")
        peer.is_closed_by_peer()
        held.discard(peer)

    upstream.handle = handle
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        opening = [session.post(sidecar.url + CHAT, json=chat_request(stream=True)) for _ in range(1000)]
        responses = await asyncio.gather(*opening)
        assert {await response.content.readany() for response in responses} == {chat_event("Hello")}
        assert len(held) == 1000
        for response in responses:
            response.close()
    await asyncio.to_thread(eventually, lambda: not held)
    upstream.answer(b"ok")
    assert fetch(sidecar.url, b"", "/x").body == b"ok"


def test_silence_times_out(tmp_path, upstream):
    upstream.handle = lambda peer: (peer.read_body(), peer.is_closed_by_peer())
    with Sidecar(tmp_path, upstream.url, config={"proxy": {"idle_timeout": 0.2}}) as sidecar:
        assert fetch(sidecar.url, chat_request()).status == 504


def test_overload_is_refused(tmp_path, upstream):
    reached = threading.Event()
    upstream.handle = lambda peer: (peer.read_body(), reached.set(), peer.is_closed_by_peer())
    with Sidecar(tmp_path, upstream.url, config={"proxy": {"max_connections": 1}}) as sidecar:
        waiting = post(sidecar.url, chat_request())
        assert reached.wait(30)
        assert fetch(sidecar.url, chat_request()).status == 503
        waiting.close()


async def test_a_slow_stream_times_out_only_once_it_is_silent(upstream, monkeypatch):
    monkeypatch.setattr(relay, "SWEEP_SECONDS", 1000)  # so that only this test moves the relay's clock
    peers, requests, sent = [], asyncio.Queue(), asyncio.Queue()
    upstream.handle = lambda peer: (peer.start(), peers.append(peer), peer.is_closed_by_peer())
    requests.put_nowait({"type": "http.request"})
    scope = {"type": "http", "method": "GET", "raw_path": b"/", "query_string": b"", "headers": []}
    limits = {"connect_timeout": 30, "idle_timeout": 2000, "capacity": relay.Capacity(1)}
    async with relay.Relay({"/": upstream.url}, tls=ssl.create_default_context(), **limits) as app:
        serving = asyncio.create_task(app(scope, requests.get, sent.put))
        assert (await sent.get())["status"] == 200
        await asyncio.to_thread(eventually, lambda: peers)
        for _ in range(4):
            app.sweep()
            app.sweep()
            assert not serving.cancelling()
            peers[0].send_chunks(b".")
            assert (await sent.get())["body"] == b"."
        for _ in range(3):
            app.sweep()
        await serving
    assert sent.empty()  # the response is left unfinished, so the server drops the connection
