"""Signing in and out of the console."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from llmguard.console import guards, web
from llmguard.console.auth import SESSION_SECONDS, TOKEN_FILE


async def login(request: Request) -> Response:
    """Takes the token from the form, or from the link that is shown at start."""
    fields = await web.read_form(request) if request.method == "POST" else request.query_params
    destination = web.local_path(fields.get("next", "/"))
    auth = web.auth_of(request)
    user = await auth.user_with(fields.get("token", "").strip())
    if user is None:
        refused = "token" in fields
        context = {"next": destination, "refused": refused, "token_file": TOKEN_FILE}
        return web.page(request, "login.html", status=401 if refused else 200, **context)
    response = web.redirect(destination)
    # A second session would spoil the forms in other tabs, and the first would outlive sign-out.
    if await auth.signed_in(request) != user:
        await _end_session(request)
        public_url = web.runtime_of(request).settings.admin_url or str(request.url)
        secure = public_url.startswith(f"https://{request.url.netloc}")
        response.set_cookie(
            auth.cookie, await auth.sign_in(user), SESSION_SECONDS, secure=secure, httponly=True
        )
    return response


async def _end_session(request: Request) -> None:
    auth = web.auth_of(request)
    if user := await auth.signed_in(request):
        if reviewer := user.name or web.typed_name(request):
            await request.app.state.reviews.leave(reviewer)
        await auth.sign_out(request)


async def logout(request: Request) -> Response:
    """Works from any of our pages, even one that was opened in an earlier session."""
    auth = web.auth_of(request)
    ours = web.is_same_origin(request) or await guards.has_csrf_token(request)
    if not ours and await auth.signed_in(request):
        raise HTTPException(403, guards.STALE_FORM)
    await _end_session(request)
    response = web.redirect("/login?signed_out")
    response.delete_cookie(auth.cookie)
    response.delete_cookie(web.REVIEWER_COOKIE)
    return response


open_routes = [Route("/login", login, methods=["GET", "POST"]), Route("/logout", logout, methods=["POST"])]
routes: list[BaseRoute] = []
