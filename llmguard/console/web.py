"""What the routes of the admin port share: reading requests, and writing pages and JSON."""

import re
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from llmguard.console import filters
from llmguard.console.auth import Auth
from llmguard.errors import LlmguardError
from llmguard.runtime import Runtime

T = TypeVar("T")

REVIEWER_COOKIE = "llmguard_reviewer"
_NUL = re.compile(rb"(?<!\\)(?:\\\\)*\\u0000")

templates = Environment(
    loader=PackageLoader("llmguard.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(filters.FILTERS)


def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


def auth_of(request: Request) -> Auth:
    auth: Auth = request.app.state.auth
    return auth


def reviewer_of(request: Request) -> str:
    """The name that this browser reviews under, or an empty string."""
    return unquote(request.cookies.get(REVIEWER_COOKIE, "")).replace("\0", "")


def is_api(request: Request) -> bool:
    return str(request.scope["path"]).startswith("/api/")


async def read_form(request: Request) -> QueryParams:
    """The fields of a posted form, with plain newlines."""
    if not hasattr(request.state, "form"):
        fields = QueryParams(await request.body()).multi_items()
        request.state.form = QueryParams(
            [(name, value.replace("\r\n", "\n").replace("\0", "")) for name, value in fields]
        )
    form: QueryParams = request.state.form
    return form


async def read_json(request: Request, kind: type[T]) -> T:
    body = await request.body()
    if _NUL.search(body):
        raise LlmguardError("The body has a NUL character in it, which cannot be stored.")
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise LlmguardError(f"The body is not the JSON that this route takes: {error}") from None


def read_fields(fields: QueryParams, kind: type[T]) -> T:
    """A query string or a form as a Struct. Empty fields take their defaults."""
    given = {name: value.replace("\0", "") for name, value in fields.items() if value and name != "csrf"}
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise LlmguardError(f"A parameter is wrong: {error}") from None


def page(request: Request, template: str, *, status: int = 200, **context: Any) -> Response:
    shared = {
        "path": request.scope["path"],
        "asked": request.query_params,
        "signed_in": hasattr(request.state, "csrf"),
        "csrf": getattr(request.state, "csrf", ""),
        "reviewer": reviewer_of(request),
        "settings": runtime_of(request).settings,
    }
    return HTMLResponse(templates.get_template(template).render(shared | context), status)


def json(data: Any, status: int = 200) -> Response:
    """Takes whatever msgspec encodes: Structs, dataclasses and plain values. NaN becomes null."""
    return Response(msgspec.json.encode(data), status, media_type="application/json")


def download(name: str, content_type: str) -> dict[str, str]:
    """The headers that make a browser save a response as a file."""
    return {
        "content-type": f"{content_type}; charset=utf-8",
        "content-disposition": f'attachment; filename="{name}"',
    }


def redirect(path: str) -> Response:
    return RedirectResponse(path, 303)


def problem(request: Request, status: int, message: str) -> Response:
    if is_api(request):
        return json({"error": message}, status)
    return page(request, "problem.html", status=status, title=HTTPStatus(status).phrase, message=message)
