"""Answers in today's shapes get the right verdict live, streamed or not, and again from an export."""

import json

import httpx2
import pytest

from llmguard.checks import catalog
from tests.support.bodies import anthropic, chat, gemini, output_message, responses, tool_use
from tests.support.servers import Sidecar, run_cli
from tests.support.upstream import Reply, Upstream


def schema(**types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(types)}


def function(name):
    return {"type": "function", "function": {"name": name}}


def namespace(name, parameters):
    return {
        "type": "namespace",
        "name": name,
        "tools": [{"type": "function", "name": "search", "parameters": parameters}],
    }


def search(namespace, **arguments):
    return {
        "type": "function_call",
        "call_id": "1",
        "namespace": namespace,
        "name": "search",
        "arguments": json.dumps(arguments),
    }


def calling(name):
    return {"functionCall": {"name": name, "args": {}}}


def tool_change(kind, tool):
    return {"role": "system", "content": [{"type": kind, "tool": tool}]}


QUESTION = "When is high tide? See https://tides.io/brest"
USER = {"role": "user", "content": QUESTION}
PORT = schema(port="string")
TIDE, CLOCK = ("tide", {"port": "Brest"}), ("clock", {})

CHAT = {"path": "/v1/chat/completions", "model": "m", "messages": [USER]}
TOOLS = CHAT | {
    "tools": [{"type": "function", "function": {"name": "tide", "parameters": PORT}}, function("clock")]
}
ALLOWED = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [function("tide")]}}
NULLABLE = {"name": "tide", "parameters": {"properties": {"port": {"type": "string", "nullable": True}}}}
OLD_DRAFT = {"properties": {"metres": {"type": "number", "minimum": 0, "exclusiveMinimum": True}}}

RESPONSES = {"path": "/v1/responses", "model": "m", "input": QUESTION}
RESPONSES_JSON = RESPONSES | {"text": {"format": {"type": "json_schema", "name": "a", "schema": PORT}}}
NAMESPACES = RESPONSES | {
    "tools": [namespace("docs", schema(query="string")), namespace("crm", schema(id="integer"))]
}
COMMENTARY = output_message("I can't tell yet, so I will look it up.", "commentary")
REMINDER = {"type": "current_time_reminder", "id": "1", "current_time": "2027-01-04T12:00:00Z"}

MESSAGES = {"path": "/v1/messages", "model": "m", "max_tokens": 99, "messages": [USER]}
BROWSER = MESSAGES | {
    "tools": [{"type": "browser_toolset_20260801", "configs": {"zoom": {"enabled": False}}}]
}
CLAUDE_CLOCK = {"name": "clock", "input_schema": {"type": "object"}}
ADDED = tool_change("tool_addition", {"type": "tool_definition", "definition": CLAUDE_CLOCK})
REMOVED = tool_change("tool_removal", {"type": "tool_reference", "name": "clock"})

GEMINI = {"path": "/v1beta/models/m:generateContent", "contents": [{"parts": [{"text": QUESTION}]}]}
COMPUTER = GEMINI | {"tools": [{"computerUse": {"excludedPredefinedFunctions": ["drag_and_drop"]}}]}
DECLARED = GEMINI | {
    "tools": [{"functionDeclarations": [{"name": name} for name in ("tide", "moon", "clock")]}]
}
TWO_OF_THREE = {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["tide", "moon"]}}
GEMINI_JSON = {"responseFormat": [{"text": {"mimeType": "APPLICATION_JSON", "schema": PORT}}]}

# By the check that must fail: a name, the request and the response.
CASES = {
    None: {
        "commentary": (
            RESPONSES_JSON,
            responses(COMMENTARY, output_message('{"port":"Brest"}', "final_answer")),
        ),
        "first namespace": (NAMESPACES, responses(search("docs", query="tide"))),
        "second namespace": (NAMESPACES, responses(search("crm", id=7))),
        "toolset": (BROWSER, anthropic(tool_use("navigate", "browser"))),
        "added tool": (MESSAGES | {"messages": [USER, ADDED]}, anthropic(tool_use("clock"))),
        "computer use": (COMPUTER, gemini(calling("click_at"))),
        "nullable": (
            CHAT | {"tools": [{"type": "function", "function": NULLABLE}]},
            chat(None, ("tide", {"port": None})),
        ),
        "thought": (CHAT, chat("<thought>I can't help with that if it is harmful.</thought>Seven minutes.")),
        "arabic comma": (CHAT, chat("انظر https://tides.io/brest، ثم https://tides.io/brest؟")),
        "forced tool": (TOOLS | {"tool_choice": function("tide")}, chat(None, TIDE)),
        "parallel calls": (TOOLS, chat(None, TIDE, CLOCK)),
        "spoken answer": (CHAT, chat(transcript="High tide is at noon.")),
        "vllm choice": (CHAT | {"structured_outputs": {"choice": ["noon", "dusk"]}}, chat("noon")),
        "gemini format": (GEMINI | {"generationConfig": GEMINI_JSON}, gemini({"text": '{"port":"Brest"}'})),
    },
    "tool_calls": {
        "wrong namespace": (NAMESPACES, responses(search("crm", query="tide"))),
        "other toolset": (BROWSER, anthropic(tool_use("key", "computer"))),
        "disabled member": (BROWSER, anthropic(tool_use("zoom", "browser"))),
        "removed tool": (MESSAGES | {"messages": [USER, ADDED, REMOVED]}, anthropic(tool_use("clock"))),
        "excluded function": (COMPUTER, gemini(calling("drag_and_drop"))),
        "not the forced tool": (TOOLS | {"tool_choice": function("tide")}, chat(None, CLOCK)),
        "not an allowed tool": (TOOLS | {"tool_choice": ALLOWED}, chat(None, CLOCK)),
        "not an allowed function": (DECLARED | {"toolConfig": TWO_OF_THREE}, gemini(calling("clock"))),
        "no calls allowed": (TOOLS | {"tool_choice": "none"}, chat(None, CLOCK)),
        "two calls": (TOOLS | {"parallel_tool_calls": False}, chat(None, TIDE, CLOCK)),
        "two uses": (
            MESSAGES
            | {"tools": [CLAUDE_CLOCK], "tool_choice": {"type": "auto", "disable_parallel_tool_use": True}},
            anthropic(tool_use("clock"), tool_use("clock")),
        ),
        "call as text": (
            TOOLS,
            chat('<tool_call>{"name": "tide", "arguments": {"port": "Brest"}}</tool_call>'),
        ),
        "promised call": (TOOLS, chat("Let me look.", finish="tool_calls")),
        "malformed call": (DECLARED, gemini({"text": "Let me look."}, finish="MALFORMED_FUNCTION_CALL")),
        "strict tool": (
            MESSAGES | {"tools": [CLAUDE_CLOCK]},
            anthropic(tool_use("clock"), stop="schema_enforcement_failed"),
        ),
    },
    "json": {
        "bad final answer": (RESPONSES_JSON, responses(COMMENTARY, output_message("{}", "final_answer"))),
        "enforcement failed": (MESSAGES, anthropic("{}", stop="schema_enforcement_failed")),
        "vllm schema": (CHAT | {"structured_outputs": {"json": PORT}}, chat("At noon.")),
        "vllm schema as text": (CHAT | {"structured_outputs": {"json": json.dumps(PORT)}}, chat("{}")),
        "vllm object": (CHAT | {"structured_outputs": {"json_object": True}}, chat("At noon.")),
        "vllm other choice": (CHAT | {"structured_outputs": {"choice": ["noon", "dusk"]}}, chat("At noon.")),
        "vllm pattern": (CHAT | {"structured_outputs": {"regex": r"\d\d:\d\d"}}, chat("At 12:00.")),
        "gemini prose": (GEMINI | {"generationConfig": GEMINI_JSON}, gemini({"text": "At noon."})),
        "older draft": (
            CHAT
            | {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": OLD_DRAFT}}},
            chat('{"metres": 0}'),
        ),
    },
    "truncated": {
        "length then stop": (CHAT, chat("High tide is", finish="length stop")),
        "timeout": (MESSAGES, anthropic("High tide is", stop="server_timeout")),
    },
    "truncated repetition": {"loop": (CHAT, chat("Noon, noon, noon", finish="repetition"))},
    "refusal": {"spoken refusal": (CHAT, chat(transcript="I'm sorry, but I can't help with that."))},
    "links": {"time reminder": (RESPONSES, responses(REMINDER, output_message("See https://invented.io/x")))},
}
EXPECTED = {
    (name, stream): (checks or "").split()
    for checks, cases in CASES.items()
    for name in cases
    for stream in (False, True)
}


def ask(client, upstream, request, bodies, stream):
    request = dict(request)
    path = request.pop("path")
    if ":" not in path:
        request["stream"] = stream
    elif stream:
        path = path.replace(":generateContent", ":streamGenerateContent?alt=sse")
    upstream.script(Reply(body=bodies[stream]))
    return client.post(path, json=request)


def ask_all(url, upstream):
    with httpx2.Client(base_url=url, trust_env=False) as client:
        return {
            (name, stream): ask(client, upstream, *case, stream)
            for cases in CASES.values()
            for name, case in cases.items()
            for stream in (False, True)
        }


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    with (
        Upstream() as upstream,
        Sidecar(tmp_path_factory.mktemp("live"), upstream.url, "--sample-rate", 1) as sidecar,
    ):
        replies = ask_all(sidecar.url, upstream)
        rows = {row["id"]: row for row in sidecar.exported(len(replies))}
    return {key: rows[reply.headers["x-llmguard-id"]] for key, reply in replies.items()}


def failed(scores):
    return [score["name"] for score in scores if score["passed"] is False]


def test_live_verdicts(exported):
    assert {key: failed(row["scores"]) for key, row in exported.items()} == EXPECTED
    assert exported["commentary", True]["answer"].endswith('look it up.{"port":"Brest"}')


def test_an_export_gets_the_same_verdicts(exported, tmp_path):
    (tmp_path / "export.jsonl").write_text("".join(json.dumps(row) + "\n" for row in exported.values()))
    rows = map(json.loads, run_cli("check", "export.jsonl", "--json").stdout.splitlines())
    assert {key: failed(row["scores"]) for key, row in zip(exported, rows, strict=True)} == EXPECTED


def test_block_rules_stop_only_the_bad_answers(tmp_path):
    config = {"checks": {"rules": [{"check": name, "action": "block"} for name in catalog.DEFAULTS]}}
    with Upstream() as upstream, Sidecar(tmp_path, upstream.url, config=config) as sidecar:
        statuses = {key: reply.status_code for key, reply in ask_all(sidecar.url, upstream).items()}
    assert statuses == {key: 422 if checks else 200 for key, checks in EXPECTED.items()}
