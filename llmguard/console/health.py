"""The open routes of the admin port. They hold no user text and never wait for the store."""

from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from llmguard.runtime import Runtime


async def metrics(request: Request) -> Response:
    runtime: Runtime = request.app.state.runtime
    request.app.state.batcher.flush()  # so that the scrape counts every request answered so far
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(runtime.metrics), headers={"content-type": content_type})


async def alive(_request: Request) -> Response:
    return PlainTextResponse("ok\n")


async def ready(request: Request) -> Response:
    if request.app.state.runtime.ready:
        return PlainTextResponse("ok\n")
    return PlainTextResponse("starting or draining\n", 503)


routes = [Route("/metrics", metrics), Route("/healthz", alive), Route("/readyz", ready)]
