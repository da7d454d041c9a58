"""The calibration page and its JSON API."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.calibration import rejudging
from llmguard.calibration.agreement import ENOUGH_LABELS, matrix
from llmguard.calibration.from_store import LiveReport
from llmguard.calibration.wording import agreement_sentence
from llmguard.calibration.worker import Calibration
from llmguard.console import web
from llmguard.console.exchanges import blind
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.judge import load_rubrics
from llmguard.store import feedback

MOST_UNMATCHED = 1_000


async def show(request: Request) -> Response:
    calibration: Calibration = request.app.state.calibration
    report = await calibration.report()
    await _hide_open_audits(request, report)
    if web.is_api(request):
        return web.json(report)
    rubrics = load_rubrics(web.runtime_of(request).settings.judge)
    answer_rubrics = [name for name, rubric in rubrics.items() if rubric.of == "answer"]
    helpers: dict[str, Any] = {"matrix": matrix, "sentence": agreement_sentence, "enough": ENOUGH_LABELS}
    return web.page(request, "calibration.html", report=report, rubrics=answer_rubrics, **helpers)


async def _hide_open_audits(request: Request, report: LiveReport) -> None:
    """A disagreement shows the judge's score, which a second reviewer must not see beforehand."""
    shown = [Exchange(id=item.id) for found in report.criteria.values() for item in found.disagreements]
    async with web.runtime_of(request).store.read() as connection:
        hidden = await blind(request, connection, shown)
    for found in report.criteria.values():
        found.disagreements[:] = [item for item in found.disagreements if item.id not in hidden]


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
