"""Searching the stored exchanges, and reading one."""

import math
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import urlencode

from msgspec import Meta, Struct
from sqlalchemy.ext.asyncio import AsyncConnection
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from llmguard.console import spreadsheet, web
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.store import assignments, exchanges, reviews, search

CSV_PAGE = 200


class Paging(Struct):
    limit: Annotated[int, Meta(ge=1, le=200)] = 50
    cursor: str = ""


def _seconds(name: str, written: str) -> float:
    try:
        is_number = written.replace(".", "", 1).isdigit()
        moment = datetime.fromtimestamp(float(written), UTC) if is_number else datetime.fromisoformat(written)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp()
    except (ValueError, OverflowError, OSError):
        raise LlmguardError(f"`{name}` must be Unix seconds or a time such as 2027-01-31T09:30") from None


def read_filter(request: Request) -> search.Filter:
    fields = dict(request.query_params)
    if unknown := fields.keys() - {*search.Filter.__struct_fields__, *Paging.__struct_fields__}:
        known = ", ".join(search.Filter.__struct_fields__)
        raise LlmguardError(f"There is no filter `{min(unknown)}`. The filters are {known}.")
    times = {name: str(_seconds(name, fields[name])) for name in ("since", "until") if fields.get(name)}
    return web.read_fields(QueryParams(fields | times), search.Filter)


def _place(cursor: str) -> search.Place | None:
    if not cursor:
        return None
    moment, _, exchange_id = cursor.partition("_")
    try:
        if math.isfinite(float(moment)):
            return search.Place(float(moment), exchange_id)
    except ValueError:
        pass
    raise LlmguardError("`cursor` must be the `next` of an earlier answer")


def _cursor(place: search.Place | None) -> str | None:
    return f"{place.time!r}_{place.id}" if place else None


async def blind(request: Request, connection: AsyncConnection, shown: list[Exchange]) -> set[str]:
    """Takes others' scores off the exchanges that this browser's reviewer has open, and gives their ids."""
    reviewer = web.reviewer_of(request)
    held = await assignments.held(connection, reviewer, [e.id for e in shown]) if reviewer else set()
    for exchange in shown:
        if exchange.id in held:
            exchange.scores = [score for score in exchange.scores if score.source in ("check", "user")]
    return held


async def _find(request: Request, connection: AsyncConnection) -> tuple[search.Found, Paging]:
    paging = web.read_fields(request.query_params, Paging)
    found = await search.find(connection, read_filter(request), paging.limit, _place(paging.cursor))
    await blind(request, connection, found.exchanges)
    return found, paging


async def named_in_path(request: Request, connection: AsyncConnection) -> Exchange:
    exchange = await exchanges.get(connection, request.path_params["id"])
    if exchange is None:
        raise HTTPException(404, "No such exchange is stored: it was not sampled, or was pruned or erased.")
    return exchange


async def list_page(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        found, paging = await _find(request, connection)
        choices = await search.choices(connection)
    filters = {name: value for name, value in request.query_params.items() if value and name != "cursor"}
    context: dict[str, Any] = {
        "found": found,
        "choices": choices,
        "wanted": read_filter(request),
        "query": urlencode(filters),
        "continued": bool(paging.cursor),
        "next_query": urlencode(filters | {"cursor": _cursor(found.more)}),
        "out_of_time": found.more is not None and len(found.exchanges) < paging.limit,
    }
    return web.page(request, "exchanges.html", **context)


async def list_json(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        found, _ = await _find(request, connection)
    return web.json(
        {
            "exchanges": [exchange.exported() for exchange in found.exchanges],
            "next": _cursor(found.more),
            "searched_back_to": found.more.time if found.more else None,
        }
    )


async def list_csv(request: Request) -> Response:
    """Every match. No connection is held while the client reads, so a slow one blocks nothing."""
    wanted, store = read_filter(request), web.runtime_of(request).store

    async def find(start: search.Place | None) -> search.Found:
        async with store.read() as connection:
            found = await search.find(connection, wanted, CSV_PAGE, start)
            await blind(request, connection, found.exchanges)
            return found

    async def rows(found: search.Found) -> AsyncIterator[str]:
        yield spreadsheet.HEADER + spreadsheet.rows(found.exchanges)
        while found.more:
            found = await find(found.more)
            yield spreadsheet.rows(found.exchanges)

    return StreamingResponse(rows(await find(None)), headers=web.download("exchanges.csv", "text/csv"))


async def one_page(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        exchange = await named_in_path(request, connection)
        hidden = bool(await blind(request, connection, [exchange]))
        review = None if hidden else await reviews.correction(connection, exchange.id)
    return web.page(request, "exchange.html", exchange=exchange, hidden=hidden, review=review)


async def one_json(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        exchange = await named_in_path(request, connection)
        await blind(request, connection, [exchange])
    return web.json(exchange.exported())


routes = [
    Route("/exchanges", list_page),
    Route("/exchanges/{id}", one_page),
    Route("/api/exchanges", list_json),
    Route("/api/exchanges.csv", list_csv),
    Route("/api/exchanges/{id}", one_json),
]
