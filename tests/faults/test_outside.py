"""The judge, the collector and the webhook: first nothing listens, then it does not answer, then it does."""

import asyncio
import json
import threading
from contextlib import contextmanager

from starlette.requests import Request
from starlette.responses import Response

from tests.support.judge import MockJudge
from tests.support.load import SECRET, assert_all_stored
from tests.support.otlp import Receiver
from tests.support.servers import eventually, free_port, serving


@contextmanager
def stalling(app, port):
    """Serves an app that takes requests and sits on them until the event is set."""
    may_answer, waiting = threading.Event(), []

    async def stalled(scope, receive, send):
        waiting.append(scope["path"])
        while not may_answer.is_set():
            await asyncio.sleep(0.01)
        await app(scope, receive, send)

    with serving(stalled, port):
        eventually(lambda: waiting, 60)
        yield may_answer


def keeps_storing(load, sidecar):
    load.wait_for(30)
    count = len(load.answered)
    eventually(lambda: sidecar.metric("llmguard_stored_total") >= count)


def test_the_judge(load, start):
    port = free_port()
    judge = {"model": "j", "url": f"http://127.0.0.1:{port}/v1", "daily_calls": 10**6, "concurrency": 16}
    sidecar = start(judge=judge | {"criteria": ["relevance"]})
    load.start(sidecar)
    eventually(lambda: "the judge is unavailable" in sidecar.output, 60)
    with stalling(MockJudge(), port) as may_answer:
        keeps_storing(load, sidecar)
        load.stop()
        assert sidecar.metric("llmguard_judge_results_total") == 0
        may_answer.set()
        count = len(load.answered)
        eventually(lambda: sidecar.metric("llmguard_judge_results_total", criterion="overall") == count, 90)
    for row in assert_all_stored(load, sidecar):
        assert [s["status"] for s in row["scores"] if s["source"] == "judge"] == ["scored", "scored"]


def test_the_collector(load, start):
    port, receiver = free_port(), Receiver()
    otel = {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"http://127.0.0.1:{port}/v1/traces",
        "OTEL_BSP_MAX_QUEUE_SIZE": "20",
        "OTEL_BSP_SCHEDULE_DELAY": "100",
    }
    sidecar = start(otel)

    def dropped(*reasons):
        return sum(sidecar.metric("llmguard_dropped_total", reason=reason) for reason in reasons)

    load.start(sidecar)
    eventually(lambda: dropped("otel_backlog"))
    with stalling(receiver, port) as may_answer:
        keeps_storing(load, sidecar)
        may_answer.set()
        eventually(lambda: len(receiver.spans) > 40)
        assert_all_stored(load, sidecar)
        eventually(lambda: len(receiver.spans) + dropped("otel_backlog", "otel_export") == len(load.answered))


def test_the_webhook(load, start):
    port, messages = free_port(), []

    async def webhook(scope, receive, send):
        messages.append(await Request(scope, receive).body())
        await Response()(scope, receive, send)

    sidecar = start(
        drift={"bucket_seconds": 0.2, "webhook": f"http://127.0.0.1:{port}/{SECRET}"},
        notify={"gather_seconds": 0},
    )

    def notifications(result):
        return sidecar.metric("llmguard_drift_notifications_total", result=result)

    for _ in range(300):
        load.ask(sidecar)
    eventually(lambda: sidecar.metric("llmguard_drift_baseline", signal="refusal"))
    load.refusing = lambda number: True
    load.start(sidecar)
    eventually(lambda: notifications("retried"), 60)
    with stalling(webhook, port) as may_answer:
        load.wait_for(20)
        may_answer.set()
        eventually(lambda: notifications("sent"), 60)
    assert [(m["status"], m["signal"]) for m in map(json.loads, messages)] == [("firing", "refusal")]
    assert_all_stored(load, sidecar)
