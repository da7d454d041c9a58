"""Replays agents' runs through real proxies, and says how well they were linked."""

import json
import random
from pathlib import Path

import httpx2

from llmguard.exchange import Message, ToolCall
from tests.support.upstream import Reply, request_for


def recorded_runs(path):
    """Each run's messages, by its id."""
    rows = map(json.loads, Path(path).read_text(encoding="utf-8").splitlines())
    return {row["id"]: [_message(message) for message in row["messages"]] for row in rows}


def _message(given):
    calls = tuple(
        ToolCall(call["function"]["name"], json.loads(call["function"]["arguments"]), call["id"])
        for call in given.get("tool_calls") or ()
    )
    return Message(given["role"], given["content"] or "", calls, given.get("tool_call_id", ""))


def refund_run(order, customer="I want a refund."):
    return [
        Message("system", "You work for a shop."),
        Message("user", customer),
        Message("assistant", "Which order is it?"),
        Message("user", f"It is order {order}."),
        Message("assistant", "", (ToolCall("refund", {"order": order}, "call_1"),)),
        Message("tool", f'{{"refunded":"{order}"}}', tool_call_id="call_1"),
        Message("assistant", "It has been refunded."),
        Message("user", "Thanks."),
        Message("assistant", "You are welcome."),
    ]


def replay(runs, upstream, urls, wire="openai-chat", seed=0, stream=False):
    """Sends the runs' calls, interleaved, each to any of the URLs. Gives each run's exchange ids."""
    chance = random.Random(seed)
    left = {name: [n for n, m in enumerate(run) if m.role == "assistant"] for name, run in runs.items()}
    ids = {name: [] for name in runs}
    with httpx2.Client(timeout=60, limits=httpx2.Limits(max_keepalive_connections=0)) as client:
        while left:
            name = chance.choice(list(left))
            place = left[name].pop(0)
            if not left[name]:
                del left[name]
            upstream.script(Reply(runs[name][place].content, runs[name][place].tool_calls))
            path, body = request_for(wire, messages=runs[name][:place], stream=stream)
            response = client.post(chance.choice(urls) + path, content=body)
            ids[name].append(response.raise_for_status().headers["x-llmguard-id"])
    return ids


def whole_and_unmixed(runs, ids, conversations):
    """The runs that came out as one conversation. Identical calls can stand for each other."""
    content = {}
    for name, run in runs.items():
        places = [n for n, message in enumerate(run) if message.role == "assistant"]
        content |= {call: repr(run[: place + 1]) for call, place in zip(ids[name], places, strict=True)}
    found = {tuple(map(content.get, conversation["exchanges"])) for conversation in conversations}
    return [name for name in runs if tuple(map(content.get, ids[name])) in found]
