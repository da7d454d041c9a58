"""The list of conversations, and each one's timeline."""

from typing import Annotated, Any
from urllib.parse import quote, urlencode

from msgspec import Meta, Struct, structs
from sqlalchemy.ext.asyncio import AsyncConnection
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.console import web
from llmguard.console.auth import needs
from llmguard.console.exchanges import blind, blinded_name, cursor_of, place_of
from llmguard.console.timeline import timeline
from llmguard.conversation import TASK_SUCCESS, Conversation
from llmguard.feedback import outcomes
from llmguard.judge import load_rubrics
from llmguard.store import conversation_search, conversations
from llmguard.store.conversation_search import NOT, Filter, Found
from llmguard.telemetry.trace_context import TraceContext

_OUTCOMES = {
    TASK_SUCCESS: "Judged a success",
    NOT + TASK_SUCCESS: "Judged a failure",
    f"{NOT}tool_loop": "Looped",
}


class Paging(Struct):
    limit: Annotated[int, Meta(ge=1, le=200)] = 50
    cursor: str = ""


class ReviewForm(Struct):
    score: int
    note: str = ""


def _filter(request: Request) -> Filter:
    fields = {name: value.strip() for name, value in request.query_params.items()}
    given = {name: value for name, value in fields.items() if name not in Paging.__struct_fields__}
    wanted = web.read_fields(QueryParams(given), Filter)
    # People paste the whole `traceparent` header as readily as the id in it.
    trace = wanted.trace.lower()
    return structs.replace(wanted, trace=trace.split("-")[1] if TraceContext.parse(trace) else trace)


async def _find(request: Request, wanted: Filter) -> tuple[Found, float | None]:
    """A page of conversations, and how far back the search got if it ran out of time."""
    runtime, paging = web.runtime_of(request), web.read_fields(request.query_params, Paging)
    session_hash = wanted.session and await request.app.state.feedback.stored_session(wanted.session)
    async with runtime.store.read() as connection:
        found = await conversation_search.find(
            connection, wanted, session_hash, blinded_name(request), paging.limit, place_of(paging.cursor)
        )
    return found, found.more.time if found.more and len(found.conversations) < paging.limit else None


async def list_page(request: Request) -> Response:
    wanted = _filter(request)
    found, stopped_at = await _find(request, wanted)
    async with web.runtime_of(request).store.read() as connection:
        apps, tools = await conversation_search.apps_and_tools(connection)
        named = [prefix + name for name in await outcomes.names(connection) for prefix in ("", NOT)]
    filters = {name: value for name, value in request.query_params.items() if value and name != "cursor"}
    return web.page(
        request,
        "conversations.html",
        found=found.conversations,
        stopped_at=stopped_at,
        wanted=wanted,
        choices={"app": apps, "tool": tools, "outcome": [*_OUTCOMES, *named]},
        words=_OUTCOMES,
        query=urlencode(filters),
        next_query=found.more and urlencode(filters | {"cursor": cursor_of(found.more)}),
    )


async def list_json(request: Request) -> Response:
    found, _ = await _find(request, _filter(request))
    summaries = [summary._asdict() for summary in found.conversations]
    return web.json({"conversations": summaries, "next": cursor_of(found.more)})


async def _named_in_path(request: Request, connection: AsyncConnection) -> tuple[Conversation, bool]:
    """The conversation, and whether its scores are held back for an audit."""
    conversation = await conversations.get(connection, request.path_params["id"])
    if conversation is None:
        raise HTTPException(
            404, "No such conversation is stored: it was not sampled, or was pruned or erased."
        )
    return conversation, conversation.exchanges[-1].id in await blind(
        request, connection, conversation.exchanges
    )


async def one_page(request: Request) -> Response:
    runtime = web.runtime_of(request)
    async with runtime.store.read() as connection:
        conversation, hidden = await _named_in_path(request, connection)
    rubric = load_rubrics(runtime.settings.judge)[TASK_SUCCESS]
    context: dict[str, Any] = {
        "conversation": conversation,
        "entries": timeline(conversation),
        "hidden": hidden,
    }
    return web.page(request, "conversation_page.html", rubric=rubric, **context)


async def one_json(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        conversation, _ = await _named_in_path(request, connection)
    return web.json(conversation.exported())


@needs("reviewer")
async def review_form(request: Request) -> Response:
    form = web.read_fields(await web.read_form(request), ReviewForm)
    runtime = web.runtime_of(request)
    async with runtime.store.read() as connection:
        conversation, _ = await _named_in_path(request, connection)
    rubric, latest = load_rubrics(runtime.settings.judge)[TASK_SUCCESS], conversation.exchanges[-1]
    await request.app.state.reviews.label(latest, rubric, form.score, form.note, web.name_of(request))
    return web.redirect(f"/conversations/{quote(conversation.id)}")


routes = [
    Route("/conversations", list_page),
    Route("/conversations/{id}", one_page),
    Route("/conversations/{id}/review", review_form, methods=["POST"]),
    Route("/api/conversations", list_json),
    Route("/api/conversations/{id}", one_json),
]
