import random
import resource

import psutil
import pytest

from llmguard.sampling.backlog import BACKLOG_BYTES
from tests.support.judge import MockJudge
from tests.support.load import SECRET, assert_all_stored, balance
from tests.support.outages import locked, silent, stopped
from tests.support.pgbouncer import pgbouncer
from tests.support.servers import eventually

# Random words, which the backlog cannot compress much.
LARGE = random.Random(1).randbytes(440_000).hex(" ", 20)


def has_stored(sidecar, count=5):
    return eventually(lambda: sidecar.metric("llmguard_stored_total") >= count)


def has_failed(sidecar):
    return eventually(lambda: sidecar.metric("llmguard_faults_total", task="store"), 60)


def feedback(sidecar, exchange_id):
    given = {"id": exchange_id, "thumb": "down", "comment": f"Not my {SECRET}."}
    return sidecar.admin.post("/api/feedback", json=given)


def test_locked_for_longer_than_the_backlog_holds_whole_exchanges(load, start):
    sidecar = start()
    memory = psutil.Process(sidecar.process.pid).memory_info
    load.start(sidecar)
    has_stored(sidecar)
    with locked(sidecar):
        while not sidecar.metric("llmguard_truncated_total", reason="backlog"):
            for _ in range(10):
                load.ask(sidecar, LARGE)
        when_full = memory().rss
        for _ in range(BACKLOG_BYTES // len(LARGE)):
            load.ask(sidecar, LARGE)
        assert memory().rss - when_full < BACKLOG_BYTES / 2
        eventually(lambda: sidecar.metric("llmguard_faults_total"))
    load.stop()
    balance(sidecar)
    latest = load.ask(sidecar)

    eventually(lambda: sidecar.admin.get(f"/api/exchanges/{latest}").is_success)
    rows = assert_all_stored(load, sidecar)
    assert sum("cut_request" in row["unseen"] for row in rows) == sidecar.metric("llmguard_truncated_total")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_full(load, start):
    sidecar = start()
    load.start(sidecar)
    has_stored(sidecar)
    # Room for the log, and for no page of the store.
    usual = resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, (32 * 2**10, usual[1]))
    has_failed(sidecar)
    load.wait_for(30)
    assert feedback(sidecar, load.answered[-1]).status_code == 503
    resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, usual)

    assert feedback(sidecar, load.answered[-1]).status_code == 202
    load.wait_for(10)
    assert_all_stored(load, sidecar)


def test_sqlites_folder_missing_at_start(load, start, tmp_path):
    sidecar = start(database=f"sqlite:///{tmp_path}/volume/store.db")
    load.start(sidecar)
    has_failed(sidecar)
    load.wait_for(20)
    (tmp_path / "volume").mkdir()
    assert_all_stored(load, sidecar)


def test_postgresql_down_at_start_and_again_later(load, start, postgres):
    database = postgres.new_database()
    with stopped(postgres):
        sidecar = start(database=database)
        load.start(sidecar)
        has_failed(sidecar)
        load.wait_for(20)
    has_stored(sidecar, len(load.answered))

    with stopped(postgres):
        load.wait_for(30)
        assert feedback(sidecar, load.answered[-1]).status_code == 503
    assert feedback(sidecar, load.answered[-1]).status_code == 202
    assert_all_stored(load, sidecar)


def test_postgresql_silent_at_start_and_again_later(load, start, postgres):
    database = postgres.new_database()
    with silent(postgres):
        sidecar = start(database=database)
        load.start(sidecar)
        load.wait_for(20)
    has_stored(sidecar, len(load.answered))
    with silent(postgres):
        load.wait_for(50)
        assert sidecar.metric("llmguard_store_backlog")
    assert_all_stored(load, sidecar)


def test_behind_pgbouncer_in_transaction_mode(load, start, postgres):
    with pgbouncer(postgres.new_database()) as pooled, MockJudge() as judge:
        sidecar = start(database=pooled, judge={"model": "judge-a", "url": judge.url})
        load.start(sidecar)
        load.wait_for(100)
        first = assert_all_stored(load, sidecar)[0]["id"]
        eventually(lambda: sidecar.metric("llmguard_judge_results_total"))
        assert feedback(sidecar, first).status_code == 202
        for page in ("/", "/exchanges", f"/exchanges/{first}"):
            assert sidecar.admin.get(page).status_code == 200
        assert "Erased 1 exchange" in sidecar.cli("erase", "--id", first).stdout
        assert sidecar.cli("backup").returncode == 0
        assert sidecar.metric("llmguard_faults_total") == 0
        sidecar.stop()


def test_a_huge_request_and_a_burst_full_of_pii_are_all_stored_at_sigterm(load, start):
    sidecar = start()
    for lines in (500_000, *[9000] * 40, *[0] * 20):
        load.ask(sidecar, "Write to jo@acme-mail.com or call +1 415 867 5309.\n" * lines)
    assert sidecar.stop() == 0
    rows = sidecar.export()
    assert [row["id"] for row in rows] == load.answered
    assert (rows[0]["unseen"], rows[-1]["unseen"]) == (["cut_request", "cut_question"], [])
    assert len(rows[0]["messages"][-1]["content"]) < 10**6
    assert not [row["id"] for row in rows if "acme" in str(row) or "867 5" in str(row)]
