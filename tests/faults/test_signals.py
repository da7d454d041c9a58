import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.load import SECRET
from tests.support.outages import locked, silent, stopped
from tests.support.servers import eventually


def terminate_under_streams(load, sidecar):
    """Sends SIGTERM in the middle of some streams, and waits for them to end and the process to exit."""
    load.wait_for(20)
    load.stop()
    begun, may_end = threading.Semaphore(0), threading.Event()

    def gate(piece):
        if piece == 0:
            begun.release()
        return piece < 2 or may_end.is_set()

    with ThreadPoolExecutor() as pool:
        streams = [pool.submit(load.ask, sidecar, gate=gate) for _ in range(4)]
        assert all(begun.acquire(timeout=30) for _ in streams)
        sidecar.process.terminate()
        eventually(lambda: sidecar.admin.get("/readyz").status_code == 503)
        may_end.set()
        for stream in streams:
            stream.result()
    assert sidecar.process.wait(60) == 0


def logged_as_lost(sidecar):
    lines = [json.loads(line) for line in sidecar.output.splitlines() if line.startswith("{")]
    return sum(line["count"] for line in lines if "not stored before shutdown" in line["event"])


def test_sigterm_stores_everything(load, start, database):
    sidecar = start(database=database)
    load.start(sidecar)
    terminate_under_streams(load, sidecar)
    assert sorted(row["id"] for row in sidecar.export()) == sorted(load.answered)


@pytest.mark.parametrize("outage", [locked, stopped, silent])
def test_sigterm_does_not_wait_for_the_store(load, start, outage, request):
    postgres = None if outage is locked else request.getfixturevalue("postgres")
    sidecar = start(database=postgres and postgres.new_database())
    load.ask(sidecar)
    eventually(lambda: sidecar.metric("llmguard_stored_total"))
    with outage(postgres or sidecar):
        load.start(sidecar)
        terminate_under_streams(load, sidecar)  # the outage lasts until the process has exited
    assert len(sidecar.export()) == 1
    assert logged_as_lost(sidecar) == len(load.answered) - 1
    assert "Traceback" not in sidecar.output


def test_sigkill_loses_nothing_that_was_acknowledged(load, start):
    sidecar = start(sampling={"rates": [{"model": "*", "rate": 0.5}]})
    load.refusing = lambda number: number == 0
    refused = load.ask(sidecar)
    load.start(sidecar)
    load.wait_for(20)
    liked = load.answered[-12:]
    item = eventually(lambda: sidecar.admin.post("/api/review/next", json={"reviewer": "ana"}).json()["item"])
    load.stop()

    for exchange_id in liked:
        assert sidecar.admin.post("/api/feedback", json={"id": exchange_id, "thumb": "up"}).status_code == 202
    review = {"score": 2, "note": f"No {SECRET} here."}
    assert sidecar.admin.post(f"/api/review/{item['id']}/score", json=review).is_success
    sidecar.stop(signal.SIGKILL)

    def scores(exchange_id, source):
        stored = sidecar.admin.get(f"/api/exchanges/{exchange_id}").json()
        return [(score["value"], score["reason"]) for score in stored["scores"] if score["source"] == source]

    sidecar.start()
    assert scores(refused, "human") == [(0.25, review["note"])]
    eventually(lambda: all(scores(exchange_id, "user") == [(1, None)] for exchange_id in liked))


def test_sigkill_loses_no_sample_that_was_counted_as_stored(load, start):
    sidecar = start()
    load.start(sidecar)
    eventually(lambda: sidecar.metric("llmguard_stored_total"))
    load.wait_for(20)
    earlier = set(load.answered)
    load.wait_for(20)  # a margin, since requests that overlap are not stored in the order of their answers
    count = len(load.answered)
    eventually(lambda: sidecar.metric("llmguard_stored_total") >= count)
    load.stop()
    sidecar.stop(signal.SIGKILL)
    assert earlier <= {row["id"] for row in sidecar.export()}
