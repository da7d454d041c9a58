"""The middleware that every page and API route stands behind, so that no route can forget it."""

from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from llmguard.console import web
from llmguard.console.auth import bearer, same
from llmguard.errors import LlmguardError, Unavailable
from llmguard.golden import Duplicate
from llmguard.review.service import AlreadyAnswered, NoSuchAssignment
from llmguard.store.errors import is_outage

SAFE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}
STATUSES = {NoSuchAssignment: 404, AlreadyAnswered: 409, Duplicate: 409, Unavailable: 503}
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


def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = web.problem(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, LlmguardError):
        return web.problem(request, STATUSES.get(type(error), 400), str(error))
    web.runtime_of(request).metrics.fault("console", error)
    if is_outage(error):
        response = web.problem(request, 503, STORE_DOWN)
        response.headers["retry-after"] = "5"
        return response
    return web.problem(request, 500, "This is a fault in llmguard. Its log says where.")


class RequireAdmin:
    """Lets in the admin token, or a browser's session. A session changes things only through our forms."""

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
        reads = request.method in ("GET", "HEAD")
        has_token = auth.accepts(bearer(request))
        session = await auth.session(request)

        if web.is_api(request):
            if not has_token and not (session and reads):
                raise HTTPException(
                    401,
                    "Send the admin token as `Authorization: Bearer TOKEN`.",
                    {"www-authenticate": "Bearer"},
                )
        elif not has_token and not session:
            wanted = f"{request.url.path}?{request.url.query}".removesuffix("?") if reads else "/"
            await web.redirect(f"/login?{urlencode({'next': wanted})}")(scope, receive, send)
            return

        request.state.csrf = auth.csrf(session) if session else ""
        if not reads and not web.is_api(request):
            form = await web.read_form(request)
            if not has_token and not same(form.get("csrf", ""), request.state.csrf):
                raise HTTPException(403, "This form is out of date. Go back, reload the page and try again.")
        await self.app(scope, receive, send)
