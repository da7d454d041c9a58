"""boto3 through a real proxy, against a mock that verifies each signature. Nothing here can reach AWS."""

import hashlib
import hmac
import json
import re
import time
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import boto3
import httpx2
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from llmguard import formats
from llmguard.capture import signatures
from llmguard.config import Settings
from llmguard.exchange import ToolCall
from llmguard.formats import event_stream
from tests.support.needs import ROOT
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Reply, Upstream
from tests.support.wire import read

SECRET = "dummy-secret"
MODEL = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
ARN = f"arn:aws:bedrock:us-east-1:000000000000:inference-profile/{MODEL}"
REJECTION = b'{"message":"The request signature we calculated does not match."}'
LEAK = "Your key is AKIA" + "J5Q7R2T4V6W3X2YZ."
RULES = [
    {"check": "secrets", "action": "block", "app": "blocking"},
    {"check": "secrets", "name": "replaced", "action": "block", "fallback": "No answer.", "app": "replacing"},
    {"check": "empty", "action": "retry", "app": "retrying"},
]


def signature_holds(received):
    """SigV4 as AWS documents it, computed from what arrived."""
    given = re.search(
        r"Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)", received.headers["authorization"]
    )
    scope, names, signature = given.groups()
    headers = "".join(f"{name}:{received.headers.get(name)}\n" for name in names.split(";"))
    request = ["POST", quote(received.path), "", headers, names, hashlib.sha256(received.body).hexdigest()]
    signed = [
        "AWS4-HMAC-SHA256",
        received.headers["x-amz-date"],
        scope,
        hashlib.sha256("\n".join(request).encode()).hexdigest(),
    ]
    key = f"AWS4{SECRET}".encode()
    for part in (*scope.split("/"), "\n".join(signed)):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature


class Bedrock(Upstream):
    def __init__(self):
        super().__init__(self._verified)
        self.replies = []

    def _verified(self, received):
        if received.headers["authorization"] == "Bearer api-key" or signature_holds(received):
            return self.replies.pop(0) if self.replies else Reply()
        return Reply(status=403, body=REJECTION, headers={"x-amzn-ErrorType": "InvalidSignatureException:x"})


@pytest.fixture(scope="module")
def bedrock():
    with Bedrock() as upstream:
        yield upstream


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory, bedrock):
    config = {"sample_rate": 1, "checks": {"rules": RULES}}
    with Sidecar(tmp_path_factory.mktemp("bedrock"), bedrock.url, config=config) as running:
        yield running


@pytest.fixture(autouse=True)
def away_from_aws(monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    for name in ("AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)


def plain_client(url, secret=SECRET):
    config = Config(retries={"total_max_attempts": 1}, proxies={})
    session = boto3.Session("AKIDDUMMY", secret, "dummy-token", "us-east-1")
    return session.client("bedrock-runtime", endpoint_url=url, config=config)


@pytest.fixture
def connect(bedrock, sidecar):
    """A client that signs for the mock and sends to the proxy, by the docs' own snippet."""

    def client(app, secret=SECRET):
        made = plain_client(bedrock.url, secret)
        snippet = re.search(r"(?s)def via_llmguard.*?register[^\n]*", (ROOT / "docs/bedrock.md").read_text())[
            0
        ]
        exec(snippet.replace("http://127.0.0.1:8080", sidecar.url), {"client": made, "urlsplit": urlsplit})

        def add_signed_headers(request, **_):
            request.headers["x-llmguard-app"] = app
            request.headers["accept-encoding"] = "identity, compress"

        made.meta.events.register("before-sign", add_signed_headers)
        return made

    return client


def ask(client, way):
    """The answer's text, through one of Bedrock's operations and with one of the bodies that it takes."""
    turns = [{"role": "user", "content": [{"text": "Capital?"}]}]
    operation, _, body_kind = way.partition(" ")
    if operation == "converse":
        return client.converse(modelId=ARN, messages=turns)["output"]["message"]["content"][0]["text"]
    if operation == "converse_stream":
        events = client.converse_stream(modelId=MODEL, messages=turns)["stream"]
        return "".join(e["contentBlockDelta"]["delta"]["text"] for e in events if "contentBlockDelta" in e)
    chat = {"messages": [{"role": "user", "content": "Capital?"}]}
    bodies = {
        "claude": chat | {"anthropic_version": "bedrock-2023-05-31"},
        "chat": chat,
        "nova": {"messages": turns},
    }
    body = getattr(client, operation)(modelId=MODEL, body=json.dumps(bodies[body_kind]))["body"]
    sent = body.read() if operation == "invoke_model" else b"".join(event["chunk"]["bytes"] for event in body)
    return "".join(re.findall(r'"(?:text|content)":"([^"]*)"', sent.decode()))


INVOKED = [
    f"invoke_model{how} {body}"
    for how in ("", "_with_response_stream")
    for body in ("claude", "chat", "nova")
]
WAYS = ["converse", "converse_stream", *INVOKED]


def test_signed_calls_pass_and_are_read(connect, sidecar):
    client = connect("plain")
    assert {ask(client, way) for way in WAYS} == {"Paris is the capital of France."}
    rows = eventually(
        lambda: len(rows := [r for r in sidecar.export() if r["app"] == "plain"]) == len(WAYS) and rows
    )
    seen = {(r["provider"], r["model"], r["messages"][0]["content"], r["answer"], r["outcome"]) for r in rows}
    assert seen == {("aws.bedrock", MODEL, "Capital?", "Paris is the capital of France.", "answered")}
    assert [row["stream"] for row in rows] == ["stream" in way for way in WAYS]
    assert rows[1]["output_tokens"] == 7


@pytest.mark.parametrize("way", WAYS)
def test_block_and_retry(connect, bedrock, way):
    bedrock.replies = [Reply(LEAK), Reply(LEAK), Reply(""), Reply("Second try.")]
    with pytest.raises(ClientError, match="llmguard blocked this answer"):
        ask(connect("blocking"), way)
    assert ask(connect("replacing"), way) == "No answer."
    assert ask(connect("retrying"), way) == "Second try."
    assert ask(connect("blocking"), way) == "Paris is the capital of France."


def test_a_secret_in_any_part_of_a_binary_stream_is_blocked(connect, bedrock):
    def stream(trace):
        events = [
            ("contentBlockDelta", {"delta": {"text": "Fine."}}),
            ("messageStop", {"stopReason": "end_turn"}),
        ]
        padding = {"p": "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ012345"}
        events.append(("metadata", {"trace": {"guardrail": {"modelOutput": [trace]}}}))
        return Reply(body=[event_stream.frame(name, event | padding) for name, event in events])

    bedrock.replies = [stream("Nothing."), stream(LEAK)]
    assert ask(connect("blocking"), "converse_stream") == "Fine."
    with pytest.raises(ClientError, match="llmguard blocked this answer"):
        ask(connect("blocking"), "converse_stream")


def test_an_api_key_passes_as_it_is(sidecar):
    url, key = f"{sidecar.url}/model/{MODEL}/converse", {"authorization": "Bearer api-key"}
    answer = httpx2.post(url, json={"messages": []}, headers=key).json()
    assert answer["output"]["message"]["content"] == [{"text": "Paris is the capital of France."}]


def test_a_rejected_signature_is_forwarded_and_its_cause_named(connect, sidecar):
    for client in (plain_client(sidecar.url), connect("plain", "wrong-secret")):
        with pytest.raises(ClientError, match=r"InvalidSignatureException.*does not match"):
            ask(client, "converse")
    causes = ("the app signed for llmguard's address", "the app's secret key is wrong")
    eventually(lambda: (status := sidecar.cli("status").stdout) and all(f"1  {c}" in status for c in causes))
    assert all(cause in sidecar.output for cause in causes)


def test_tools_documents_and_cached_tokens():
    result = {"toolUseId": "t1", "content": [{"json": {"sky": "clear"}}], "status": "error"}
    documents = [{"document": {"format": kind, "source": {"bytes": "SGk="}}} for kind in ("txt", "pdf")]
    turns = [
        {"role": "user", "content": [{"toolResult": result}, {"text": "So?"}, {"cachePoint": {}}, *documents]}
    ]
    start = {"start": {"toolUse": {"toolUseId": "t2", "name": "weather"}}}
    events = [
        ("contentBlockStart", start),
        *(
            ("contentBlockDelta", {"delta": {"toolUse": {"input": piece}}})
            for piece in ('{"city"', ':"Oslo"}')
        ),
        ("messageStop", {"stopReason": "tool_use"}),
        ("metadata", {"usage": {"inputTokens": 5, "outputTokens": 2, "cacheReadInputTokens": 100}}),
    ]
    body = json.dumps({"messages": turns}).encode()
    exchange = read("/model/m/converse-stream", body, [event_stream.frame(*event) for event in events])
    tool, user = exchange.messages
    assert (tool.content, tool.is_error, user.documents, exchange.unseen) == (
        '{"sky":"clear"}',
        True,
        ("Hi",),
        ("file",),
    )
    assert exchange.tool_calls == (ToolCall("weather", {"city": "Oslo"}, "t2"),)
    assert exchange.billed[0].units == {"input": 5, "cache_read": 100, "output": 2}


def test_an_exception_in_a_stream_is_an_error():
    headers = {":exception-type": "throttlingException", ":message-type": "exception"}
    frames = [
        event_stream.frame("messageStart", {}),
        event_stream.frame_with(headers, b'{"message":"Slow."}'),
    ]
    assert read("/model/m/converse-stream", b'{"messages":[]}', frames).outcome == "upstream_error"


def test_models_that_write_no_text_pass_unread():
    assert formats.detect("/model/amazon.titan-embed-text-v2:0/invoke") is None


@pytest.mark.parametrize(
    ("age", "region", "cause"),
    [(3600, "us-east-1", signatures.CLOCK), (0, "eu-west-1", signatures.OTHER_REGION)],
)
def test_a_late_clock_and_another_region_are_told_apart(age, region, cause):
    noted = []
    settings = Settings(
        upstream="https://bedrock-runtime.us-east-1.amazonaws.com"
    )  # only compared, never called
    rejections = signatures.Rejections(settings, SimpleNamespace(note=lambda _name, case: noted.append(case)))
    signed_at = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() - age))
    credential = f"AWS4-HMAC-SHA256 Credential=AKIDDUMMY/20270101/{region}/bedrock/aws4_request"
    rejections.note([(b"x-amz-date", signed_at.encode()), (b"authorization", credential.encode())])
    assert noted == [cause]
