import hashlib
import json
import queue
import threading

import httpx2
import psutil
import pytest

from tests.support.raw import CHAT, DONE, JSON, chat_body, chat_event, chat_request, connect, fetch, post
from tests.support.servers import eventually


def test_request_headers_arrive_as_sent(sidecar, upstream):
    upstream.answer(b"{}")
    kept = [("x-twice", "1"), ("authorization", "Bearer k"), ("x-twice", "2"), ("x-latin", "caf\xe9")]
    hop = [("connection", "keep-alive, x-hop"), ("x-hop", "1"), ("te", "trailers"), ("x-llmguard-app", "a")]
    fetch(sidecar.url, b"abc", "/any", kept + hop)
    host = ("host", upstream.url.removeprefix("http://"))
    assert upstream.seen == [("POST /any HTTP/1.1", [host, *kept, ("content-length", "3")], b"abc")]


def test_response_headers_arrive_as_sent(sidecar, upstream):
    kept = [("set-cookie", "a=1"), ("set-cookie", "b=2"), ("retry-after-ms", "5"), ("x-latin", "caf\xe9")]
    upstream.answer(b"slow down", 429, [*kept, ("Keep-Alive", "timeout=5")])
    response = fetch(sidecar.url, chat_request())
    assert (response.status, response.body) == (429, b"slow down")
    assert response.headers[:-1] == [*kept, ("content-length", "9")]
    assert response.headers[-1][0] == "x-llmguard-id"


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "PATCH", "OPTIONS"])
@pytest.mark.parametrize("target", ["/", "//a/../b%2Fc/%7e?q=a+b%20&q=%ff&&x", "/metrics", "/v1/x;y=1"])
def test_any_method_and_raw_path_pass(sidecar, upstream, method, target):
    upstream.answer(b"ok")
    assert fetch(sidecar.url, b"", target, method=method).body == b"ok"
    assert upstream.seen[0][0] == f"{method} {target} HTTP/1.1"


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_responses_without_a_body_leave_the_connection_usable(sidecar, upstream, method, status):
    length = [] if status == 204 else [("content-length", 12)]
    upstream.handle = lambda peer: peer.send_head(f"HTTP/1.1 {status} X", length)
    client = connect(sidecar.url)
    for _ in range(2):
        client.send_head(f"{method} /file HTTP/1.1", [("host", "app")])
        client.read_head()
        assert client.status == status


def test_redirects_are_not_followed_and_cookies_not_kept(sidecar, upstream):
    upstream.answer(b"", 307, [("location", f"{upstream.url}/elsewhere"), ("set-cookie", "a=1")])
    assert [fetch(sidecar.url, b"", "/here").status for _ in range(2)] == [307, 307]
    assert [line for line, _, _ in upstream.seen] == ["POST /here HTTP/1.1"] * 2
    assert "cookie" not in dict(upstream.seen[1][1])


def test_a_client_cannot_choose_the_host(sidecar, upstream):
    other = "127.0.0.1:1"
    for target in (f"http://{other}/x", f"//{other}/x", f"/@{other}/x"):
        upstream.answer(b"ours")
        assert fetch(sidecar.url, b"", target, [("x-forwarded-host", other)]).body == b"ours"
    for method, target in (("CONNECT", other), ("GET", f"@{other}/"), ("OPTIONS", "*")):
        assert fetch(sidecar.url, b"", target, method=method).status in (400, 404)


def test_each_chunk_arrives_before_the_next_is_sent(sidecar, upstream):
    chunks = [
        chat_event("a"),
        b": ping\r\n\r\n",
        chat_event("\u2028")[:9],
        chat_event("\u2028")[9:],
        DONE,
        b"",
    ]
    turns = threading.Semaphore(0)

    def handle(peer):
        peer.read_body()
        peer.start()
        for chunk in chunks:
            turns.acquire()
            peer.send_chunks(chunk)

    upstream.handle = handle
    client = post(sidecar.url, chat_request(stream=True))
    client.read_head()
    for chunk in chunks:
        turns.release()
        assert client.read_chunk() == chunk


def test_an_upload_flows_before_it_has_ended(sidecar, upstream):
    arrived = queue.Queue()

    def handle(peer):
        for chunk in iter(peer.read_chunk, b""):
            arrived.put(chunk)
        peer.respond(b"done")

    upstream.handle = handle
    client = connect(sidecar.url)
    client.send_head("POST /v1/files HTTP/1.1", [("host", "app"), ("transfer-encoding", "chunked")])
    for chunk in (b"one", b"\x00\xff\r\n", b"three"):
        client.send_chunks(chunk)
        assert arrived.get(timeout=30) == chunk
    client.send_chunks(b"")
    client.read_head()
    assert client.read_body() == b"done"


def test_a_chunked_request_that_arrives_whole_passes(sidecar, upstream):
    upstream.answer(b"ok")
    client = connect(sidecar.url)
    client.socket.sendall(
        b"POST /x HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
    )
    client.read_head()
    assert upstream.seen[0][2] == b"hi"


def test_an_answer_given_before_the_upload_ends_reaches_the_client(sidecar, upstream):
    upstream.handle = lambda peer: (peer.respond(b"too big", 413), peer.is_closed_by_peer())
    client = connect(sidecar.url)
    client.send_head(f"POST {CHAT} HTTP/1.1", [("host", "app"), ("content-length", 10_000)])
    client.socket.sendall(b"x" * 100)
    client.read_head()
    assert (client.status, client.read_body()) == (413, b"too big")


def test_expect_continue_and_early_hints_are_absorbed(sidecar, upstream):
    def handle(peer):
        peer.send_head("HTTP/1.1 103 Early Hints", [])
        peer.respond(peer.read_body())

    upstream.handle = handle
    client = connect(sidecar.url)
    client.send_head("POST /x HTTP/1.1", [("host", "app"), ("expect", "100-continue"), ("content-length", 2)])
    assert client.read_head() == "HTTP/1.1 100 Continue"
    client.socket.sendall(b"hi")
    client.read_head()
    assert (client.status, client.read_body()) == (200, b"hi")


def test_a_body_that_ends_with_the_connection_passes(sidecar, upstream):
    def handle(peer):
        peer.read_body()
        peer.send_head("HTTP/1.0 200 OK", JSON)
        peer.socket.sendall(chat_body("Hi."))
        peer.close()

    upstream.handle = handle
    assert fetch(sidecar.url, chat_request()).body == chat_body("Hi.")


def test_an_offer_of_http2_does_not_lose_the_body(sidecar, upstream):
    upstream.answer(chat_body("Hi."))
    offer = [("connection", "Upgrade, HTTP2-Settings"), ("upgrade", "h2c"), ("http2-settings", "AAE")]
    assert fetch(sidecar.url, chat_request(), headers=JSON + offer).body == chat_body("Hi.")
    assert json.loads(upstream.seen[0][2]) == chat_request()
    assert "http2-settings" not in dict(upstream.seen[0][1])


def test_large_headers_pass_up_to_the_limit(sidecar, upstream):
    upstream.answer(b"ok", headers=[("x-big", "y" * 30_000)])
    assert fetch(sidecar.url, b"z" * 200_000, "/x", [("x-big", "x" * 60_000)]).body == b"ok"
    client = connect(sidecar.url)
    client.send_head("GET /x HTTP/1.1", [("x-big", "x" * 66_000)])
    client.read_head()
    assert client.status == 431


def test_bodies_over_the_limit_pass_in_bounded_memory(sidecar, upstream):
    block, blocks = b"x" * 2**20, 200
    process = psutil.Process(sidecar.process.pid)
    before, peak = process.memory_info().rss, []

    def handle(peer):
        digest = hashlib.md5()
        for chunk in iter(peer.read_chunk, b""):
            digest.update(chunk)
        peer.start([*JSON, ("x-digest", digest.hexdigest())])
        peer.send_chunks(*[block] * blocks, b"")

    def upload():
        for _ in range(blocks):
            peak.append(process.memory_info().rss)
            yield block

    upstream.handle = handle
    with httpx2.stream("POST", sidecar.url + CHAT, content=upload(), timeout=60) as response:
        assert response.headers["x-digest"] == hashlib.md5(block * blocks).hexdigest()
        assert sum(len(chunk) for chunk in response.iter_raw()) == len(block) * blocks
    assert max(*peak, process.memory_info().rss) - before < 100 * 2**20
    eventually(lambda: sidecar.metric("llmguard_uninspected_total", reason="too_large") == 1)


def test_a_slow_reader_holds_the_upstream_back(sidecar, upstream):
    sent = []

    def handle(peer):
        peer.start()
        peer.socket.settimeout(1)
        try:
            for _ in range(500):
                peer.send_chunks(b"x" * 2**20)
                sent.append(1)
        finally:
            stalled.set()

    stalled = threading.Event()
    upstream.handle = handle
    client = post(sidecar.url, b"", "/download")
    assert stalled.wait(60)
    assert len(sent) < 50
    client.close()


def test_a_client_that_is_still_sending_its_headers_learns_why_they_are_refused(sidecar):
    assert fetch(sidecar.url, b"", "/x", [("x-large", "a" * 2**23)]).status == 431
