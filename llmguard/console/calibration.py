"""The calibration page and its JSON API."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.calibration import rejudging
from llmguard.calibration.agreement import ENOUGH_LABELS, matrix
from llmguard.calibration.worker import Calibration
from llmguard.console import web
from llmguard.errors import LlmguardError
from llmguard.store import feedback

MOST_UNMATCHED = 1_000


async def show(request: Request) -> Response:
    calibration: Calibration = request.app.state.calibration
    report = await calibration.report()
    if web.is_api(request):
        return web.json(report)
    return web.page(request, "calibration.html", report=report, matrix=matrix, enough=ENOUGH_LABELS)


async def rejudge(request: Request) -> Response:
    runtime = web.runtime_of(request)
    if runtime.settings.worker and not runtime.settings.judge.model:
        raise LlmguardError("There is no judge; name its model with --judge-model.")
    await rejudging.request(runtime.store, runtime.settings)
    return (
        web.json({"status": "started"}, 202) if web.is_api(request) else web.redirect("/calibration#frozen")
    )


async def unmatched_feedback(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        return web.json({"feedback": await feedback.unmatched(connection, MOST_UNMATCHED)})


routes = [
    Route("/calibration", show),
    Route("/calibration/rejudge", rejudge, methods=["POST"]),
    Route("/api/calibration", show),
    Route("/api/calibration/rejudge", rejudge, methods=["POST"]),
    Route("/api/feedback/unmatched", unmatched_feedback),
]
