"""Labelling an exchange from its page, and turning a label into an example for the rubric."""

from urllib.parse import quote

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.calibration.examples import rubrics_for, with_example
from llmguard.console import web
from llmguard.console.auth import needs
from llmguard.console.exchanges import blind
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.judge import Rubric
from llmguard.judge.rubric import as_yaml, require
from llmguard.review.service import ReviewService
from llmguard.store import exchanges


class _Label(Struct, forbid_unknown_fields=True):
    criterion: str
    score: int
    note: str = ""
    reviewer: str | None = None


class _Example(Struct):
    criterion: str
    reviewer: str = ""
    download: bool = False


def _rubrics_of(request: Request, exchange: Exchange) -> dict[str, Rubric]:
    return rubrics_for(exchange, web.runtime_of(request).settings.judge)


async def _exchange(request: Request) -> tuple[Exchange, bool]:
    """With whether it waits for this person's blind review."""
    async with web.runtime_of(request).store.read() as connection:
        exchange = await exchanges.get(connection, request.path_params["id"])
        if exchange is None:
            raise HTTPException(404, "There is no such exchange. It may have been erased.")
        return exchange, bool(await blind(request, connection, [exchange]))


@needs("reviewer")
async def label(request: Request) -> Response:
    is_api = web.is_api(request)
    given = (
        await web.read_json(request, _Label)
        if is_api
        else web.read_fields(await web.read_form(request), _Label)
    )
    exchange, waiting = await _exchange(request)
    if waiting:
        raise LlmguardError("This exchange waits for your review. Score it there first.")
    rubric = require(_rubrics_of(request, exchange), given.criterion)
    reviews: ReviewService = request.app.state.reviews
    await reviews.label(exchange, rubric, given.score, given.note, web.name_of(request, given.reviewer))
    page = f"/exchanges/{quote(exchange.id, safe='')}#label"
    return web.json({"status": "labelled"}) if is_api else web.redirect(page)


async def example(request: Request) -> Response:
    asked = web.read_fields(request.query_params, _Example)
    exchange, _ = await _exchange(request)
    rubric = require(_rubrics_of(request, exchange), asked.criterion)
    text = as_yaml(with_example(rubric, exchange, asked.reviewer)) + "\n"
    if asked.download:
        return Response(text, headers=web.download(f"{quote(rubric.name)}.yaml", "application/yaml"))
    return web.page(request, "rubric_example.html", exchange=exchange, rubric=rubric, text=text, wanted=asked)


routes = [
    Route("/exchanges/{id}/label", label, methods=["POST"]),
    Route("/exchanges/{id}/example", example),
    Route("/api/exchanges/{id}/label", label, methods=["POST"]),
]
