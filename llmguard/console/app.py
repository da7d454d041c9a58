"""The admin port: which routes are open, and which need a token or a session."""

from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from llmguard.calibration.worker import Calibration
from llmguard.capture.batcher import ExchangeBatcher
from llmguard.capture.traces.receiver import TraceReceiver
from llmguard.console import (
    calibration,
    conversations,
    exchanges,
    feedback,
    findings,
    golden,
    health,
    incidents,
    labels,
    login,
    overview,
    replays,
    review,
    traces,
)
from llmguard.console.auth import Auth, admin_token
from llmguard.console.guards import RequireRole, SafeResponses, explain
from llmguard.errors import LlmguardError
from llmguard.feedback.collector import Feedback
from llmguard.review.service import ReviewService
from llmguard.runtime import Runtime

MAX_REQUEST_BYTES = 4 * 2**20

GUARDED = (
    labels,
    overview,
    incidents,
    findings,
    conversations,
    exchanges,
    review,
    calibration,
    golden,
    replays,
)


def create_admin(
    runtime: Runtime,
    batcher: ExchangeBatcher,
    feedback_collector: Feedback,
    reviews: ReviewService,
    calibrator: Calibration,
    trace_receiver: TraceReceiver | None = None,
) -> Starlette:
    guarded = [route for module in GUARDED for route in module.routes]
    app = Starlette(
        routes=[
            *health.routes,
            *login.open_routes,
            *feedback.routes,  # these check a token of their own
            *(traces.Endpoint(trace_receiver).routes() if trace_receiver else ()),
            Mount("/static", StaticFiles(packages=[("llmguard.console", "static")])),
            Mount("", routes=guarded, middleware=[Middleware(RequireRole)]),
        ],
        middleware=[Middleware(SafeResponses), Middleware(RequestBodyLimitMiddleware, MAX_REQUEST_BYTES)],
        exception_handlers={HTTPException: explain},
    )
    app.state.runtime = runtime
    app.state.batcher = batcher
    app.state.feedback = feedback_collector
    app.state.reviews = reviews
    app.state.calibration = calibrator
    app.state.auth = Auth(runtime.settings, runtime.store)
    try:
        app.state.auth.token  # noqa: B018 (a generated token is in the data folder before anyone looks for it)
    except (LlmguardError, OSError) as error:
        runtime.metrics.fault("admin_token", error)
    return app


def login_path(runtime: Runtime) -> str:
    """Holds the token only if it is a generated one: a configured secret is never shown."""
    if runtime.settings.admin_token:
        return "/login"
    try:
        return f"/login?{urlencode({'token': admin_token(runtime.settings)})}"
    except (LlmguardError, OSError):
        return "/login"
