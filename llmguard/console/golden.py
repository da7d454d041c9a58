"""The golden set, and promotion to it."""

from typing import Annotated, Any
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, Struct
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard import golden
from llmguard.console import web
from llmguard.console.auth import needs
from llmguard.console.exchanges import blind, named_in_path
from llmguard.datasets import case_row
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange, Message
from llmguard.golden.editing import edits_needed
from llmguard.golden.promotion import with_review
from llmguard.golden.summary import in_category
from llmguard.store import golden as stored

PAGE = 50
RECENT_CHANGES = 8


class Promotion(Struct, forbid_unknown_fields=True):
    by: str | None = None
    reason: str | None = None
    reference: str | None = None
    keep_answer: bool = False
    category: str | None = None
    difficulty: str | None = None
    criteria: list[str] | None = None
    messages: list[Message] | None = None


class Removal(Struct, forbid_unknown_fields=True):
    id: str
    by: str | None = None
    reason: str = ""


class Listing(Struct):
    page: Annotated[int, Meta(ge=1)] = 1
    category: str = ""


async def _promote(request: Request, given: Promotion) -> golden.Draft:
    given.by = web.name_of(request, given.by)
    async with web.runtime_of(request).store.write() as connection:
        exchange = await named_in_path(request, connection)
        return await golden.promote(connection, exchange, **msgspec.structs.asdict(given))


async def _remove(request: Request, given: Removal) -> None:
    async with web.runtime_of(request).store.write() as connection:
        await golden.remove(connection, given.id, by=web.name_of(request, given.by), reason=given.reason)


async def _reviewed(request: Request) -> tuple[Exchange, str, list[str]]:
    """The exchange with its reviewer's correction as the reference, the note, and any case made from it."""
    async with web.runtime_of(request).store.read() as connection:
        exchange = await named_in_path(request, connection)
        await blind(request, connection, [exchange])
        reviewed, note = await with_review(connection, exchange)
        return reviewed, note, await stored.came_from(connection, [exchange.id])


def _from_form(form: QueryParams, exchange: Exchange) -> Promotion:
    def edited(name: str, text: str) -> str:
        """Browsers rewrite line endings, which is no edit."""
        written = form.get(name, text)
        return text if written.splitlines() == text.splitlines() else written

    return Promotion(
        by=form.get("by", ""),
        reason=form.get("reason"),
        reference=form.get("reference"),
        keep_answer="keep_answer" in form,
        category=form.get("category"),
        difficulty=form.get("difficulty"),
        criteria=[line.strip() for line in form.get("criteria", "").splitlines() if line.strip()],
        messages=[
            msgspec.structs.replace(message, content=edited(f"message-{place}", message.content))
            for place, message in enumerate(exchange.messages)
        ],
    )


@needs("reviewer")
async def promotion_page(request: Request) -> Response:
    exchange, note, promoted = await _reviewed(request)
    draft, status = golden.draft(exchange), 200
    context: dict[str, Any] = {"exchange": exchange, "edits": draft.edits, "error": ""}
    if request.method == "POST":
        given = _from_form(await web.read_form(request), exchange)
        try:
            case = (await _promote(request, given)).case
        except LlmguardError as error:
            # The form comes back as it was filled in, so that no edit is lost.
            context["error"], status = str(error), 409 if isinstance(error, golden.Duplicate) else 400
        else:
            back = "/review" if request.query_params.get("then") == "review" else "/golden"
            return web.redirect(f"{back}?{urlencode({'promoted': case.id})}")
    else:
        case = draft.case
        given = Promotion(
            by=web.reviewer_of(request),
            reason=note,
            reference=case.reference,
            category=case.category,
            difficulty=case.difficulty,
            criteria=[],
            messages=case.messages,
        )
    context |= {"given": given, "promoted": promoted, "difficulties": golden.DIFFICULTIES}
    return web.page(request, "promote.html", status=status, **context)


async def set_page(request: Request) -> Response:
    listing = web.read_fields(request.query_params, Listing)
    async with web.runtime_of(request).store.read() as connection:
        cases = await stored.cases(connection)
        summary = await golden.summarise(connection, cases)
        changes = await stored.changes(connection, RECENT_CHANGES)
    cases = in_category(cases, listing.category)
    shown, more = cases[(listing.page - 1) * PAGE : listing.page * PAGE], len(cases) > listing.page * PAGE
    return web.page(
        request, "golden.html", cases=shown, more=more, listing=listing, summary=summary, changes=changes
    )


async def case_page(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        case = await stored.get(connection, request.query_params.get("id", "").replace("\0", ""))
    if case is None:
        raise HTTPException(404, "The golden set has no such case.")
    return web.page(request, "case.html", case=case, exchange=case.to_exchange(), edits=edits_needed(case))


async def remove_form(request: Request) -> Response:
    await _remove(request, web.read_fields(await web.read_form(request), Removal))
    return web.redirect("/golden")


def _draft_json(draft: golden.Draft, status: int) -> Response:
    return web.json({"case": case_row(draft.case), "edits": draft.edits}, status)


@needs("reviewer")
async def promotion_json(request: Request) -> Response:
    if request.method == "POST":
        return _draft_json(await _promote(request, await web.read_json(request, Promotion)), 201)
    exchange, _, _ = await _reviewed(request)
    return _draft_json(golden.draft(exchange), 200)


async def set_json(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        cases = await stored.cases(connection)
        summary = await golden.summarise(connection, cases)
    return web.json({"summary": summary, "cases": [case_row(case) for case in cases]})


async def set_file(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        cases = await stored.cases(connection)
    return Response(
        b"".join(golden.export_lines(cases)), headers=web.download("golden.jsonl", "application/jsonl")
    )


async def remove_json(request: Request) -> Response:
    given = await web.read_json(request, Removal)
    await _remove(request, given)
    return web.json({"removed": given.id})


routes = [
    Route("/exchanges/{id}/promote", promotion_page, methods=["GET", "POST"]),
    Route("/golden", set_page),
    Route("/golden/case", case_page),
    Route("/golden/remove", remove_form, methods=["POST"]),
    Route("/api/exchanges/{id}/promote", promotion_json, methods=["GET", "POST"]),
    Route("/api/golden", set_json),
    Route("/api/golden.jsonl", set_file),
    Route("/api/golden/remove", remove_json, methods=["POST"]),
]
