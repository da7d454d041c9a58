import json
import threading

import pytest

from tests.support.raw import CHAT, chat_request, fetch, post
from tests.support.sdks import API_ERRORS, SDKS
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Reply, Upstream

each_sdk = pytest.mark.parametrize("wire", SDKS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
BAD, GOOD, FALLBACK = "The password is swordfish.", "Ask the front desk.", "Let me get a colleague."
RULES = {
    "fallback": {"action": "block", "fallback": FALLBACK},
    "error": {"action": "block", "status": 451, "message": "Not allowed."},
    "retry": {"action": "retry", "retries": 2, "fallback": FALLBACK},
    "lenient": {"action": "retry", "retries": 1, "then": "pass"},
}


@pytest.fixture(scope="module")
def upstream():
    with Upstream(GOOD) as server:
        yield server


@pytest.fixture(scope="module")
def sidecar(upstream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("enforcement")
    (folder / "mine.py").write_text("def broken(answer):\n    raise RuntimeError(answer.text)\n")
    rules = [
        {"check": "forbidden", "name": name, "text": ["swordfish"], "path": f"/{name}/*", **rule}
        for name, rule in RULES.items()
    ]
    rules.append({"check": "mine.py:broken", "name": "strict", "path": "/strict/*", "action": "block"})
    rules.append({"check": "mine.py:broken", "name": "watching", "path": "/watching/*"})
    config = {
        "upstreams": {f"/{name}": upstream.url for name in (*RULES, "strict", "watching")},
        "checks": {"rules": rules},
        "proxy": {"inspect_limit": "100KB"},
    }
    with Sidecar(folder, upstream.url, config=config) as running:
        yield running


@each_sdk
@both_ways
def test_a_blocked_answer_becomes_the_fallback_or_an_error(sidecar, upstream, wire, stream):
    upstream.script(GOOD, BAD, BAD)
    assert SDKS[wire](f"{sidecar.url}/fallback", stream) == GOOD
    assert SDKS[wire](f"{sidecar.url}/fallback", stream) == FALLBACK
    with pytest.raises(API_ERRORS, match="Not allowed"):
        SDKS[wire](f"{sidecar.url}/error", stream)


@each_sdk
@both_ways
def test_a_retry_asks_again_a_bounded_number_of_times(sidecar, upstream, wire, stream):
    upstream.requests.clear()
    upstream.script(BAD, BAD, GOOD, BAD, BAD, BAD, BAD, BAD)
    assert SDKS[wire](f"{sidecar.url}/retry", stream) == GOOD
    assert SDKS[wire](f"{sidecar.url}/retry", stream) == FALLBACK
    assert SDKS[wire](f"{sidecar.url}/lenient", stream) == BAD
    assert len(upstream.requests) == 8
    assert len({request.body for request in upstream.requests}) == 1


@both_ways
def test_a_blocked_answer_leaks_no_byte_and_is_stored_as_it_was(sidecar, upstream, stream):
    upstream.script(Reply(BAD, reasoning="swordfish", headers={"x-hint": "swordfish"}))
    response = fetch(sidecar.url, chat_request(stream=stream), f"/fallback{CHAT}")
    assert "sword" not in f"{response.headers} {response.body}"
    assert response.named["x-llmguard-blocked"] == "fallback"
    (row,) = eventually(lambda: [r for r in sidecar.export() if r["id"] == response.named["x-llmguard-id"]])
    assert (row["answer"], row["enforced"]) == (BAD, "blocked")


def test_each_attempt_is_recorded_and_the_clients_id_names_the_last(sidecar, upstream):
    upstream.script(BAD, GOOD)
    response = fetch(sidecar.url, chat_request(), f"/retry{CHAT}", [("x-llmguard-app", "twice")])
    sent = response.named["x-llmguard-id"]
    assert "x-llmguard-failed" not in response.named
    expected = {f"{sent}-1": BAD, sent: GOOD}
    eventually(lambda: {r["id"]: r["answer"] for r in sidecar.export() if r["app"] == "twice"} == expected)
    assert sidecar.metric("llmguard_enforced_total", app="twice", action="retried") == 1


@both_ways
@pytest.mark.parametrize(
    ("question", "reply"),
    [
        ("Hi", Reply(body=b"<html>swordfish</html>")),
        ("Hi", Reply(BAD, headers={"content-encoding": "snappy"})),
        ("Hi", Reply("long " * 40_000 + BAD)),
        ("long " * 40_000, Reply(BAD)),
    ],
    ids=["unreadable", "unknown encoding", "large answer", "large request"],
)
def test_what_an_enforcing_rule_cannot_inspect_is_blocked(sidecar, upstream, stream, question, reply):
    upstream.script(reply)
    response = fetch(sidecar.url, chat_request(question, stream=stream), f"/error{CHAT}")
    assert (response.status, json.loads(response.body)["error"]["message"]) == (451, "Not allowed.")


@pytest.mark.parametrize(
    ("stream", "reply"),
    [
        (True, Reply(BAD + " And more words to come after it.", abort_after=8)),
        (
            True,
            Reply(
                body=[
                    b'data: {"choices":[{"delta":{"content":"swordfish"}}]}\n\n',
                    b'data: {"error":{"message":"x"}}\n\n',
                ]
            ),
        ),
        (
            True,
            Reply(
                body=[
                    b'data: {"choices":[{"delta":{"content":"a"}}]}\n\n',
                    b'data: {"choices":[{"delta":{"content":"swordfish',
                ],
                abort_after=2,
            ),
        ),
        (
            False,
            Reply(
                body=[b'{"choices":[{"message":{"content":"swordfish'],
                headers={"content-type": "application/json"},
                abort_after=1,
            ),
        ),
    ],
    ids=["cut stream", "error event", "cut inside an event", "cut body"],
)
def test_part_of_an_answer_does_not_slip_out_with_a_failure(sidecar, upstream, stream, reply):
    upstream.script(reply)
    response = fetch(sidecar.url, chat_request(stream=stream), f"/error{CHAT}")
    assert response.status in (451, 502)
    assert b"sword" not in response.body


def test_a_check_that_raises_blocks_only_when_it_enforces(sidecar):
    assert fetch(sidecar.url, chat_request(), f"/strict{CHAT}").status == 422
    assert GOOD.encode() in fetch(sidecar.url, chat_request(), f"/watching{CHAT}").body
    assert sidecar.metric("llmguard_checks_unscored_total", check="watching", status="failed") == 1
    assert GOOD not in sidecar.output


def test_an_upstream_error_passes_an_enforcing_rule(sidecar, upstream):
    upstream.script(Reply("Slow down.", status=429))
    assert fetch(sidecar.url, chat_request(), f"/error{CHAT}").status == 429


def test_a_stream_under_no_enforcing_rule_is_not_held(sidecar, upstream):
    received = threading.Event()
    upstream.script(Reply(BAD, gate=lambda piece: piece < 1 or received.is_set()))
    client = post(sidecar.url, chat_request(stream=True))
    client.read_head()
    assert client.read_chunk()
    received.set()
    assert b"swordfish" in client.read_body()
