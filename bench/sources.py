"""Model spans a second, imported rows a second, and what a flood of spans costs proxied requests.

    python -m bench.sources [spans] [import] [flood]

Rates are by the CPU time of the llmguard process, so they are those of one core.
"""

import gzip
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import httpx2
import psutil
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from bench import workloads
from tests.support.servers import ADMIN_TOKEN, LLMGUARD, Sidecar, clean_environment
from tests.support.upstream import Upstream, request_for
from tests.traces.spans import as_protobuf, chat, export, recorded, span

BATCH = 500
REQUESTS = 40
SENTENCE = "the order was sent to your address and it should arrive within three working days of payment"
HEADERS = {"authorization": f"Bearer {ADMIN_TOKEN}", "content-type": "application/x-protobuf"}


def prose(chance, words):
    return " ".join(chance.choices(SENTENCE.split(), k=words)).capitalize() + "."


def conventions(chance):
    return export(*[span(chat(prose(chance, 200), prose(chance, 100))) for _ in range(BATCH)])


def openinference(chance):
    """A recorded span, with texts of the same lengths."""
    scoped = recorded("openinference")[0][0]["resourceSpans"][0]["scopeSpans"][0]
    template = json.dumps(scoped["spans"][0]["attributes"])

    def attributes():
        text = template.replace("What is the capital of France?", prose(chance, 200))
        text = text.replace("Paris is the capital of France.", prose(chance, 100))
        return json.loads(text.replace("chatcmpl-", f"chatcmpl-{chance.getrandbits(64)}"))

    spans = [span({}, name="ChatCompletion") | {"attributes": attributes()} for _ in range(BATCH)]
    return export(*spans, scope=scoped["scope"]["name"])


def history(chance):
    """An agent's 100 turns, which take 40 KB."""
    return [(("assistant", "user")[turn % 2], prose(chance, 75)) for turn in range(100)]


def long_conventions(chance):
    def attributes():
        turns = [
            {"role": role, "parts": [{"type": "text", "content": text}]} for role, text in history(chance)
        ]
        return chat(answer=prose(chance, 100)) | {"gen_ai.input.messages": json.dumps(turns)}

    return export(*[span(attributes()) for _ in range(BATCH // 10)])


def long_openinference(chance):
    """It has an attribute for each field of each message."""

    def attributes():
        fields = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o-mini"}
        for side, turns in (("input", history(chance)), ("output", [("assistant", prose(chance, 100))])):
            for number, (role, text) in enumerate(turns):
                start = f"llm.{side}_messages.{number}.message"
                fields |= {f"{start}.role": role, f"{start}.content": text}
        return fields

    return export(*[span(attributes()) for _ in range(BATCH // 10)])


def bodies(make):
    """Gzipped requests, each with new ids."""
    request = TracesData.FromString(as_protobuf(make(random.Random(1))))
    while True:
        for one in request.resource_spans[0].scope_spans[0].spans:
            one.trace_id, one.span_id = os.urandom(16), os.urandom(8)
        yield gzip.compress(request.SerializeToString(), 1)


def send(client, sidecar, body):
    headers = HEADERS | {"content-encoding": "gzip"}
    while (
        answer := client.post(f"{sidecar.admin_url}/v1/traces", content=body, headers=headers)
    ).status_code == 503:
        time.sleep(int(answer.headers["retry-after"]))
    answer.raise_for_status()


def spans_a_second(folder, make):
    spans = REQUESTS * len(make(random.Random(1))["resourceSpans"][0]["scopeSpans"][0]["spans"])
    config = {"traces": {"wait_seconds": 1}}
    with Sidecar(folder, config=config, command="worker") as worker, httpx2.Client(timeout=60) as client:
        process, requests = psutil.Process(worker.process.pid), bodies(make)
        before = sum(process.cpu_times()[:2])
        for _ in range(REQUESTS):
            send(client, worker, next(requests))
        while worker.metric("llmguard_requests_total") < spans:
            time.sleep(0.5)
        seconds = sum(process.cpu_times()[:2]) - before
        return f"{spans / seconds:,.0f} a second, {process.memory_info().rss / 1e6:.0f} MB"


def short_rows(count):
    chance = random.Random(1)
    return [{"question": prose(chance, 30), "answer": prose(chance, 100)} for _ in range(count)]


def agent_rows():
    calls = workloads.conversations()
    return [
        {"request": json.loads(request), "response": json.loads(response)}
        for request, [response] in zip(calls.requests, calls.responses, strict=True)
    ]


def rows_a_second(folder, rows):
    start = time.time() - 7 * 86_400
    folder.mkdir()
    with (folder / "log.jsonl").open("w") as log:
        for number, row in enumerate(rows):
            labels = {"time": start + number * 0.1, "app": "shop", "model": "gpt-4o-mini"}
            print(json.dumps(labels | row), file=log)
    command = [*LLMGUARD, "import", "log.jsonl"]
    process = subprocess.Popen(command, cwd=folder, env=clean_environment(), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{len(rows) / (usage.ru_utime + usage.ru_stime):,.0f} a second, {usage.ru_maxrss / 1e3:.0f} MB"


def latencies(sidecar, seconds=5):
    path, body = request_for()
    times, end = [], time.monotonic() + seconds
    with httpx2.Client() as client:
        while (began := time.monotonic()) < end:
            client.post(sidecar.url + path, content=body).raise_for_status()
            times.append((time.monotonic() - began) * 1000)
            time.sleep(0.005)
    return f"median {statistics.median(times):.2f} ms, p99 {statistics.quantiles(times, n=100)[-1]:.2f} ms"


def flood(folder):
    requests, done = bodies(conventions), threading.Event()
    prepared = [next(requests) for _ in range(20)]

    def keep_sending():
        with httpx2.Client(timeout=60) as client:
            while prepared and not done.is_set():
                send(client, sidecar, prepared.pop())

    with (
        Upstream() as upstream,
        Sidecar(folder, upstream.url, config={"traces": {"wait_seconds": 1}}) as sidecar,
    ):
        print(f"proxied requests alone: {latencies(sidecar)}")
        senders = [threading.Thread(target=keep_sending) for _ in range(4)]
        for sender in senders:
            sender.start()
        print(f"during a flood of spans: {latencies(sidecar)}")
        print(f"spans taken meanwhile: {sidecar.metric('llmguard_spans_total') / 5:,.0f} a second")
        done.set()
        for sender in senders:
            sender.join()


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["spans", "import", "flood"]
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        for make in (
            (conventions, openinference, long_conventions, long_openinference) if "spans" in wanted else ()
        ):
            print(f"spans, {make.__name__}: {spans_a_second(root / make.__name__, make)}")
        if "import" in wanted:
            print(f"import, 30,000 short rows: {rows_a_second(root / 'short', short_rows(30_000))}")
            print(f"import, 4,800 calls of agents: {rows_a_second(root / 'agent', agent_rows())}")
        if "flood" in wanted:
            flood(root / "flood")
