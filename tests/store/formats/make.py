"""Saves a small store of the newest format, and what it reads as: python -m tests.store.formats.make"""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import httpx2

from llmguard.exchange import Tool, ToolCall
from llmguard.store.migrate import FORMATS
from tests.support.judge import MockJudge
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Reply, Upstream, request_for

HERE = Path(__file__).parent
SYSTEM = "You answer questions about orders. Be brief, and never promise a date."


def config_for(judge):
    return {
        "sample_rate": 0.02,
        "sampling": {"failures_per_day": 20, "rates": [{"tag": "keep", "rate": 1}]},
        "judge": {"model": "judge-a", "url": judge.url, "criteria": ["relevance"]},
        "review": {"audit_rate": 1},
        "drift": {"bucket_seconds": 0.2},
        "retention": {"days": 36_500},
    }


def readings(sidecar):
    """What a user can get out of the store, whenever they ask."""
    with closing(sqlite3.connect(sidecar.data_dir / "llmguard.db")) as connection:
        alarms = [alarm_id for (alarm_id,) in connection.execute("SELECT id FROM alarms ORDER BY id")]
    return {
        "exchanges": sidecar.export(),
        "golden": [json.loads(line) for line in sidecar.admin.get("/api/golden.jsonl").text.splitlines()],
        "alarms": [sidecar.admin.get(f"/api/alarms/{alarm_id}").json()["cause"] for alarm_id in alarms],
    }


def use(sidecar, upstream):
    def ask(number, reply, tags="", **fields):
        upstream.script(reply)
        path, body = request_for(
            question=f"Where is order {number}, for jo@acme-mail.com?", system=SYSTEM, **fields
        )
        headers = {
            "x-llmguard-user": f"user {number}",
            "x-llmguard-session": f"s{number}",
            "x-llmguard-tags": tags,
        }
        return client.post(path, content=body, headers=headers).headers["x-llmguard-id"]

    def post(path, **body):
        return sidecar.admin.post(path, json=body).raise_for_status().json()

    with httpx2.Client(base_url=sidecar.url) as client:
        call = ToolCall("find", {"order": 1}, "call-1")
        ask(1, Reply("", tool_calls=[call]), "keep", tools=(Tool("find", "Finds one.", {"type": "object"}),))
        disliked = ask(2, Reply("Es ist in Zürich. 📦", stop="length"), "keep", stream=True)
        for number in range(3, 300):
            ask(number, "It left today.")
        eventually(lambda: sidecar.metric("llmguard_drift_baseline", signal="refusal"))
        for number in range(300, 330):
            ask(number, Reply("I'm sorry, but I can't help with that.", model="model-b"))
    eventually(lambda: sidecar.metric("llmguard_drift_alarm", signal="refusal"))

    post("/api/feedback", id=disliked, thumb="down", comment="Cut off.")
    post("/api/feedback", id="unknown", score=2)
    for _ in range(3):
        item = eventually(lambda: post("/api/review/next", reviewer="reviewer-a")["item"])
        post(f"/api/review/{item['id']}/score", score=2, note="Unhelpful.", corrected="It left today.")
    post(f"/api/exchanges/{disliked}/promote", by="reviewer-a", reason="Cut off.", reference="In Zürich.")
    assert sidecar.cli("erase", "--user", "user 3").returncode == 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Upstream() as upstream, MockJudge() as judge:
        with Sidecar(folder, upstream.url, config=config_for(judge)) as sidecar:
            use(sidecar, upstream)
        with Sidecar(folder, upstream.url, env={"LLMGUARD_WORKER": "false"}) as sidecar:
            (HERE / f"{FORMATS[-1]}.json").write_text(json.dumps(readings(sidecar)) + "\n")
        stored = (sidecar.data_dir / "llmguard.db").read_bytes()
        (HERE / f"{FORMATS[-1]}.db.gz").write_bytes(gzip.compress(stored))
