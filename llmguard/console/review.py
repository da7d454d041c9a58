"""The review page, and the same work through the API."""

from contextlib import suppress
from typing import Any
from urllib.parse import quote

from msgspec import Struct, structs
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.console import web
from llmguard.console.auth import needs
from llmguard.review.service import AlreadyAnswered, Assignment, ReviewService
from llmguard.store import review_queue
from llmguard.users import checked_name

NAME_SECONDS = 365 * 86_400


class Reviewer(Struct, forbid_unknown_fields=True):
    reviewer: str | None = None


class Scoring(Struct, forbid_unknown_fields=True):
    score: int
    note: str = ""
    corrected: str = ""


class ScoringForm(Scoring):
    promote: str = ""  # the exchange to go on and promote


def _reviews(request: Request) -> ReviewService:
    reviews: ReviewService = request.app.state.reviews
    return reviews


@needs("reviewer")
async def page(request: Request) -> Response:
    reviews, reviewer = _reviews(request), web.reviewer_of(request)
    if not reviewer or "name" in request.query_params:
        return web.page(request, "reviewer.html")
    assignment = await reviews.next(reviewer)
    last, progress = await reviews.last_answer(reviewer), await reviews.progress(reviewer)
    return web.page(request, "review.html", assignment=assignment, last=last, progress=progress)


@needs("reviewer")
async def name_form(request: Request) -> Response:
    name = checked_name((await web.read_form(request)).get("reviewer", ""))
    response = web.redirect("/review")
    response.set_cookie(web.REVIEWER_COOKIE, quote(name, safe=""), NAME_SECONDS, httponly=True)
    return response


@needs("reviewer")
async def score_form(request: Request) -> Response:
    form = web.read_fields(await web.read_form(request), ScoringForm)
    # A key pressed twice sends the form twice.
    with suppress(AlreadyAnswered):
        await _reviews(request).score(request.path_params["id"], form.score, form.note, form.corrected)
    return web.redirect(
        f"/exchanges/{quote(form.promote)}/promote?then=review" if form.promote else "/review"
    )


@needs("reviewer")
async def skip_form(request: Request) -> Response:
    with suppress(AlreadyAnswered):
        await _reviews(request).skip(request.path_params["id"])
    return web.redirect("/review")


@needs("reviewer")
async def undo_form(request: Request) -> Response:
    await _reviews(request).undo(request.path_params["id"])
    return web.redirect("/review")


def _item(assignment: Assignment | None) -> dict[str, Any] | None:
    return structs.asdict(assignment) | {"exchange": assignment.exchange.exported()} if assignment else None


async def queue_json(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        size = await review_queue.size(connection)
    reviewer = request.query_params.get("reviewer")
    progress = await _reviews(request).progress(reviewer) if reviewer else None
    return web.json({"size": size.items, "oldest": size.oldest, "progress": progress})


@needs("reviewer")
async def next_json(request: Request) -> Response:
    reviews, reviewer = (
        _reviews(request),
        web.name_of(request, (await web.read_json(request, Reviewer)).reviewer),
    )
    return web.json(
        {"item": _item(await reviews.next(reviewer)), "progress": await reviews.progress(reviewer)}
    )


@needs("reviewer")
async def score_json(request: Request) -> Response:
    given = await web.read_json(request, Scoring)
    assignment_id = request.path_params["id"]
    return web.json(await _reviews(request).score(assignment_id, given.score, given.note, given.corrected))


@needs("reviewer")
async def skip_json(request: Request) -> Response:
    return web.json(await _reviews(request).skip(request.path_params["id"]))


@needs("reviewer")
async def undo_json(request: Request) -> Response:
    return web.json({"item": _item(await _reviews(request).undo(request.path_params["id"]))})


routes = [
    Route("/review", page),
    Route("/review/name", name_form, methods=["POST"]),
    Route("/review/{id:int}/score", score_form, methods=["POST"]),
    Route("/review/{id:int}/skip", skip_form, methods=["POST"]),
    Route("/review/{id:int}/undo", undo_form, methods=["POST"]),
    Route("/api/review", queue_json),
    Route("/api/review/next", next_json, methods=["POST"]),
    Route("/api/review/{id:int}/score", score_json, methods=["POST"]),
    Route("/api/review/{id:int}/skip", skip_json, methods=["POST"]),
    Route("/api/review/{id:int}/undo", undo_json, methods=["POST"]),
]
