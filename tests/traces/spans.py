"""Recorded OTLP requests, hand-made ones, and a way to read either without a server."""

import base64
import gzip
import json
import math
import re
import secrets
import time
from pathlib import Path

import msgspec
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from llmguard.capture.traces import otlp
from llmguard.capture.traces.assembler import Assembler
from llmguard.exchange import Exchange

_ID = re.compile(r'("(?:traceId|spanId|parentSpanId)": ")([^"]*)')


def recorded(name):
    """The requests that an instrumentation sent, and the exchanges that the proxy reads of the same calls."""
    recording = json.loads(gzip.decompress((Path(__file__).parent / f"recorded/{name}.json.gz").read_bytes()))
    return recording["exports"], msgspec.convert(recording["proxied"], list[Exchange])


def signal_of(export):
    return "logs" if "resourceLogs" in export else "traces"


def as_protobuf(export):
    text = _ID.sub(lambda id: id[1] + base64.b64encode(bytes.fromhex(id[2])).decode(), json.dumps(export))
    return ParseDict(
        json.loads(text), LogsData() if "resourceLogs" in export else TracesData()
    ).SerializeToString()


def pairs(attributes):
    def value(given):
        if isinstance(given, list):
            return {"arrayValue": {"values": list(map(value, given))}}
        if isinstance(given, dict):
            return {"kvlistValue": {"values": pairs(given)}}
        kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(given)]
        return {kind: str(given) if type(given) is int else given}

    return [{"key": key, "value": value(given)} for key, given in attributes.items()]


def span(attributes, parent=None, start=None, seconds=1.0, **fields):
    start = time.time() - seconds if start is None else start
    return {
        "traceId": parent["traceId"] if parent else secrets.token_hex(16),
        "spanId": secrets.token_hex(8),
        "parentSpanId": parent["spanId"] if parent else "",
        "name": "step",
        "startTimeUnixNano": str(int(start * 1e9)),
        "endTimeUnixNano": str(int((start + seconds) * 1e9)),
        "attributes": pairs(attributes),
    } | fields


def chat(question="What is the capital of France?", answer="Paris.", response_id=None):
    """The attributes of a model span, as the GenAI conventions have them."""

    def turn(role, text):
        return {"role": role, "parts": [{"type": "text", "content": text}]}

    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.response.id": f"chatcmpl-{secrets.token_hex(8)}" if response_id is None else response_id,
        "gen_ai.usage.input_tokens": 12,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.input.messages": json.dumps([turn("user", question)]),
        "gen_ai.output.messages": json.dumps([turn("assistant", answer) | {"finish_reason": "stop"}]),
    }


def export(*spans, service="cities", scope="by-hand"):
    scoped = {"scope": {"name": scope}, "spans": list(spans)}
    return {
        "resourceSpans": [
            {"resource": {"attributes": pairs({"service.name": service})}, "scopeSpans": [scoped]}
        ]
    }


class Reading:
    """An assembler with a clock that the test sets."""

    def __init__(self, max_bytes=2**26):
        self.assembler = Assembler(10, max_bytes)

    def add(self, *exports, now=0, protobuf=False):
        for one in exports:
            self.assembler.begin_request()
            if protobuf:
                records = otlp.read_protobuf(as_protobuf(one), signal_of(one))
            else:
                records = otlp.read_json(json.dumps(one).encode())
            for record in records:
                self.assembler.add(record, now)
        return self

    def calls(self, now=math.inf):
        return list(filter(None, map(self.assembler.take, self.assembler.due(now))))

    def exchanges(self, now=math.inf):
        return [call.exchange for call in self.calls(now)]
