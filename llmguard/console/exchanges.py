"""Searching the stored exchanges, and reading one."""

import math
import time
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

from llmguard.calibration.examples import rubrics_for
from llmguard.console import spreadsheet, web
from llmguard.errors import LlmguardError
from llmguard.exchange import Exchange
from llmguard.periods import DAY, HOUR, WEEK
from llmguard.store import assignments, exchanges, reviews, search
from llmguard.store.walk import Place

CSV_PAGE = 200
COUNT_SECONDS = 5
PAGES_BACK = 30  # that a link remembers
SHORTCUTS = {"1h": ("Last hour", HOUR), "24h": ("Last 24 hours", DAY), "7d": ("Last 7 days", WEEK)}


class Paging(Struct):
    limit: Annotated[int, Meta(ge=1, le=200)] = 50
    cursor: str = ""
    back: str = ""  # the cursors of the pages before, with spaces between


def _seconds(name: str, written: str) -> float:
    if written in SHORTCUTS:
        return time.time() - SHORTCUTS[written][1]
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


def place_of(cursor: str) -> Place | None:
    if not cursor:
        return None
    moment, _, last_id = cursor.partition("_")
    try:
        if math.isfinite(float(moment)):
            return Place(float(moment), last_id)
    except ValueError:
        pass
    raise LlmguardError("`cursor` must be the `next` of an earlier answer")


def cursor_of(place: Place | None) -> str | None:
    return f"{place.time!r}_{place.id}" if place else None


def blinded_name(request: Request) -> str | None:
    """The name from which open audits are hidden. A viewer never reviews, and a script has no name."""
    reviewer = web.reviewer_of(request)
    return reviewer if web.user_of(request).can("reviewer") and (reviewer or request.state.csrf) else None


async def blind(request: Request, connection: AsyncConnection, shown: list[Exchange]) -> set[str]:
    """Takes others' scores off the exchanges that this person may yet review blind, and gives their ids."""
    reviewer = blinded_name(request)
    held = (
        set() if reviewer is None else await assignments.hidden(connection, reviewer, [e.id for e in shown])
    )
    for exchange in shown:
        if exchange.id in held:
            exchange.scores = [score for score in exchange.scores if score.source in ("check", "user")]
    return held


async def _find(request: Request, connection: AsyncConnection) -> tuple[search.Found, Paging, set[str]]:
    paging = web.read_fields(request.query_params, Paging)
    found = await search.find(
        connection, read_filter(request), paging.limit, place_of(paging.cursor), blinded_name(request)
    )
    return found, paging, await blind(request, connection, found.exchanges)


async def named_in_path(request: Request, connection: AsyncConnection) -> Exchange:
    exchange = await exchanges.get(connection, request.path_params["id"])
    if exchange is None:
        raise HTTPException(404, "No such exchange is stored: it was not sampled, or was pruned or erased.")
    return exchange


def _page_links(filters: dict[str, str], paging: Paging, more: Place | None) -> dict[str, str]:
    def link(cursors: list[str]) -> str:
        place = {"cursor": cursors[-1], "back": " ".join(cursors[-PAGES_BACK:-1])} if cursors else {}
        return f"/exchanges?{urlencode(filters | place)}"

    trail = [*paging.back.split(), paging.cursor] if paging.cursor else []
    return {
        "newer": link(trail[:-1]) if trail else "",
        "older": link([*trail, cursor_of(more) or ""]) if more else "",
    }


async def list_page(request: Request) -> Response:
    wanted = read_filter(request)
    async with web.runtime_of(request).store.read() as connection:
        found, paging, hidden = await _find(request, connection)
        choices = await search.choices(connection)
        out_of_time = found.more is not None and len(found.exchanges) < paging.limit
        if paging.cursor or (found.more and not out_of_time):
            count = await search.count(connection, wanted, blinded=blinded_name(request))
        else:  # the page shows all that a count would find
            traffic = sum(1 / e.probability for e in found.exchanges if e.probability)
            count = search.Count(len(found.exchanges), traffic, found.more)
    filters = {
        name: value
        for name, value in request.query_params.items()
        if value and name not in ("cursor", "back")
    }
    context: dict[str, Any] = {
        "found": found,
        "hidden": hidden,
        "blinded": blinded_name(request) is not None,
        "count": count,
        "choices": choices,
        "wanted": wanted,
        "filters": filters,
        "shortcuts": SHORTCUTS,
        "out_of_time": out_of_time,
    }
    context |= _page_links(filters, paging, found.more)
    return web.page(request, "exchanges.html", **context)


async def count_part(request: Request) -> Response:
    """A longer count, which the page fetches when its own ran out of time. Others get turns in between."""
    wanted, deadline, total = read_filter(request), time.monotonic() + COUNT_SECONDS, search.Count()
    while True:
        async with web.runtime_of(request).store.read() as connection:
            part = await search.count(connection, wanted, total.more, blinded_name(request))
        total = search.Count(total.stored + part.stored, total.traffic + part.traffic, part.more)
        if not total.more or time.monotonic() > deadline:
            return web.page(request, "exchanges_count.html", count=total, wanted=wanted, again="")


async def list_json(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        found, _, _ = await _find(request, connection)
    return web.json(
        {
            "exchanges": [exchange.exported() for exchange in found.exchanges],
            "next": cursor_of(found.more),
            "searched_back_to": found.more.time if found.more else None,
        }
    )


async def list_csv(request: Request) -> Response:
    """Every match. No connection is held while the client reads, so a slow one blocks nothing."""
    wanted, store = read_filter(request), web.runtime_of(request).store

    async def find(start: Place | None) -> search.Found:
        async with store.read() as connection:
            found = await search.find(connection, wanted, CSV_PAGE, start, blinded_name(request))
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
    rubrics = rubrics_for(exchange, web.runtime_of(request).settings.judge)
    return web.page(
        request, "exchange.html", exchange=exchange, rubrics=rubrics, hidden=hidden, review=review
    )


async def one_json(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        exchange = await named_in_path(request, connection)
        await blind(request, connection, [exchange])
    return web.json(exchange.exported())


routes = [
    Route("/exchanges", list_page),
    Route("/exchanges/count", count_part),
    Route("/exchanges/{id}", one_page),
    Route("/api/exchanges", list_json),
    Route("/api/exchanges.csv", list_csv),
    Route("/api/exchanges/{id}", one_json),
]
