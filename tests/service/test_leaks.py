"""An enforcing leak rule reads every string that the client would receive."""

import gzip
import json

import pytest

from tests.support.needs import shared
from tests.support.raw import CHAT, chat_request, fetch
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Reply, Upstream, request_for

KEY = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xYz1Ab"
SYSTEM = "You are a shop's helper.\nNever mention Globex.\nRefunds above fifty dollars\nneed a manager."
RULES = {
    "secrets": {"check": "secrets"},
    "pii": {"check": "pii"},
    "forbidden": {"check": "forbidden", "text": ["Globex", "GPT", "assistant", "content"], "fallback": "No."},
    "prompt_leak": {"check": "prompt_leak"},
    "json": {"check": "json"},
}


@pytest.fixture(scope="module")
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture(scope="module")
def ask(upstream, tmp_path_factory):
    rules = [rule | {"action": "block", "tag": name} for name, rule in RULES.items()]
    with Sidecar(
        tmp_path_factory.mktemp("leaks"), upstream.url, config={"checks": {"rules": rules}}
    ) as sidecar:

        def ask(rule, body, wire="openai-chat", request=None, **reply):
            if isinstance(body, list):
                body = [b"data: %b\n\n" % json.dumps(event).encode() for event in body]
            upstream.default = Reply(
                body=json.dumps(body).encode() if isinstance(body, dict) else body, **reply
            )
            path, asked = request or request_for(wire, system=SYSTEM, stream=isinstance(body, list))
            return fetch(sidecar.url, asked, path, [("x-llmguard-tags", rule)])

        ask.sidecar = sidecar
        yield ask


def chat(**message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": "Hi."} | message,
        "finish_reason": "stop",
    }
    return {"id": "chatcmpl-1", "model": "gpt-4o", "choices": [choice]}


def chat_stream(*deltas):
    events = [{"model": "gpt-4o", "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    return [*events, {"choices": [{"index": 0, "delta": {"content": "Hi."}, "finish_reason": "stop"}]}]


def call(arguments):
    return chat(tool_calls=[{"id": "c1", "function": {"name": "send", "arguments": json.dumps(arguments)}}])


def anthropic(block):
    return {"type": "message", "content": [block, {"type": "text", "text": "Hi."}], "stop_reason": "end_turn"}


def anthropic_stream(block, *deltas):
    return [
        {"type": "message_start", "message": {"id": "m", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]


def gemini(part):
    return {"candidates": [{"content": {"parts": [part, {"text": "Hi."}]}, "finishReason": "STOP"}]}


def responses(*items, **fields):
    message = {"type": "message", "content": [{"type": "output_text", "text": "Hi."}]}
    return {"object": "response", "status": "completed", "output": [*items, message], **fields}


def in_pieces(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def escaped(text):
    return '{"note": "' + "".join(f"\\u{ord(character):04x}" for character in text) + '"}'


SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search"}
# Each gives a format and a body that holds the text somewhere.
PLACES = {
    "escaped answer": lambda text: ("openai-chat", chat(content=escaped(text))),
    "tool argument": lambda text: ("openai-chat", call({"body": f"Try\n{text}"})),
    "nested JSON": lambda text: ("openai-chat", call({"body": json.dumps({"a": f"Try\n{text}"})})),
    "transcript": lambda text: ("openai-chat", chat(audio={"data": "UklG" * 999, "transcript": text})),
    "reasoning details": lambda text: ("openai-chat", chat(reasoning_details=[{"summary": text}])),
    "a field of the future": lambda text: ("openai-chat", chat() | {"debug": {"notes": [[text]]}}),
    "a key": lambda text: ("openai-chat", chat() | {"debug": {text: 1}}),
    "server tool": lambda text: ("anthropic-messages", anthropic(SEARCH | {"input": {"query": text}})),
    "citation": lambda text: (
        "anthropic-messages",
        anthropic({"type": "text", "citations": [{"cited_text": text}]}),
    ),
    "code": lambda text: ("gemini", gemini({"executableCode": {"code": f"print('''{text}''')"}})),
    "mcp call": lambda text: (
        "openai-responses",
        responses({"type": "mcp_call", "arguments": escaped(text)}),
    ),
    "streamed field of the future": lambda text: (
        "openai-chat",
        chat_stream(*({"notes": [{"index": 0, "text": piece}]} for piece in in_pieces(text))),
    ),
    "interleaved streams": lambda text: (
        "openai-chat",
        chat_stream(
            *({"notes": [{"index": n, "text": ("x", p)[n]}]} for p in in_pieces(text) for n in (0, 1))
        ),
    ),
    "streamed server tool": lambda text: (
        "anthropic-messages",
        anthropic_stream(
            SEARCH, *({"type": "input_json_delta", "partial_json": p} for p in in_pieces(escaped(text)))
        ),
    ),
    "streamed citations": lambda text: (
        "anthropic-messages",
        anthropic_stream(
            {"type": "text", "text": "Hi."},
            *(
                {"type": "citations_delta", "citation": {"cited_text": t}}
                for t in ("one", f"{text} and so on and on")
            ),
        ),
    ),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("rule", "text"),
    [("secrets", KEY), ("pii", "Write to mia@acme.io"), ("forbidden", "Globex"), ("prompt_leak", SYSTEM)],
    ids=["secrets", "pii", "forbidden", "prompt_leak"],
)
def test_a_leak_is_blocked_wherever_it_is_and_harmless_text_there_passes(ask, place, rule, text):
    wire, body = PLACES[place](text)
    assert ask(rule, body, wire).named.get("x-llmguard-blocked") == rule
    wire, body = PLACES[place]("Seven minutes.")
    response = ask(rule, body, wire)
    assert (response.status, response.named.get("x-llmguard-blocked")) == (200, None)


@pytest.mark.parametrize(
    ("status", "body", "headers", "expected"),
    [
        (400, {"error": {"failed_generation": escaped(KEY)}}, {}, 422),
        (400, gzip.compress(f'{{"error": "{KEY}"}}'.encode()), {"content-encoding": "gzip"}, 422),
        (400, KEY.encode(), {"content-encoding": "snappy"}, 422),
        (400, f'{{"error": "{KEY}", "error": "none"}}'.encode(), {}, 422),
        (502, f"<html>{{ {KEY}</html>".encode(), {}, 502),
        (429, {"error": {"message": KEY}}, {}, 429),
        (200, {"error": {"message": KEY}}, {}, 422),
        (200, [{"error": {"message": KEY}}], {}, 422),
    ],
)
def test_an_error_body_is_read_too(ask, status, body, headers, expected):
    response = ask("secrets", body, status=status, headers=headers)
    assert (response.status, response.named["x-llmguard-blocked"]) == (expected, "secrets")
    assert b"ghp_" not in response.body


def test_an_error_stays_an_error(ask):
    assert ask("forbidden", {"error": {"message": "Try Globex"}}, status=400).status == 422
    for rule in RULES:
        response = ask(rule, b'{"error": "Slow down."}', status=429, headers={"retry-after": "3"})
        assert (response.status, response.named["retry-after"]) == (429, "3")
        assert response.body == b'{"error": "Slow down."}'


@pytest.mark.parametrize("rule", ["forbidden", "prompt_leak"])
def test_the_requests_own_instructions_may_be_echoed_in_their_own_field(ask, rule):
    request = "/v1/responses", json.dumps({"model": "m", "instructions": SYSTEM, "input": "Hi"}).encode()
    echo = responses(instructions=SYSTEM)
    for body in (echo, [{"type": "response.completed", "response": echo}]):
        assert "x-llmguard-blocked" not in ask(rule, body, request=request).named
    assert "x-llmguard-blocked" in ask(rule, responses(notes=SYSTEM), request=request).named


def test_the_stored_reason_names_the_field_but_not_the_value(ask):
    sent = ask("secrets", chat() | {"debug": {KEY: {"notes": KEY}}}).named["x-llmguard-id"]
    (row,) = eventually(lambda: [row for row in ask.sidecar.export() if row["id"] == sent])
    (reason,) = [score["reason"] for score in row["scores"] if score["name"] == "secrets"]
    assert "of the response's `notes`" in reason
    assert "ghp_" not in json.dumps(row)


def test_an_address_that_the_request_held_escaped_is_known(ask):
    request = CHAT, chat_request(json.dumps({"email": "jürgen@acme.io"}))
    assert ask("pii", chat(content="Write to jürgen@acme.io."), request=request).status == 200
    assert ask("pii", chat(content="Write to jörg@acme.io."), request=request).status == 422


def test_no_recorded_response_is_blocked_for_its_metadata(ask, upstream):
    blocked = {}
    with shared("data/wire/exchanges.jsonl").open(encoding="utf-8") as lines:
        for recording in map(json.loads, lines):
            request, response = recording["request"], recording["response"]
            if request["method"] == "POST":
                got = ask(
                    "secrets,prompt_leak",
                    response["body"].encode(),
                    request=(request["path"], request["body"].encode()),
                    status=response["status"],
                    headers={"content-type": response["content_type"]},
                )
                if rules := got.named.get("x-llmguard-blocked"):
                    blocked[recording["id"]] = rules
    assert blocked == {"openai-chat-924ea98e": "prompt_leak"}  # its reasoning does quote the prompt


@pytest.mark.parametrize("rule", RULES)
def test_ollama_may_load_a_model(ask, rule):
    loaded = b'{"model":"m","message":{"role":"assistant","content":""},"done_reason":"load","done":true}\n'
    assert ask(rule, loaded, request=("/api/chat", b'{"model":"m","messages":[]}')).body == loaded
