"""OTLP over HTTP, with a token that can do nothing else. Answers are as the OTLP specification has them."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.capture.reading import decompressed
from llmguard.capture.traces import otlp
from llmguard.capture.traces.receiver import TraceReceiver
from llmguard.console import guards
from llmguard.formats import FormatError
from llmguard_proxy.codings import Unreadable

MAX_BYTES = 16 * 2**20  # of a request, before and after it is decompressed
MAX_WAITING_BYTES = 8 * 2**20  # of the requests that are being read or wait their turn
PROTOBUF, JSON = "application/x-protobuf", "application/json"

_TOKEN_HINT = "Send the ingest token as `Authorization: Bearer TOKEN`; `llmguard ingest-token` prints it."
_REJECTED = "Each span and event needs a valid trace id and span id, and JSON within llmguard's limits."


class Endpoint:
    def __init__(self, receiver: TraceReceiver) -> None:
        self._receiver = receiver
        self._waiting_bytes = 0

    def routes(self) -> list[Route]:
        """The size is checked here, since a refusal must be in OTLP's own form."""
        paths = ("/v1/traces", "/v1/logs")
        return [Route(path, self._answer, methods=["POST"], max_body_size=2**40) for path in paths]

    async def _answer(self, request: Request) -> Response:
        signal = request.url.path.rpartition("/")[2]
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            await guards.require_token(request, await self._receiver.token(), _TOKEN_HINT)
            if media_type not in (PROTOBUF, JSON):
                raise HTTPException(415, f"Send OTLP as {PROTOBUF} or as {JSON}.")
            rejected = await self._receive(request, signal, media_type)
        except HTTPException as error:
            return _failure(media_type, error.status_code, error.detail, error.headers)
        return _success(media_type, signal, rejected)

    async def _receive(self, request: Request, signal: str, media_type: str) -> int:
        if self._receiver.full or self._waiting_bytes >= MAX_WAITING_BYTES:
            raise HTTPException(503, "llmguard has no room for more spans just now.", {"retry-after": "2"})
        chunks: list[bytes] = []
        size = 0

        def read() -> Iterator[otlp.Span | otlp.Event]:
            body = decompressed(chunks, request.headers.get("content-encoding", "").encode(), MAX_BYTES)
            return otlp.read_json(body) if media_type == JSON else otlp.read_protobuf(body, signal)

        try:
            async for chunk in request.stream():
                chunks.append(chunk)
                size += len(chunk)
                self._waiting_bytes += len(chunk)
                if size > MAX_BYTES:
                    raise _too_large()
            return await self._receiver.receive(read)
        except Unreadable as error:
            if str(error) == "too_large":
                raise _too_large() from None
            raise HTTPException(400, "The body is not compressed as its Content-Encoding says.") from None
        except FormatError as error:
            raise HTTPException(400, f"The request cannot be read: {error}.") from None
        finally:
            self._waiting_bytes -= size


def _too_large() -> HTTPException:
    return HTTPException(413, f"A request may hold {MAX_BYTES >> 20} MB. Send smaller batches.")


def _success(media_type: str, signal: str, rejected: int) -> Response:
    if media_type == JSON:
        name = "rejectedSpans" if signal == "traces" else "rejectedLogRecords"
        partial = {"partialSuccess": {name: str(rejected), "errorMessage": _REJECTED}}
        return _json(partial if rejected else {})
    # The responses for spans and for logs have the same encoding.
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans, response.partial_success.error_message = rejected, _REJECTED
    return Response(response.SerializeToString(), media_type=PROTOBUF)


def _failure(media_type: str, status: int, message: str, headers: Mapping[str, str] | None) -> Response:
    if media_type != PROTOBUF:
        return _json({"message": message}, status, headers)
    from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

    return Response(Status(message=message).SerializeToString(), status, headers, PROTOBUF)


def _json(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, JSON)
