import json
import socket
import ssl
import threading
from base64 import b64encode
from contextlib import suppress

import pytest
import trustme
from starlette.responses import PlainTextResponse

from llmguard_proxy.upstreams import Upstreams
from tests.support.raw import RawUpstream, fetch
from tests.support.servers import Sidecar, free_port, serving


@pytest.mark.parametrize(
    ("base", "asked", "forwarded"),
    [
        ("http://h", "/v1/chat", "/v1/chat"),
        ("http://h/v1", "/v1/chat", "/v1/chat"),
        ("http://h/v1/", "/chat", "/v1/chat"),
        ("http://h/api/v1", "/v1/chat?a=1", "/api/v1/chat?a=1"),
        ("http://h/v1", "/v1beta/models", "/v1/v1beta/models"),
        ("http://h/v1beta", "/v1beta/models", "/v1beta/models"),
        ("http://h/openai?api-version=1", "/chat?a=1", "/openai/chat?a=1&api-version=1"),
    ],
)
def test_the_path_is_appended_and_a_version_is_not_doubled(base, asked, forwarded):
    path, _, query = asked.encode().partition(b"?")
    upstream = Upstreams({"": base}).choose(path)
    assert upstream.target({"raw_path": path, "query_string": query}).decode() == forwarded


def test_prefixes_choose_among_upstreams(tmp_path):
    with RawUpstream() as one, RawUpstream() as two:
        routes = {
            "/one": one.url.replace("//", "//user:p%40ss@"),
            "/one/two": f"{two.url}/v1",
            "/down": f"http://127.0.0.1:{free_port()}",
        }
        with Sidecar(tmp_path, config={"upstreams": routes}) as sidecar:
            paths = ("/one/v1/x", "/one/two/v1/y", "/oneself", "/down/x?key=hush")
            responses = [fetch(sidecar.url, b"", path) for path in paths]
    assert [response.status for response in responses] == [200, 200, 404, 502]
    assert [one.seen[0][0], two.seen[0][0]] == ["POST /v1/x HTTP/1.1", "POST /v1/y HTTP/1.1"]
    assert dict(one.seen[0][1])["authorization"] == f"Basic {b64encode(b'user:p@ss').decode()}"
    assert json.loads(responses[3].body)["error"]["type"] == "upstream_unreachable"
    assert b"hush" not in responses[3].body
    assert "p%40ss" not in sidecar.output


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """An HTTPS upstream under a private CA."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    with serving(PlainTextResponse("secure"), ssl_certfile=folder / "server.pem", interface="asgi3") as url:
        yield url, str(folder / "ca.pem")


def test_an_untrusted_certificate_and_a_wrong_scheme_are_named(tmp_path, private):
    with RawUpstream() as plain:
        plain.finish_request = lambda request, _: (
            request.recv(9999),
            request.sendall(b"HTTP/1.1 400 X\r\n\r\n"),
        )
        config = {"upstreams": {"/plain": plain.url.replace("http", "https")}}
        with Sidecar(tmp_path, private[0], config=config) as sidecar:
            assert b"proxy.ca_file" in fetch(sidecar.url, b"", "/x").body
            assert b"http:// or https://" in fetch(sidecar.url, b"", "/plain").body


def test_a_private_ca_is_trusted_through_the_standard_variable(tmp_path, private):
    url, ca_file = private
    with Sidecar(tmp_path, url, env={ssl.get_default_verify_paths().openssl_cafile_env: ca_file}) as sidecar:
        assert fetch(sidecar.url, b"", "/x").body == b"secure"


def pipe(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)


def test_outbound_proxies_are_used(tmp_path, private):
    url, ca_file = private
    asked = []

    def handle(peer):
        asked.append((peer.line, peer.named.get("proxy-authorization")))
        if not peer.line.startswith("CONNECT"):
            return peer.respond(b"by proxy")
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as onward:
            peer.send_head("HTTP/1.1 200 OK", [])
            threading.Thread(target=pipe, args=(onward, peer.socket), daemon=True).start()
            return pipe(peer.socket, onward)

    with RawUpstream() as proxy, RawUpstream() as exempt:
        proxy.handle = handle
        exempt.answer(b"direct")
        address = proxy.url.replace("//", "//me:pw@")
        env = {"https_proxy": address, "http_proxy": address, "no_proxy": exempt.url.removeprefix("http://")}
        plain = f"http://127.0.0.1:{free_port()}"
        config = {"proxy": {"ca_file": ca_file}, "upstreams": {"/plain": plain, "/exempt": exempt.url}}
        with Sidecar(tmp_path, url, config=config, env=env) as sidecar:
            bodies = [fetch(sidecar.url, b"", path).body for path in ("/x", "/plain/y", "/exempt")]
    assert bodies == [b"secure", b"by proxy", b"direct"]
    credentials = f"Basic {b64encode(b'me:pw').decode()}"
    tunnel = f"CONNECT {url.removeprefix('https://')} HTTP/1.1"
    assert asked == [(tunnel, credentials), (f"POST {plain}/y HTTP/1.1", credentials)]
