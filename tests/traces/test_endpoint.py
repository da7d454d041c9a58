"""OTLP to real processes."""

import gzip
import json

import httpx2
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.support.otlp import Receiver, attributes
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream, request_for
from tests.traces.spans import as_protobuf, chat, export, recorded, signal_of, span

TOKEN = {"authorization": "Bearer ingest-token"}
PROTOBUF = {"content-type": "application/x-protobuf"}
QUICK = {"ingest_token": "ingest-token", "sample_rate": 1, "traces": {"wait_seconds": 0.3}}


@pytest.fixture(scope="module")
def collector():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def worker(tmp_path_factory, collector):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
    with Sidecar(tmp_path_factory.mktemp("worker"), config=QUICK, env=env, command="worker") as sidecar:
        yield sidecar


def post(sidecar, body=None, signal="traces", headers=TOKEN, **options):
    return httpx2.post(f"{sidecar.admin_url}/v1/{signal}", json=body, headers=headers, timeout=30, **options)


def stored(sidecar, app):
    return [row for row in sidecar.export() if row["app"] == app]


def test_the_sdks_span_is_checked_redacted_and_scored_under_its_own_ids(worker, collector):
    provider = TracerProvider(resource=Resource.create({"service.name": "shop"}))
    exporter = OTLPSpanExporter(f"{worker.admin_url}/v1/traces", headers=TOKEN, compression=Compression.Gzip)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    answer = "I'm sorry, but I can't help with that."
    with provider.get_tracer("test").start_span(
        "chat", attributes=chat("I am ann@example.org", answer)
    ) as sent:
        pass
    (row,) = eventually(lambda: stored(worker, "shop"))
    assert "ann@" not in json.dumps(row)
    assert row["cost"] > 0
    span_id = sent.context.span_id.to_bytes(8)
    results = eventually(lambda: [attributes(one) for one in collector.records if one.span_id == span_id])
    failed = [
        one["gen_ai.evaluation.name"] for one in results if one["gen_ai.evaluation.score.label"] == "fail"
    ]
    assert (failed, collector.spans) == (["refusal"], [])


def test_a_langgraph_agent_is_one_conversation(worker):
    for one in recorded("langgraph-openinference")[0]:
        one["resourceSpans"][0]["resource"] = export(service="agent")["resourceSpans"][0]["resource"]
        assert post(worker, content=as_protobuf(one), headers=TOKEN | PROTOBUF).status_code == 200
    first, second = eventually(lambda: len(rows := stored(worker, "agent")) == 2 and rows)
    assert first["conversation"] == second["conversation"] != ""


def test_status_names_the_setting_for_spans_without_text(worker):
    for one in recorded("silent-otel")[0]:
        assert post(worker, one, signal_of(one)).json() == {}
    setting = "7  cities: set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
    eventually(lambda: setting in worker.cli("status").stdout)
    eventually(lambda: worker.metric("llmguard_requests_total", app="cities") == 8)
    assert worker.metric("llmguard_cost_dollars_total", app="cities") > 0


def test_the_token_can_do_nothing_else(worker):
    assert worker.cli("ingest-token").stdout == "ingest-token\n"
    assert worker.admin.post("/v1/traces", json={}).status_code == 200
    assert worker.admin.get("/api/exchanges", headers=TOKEN).status_code == 401
    assert worker.admin.post("/api/feedback", headers=TOKEN, json={}).status_code == 401
    refused = post(worker, content=b"", headers=PROTOBUF)
    assert (refused.status_code, "ingest-token" in Status.FromString(refused.content).message) == (401, True)


def test_a_bad_span_is_a_partial_success(worker):
    body = export(span({}, spanId="00" * 8), span({}), span({}, traceId="ab"))
    assert post(worker, body).json()["partialSuccess"]["rejectedSpans"] == "2"
    answer = post(worker, content=as_protobuf(body), headers=TOKEN | PROTOBUF)
    assert ExportTraceServiceResponse.FromString(answer.content).partial_success.rejected_spans == 2


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        (PROTOBUF, b"\xff\xff", 400),
        ({"content-type": "application/json"}, b"{", 400),
        ({"content-type": "text/plain"}, b"", 415),
        (PROTOBUF | {"content-encoding": "gzip"}, b"not gzip", 400),
        (PROTOBUF | {"content-encoding": "gzip"}, gzip.compress(bytes(17 * 2**20)), 413),
        ({"content-type": "application/json"}, b"{}" + b" " * 5 * 2**20, 200),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_statuses(worker, headers, body, status):
    assert post(worker, content=body, headers=TOKEN | headers).status_code == status


def test_a_full_buffer_asks_senders_to_wait_and_a_stop_loses_nothing(tmp_path):
    config = QUICK | {"traces": {"wait_seconds": 600, "buffer_limit": "1MiB"}}
    with Sidecar(tmp_path, config=config, command="worker") as worker:
        accepted = 0
        while (
            answer := post(worker, export(*[span(chat(answer="A word. " * 4000)) for _ in range(40)]))
        ).is_success:
            accepted += 40
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "2")
        eventually(lambda: post(worker, {}).is_success)
        assert worker.stop() == 0
        assert len(worker.export()) == accepted


def test_a_call_counts_once_across_processes(tmp_path, database):
    config = QUICK | {"database": database, "traces": {"wait_seconds": 600}}
    with Upstream() as upstream, Sidecar(tmp_path / "proxy", upstream.url, config=config | QUICK) as proxy:
        traced_only = span(chat())
        post(proxy, export(traced_only))
        path, body = request_for()
        response_id = httpx2.post(proxy.url + path, content=body).json()["id"]
        both = span(chat(answer="Paris is the capital of France.", response_id=response_id))
        assert len(proxy.exported(2)) == 2
    with Sidecar(tmp_path / "worker", config=config, command="worker") as worker:
        post(worker, export(traced_only, both, span(chat(answer="Only here."))))
        assert worker.stop() == 0
        assert sorted(row["answer"] for row in worker.export()) == [
            "Only here.",
            "Paris is the capital of France.",
            "Paris.",
        ]
