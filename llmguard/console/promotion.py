"""Promoting an exchange to the golden set, by a form or through the API."""

from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec import Struct
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard import golden
from llmguard.console import guards, web
from llmguard.console.auth import needs
from llmguard.console.exchanges import blind, named_in_path
from llmguard.datasets import Case, case_row
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange, Message
from llmguard.golden import fields
from llmguard.golden.promotion import with_review
from llmguard.store import golden as stored


class Promotion(Struct, forbid_unknown_fields=True):
    by: str | None = None
    reason: str | None = None
    reference: str | None = None
    keep_answer: bool = False
    category: str | None = None
    difficulty: str | None = None
    criteria: list[str] | None = None
    messages: list[Message] | None = None


async def _promote(request: Request, given: Promotion) -> golden.Draft:
    given.by = web.name_of(request, given.by)
    async with web.runtime_of(request).store.write() as connection:
        exchange = await named_in_path(request, connection)
        await blind(request, connection, [exchange])
        return await golden.promote(connection, exchange, **msgspec.structs.asdict(given))


async def _reviewed(request: Request) -> tuple[Exchange, str, Case | None]:
    """The exchange with its reviewer's correction as the reference, the note, and any case made from it."""
    async with web.runtime_of(request).store.read() as connection:
        exchange, note = await named_in_path(request, connection), ""
        if not await blind(request, connection, [exchange]):
            exchange, note = await with_review(connection, exchange)
        made = await stored.came_from(connection, [exchange.id])
        return exchange, note, await stored.get(connection, made[0]) if made else None


def _from_form(form: QueryParams, case: Case) -> Promotion:
    return Promotion(
        by=form.get("by"),
        reason=form.get("reason"),
        reference=form.get("reference"),
        keep_answer="keep_answer" in form,
        category=form.get("category"),
        difficulty=form.get("difficulty"),
        criteria=list(fields.lines(form.get("criteria", ""))),
        messages=fields.edited(case, fields.changed(case, form)).messages,
    )


def _repeats(form: QueryParams, promoted: Case) -> bool:
    """Whether the form asks for just the case that there is, as the second of two clicks does."""
    edits = fields.changed(promoted, form)
    if "keep_answer" in form:
        edits.pop("reference", None)
    return fields.edited(promoted, edits) == promoted


async def _send(request: Request, form: QueryParams, draft: Case) -> Case:
    try:
        return (await _promote(request, _from_form(form, draft))).case
    except golden.Duplicate:
        _, _, promoted = await _reviewed(request)
        if promoted and _repeats(form, promoted):
            return promoted
        raise


@needs("reviewer")
async def promotion_page(request: Request) -> Response:
    exchange, note, promoted = await _reviewed(request)
    draft, status = golden.draft(exchange), 200
    context: dict[str, Any] = {"exchange": exchange, "draft": draft, "promoted": promoted, "error": ""}
    values = fields.values(draft.case) | {"reason": " ".join(note.split()), "by": web.reviewer_of(request)}
    if request.method == "POST":
        form = await web.read_form(request)
        try:
            case = await _send(request, form, draft.case)
        except LlmguardError as error:
            # The form comes back as it was filled in, so that no edit is lost.
            context["error"], status, values = str(error), guards.status_of(error), values | dict(form)
        else:
            back = "/review" if request.query_params.get("then") == "review" else "/golden"
            return web.saved(f"{back}?{urlencode({'promoted': case.id})}", form.get("draft", ""))
    return web.page(
        request, "promote.html", status=status, values=values, difficulties=golden.DIFFICULTIES, **context
    )


def _draft_json(draft: golden.Draft, status: int) -> Response:
    return web.json({"case": case_row(draft.case), "edits": draft.edits}, status)


@needs("reviewer")
async def promotion_json(request: Request) -> Response:
    if request.method == "POST":
        return _draft_json(await _promote(request, await web.read_json(request, Promotion)), 201)
    exchange, _, _ = await _reviewed(request)
    return _draft_json(golden.draft(exchange), 200)


routes = [
    Route("/exchanges/{id}/promote", promotion_page, methods=["GET", "POST"]),
    Route("/api/exchanges/{id}/promote", promotion_json, methods=["GET", "POST"]),
]
