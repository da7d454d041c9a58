"""An OTLP/HTTP receiver on a real socket, which decodes with the protocol's own definitions."""

import asyncio
import gzip
from contextlib import ExitStack
from types import SimpleNamespace

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.requests import Request
from starlette.responses import Response

from tests.support.servers import serving


def attributes(message):
    def plain(value):
        kind = value.WhichOneof("value")
        return list(map(plain, value.array_value.values)) if kind == "array_value" else getattr(value, kind)

    return {pair.key: plain(pair.value) for pair in message.attributes}


class Receiver:
    """Serves at `url` in a `with` block. Set `status` to refuse, or `stalled` to keep senders waiting."""

    def __init__(self):
        self.status, self.stalled = 200, False
        self.spans, self.records, self.resources, self.requests = [], [], [], []

    def __enter__(self):
        self._stack = ExitStack()
        self.url = self._stack.enter_context(serving(self))
        return self

    def __exit__(self, *_error):
        self.stalled = False
        self._stack.close()

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        body = await request.body()
        if request.headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        self.requests.append(SimpleNamespace(path=scope["path"], headers=request.headers, body=body))
        while self.stalled:
            await asyncio.sleep(0.01)
        if self.status == 200 and scope["path"] == "/v1/traces":
            for group in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.resources.append(attributes(group.resource))
                self.spans += [span for scoped in group.scope_spans for span in scoped.spans]
        elif self.status == 200:
            for group in ExportLogsServiceRequest.FromString(body).resource_logs:
                self.records += [record for scoped in group.scope_logs for record in scoped.log_records]
        await Response(status_code=self.status, media_type="application/x-protobuf")(scope, receive, send)
