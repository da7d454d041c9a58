"""Replays and their reports."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.console import web
from llmguard.console.exchanges import blinded_name
from llmguard.evals.replay import saving
from llmguard.evals.reports import html, tables, words
from llmguard.store import replays

PAGE = 50


class Listing(Struct):
    page: Annotated[int, Meta(ge=1, le=10**6)] = 1


async def list_replays(request: Request) -> Response:
    number = web.read_fields(request.query_params, Listing).page
    async with web.runtime_of(request).store.read() as connection:
        found = await saving.newest(connection, PAGE + 1, (number - 1) * PAGE)
    shown, more = found[:PAGE], len(found) > PAGE
    if web.is_api(request):
        return web.json({"replays": [outcome.fields() | {"topics": None} for outcome in shown], "more": more})
    return web.page(request, "replays.html", outcomes=shown, more=more, number=number, words=words)


async def show_replay(request: Request) -> Response:
    replay_id = request.path_params["id"]
    async with web.runtime_of(request).store.read() as connection:
        # A reviewer must not learn the judge's score of an exchange that awaits a blind audit.
        reviewer = blinded_name(request)
        hidden = set() if reviewer is None else await replays.hidden_cases(connection, replay_id, reviewer)
        outcome = await saving.load(connection, replay_id, hidden)
    if outcome is None:
        raise HTTPException(404, "There is no such replay.")
    if web.is_api(request):
        return web.json(outcome.fields() | {"hidden_cases": len(hidden)})
    cases = html.changed_cases(outcome, link="/exchanges/")
    return web.page(
        request,
        "replay.html",
        outcome=outcome,
        tables=tables.tables(outcome),
        cases=cases,
        hidden=len(hidden),
        words=words,
    )


async def stylesheet(_request: Request) -> Response:
    return Response(html.cases_style(), media_type="text/css")


routes = [
    Route("/replays", list_replays),
    Route("/replays/cases.css", stylesheet),
    Route("/replays/{id}", show_replay),
    Route("/api/replays", list_replays),
    Route("/api/replays/{id}", show_replay),
]
