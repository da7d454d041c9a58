import json
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from tests.support.judge import MockJudge
from tests.support.load import balance
from tests.support.outages import stopped
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream

CRITERIA = ["relevance", "clarity"]
PROXY_ONLY = {"LLMGUARD_WORKER": "false"}


def ask_store(database, query):
    with psycopg.connect(database) as connection:
        return connection.execute(query).fetchone()[0]


@pytest.fixture
def together(load):
    """Starts sidecars at the same moment."""
    with ExitStack() as stack:

        def together(*sidecars):
            with ThreadPoolExecutor(len(sidecars)) as pool:
                return list(pool.map(stack.enter_context, sidecars))

        yield together
        load.stop()


@pytest.mark.timeout(400)
def test_a_replica_is_killed_and_the_database_restarted(load, together, postgres, tmp_path):
    database = postgres.new_database()
    judge = MockJudge(score=lambda call, criterion: 1 if "sorry" in call.answer else 5, delay=0.05)
    with judge, Upstream() as webhook:
        config = {
            "database": database,
            "sample_rate": 0.25,
            "judge": {"model": "j", "url": judge.url, "criteria": CRITERIA, "daily_calls": 10**6},
            "drift": {"bucket_seconds": 0.5, "webhook": webhook.url},
            "notify": {"gather_seconds": 0},
        }
        doomed, *replicas, proxy, worker = together(
            *(Sidecar(tmp_path / name, load.url, config=config) for name in "abc"),
            Sidecar(tmp_path / "proxy", load.url, config=config, env=PROXY_ONLY),
            Sidecar(tmp_path / "worker", config=config, command="worker"),
        )
        serving, survivors = [*replicas, proxy], [*replicas, proxy, worker]
        load.pause = 0.2
        load.start(doomed, *serving)
        load.wait_for(100)
        eventually(lambda: doomed.metric("llmguard_judge_calls_total"), 60)
        load.stop(doomed)
        doomed.stop(signal.SIGKILL)
        load.wait_for(100)
        with stopped(postgres):
            load.wait_for(50)
        load.wait_for(100)

        load.refusing = lambda number: True
        # Each is posted to a process that never saw the exchange, which was most likely not sampled.
        disliked = {
            load.ask(sidecar): other for sidecar, other in zip(serving * 3, survivors[1:] * 3, strict=True)
        }
        for exchange_id, other in disliked.items():
            assert other.admin.post("/api/feedback", json={"id": exchange_id, "thumb": "down"}).is_success
        eventually(lambda: all(s.metric("llmguard_drift_alarm", signal="refusal") for s in survivors), 90)
        load.stop()

        eventually(lambda: not ask_store(database, "SELECT count(*) FROM feedback_inbox"))
        for sidecar in serving:
            offered, stored, dropped = balance(sidecar)
            assert (offered, dropped) == (stored, 0)
        unfinished = "SELECT count(*) FROM scoring_jobs WHERE state <> 'done'"
        eventually(lambda: not ask_store(database, unfinished), 120)
        eventually(lambda: webhook.requests, 60)
        eventually(lambda: not ask_store(database, "SELECT count(*) FROM drift_notices"), 60)
        assert [sidecar.stop() for sidecar in survivors] == [0] * 4

    rows = worker.export()
    for row in rows:
        judged = [s["name"] for s in row["scores"] if (s["source"], s["status"]) == ("judge", "scored")]
        assert sorted(judged) == sorted([*CRITERIA, "overall"])
    assert {row["id"] for row in rows if any(s["source"] == "user" for s in row["scores"])} == set(disliked)
    # A call is on record before it is made, so a fault can leave the record ahead, and never behind.
    assert 0 <= ask_store(database, "SELECT sum(calls) FROM judge_spend") - len(judge.calls) <= 16
    assert ask_store(database, "SELECT count(*) FROM alarms WHERE body::json->>'signal' = 'refusal'") == 1
    notified = Counter((m["id"], m["status"]) for m in (json.loads(r.body) for r in webhook.requests))
    assert max(notified.values()) == 1
    assert (
        ask_store(database, "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()") == 0
    )
