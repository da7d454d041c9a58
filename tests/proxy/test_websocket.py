import threading

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.support import raw
from tests.support.servers import Sidecar, eventually

closes = []


def echo(connection):
    connection.send(f"{connection.request.path} {connection.request.headers['authorization']}")
    connection.send(str("x-llmguard-user" in connection.request.headers))
    try:
        for message in connection:
            connection.close(4001, "as asked") if message == "close" else connection.send(message)
    finally:
        closes.append(connection.close_code)


def admit(connection, request):
    if request.path == "/moved":
        response = connection.respond(302, "")
        response.headers["location"] = "/v1/realtime"
        return response
    return None if "authorization" in request.headers else connection.respond(401, "no key")


@pytest.fixture(scope="module")
def upstream():
    options = {"process_request": admit, "subprotocols": ["realtime"], "max_size": None}
    with serve(echo, "127.0.0.1", 0, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}"


@pytest.fixture(scope="module")
def sidecar(upstream, tmp_path_factory):
    with Sidecar(tmp_path_factory.mktemp("ws"), upstream) as running:
        yield running


def opened(sidecar):
    url = sidecar.url.replace("http", "ws") + "/v1/realtime?model=m%20x"
    headers = {"authorization": "Bearer k", "x-llmguard-user": "u"}
    return connect(url, additional_headers=headers, subprotocols=["other", "realtime"], max_size=None)


def test_messages_and_the_upstreams_close_pass(sidecar):
    with opened(sidecar) as client:
        assert client.subprotocol == "realtime"
        assert [client.recv(), client.recv()] == ["/v1/realtime?model=m%20x Bearer k", "False"]
        for message in ("héllo", "", b"\x00\xff", b"x" * 3_000_000):
            client.send(message)
            assert client.recv() == message
        client.send("close")
        with pytest.raises(ConnectionClosed):
            client.recv()
        assert (client.close_code, client.close_reason) == (4001, "as asked")
    assert eventually(lambda: sidecar.metric("llmguard_uninspected_total", reason="websocket")) == 1


def test_the_clients_close_passes(sidecar):
    with opened(sidecar) as client:
        client.recv(), client.recv()  # else the close may overtake the greeting
        client.close(4002)
    eventually(lambda: 4002 in closes)


@pytest.mark.parametrize(("path", "status", "body"), [("/v1/realtime", 401, b"no key"), ("/moved", 302, b"")])
def test_a_refused_handshake_passes(sidecar, path, status, body):
    handshake = [("connection", "upgrade"), ("upgrade", "websocket"), ("sec-websocket-version", 13)]
    client = raw.connect(sidecar.url)
    client.send_head(
        f"GET {path} HTTP/1.1", [("host", "a"), *handshake, ("sec-websocket-key", "A" * 22 + "==")]
    )
    client.read_head()
    assert (client.status, client.read_body()) == (status, body)


def test_an_open_websocket_counts_toward_the_limit(tmp_path, upstream):
    with Sidecar(tmp_path, upstream, config={"proxy": {"max_connections": 1}}) as sidecar:
        with opened(sidecar):
            assert raw.fetch(sidecar.url, b"", "/x", method="GET").status == 503
        eventually(lambda: raw.fetch(sidecar.url, b"", "/x", method="GET").status == 401)
