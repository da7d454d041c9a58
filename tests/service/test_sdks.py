"""The official SDKs behave the same through the proxy as direct."""

import openai
import pytest

from tests.support.sdks import API_ERRORS, MESSAGES, QUESTION, SDKS
from tests.support.servers import Sidecar, eventually, free_port
from tests.support.upstream import Reply, Upstream

each_sdk = pytest.mark.parametrize("wire", SDKS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
ANSWER = "Paris, « la Ville Lumière » \u2028 巴黎 🙂."


@pytest.fixture(scope="module")
def upstream():
    with Upstream(ANSWER) as server:
        yield server


@pytest.fixture(scope="module")
def sidecar(upstream, tmp_path_factory):
    config = {"upstreams": {"/down": f"http://127.0.0.1:{free_port()}"}}
    with Sidecar(tmp_path_factory.mktemp("sdks"), upstream.url, config=config) as running:
        yield running


def outcome(wire, url, stream):
    try:
        return SDKS[wire](url, stream)
    except Exception as error:
        return type(error), str(error).replace(url.removeprefix("http://"), "")


def test_answers_and_requests_are_the_same_and_are_recorded(sidecar, upstream):
    ways = [(wire, stream) for wire in SDKS for stream in (False, True)]
    for wire, stream in ways:
        assert outcome(wire, sidecar.url, stream) == outcome(wire, upstream.url, stream), wire
        proxied, direct = upstream.requests[-2:]
        assert (proxied.path, proxied.body) == (direct.path, direct.body)
        assert proxied.headers.items()[1:] == [h for h in direct.headers.items()[1:] if h[0] != "connection"]
    rows = sidecar.exported(len(ways))
    assert [(row["format"], row["stream"]) for row in rows] == ways
    for row in rows:
        assert (row["answer"], row["messages"][-1]["content"], row["model"]) == (ANSWER, QUESTION, "model-a")
        assert (row["outcome"], row["input_tokens"], row["output_tokens"]) == ("answered", 12, 7)
        assert 0 < (row["first_token"] if row["stream"] else row["latency"]) <= row["latency"]


@each_sdk
@both_ways
@pytest.mark.parametrize("status", [401, 429, 500])
def test_errors_are_the_same(sidecar, upstream, wire, stream, status):
    upstream.script(*[Reply("No.", status=status)] * 2)
    proxied = outcome(wire, sidecar.url, stream)
    assert issubclass(proxied[0], API_ERRORS)
    assert proxied == outcome(wire, upstream.url, stream)


@each_sdk
def test_an_aborted_stream_is_the_same_error(sidecar, upstream, wire):
    upstream.script(*[Reply(abort_after=2)] * 2)
    proxied = outcome(wire, sidecar.url, stream=True)
    assert isinstance(proxied, tuple)
    assert proxied == outcome(wire, upstream.url, stream=True)


@each_sdk
def test_an_unreachable_upstream_is_an_api_error(sidecar, wire):
    with pytest.raises(API_ERRORS, match="could not connect to the upstream") as raised:
        SDKS[wire](f"{sidecar.url}/down", False)
    assert (getattr(raised.value, "status_code", None) or raised.value.code) == 502


def test_the_stop_button_stops_the_upstream_and_is_no_bad_answer(sidecar, upstream):
    upstream.script(Reply(gate=lambda piece: piece < 2))
    headers = {"x-llmguard-app": "stopped"}
    with openai.OpenAI(base_url=f"{sidecar.url}/v1", api_key="k", default_headers=headers) as client:
        stream = client.chat.completions.create(model="model-a", messages=MESSAGES, stream=True)
        next(stream)
        stream.close()
    assert upstream.requests[-1].left.wait(30)
    eventually(lambda: sidecar.metric("llmguard_requests_total", app="stopped", outcome="cancelled") == 1)
    assert sidecar.metric("llmguard_checks_total", app="stopped") == 0
