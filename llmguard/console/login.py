"""Signing in and out of the console."""

import re

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.console import web
from llmguard.console.auth import SESSION_SECONDS, TOKEN_FILE

LOCAL_PATH = re.compile(r"/(?![/\\])[ -~]*")


async def login(request: Request) -> Response:
    """Takes the token from the form, or from the link that is shown at start."""
    fields = await web.read_form(request) if request.method == "POST" else request.query_params
    wanted = fields.get("next", "/")
    destination = wanted if LOCAL_PATH.fullmatch(wanted) else "/"
    auth = web.auth_of(request)
    if not auth.accepts(fields.get("token", "").strip()):
        refused = "token" in fields
        context = {"next": destination, "refused": refused, "token_file": TOKEN_FILE}
        return web.page(request, "login.html", status=401 if refused else 200, **context)
    response = web.redirect(destination)
    # A second session would spoil the forms in other tabs, and the first would outlive sign-out.
    if not await auth.session(request):
        public_url = web.runtime_of(request).settings.admin_url or str(request.url)
        secure = public_url.startswith(f"https://{request.url.netloc}")
        response.set_cookie(auth.cookie, auth.new_cookie(), SESSION_SECONDS, secure=secure, httponly=True)
    return response


async def logout(request: Request) -> Response:
    auth = web.auth_of(request)
    if session := await auth.session(request):
        await auth.sign_out(session)
    response = web.redirect("/login")
    response.delete_cookie(auth.cookie)
    response.delete_cookie(web.REVIEWER_COOKIE)
    return response


open_routes = [Route("/login", login, methods=["GET", "POST"])]
routes = [Route("/logout", logout, methods=["POST"])]
