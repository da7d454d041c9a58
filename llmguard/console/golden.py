"""The golden set: finding, editing and removing cases, and the log of those changes."""

from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlencode

from msgspec import Meta, Struct, structs
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard import golden
from llmguard.console import guards, promotion, web
from llmguard.console.auth import needs
from llmguard.datasets import Case, case_row
from llmguard.datasets.identity import content_digest
from llmguard.errors import LlmguardError
from llmguard.golden import editing, fields, history, listing
from llmguard.store import golden as stored

PAGE = 50
RECENT_CHANGES = 5


class Action(Struct, forbid_unknown_fields=True):
    id: str
    by: str | None = None
    reason: str = ""


class Edit(Action):
    values: dict[str, str] = {}
    version: str = ""  # of the case that the editor saw


class Paging(Struct):
    page: Annotated[int, Meta(ge=1, le=10**9)] = 1

    @property
    def start(self) -> int:
        return (self.page - 1) * PAGE


def _case_path(case_id: str, **more: str) -> str:
    return f"/golden/case?{urlencode({'id': case_id} | more)}"


def _asked_id(request: Request) -> str:
    return request.query_params.get("id", "").replace("\0", "")


async def _remove(request: Request, given: Action) -> None:
    async with web.runtime_of(request).store.write() as connection:
        await golden.remove(connection, given.id, by=web.name_of(request, given.by), reason=given.reason)


async def _restore(request: Request, given: Action) -> Case:
    async with web.runtime_of(request).store.write() as connection:
        return await editing.restore(
            connection, given.id, by=web.name_of(request, given.by), reason=given.reason
        )


async def _edit(request: Request, given: Edit) -> Case:
    async with web.runtime_of(request).store.write() as connection:
        by = web.name_of(request, given.by)
        return await editing.edit(
            connection, given.id, given.values, given.version, by=by, reason=given.reason
        )


async def set_page(request: Request) -> Response:
    wanted, paging = (
        web.read_fields(request.query_params, listing.Filter),
        web.read_fields(request.query_params, Paging),
    )
    async with web.runtime_of(request).store.read() as connection:
        cases = await stored.cases(connection)
        summary = await golden.summarise(connection, cases)
        changes = await stored.changes(connection, RECENT_CHANGES)
    found = listing.matching(cases, wanted)
    removed = request.query_params.get("removed")
    context: dict[str, Any] = {
        "rows": [golden.Draft(case, editing.edits_needed(case)) for case in found[paging.start :][:PAGE]],
        "filters": {name: value for name, value in structs.asdict(wanted).items() if value},
        "matches": len(found),
        "more": len(found) > paging.start + PAGE,
        "removed": None if any(case.id == removed for case in cases) else removed,
    }
    return web.page(
        request, "golden.html", wanted=wanted, paging=paging, summary=summary, changes=changes, **context
    )


async def log_page(request: Request) -> Response:
    paging = web.read_fields(request.query_params, Paging)
    async with web.runtime_of(request).store.read() as connection:
        changes = await stored.changes(connection, PAGE + 1, skip=paging.start, values=True)
    context: dict[str, Any] = {
        "changes": changes[:PAGE],
        "more": len(changes) > PAGE,
        "changed_fields": history.changed_fields,
    }
    return web.page(request, "golden_log.html", paging=paging, **context)


async def _case_page(request: Request, case_id: str, refused: LlmguardError | None = None) -> Response:
    """A form that was refused comes back with its edits on top of the case as it is now."""
    async with web.runtime_of(request).store.read() as connection:
        current = await stored.get(connection, case_id)
        changes = await stored.changes(connection, case_id=case_id, values=True)
    if current is None and not changes:
        raise HTTPException(404, "The golden set has no such case.")
    case = current or changes[0].old
    values = {"reason": "", "by": web.reviewer_of(request)} | (fields.values(case) if case else {})
    if refused and case:
        form = await web.read_form(request)
        base = editing.version_in(changes, form.get("version", "")) or case
        values |= fields.changed(base, form) | {name: form[name] for name in ("reason", "by") if name in form}
    context: dict[str, Any] = {
        "case_id": case_id,
        "case": case,
        "removed": current is None,
        "version": content_digest(case) if case else "",
        "edits": editing.edits_needed(current) if current else [],
        "values": values,
        "difficulties": golden.DIFFICULTIES,
        "changes": changes,
        "changed_fields": history.changed_fields,
        "error": str(refused or ""),
    }
    return web.page(request, "case.html", status=guards.status_of(refused) if refused else 200, **context)


async def case_page(request: Request) -> Response:
    return await _case_page(request, _asked_id(request))


@needs("reviewer")
async def edit_form(request: Request) -> Response:
    form = await web.read_form(request)
    values = {
        name: text for name, text in form.items() if name not in (*web.FORM_FIELDS, *Edit.__struct_fields__)
    }
    given = Edit(_asked_id(request), form.get("by"), form.get("reason", ""), values, form.get("version", ""))
    try:
        await _edit(request, given)
    except LlmguardError as error:
        return await _case_page(request, given.id, error)
    return web.saved(_case_path(given.id, saved="1"), form.get("draft", ""))


async def remove_form(request: Request) -> Response:
    given = web.read_fields(await web.read_form(request), Action)
    with suppress(editing.NoSuchCase):
        await _remove(request, given)
    return web.redirect(f"/golden?{urlencode({'removed': given.id})}")


async def restore_form(request: Request) -> Response:
    given = web.read_fields(await web.read_form(request), Action)
    await _restore(request, given)
    return web.redirect(_case_path(given.id))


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


async def log_json(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        changes = await stored.changes(connection, case_id=_asked_id(request) or None, values=True)
    return web.json({"changes": [history.entry(change) for change in changes]})


@needs("reviewer")
async def edit_json(request: Request) -> Response:
    given = await web.read_json(request, Edit)
    return web.json({"case": case_row(await _edit(request, given))})


async def remove_json(request: Request) -> Response:
    given = await web.read_json(request, Action)
    await _remove(request, given)
    return web.json({"removed": given.id})


async def restore_json(request: Request) -> Response:
    return web.json({"case": case_row(await _restore(request, await web.read_json(request, Action)))})


routes = [
    *promotion.routes,
    Route("/golden", set_page),
    Route("/golden/log", log_page),
    Route("/golden/case", case_page),
    Route("/golden/case", edit_form, methods=["POST"]),
    Route("/golden/remove", remove_form, methods=["POST"]),
    Route("/golden/restore", restore_form, methods=["POST"]),
    Route("/api/golden", set_json),
    Route("/api/golden.jsonl", set_file),
    Route("/api/golden/log", log_json),
    Route("/api/golden/edit", edit_json, methods=["POST"]),
    Route("/api/golden/remove", remove_json, methods=["POST"]),
    Route("/api/golden/restore", restore_json, methods=["POST"]),
]
