"""The middleware that every page and API route stands behind, so that no route can forget it."""

from typing import cast
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match, Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from llmguard.console import web
from llmguard.console.auth import READS, bearer, role_needed, same
from llmguard.errors import LlmguardError, Unavailable
from llmguard.golden import Duplicate
from llmguard.golden.editing import Conflict
from llmguard.review.service import AlreadyAnswered, NoSuchAssignment, NotYours, Taken
from llmguard.store.errors import is_outage
from llmguard.store.users import TOKEN_PREFIX
from llmguard.users import Role, User

SAFE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
STATUSES = {
    NotYours: 403,
    NoSuchAssignment: 404,
    Taken: 409,
    AlreadyAnswered: 409,
    Duplicate: 409,
    Conflict: 409,
    Unavailable: 503,
}
STALE_FORM = "That page was opened in an earlier session, so nothing was changed. Go back and send it again."
STORE_DOWN = (
    "The store is not answering: it may be unreachable, locked or full. "
    "Your app's traffic is still being served. Try again shortly, or run `llmguard doctor`."
)


class SafeResponses:
    """Adds the security headers, and turns each failure into an answer that holds no foreign text."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started = False

        async def send_safely(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                MutableHeaders(scope=message).update(SAFE_HEADERS)
            await send(message)

        try:
            await self.app(scope, receive, send_safely)
        except ClientDisconnect:
            pass
        except Exception as error:
            response = explain(Request(scope), error)
            # Once a response has begun, leaving it unfinished makes the server cut the connection.
            if not started:
                await response(scope, receive, send_safely)


def status_of(error: LlmguardError) -> int:
    return STATUSES.get(type(error), 400)


def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = web.problem(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, LlmguardError):
        return web.problem(request, status_of(error), str(error))
    web.runtime_of(request).metrics.fault("console", error)
    if is_outage(error):
        response = web.problem(request, 503, STORE_DOWN)
        response.headers["retry-after"] = "5"
        return response
    return web.problem(request, 500, "This is a fault in llmguard. Its log says where.")


def _require_role(user: User, role: Role) -> None:
    if not user.can(role):
        raise HTTPException(403, f"This needs the {role} role, and {user.name} has the {user.role} role.")


def _unauthorized(hint: str) -> HTTPException:
    return HTTPException(401, hint, {"www-authenticate": "Bearer"})


async def require_token(request: Request, own: str, hint: str) -> None:
    """For a route that programs call with a token of its own. An admin's token is accepted too."""
    token = bearer(request)
    if token and same(token, own):
        return
    user = await web.auth_of(request).user_with(token)
    if user is None:
        raise _unauthorized(hint)
    _require_role(user, "admin")


async def has_csrf_token(request: Request) -> bool:
    return same((await web.read_form(request)).get("csrf", ""), web.auth_of(request).csrf(request))


class RequireRole:
    """Lets in a token or a session that has the route's role. A session changes things only by our forms."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
            return
        request = Request(scope, receive)
        auth = web.auth_of(request)
        if "\0" in scope["path"]:  # which PostgreSQL cannot even look for
            raise HTTPException(404)
        reads, is_api, token = request.method in READS, web.is_api(request), bearer(request)
        user = await auth.user_with(token)
        by_session = user is None and (reads or not is_api)
        if by_session:
            user = await auth.signed_in(request)

        if user is None:
            if not web.wants_page(request) or token.startswith(TOKEN_PREFIX):
                raise _unauthorized("Send your token or the admin token as `Authorization: Bearer TOKEN`.")
            here = f"{request.url.path}?{request.url.query}".removesuffix("?")
            wanted = here if reads and not is_api else web.previous_page(request)
            await web.redirect(f"/login?{urlencode({'next': wanted})}")(scope, receive, send)
            return

        request.state.user = user
        request.state.csrf = auth.csrf(request) if by_session else ""
        if route := self._route(scope):
            _require_role(user, role_needed(route, request.method))
        if by_session and not reads and not await has_csrf_token(request):
            raise HTTPException(403, STALE_FORM)
        await self.app(scope, receive, send)

    def _route(self, scope: Scope) -> Route | None:
        routes = cast(list[Route], cast(Router, self.app).routes)
        return next((route for route in routes if route.matches(scope)[0] is Match.FULL), None)
