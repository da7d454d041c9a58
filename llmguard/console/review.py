"""The review page, and the same work through the API."""

from collections.abc import Awaitable
from typing import Any
from urllib.parse import quote

from msgspec import Struct, structs
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.console import guards, web
from llmguard.console.auth import needs
from llmguard.console.timeline import Entry, timeline
from llmguard.errors import LlmguardError
from llmguard.review.service import AlreadyAnswered, Assignment, ReviewService
from llmguard.store import conversations, review_queue
from llmguard.users import checked_name

NAME_SECONDS = 365 * 86_400
HOLD_BACK_SECONDS = 6  # long enough to notice a mistyped key and undo it


class Reviewer(Struct, forbid_unknown_fields=True):
    reviewer: str = ""  # only the admin token needs to give one


class Scoring(Struct, forbid_unknown_fields=True):
    score: int
    note: str = ""
    corrected: str = ""


class ScoringForm(Scoring):
    promote: str = ""  # the exchange to go on and promote


class Refused(Struct):
    outcome: str
    reason: str
    note: str
    corrected: str


def _signed(request: Request) -> str:
    """A named user may answer only their own items. The admin token, with no name, may answer any."""
    return web.user_of(request).name


def _reviews(request: Request) -> ReviewService:
    reviews: ReviewService = request.app.state.reviews
    return reviews


async def _page(request: Request, status: int = 200, refused: Refused | None = None) -> Response:
    reviews, reviewer = _reviews(request), web.reviewer_of(request)
    if not reviewer or ("name" in request.query_params and not web.user_of(request).name):
        return web.page(request, "reviewer.html")
    assignment = await reviews.next(reviewer)
    last, progress = await reviews.last_answer(reviewer), await reviews.progress(reviewer)
    context = {"assignment": assignment, "last": last, "progress": progress, "refused": refused}
    return web.page(request, "review.html", status=status, steps=await _steps(request, assignment), **context)


async def _steps(request: Request, assignment: Assignment | None) -> list[Entry]:
    """The timeline, if the question is about a whole conversation. Like the exchange, it has no verdicts."""
    if assignment is None or assignment.rubric.of != "conversation":
        return []
    async with web.runtime_of(request).store.read() as connection:
        conversation = await conversations.get(connection, assignment.exchange.conversation)
    return timeline(conversation, verdicts=False) if conversation else []


@needs("reviewer")
async def page(request: Request) -> Response:
    return await _page(request)


@needs("reviewer")
async def last_answer(request: Request) -> Response:
    """The part of the page that is fetched again once the judge's score is no longer held back."""
    last = await _reviews(request).last_answer(web.name_of(request))
    return web.page(request, "review_last.html", last=last)


@needs("reviewer")
async def name_form(request: Request) -> Response:
    try:
        name = checked_name((await web.read_form(request)).get("reviewer", ""))
    except LlmguardError as error:
        return web.page(request, "reviewer.html", status=400, error=str(error))
    if earlier := web.typed_name(request):
        await _reviews(request).leave(earlier)
    response = web.redirect("/review")
    response.set_cookie(web.REVIEWER_COOKIE, quote(name, safe=""), NAME_SECONDS, httponly=True)
    return response


async def _refusal(request: Request, action: Awaitable[object], outcome: str) -> Response | None:
    """Does the action. If it is refused, gives the review page with the reason and with what was typed."""
    try:
        await action
    except LlmguardError as error:
        if not (isinstance(error, AlreadyAnswered) and error.repeated):
            form = await web.read_form(request)
            refused = Refused(outcome, str(error), form.get("note", ""), form.get("corrected", ""))
            return await _page(request, guards.status_of(error), refused)
    return None


@needs("reviewer")
async def score_form(request: Request) -> Response:
    fields = await web.read_form(request)
    form = web.read_fields(fields, ScoringForm)
    scoring = _reviews(request).score(
        request.path_params["id"],
        form.score,
        form.note,
        form.corrected,
        by=_signed(request),
        hold_back=HOLD_BACK_SECONDS,
    )
    then = f"/exchanges/{quote(form.promote)}/promote?then=review" if form.promote else "/review"
    return await _refusal(request, scoring, "Your score was not saved") or web.saved(
        then, fields.get("draft", "")
    )


@needs("reviewer")
async def skip_form(request: Request) -> Response:
    form = await web.read_form(request)
    skipping = _reviews(request).skip(
        request.path_params["id"], form.get("note", ""), form.get("corrected", ""), by=_signed(request)
    )
    return await _refusal(request, skipping, "Not skipped") or web.redirect("/review")


@needs("reviewer")
async def undo_form(request: Request) -> Response:
    undoing = _reviews(request).undo(request.path_params["id"], by=_signed(request))
    return await _refusal(request, undoing, "Not undone") or web.redirect("/review")


def _item(assignment: Assignment | None) -> dict[str, Any] | None:
    return structs.asdict(assignment) | {"exchange": assignment.exchange.exported()} if assignment else None


async def queue_json(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        size = await review_queue.size(connection)
    reviewer = request.query_params.get("reviewer") or _signed(request)
    progress = await _reviews(request).progress(reviewer) if reviewer else None
    return web.json({"size": size.items, "oldest": size.oldest, "progress": progress})


@needs("reviewer")
async def next_json(request: Request) -> Response:
    given = await web.read_json(request, Reviewer) if await request.body() else Reviewer()
    reviews, reviewer = _reviews(request), web.name_of(request, given.reviewer)
    return web.json(
        {"item": _item(await reviews.next(reviewer)), "progress": await reviews.progress(reviewer)}
    )


@needs("reviewer")
async def score_json(request: Request) -> Response:
    given = await web.read_json(request, Scoring)
    assignment_id = request.path_params["id"]
    return web.json(
        await _reviews(request).score(
            assignment_id, given.score, given.note, given.corrected, by=_signed(request)
        )
    )


@needs("reviewer")
async def skip_json(request: Request) -> Response:
    return web.json(await _reviews(request).skip(request.path_params["id"], by=_signed(request)))


@needs("reviewer")
async def undo_json(request: Request) -> Response:
    return web.json(
        {"item": _item(await _reviews(request).undo(request.path_params["id"], by=_signed(request)))}
    )


routes = [
    Route("/review", page),
    Route("/review/last", last_answer),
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
