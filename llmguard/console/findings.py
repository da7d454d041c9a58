"""Findings, and what people do with them."""

from typing import Literal
from urllib.parse import urlencode

from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.console import web
from llmguard.console.auth import needs
from llmguard.console.exchanges import blind
from llmguard.errors import LlmguardError
from llmguard.findings import actions
from llmguard.findings.reasons import why_failed
from llmguard.store import finding_searches, findings
from llmguard.store.findings import Finding

HIDDEN = "The reason is hidden until you have reviewed it."
NO_LONGER_FAILING = "It failed at the time of the search. What is stored of it now shows no failure."


class Listing(Struct):
    app: str | None = None
    all: bool = False


class Change(Struct, forbid_unknown_fields=True):
    title: str | None = None
    status: Literal["open", "muted", "fixed"] | None = None


class Done(Struct):
    """How many examples the last action added, for the notice that follows it."""

    golden: int | None = None
    review: int | None = None


async def _named_in_path(request: Request, connection: AsyncConnection) -> Finding:
    finding = await findings.get(connection, request.path_params["id"].replace("\0", ""))
    if finding is None:
        raise HTTPException(404, "There is no such finding. One goes when all its exchanges have gone.")
    return finding


async def list_findings(request: Request) -> Response:
    wanted = web.read_fields(request.query_params, Listing)
    async with web.runtime_of(request).store.read() as connection:
        schedule = await finding_searches.schedule(connection)
        if web.is_api(request):
            listed = await findings.listing(connection, wanted.app, everything=wanted.all)
            return web.json({"findings": listed})
        current = await findings.top(connection, wanted.app, None)
        set_aside = await findings.set_aside(connection, wanted.app)
    return web.page(
        request, "findings.html", current=current, set_aside=set_aside, schedule=schedule, app=wanted.app
    )


async def show(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        finding = await _named_in_path(request, connection)
        if web.is_api(request):
            return web.json(finding)
        examples = await actions.examples_of(connection, finding)
        hidden = await blind(request, connection, examples)
    done = web.read_fields(request.query_params, Done)
    reasons = {
        example.id: why_failed(example) or [HIDDEN if example.id in hidden else NO_LONGER_FAILING]
        for example in examples
    }
    return web.page(
        request, "finding.html", finding=finding, examples=examples, hidden=hidden, reasons=reasons, done=done
    )


@needs("reviewer")
async def change(request: Request) -> Response:
    if web.is_api(request):
        given = await web.read_json(request, Change)
    else:
        form = await web.read_form(request)
        given = web.read_fields(form, Change)
        given.title = form.get("title")  # an empty one is a change too
    by = web.name_of(request)
    async with web.runtime_of(request).store.write() as connection:
        finding = await _named_in_path(request, connection)
        if given.title is not None:
            await actions.rename(connection, finding, given.title, by=by)
        if given.status:
            await actions.set_status(connection, finding, given.status, by=by)
        finding = await _named_in_path(request, connection)
    return web.json(finding) if web.is_api(request) else web.redirect(f"/findings/{finding.id}")


def _report(request: Request, finding: Finding, where: str, added: list[str]) -> Response:
    if web.is_api(request):
        return web.json({"added": added})
    return web.redirect(f"/findings/{finding.id}?{urlencode({where: len(added)})}")


@needs("reviewer")
async def add_to_golden_set(request: Request) -> Response:
    async with web.runtime_of(request).store.write() as connection:
        finding = await _named_in_path(request, connection)
        added = await actions.add_to_golden_set(connection, finding, by=web.name_of(request))
    return _report(request, finding, "golden", added)


@needs("reviewer")
async def send_to_review(request: Request) -> Response:
    async with web.runtime_of(request).store.write() as connection:
        finding = await _named_in_path(request, connection)
        added = await actions.send_to_review(connection, finding)
    return _report(request, finding, "review", added)


@needs("reviewer")
async def search(request: Request) -> Response:
    runtime = web.runtime_of(request)
    if not runtime.settings.findings.every_minutes:
        raise LlmguardError("findings.every_minutes is 0, so only `llmguard findings` searches.")
    async with runtime.store.write() as connection:
        await findings.request_search(connection)
    return (
        web.json({"status": "requested"}, 202)
        if web.is_api(request)
        else web.redirect("/findings?requested=1")
    )


routes = [
    route
    for root in ("/findings", "/api/findings")
    for route in (
        Route(root, list_findings),
        Route(f"{root}/search", search, methods=["POST"]),
        Route(f"{root}/{{id}}", show),
        Route(f"{root}/{{id}}", change, methods=["POST"]),
        Route(f"{root}/{{id}}/golden", add_to_golden_set, methods=["POST"]),
        Route(f"{root}/{{id}}/review", send_to_review, methods=["POST"]),
    )
]
