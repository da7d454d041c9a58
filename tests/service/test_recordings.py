"""Real providers' exchanges, through real sockets."""

import json
from random import Random

from tests.support.needs import shared
from tests.support.raw import RawUpstream, connect
from tests.support.servers import Sidecar
from tests.support.wire import split_at_random


def test_recorded_exchanges_pass_unchanged_and_are_read_rightly(tmp_path):
    with shared("data/wire/exchanges.jsonl").open(encoding="utf-8") as lines:
        recordings = [json.loads(line) for line in lines]
    chance, expected = Random(1), {}
    with (
        RawUpstream() as upstream,
        Sidecar(tmp_path, upstream.url, "--sample-rate", 1, "--no-redact") as sidecar,
    ):
        client = connect(sidecar.url)
        for recording in recordings:
            request, response = recording["request"], recording["response"]
            asked, answered = request["body"].encode(), response["body"].encode()
            line = f"{request['method']} {request['path']} HTTP/1.1"
            seen = []

            def handle(peer, response=response, answered=answered, seen=seen):
                seen += peer.line, peer.read_body()
                peer.start([("content-type", response["content_type"])], response["status"])
                peer.send_chunks(*split_at_random(answered, chance, 300), b"")

            upstream.handle = handle
            client.send_head(line, [("host", "app"), ("content-length", len(asked))])
            for piece in split_at_random(asked, chance, 2000):
                client.socket.sendall(piece)
            client.read_head()
            assert (client.status, client.read_body()) == (response["status"], answered), recording["id"]
            assert seen == [line, asked]
            if recording["expect"]:
                expected[client.named["x-llmguard-id"]] = recording["expect"]

        read = {
            row["id"]: {
                "text": row["answer"],
                "tool_calls": [{"name": c["name"], "arguments": c["arguments"]} for c in row["tool_calls"]],
                **{name: row[name] for name in ("finish", "input_tokens", "output_tokens")},
            }
            for row in sidecar.exported(len(expected))
        }
    assert len(expected) >= 220
    assert read == expected
