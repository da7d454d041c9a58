import json
import os
import pty
import select
import shutil
import subprocess
import sys
import termios
from importlib.metadata import entry_points

import httpx2
import pytest

from llmguard.capture.tracing import Tracing
from llmguard.config import Settings
from llmguard.exchange import Message, Usage
from llmguard.runtime import Runtime
from llmguard.score import Score
from llmguard.store import Store
from llmguard.telemetry import genai
from tests.support.exchanges import make_exchange
from tests.support.judge import MockJudge
from tests.support.otlp import Receiver, attributes
from tests.support.servers import Sidecar, clean_environment, eventually, free_port
from tests.support.upstream import Reply, Upstream, request_for

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACEPARENT = f"00-{TRACE}-{CALLER}-01"
FAILED = Score("refusal", "check", "scored", 0.0, False, "said no to ann@example.com")
JUDGED = Score("relevance", "judge", "scored", 0.75, True, "On topic.")


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
async def start(receiver, monkeypatch):
    """Starts the stage with these OTEL_* variables."""
    started = []

    async def start(**variables):
        defaults = {"EXPORTER_OTLP_ENDPOINT": receiver.url, "BSP_SCHEDULE_DELAY": 10}
        for name, value in (defaults | variables).items():
            monkeypatch.setenv(f"OTEL_{name}", str(value))
        settings = Settings()
        started.append(Tracing(Runtime(settings, Store(settings))))
        await started[-1].run()
        return started[-1]

    yield start
    receiver.stalled = False
    for stage in started:
        await stage.close()


def dropped(stage, reason):
    return stage.runtime.metrics.registry.get_sample_value("llmguard_dropped_total", {"reason": reason})


def test_a_span_joins_the_callers_trace_with_an_event_for_each_score(tmp_path, receiver):
    def results():
        return {attributes(record)["gen_ai.evaluation.name"]: record for record in receiver.records}

    with (
        Upstream(Reply("CANARY is the answer", stop="length", model="model-a-2027")) as upstream,
        MockJudge(score=4) as judge,
    ):
        flags = ["--judge-model", "judge", "--judge-url", judge.url, "--sample-rate", "1"]
        with Sidecar(
            tmp_path, upstream.url, *flags, env={"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}
        ) as sidecar:
            path, body = request_for(question="CANARY?", parameters={"temperature": 0.5, "stop": "CANARY"})
            headers = {"traceparent": TRACEPARENT, "authorization": "CANARY", "x-llmguard-user": "CANARY"}
            response = httpx2.post(f"{sidecar.url}{path}?key=CANARY", content=body, headers=headers)
            eventually(lambda: "overall" in results() and receiver.spans)

    [span] = receiver.spans
    assert (span.name, span.kind) == ("chat model-a", span.SPAN_KIND_CLIENT)
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, CALLER)
    assert span.start_time_unix_nano < span.end_time_unix_nano
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "model-a",
        "gen_ai.request.temperature": 0.5,
        "gen_ai.response.model": "model-a-2027",
        "gen_ai.response.finish_reasons": ["length"],
        "gen_ai.usage.input_tokens": 12,
        "gen_ai.usage.output_tokens": 7,
        "llmguard.id": response.headers["x-llmguard-id"],
    }
    assert expected.items() <= attributes(span).items()
    assert receiver.resources[0]["service.name"] == "llmguard"
    for record in receiver.records:
        assert record.event_name == "gen_ai.evaluation.result"
        assert (record.trace_id, record.span_id) == (span.trace_id, span.span_id)
        assert "gen_ai.evaluation.explanation" not in attributes(record)
    assert attributes(results()["truncated"])["gen_ai.evaluation.score.label"] == "fail"
    assert attributes(results()["overall"])["gen_ai.evaluation.score.value"] == 0.75
    assert not any(b"CANARY" in request.body for request in receiver.requests)


async def test_text_is_exported_when_asked_for_and_is_redacted(start, receiver):
    stage = await start(INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="True")
    stage.observe([make_exchange("No.", "I am ann@example.com", scores=[FAILED])])
    [record] = eventually(lambda: receiver.records)
    [asked] = json.loads(attributes(receiver.spans[0])["gen_ai.input.messages"])
    [answered] = json.loads(attributes(receiver.spans[0])["gen_ai.output.messages"])
    assert asked["parts"][0]["content"].startswith("I am ")
    assert answered["parts"] == [{"type": "text", "content": "No."}]
    assert attributes(record)["gen_ai.evaluation.explanation"].startswith("said no to ")
    assert not any(b"ann@example.com" in request.body for request in receiver.requests)


async def test_without_logs_the_events_travel_in_the_trace(start, receiver):
    stage = await start(LOGS_EXPORTER="none")
    exchange = make_exchange(scores=[FAILED])
    stage.observe([exchange])
    await stage.scored(None, exchange, [JUDGED], 1.0)
    await stage.scored(None, exchange, [Score("feedback", "user", "scored", 1.0, True, None)], None)
    eventually(lambda: len(receiver.spans) == 3)
    names = [attributes(event)["gen_ai.evaluation.name"] for span in receiver.spans for event in span.events]
    assert names == ["refusal", "relevance", "feedback"]
    first = receiver.spans[0].span_id
    assert [span.parent_span_id for span in receiver.spans] == [b"", first, first]


async def test_the_standard_variables_reach_the_exporter(start, receiver):
    stage = await start(
        SERVICE_NAME="shop", EXPORTER_OTLP_HEADERS="x-team=Blue", EXPORTER_OTLP_COMPRESSION="gzip"
    )
    stage.observe([make_exchange(outcome="upstream_error", status=429, choices=[])])
    [span] = eventually(lambda: receiver.spans)
    assert (span.status.code, attributes(span)["error.type"]) == (span.status.STATUS_CODE_ERROR, "429")
    assert receiver.resources[0]["service.name"] == "shop"
    assert {"x-team": "Blue", "content-encoding": "gzip"}.items() <= dict(
        receiver.requests[0].headers
    ).items()


@pytest.mark.parametrize(
    ("variables", "traceparent", "sampled"),
    [
        ({}, TRACEPARENT[:-1] + "0", False),
        ({}, f"00-{'0' * 32}-{CALLER}-00", True),
        ({"TRACES_SAMPLER": "ALWAYS_ON"}, TRACEPARENT[:-1] + "0", True),
        ({"TRACES_SAMPLER": "parentbased_always_off"}, TRACEPARENT, True),
        ({"TRACES_SAMPLER": "parentbased_always_off"}, "", False),
        ({"TRACES_SAMPLER": "traceidratio", "TRACES_SAMPLER_ARG": 0.5}, TRACEPARENT, False),
        ({"TRACES_SAMPLER": "traceidratio", "TRACES_SAMPLER_ARG": 0.6}, TRACEPARENT, True),
    ],
)
async def test_the_sampler_decides_for_the_span_and_its_later_scores(
    start, receiver, variables, traceparent, sampled
):
    stage = await start(**variables)
    exchange = make_exchange(traceparent=traceparent)
    stage.observe([exchange])
    await stage.scored(None, exchange, [JUDGED], 1.0)
    await stage.close()
    eventually(lambda: len(receiver.spans) == len(receiver.records) == sampled)
    assert exchange.traceparent.endswith("-01" if sampled else "-00")


async def test_a_slow_collector_costs_a_bounded_queue_and_counted_drops(start, receiver):
    stage = await start(BSP_MAX_QUEUE_SIZE=10)
    receiver.stalled = True
    stage.observe([make_exchange()])
    eventually(lambda: receiver.requests)
    stage.observe([make_exchange() for _ in range(100)])
    assert dropped(stage, "otel_backlog") == 90
    receiver.stalled = False
    eventually(lambda: len(receiver.spans) == 11)


async def test_large_texts_cannot_fill_the_memory(start, receiver):
    stage = await start(INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="span_only")
    receiver.stalled = True
    stage.observe([make_exchange()])
    eventually(lambda: receiver.requests)
    stage.observe([make_exchange(messages=[Message("user", " " * 2**20)]) for _ in range(20)])
    assert dropped(stage, "otel_backlog") == 4


async def test_a_refusing_collector_is_counted_and_export_resumes(start, receiver):
    stage = await start()
    receiver.status = 500
    stage.observe([make_exchange(), make_exchange()])
    eventually(lambda: dropped(stage, "otel_export") == 2)
    receiver.status = 200
    stage.observe([make_exchange()])
    assert len(eventually(lambda: receiver.spans)) == 1


async def test_a_collector_that_is_down_is_counted(start):
    stage = await start(EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{free_port()}", EXPORTER_OTLP_TIMEOUT=0.2)
    stage.observe([make_exchange()])
    eventually(lambda: dropped(stage, "otel_export") == 1)


async def test_a_silent_collector_does_not_hold_up_the_end(start, receiver):
    stage = await start()
    receiver.stalled = True
    stage.observe([make_exchange()])
    await stage.close()
    assert dropped(stage, "otel_export") == 1


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"EXPORTER_OTLP_PROTOCOL": "grpc"}, "opentelemetry-exporter-otlp-proto-grpc"),
        ({"TRACES_EXPORTER": "carrier-pigeon"}, "OTEL_TRACES_EXPORTER"),
        ({"TRACES_SAMPLER": "xray"}, "OTEL_TRACES_SAMPLER"),
        ({"BSP_MAX_QUEUE_SIZE": "many"}, "OTEL_BSP_MAX_QUEUE_SIZE"),
    ],
)
async def test_a_setting_that_cannot_work_is_explained_and_stops_nothing_else(
    start, caplog, variables, advice
):
    if "grpc" in advice and entry_points(name="otlp_proto_grpc"):
        pytest.skip("the grpc exporter is installed")
    stage = await start(**variables)
    eventually(lambda: any(advice in (getattr(record, "detail", "") or "") for record in caplog.records))
    assert stage.describe() == "off"


async def test_the_sdk_can_be_disabled(start):
    assert (await start(SDK_DISABLED="true")).describe() == "off"


def test_nothing_is_loaded_when_it_is_off():
    code = """
import asyncio, sys, threading
from llmguard.config import Settings
from llmguard.capture.tracing import Tracing
from llmguard.runtime import Runtime
asyncio.run(Tracing(Runtime(Settings(), None)).run())
assert threading.active_count() == 1 and "opentelemetry" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], env=clean_environment(), check=True)


def test_token_counts_include_cache_and_reasoning_once():
    billed = (Usage({"input": 10, "cache_read": 100, "output": 8, "web_searches": 2}),)
    found = genai.span_attributes(make_exchange(input_tokens=10, output_tokens=5, billed=billed))
    assert (found["gen_ai.usage.input_tokens"], found["gen_ai.usage.output_tokens"]) == (110, 8)


async def test_the_collectors_own_receiver_understands_us(start):
    """otel-tui is a terminal viewer built on the OpenTelemetry Collector."""
    program = shutil.which("otel-tui") or pytest.skip("needs otel-tui on the PATH")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (50, 250))
    port, shown = free_port(), bytearray()
    flags = f"--host 127.0.0.1 --http {port} --grpc {free_port()} --disable-internal-metrics".split()

    def shows(text):
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return text in shown

    # Opening the terminal in a new session makes it the program's own.
    command = ["sh", "-c", f'exec "$@" <{os.ttyname(terminal)} >&0', "sh", program, *flags]
    with subprocess.Popen(command, start_new_session=True, env=os.environ | {"TERM": "xterm"}) as viewer:
        try:
            eventually(lambda: shows(b"Traces"))
            stage = await start(EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{port}")
            stage.observe([make_exchange(requested_model="model-a", scores=[FAILED])])
            eventually(lambda: shows(b"chat model-a"))
            os.write(screen, b"\t\t")  # to the page of logs
            eventually(lambda: shows(b"refusal: fail"))
        finally:
            viewer.kill()
            os.close(screen)
            os.close(terminal)
