"""The endpoint to which the app posts its users' feedback, with a token that can do nothing else."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.console import guards, web
from llmguard.feedback.collector import Feedback
from llmguard.feedback.given import Given

MAX_BYTES = 128 * 2**10


async def receive(request: Request) -> Response:
    feedback: Feedback = request.app.state.feedback
    hint = "Send the feedback token as `Authorization: Bearer TOKEN`; `llmguard feedback-token` prints it."
    await guards.require_token(request, await feedback.token(), hint)
    await feedback.receive(await web.read_json(request, Given))
    return web.json({"status": "accepted"}, 202)


routes = [Route("/api/feedback", receive, methods=["POST"], max_body_size=MAX_BYTES)]
