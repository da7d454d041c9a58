"""Records what real instrumentations send for the calls of app.py, and what the proxy reads of those calls.

    python -m tests.traces.record PYTHON NODE_FOLDER [NAME...]

PYTHON has the packages in requirements.txt, and NODE_FOLDER has those that app.mjs imports.
"""

import base64
import gzip
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.requests import Request
from starlette.responses import Response

from llmguard import formats
from llmguard.exchange import ToolCall
from tests.support.servers import clean_environment, serving
from tests.support.upstream import Reply, Upstream

HERE = Path(__file__).parent
CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
LATEST = {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"}
NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "TRACELOOP_TELEMETRY": "false", "DO_NOT_TRACK": "1"}

# The instrumentations, the scenarios and the environment of each recording.
RECORDINGS = {
    "openinference": ("openinference+openinference-anthropic", "chat+responses+anthropic", {}),
    "openllmetry": ("openllmetry+openllmetry-anthropic", "chat+responses+anthropic", {}),
    "otel-events": ("otel", "chat", {CONTENT: "true"}),
    "otel-attributes": ("otel", "chat", LATEST | {CONTENT: "span_only"}),
    "otel-details-event": ("otel", "chat", LATEST | {CONTENT: "event_only"}),
    "two-instrumentations": ("openinference+openllmetry", "chat", {}),
    "langgraph-openinference": ("openinference-langchain+openinference", "langgraph", {}),
    "langgraph-openllmetry": ("openllmetry-langchain+openllmetry", "langgraph", {}),
    "vercel": ("", "", {}),
    "silent-openinference": (
        "openinference",
        "chat",
        {"OPENINFERENCE_HIDE_INPUTS": "true", "OPENINFERENCE_HIDE_OUTPUTS": "true"},
    ),
    "silent-openllmetry": ("openllmetry", "chat", {"TRACELOOP_TRACE_CONTENT": "false"}),
    "silent-otel": ("otel", "chat", {}),
}


def reply(received):
    request = received.exchange
    if "weather" in request.question and request.messages[-1].role != "tool":
        return Reply("", (ToolCall("weather", {"city": "Paris"}, "call_1"),))
    return {
        "What is the weather in Paris?": Reply("It is 18 degrees in Paris."),
        "Name a city in JSON.": Reply('{"city":"Paris"}'),
        "Write at length.": Reply("Paris is a city that", stop="length"),
        "Fail.": Reply("Slow down.", status=429),
    }.get(request.question, Reply())


def as_json(path, body):
    """OTLP's JSON differs from protobuf's own in that its ids are hexadecimal."""
    if body.startswith(b"{"):
        return json.loads(body)
    kind = ExportLogsServiceRequest if path == "/v1/logs" else ExportTraceServiceRequest
    text = json.dumps(MessageToDict(kind.FromString(body), use_integers_for_enums=True))
    ids = re.compile(r'("(?:traceId|spanId|parentSpanId)": ")([^"]*)')
    return json.loads(ids.sub(lambda found: found[1] + base64.b64decode(found[2]).hex(), text))


def without_stack_traces(value):
    """They hold the paths of the machine that recorded them."""
    if isinstance(value, list):
        return [without_stack_traces(item) for item in value if "exception.stacktrace" not in _keys(item)]
    if isinstance(value, dict):
        return {key: without_stack_traces(item) for key, item in value.items()}
    return value


def _keys(item):
    return [item.get("key")] if isinstance(item, dict) else []


def as_the_proxy_reads(received):
    exchange = received.exchange
    if b"Slow down." in received.sent:
        exchange.outcome = "upstream_error"
    else:
        formats.FORMATS[exchange.format].read_response(exchange, received.sent)
    return exchange


def record(name, python, node_folder):
    instrumentations, scenarios, variables = RECORDINGS[name]
    exports = []

    async def collector(scope, receive, send):
        exports.append(as_json(scope["path"], await Request(scope, receive).body()))
        await Response()(scope, receive, send)

    with Upstream(reply) as upstream, serving(collector) as otlp_url:
        if instrumentations:
            command = [python, HERE / "app.py", upstream.url, otlp_url, instrumentations, scenarios]
        else:
            command = ["node", shutil.copy(HERE / "app.mjs", node_folder), upstream.url, otlp_url]
        subprocess.run(command, env=clean_environment(NO_TELEMETRY | variables), check=True)
    recording = {
        "exports": without_stack_traces(exports),
        "proxied": [as_the_proxy_reads(received) for received in upstream.requests],
    }
    (HERE / "recorded" / f"{name}.json.gz").write_bytes(
        gzip.compress(msgspec.json.encode(recording), mtime=0)
    )


if __name__ == "__main__":
    for name in sys.argv[3:] or RECORDINGS:
        record(name, *sys.argv[1:3])
