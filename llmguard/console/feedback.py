"""The endpoint to which the app posts its users' feedback, with a token that can do nothing else."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.console import web
from llmguard.console.auth import bearer, same
from llmguard.feedback.collector import Feedback, Given

MAX_BYTES = 128 * 2**10


async def receive(request: Request) -> Response:
    feedback: Feedback = request.app.state.feedback
    token = bearer(request)
    if not (token and (same(token, await feedback.token()) or web.auth_of(request).accepts(token))):
        raise HTTPException(
            401,
            "Send the feedback token as `Authorization: Bearer TOKEN`; `llmguard feedback-token` prints it.",
            {"www-authenticate": "Bearer"},
        )
    await feedback.receive(await web.read_json(request, Given))
    return web.json({"status": "accepted"}, 202)


routes = [Route("/api/feedback", receive, methods=["POST"], max_body_size=MAX_BYTES)]
