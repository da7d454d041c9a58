"""What the routes of the admin port share: reading requests, and writing pages and JSON."""

import re
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from llmguard.console import evidence, filters
from llmguard.console.auth import Auth
from llmguard.errors import LlmguardError
from llmguard.periods import MINUTE
from llmguard.runtime import Runtime
from llmguard.users import User, checked_name

T = TypeVar("T")

REVIEWER_COOKIE = "llmguard_reviewer"
FORM_FIELDS = ("csrf", "draft")  # which any form may have beside its own
SAVED_COOKIE = "llmguard_saved"  # read by drafts.js
_LOCAL_PATH = re.compile(r"/(?![/\\])[ -~]*")
_ORIGIN = re.compile(r"^https?://[^/]*")
_NUL = re.compile(rb"(?<!\\)(?:\\\\)*\\u0000")
_TITLES = {401: "Sign in first", 403: "That is not allowed", 404: "There is no such page"}

templates = Environment(
    loader=PackageLoader("llmguard.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(filters.FILTERS | evidence.FILTERS)


def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


def auth_of(request: Request) -> Auth:
    auth: Auth = request.app.state.auth
    return auth


def user_of(request: Request) -> User:
    user: User = request.state.user
    return user


def typed_name(request: Request) -> str:
    """The name that someone who signed in with the admin token gave, or an empty string."""
    return unquote(request.cookies.get(REVIEWER_COOKIE, "")).replace("\0", "")


def reviewer_of(request: Request) -> str:
    """The name that this request reviews under. It is empty for an admin token that has given none."""
    return user_of(request).name or typed_name(request)


def name_of(request: Request, given: str | None = None) -> str:
    """The name that goes on a change. Only the admin token, which has no name, may give one."""
    named = user_of(request).name
    return named or checked_name(typed_name(request) or "admin" if given is None else given)


def local_path(wanted: str) -> str:
    """`wanted` if it is a page of the console, and otherwise the overview."""
    return wanted if _LOCAL_PATH.fullmatch(wanted) else "/"


def previous_page(request: Request) -> str:
    """The page whose link or form made this request."""
    return local_path(_ORIGIN.sub("", request.headers.get("referer", "")))


def is_same_origin(request: Request) -> bool:
    """Browsers send the first header only over HTTPS and to loopback. A proxy may rewrite the host."""
    headers = request.headers
    own_origin = headers.get("origin", "").partition("://")[2] == request.url.netloc
    return headers.get("sec-fetch-site") == "same-origin" or own_origin


def is_api(request: Request) -> bool:
    return str(request.scope["path"]).startswith("/api/")


def wants_page(request: Request) -> bool:
    """A browser also comes to the API, by the links that download files."""
    return not is_api(request) or request.headers.get("accept", "").startswith("text/html,application/xhtml")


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
    given = {
        name: value.replace("\0", "") for name, value in fields.items() if value and name not in FORM_FIELDS
    }
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise LlmguardError(f"A parameter is wrong: {error}") from None


def page(request: Request, template: str, *, status: int = 200, **context: Any) -> Response:
    user = getattr(request.state, "user", None)
    shared = {
        "path": request.scope["path"],
        "asked": request.query_params,
        "signed_in": user is not None,
        "user": user,
        "csrf": getattr(request.state, "csrf", ""),
        "reviewer": reviewer_of(request) if user else "",
        "settings": runtime_of(request).settings,
    }
    filters.context_markers.set(runtime_of(request).settings.judge.context_markers)
    evidence.marks.set(request.app.state.calibration.marks)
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


def saved(path: str, draft: str) -> Response:
    """A redirect that also tells the browser that it can forget a form's draft."""
    response = redirect(path)
    response.set_cookie(SAVED_COOKIE, quote(draft, safe=""), MINUTE)
    return response


def problem(request: Request, status: int, message: str) -> Response:
    if not wants_page(request):
        return json({"error": message}, status)
    title = _TITLES.get(status, "That was not done" if status < 500 else "Something went wrong")
    message = "" if message == HTTPStatus(status).phrase else message[:1].upper() + message[1:]
    return page(
        request, "problem.html", status=status, title=title, message=message, back=previous_page(request)
    )
