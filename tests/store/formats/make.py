"""Saves a small store of the newest format on each database, and what it reads as.

Run it once for each release that changes the format: python -m tests.store.formats.make
"""

import asyncio
import gzip
import json
import signal
import subprocess
import tempfile
from pathlib import Path

import httpx2
from sqlalchemy import text

from llmguard.config import Settings
from llmguard.exchange import Tool, ToolCall
from llmguard.store import Store
from llmguard.store.migrate import FORMATS
from tests.support.judge import MockJudge
from tests.support.postgres import Postgres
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


def readings(sidecar, alarm_ids):
    """What a user can get out of the store, whenever they ask."""
    return {
        "exchanges": sidecar.export(),
        "golden": [json.loads(line) for line in sidecar.admin.get("/api/golden.jsonl").text.splitlines()],
        "alarms": [sidecar.admin.get(f"/api/alarms/{alarm_id}").json()["cause"] for alarm_id in alarm_ids],
    }


def is_judged(exchange):
    return any(score["source"] == "judge" for score in exchange["scores"])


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


def leave_jobs_pending(sidecar, judge):
    """Ends with some jobs leased, by a process that was killed, and the others waiting."""
    judge.delay, asked = 60, len(judge.calls)
    for number in range(6):
        path, body = request_for(question=f"Can I return item {number}?", system=SYSTEM)
        sidecar.admin.post(sidecar.url + path, content=body, headers={"x-llmguard-tags": "keep,pending"})
    eventually(lambda: len(judge.calls) > asked and not sidecar.metric("llmguard_store_backlog"))
    sidecar.stop(signal.SIGKILL)


async def alarm_ids(database):
    async with Store(Settings(database=database)) as store, store.read() as connection:
        return list(await connection.scalars(text("SELECT id FROM alarms ORDER BY id")))


def save(folder, database, name, dump):
    with Upstream() as upstream, MockJudge() as judge:
        with Sidecar(folder, upstream.url, config=config_for(judge) | {"database": database}) as sidecar:
            use(sidecar, upstream)
            leave_jobs_pending(sidecar, judge)
        with Sidecar(folder, upstream.url, env={"LLMGUARD_WORKER": "false"}) as sidecar:
            ids = asyncio.run(alarm_ids(database))
            saved = {"alarm_ids": ids, "readings": readings(sidecar, ids)}
    (HERE / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(saved).encode()))
    (HERE / f"{name}.gz").write_bytes(gzip.compress(dump()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        file, url = Path(folder, "store.db"), postgres.new_database()
        save(folder, f"sqlite:///{file}", f"{FORMATS[-1]}.sqlite", file.read_bytes)
        pg_dump = [postgres._bin / "pg_dump", "--no-owner", url]
        save(folder, url, f"{FORMATS[-1]}.postgresql", lambda: subprocess.check_output(pg_dump))
