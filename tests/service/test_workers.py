"""`serve --workers N` behaves as one server."""

import threading

import psutil
import pytest

from tests.support.raw import DONE, RawUpstream, chat_body, chat_event, chat_request, fetch, post
from tests.support.servers import Sidecar, eventually

LIMIT = 12


@pytest.fixture(scope="module")
def upstream():
    with RawUpstream() as server:
        yield server


@pytest.fixture(scope="module")
def sidecar(upstream, tmp_path_factory):
    config = {"sample_rate": 0, "proxy": {"max_connections": LIMIT}}
    with Sidecar(tmp_path_factory.mktemp("workers"), upstream.url, "--workers", 2, config=config) as running:
        yield running


def workers(sidecar):
    return [p for p in psutil.Process(sidecar.process.pid).children() if "proxy_process" in str(p.cmdline())]


def open_streams(sidecar, upstream, count):
    """Streams that end once the event is set."""
    finish = threading.Event()

    def handle(peer):
        peer.read_body()
        peer.start()
        peer.send_chunks(chat_event("Hello"))
        finish.wait(60)
        peer.send_chunks(chat_event(".", "stop") + DONE, b"")

    upstream.handle = handle
    clients = [post(sidecar.url, chat_request(stream=True)) for _ in range(count)]
    for client in clients:
        client.read_head()
    return clients, finish


def test_metrics_and_feedback_cover_every_process(sidecar, upstream):
    upstream.answer(chat_body("Hello."))
    headers = [("x-llmguard-app", "rated")]
    ids = [
        dict(fetch(sidecar.url, chat_request(), headers=headers).headers)["x-llmguard-id"] for _ in range(20)
    ]
    eventually(lambda: sidecar.metric("llmguard_requests_total", app="rated") == 20)
    for exchange_id in ids:
        sidecar.admin.post("/api/feedback", json={"id": exchange_id, "thumb": "down"}).raise_for_status()
    assert {row["id"] for row in sidecar.exported(20)} == set(ids)
    assert sidecar.metric("llmguard_faults_total") == 0


def test_the_limit_on_requests_is_shared(sidecar, upstream):
    clients, finish = open_streams(sidecar, upstream, LIMIT)
    assert {client.status for client in clients} == {200}
    assert {fetch(sidecar.url, chat_request()).status for _ in range(10)} == {503}
    finish.set()
    assert all(client.read_body().endswith(DONE) for client in clients)


def test_a_dead_process_is_replaced_and_no_new_request_is_refused(sidecar, upstream):
    upstream.answer(chat_body("Hello."))
    victim, _ = workers(sidecar)
    victim.kill()
    eventually(lambda: sidecar.metric("llmguard_proxy_worker_restarts_total") == 1)
    assert {fetch(sidecar.url, chat_request()).status for _ in range(20)} == {200}
    eventually(lambda: sidecar.metric("llmguard_proxy_workers") == 2)


def test_sigterm_drains_every_process(tmp_path, upstream):
    with Sidecar(tmp_path, upstream.url, "--workers", 2, "--sample-rate", 1) as sidecar:
        processes = workers(sidecar)
        clients, finish = open_streams(sidecar, upstream, 10)
        sidecar.process.terminate()
        eventually(lambda: sidecar.admin.get("/readyz").status_code == 503)
        finish.set()
        assert all(client.read_body().endswith(DONE) for client in clients)
        assert sidecar.process.wait(60) == 0
        assert not any(process.is_running() for process in processes)
        assert len(sidecar.export()) == 10


def test_the_processes_end_when_the_main_one_is_killed(tmp_path, upstream):
    with Sidecar(tmp_path, upstream.url, "--workers", 2) as sidecar:
        processes = workers(sidecar)
        sidecar.process.kill()
    assert len(processes) == 2
    for process in processes:
        eventually(lambda process=process: has_ended(process))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
