"""Incidents, past and present, and their alarms."""

import time
from typing import Any

from msgspec import Struct
from sqlalchemy.ext.asyncio import AsyncConnection
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.console import charts, web
from llmguard.console.exchanges import blind
from llmguard.notify import wording
from llmguard.periods import HOUR
from llmguard.quality import signals
from llmguard.store import alarms, exchanges, findings, incidents
from llmguard.store.alarms import Alarm
from llmguard.store.incidents import Incident

PAGE = 50


class Listing(Struct):
    app: str | None = None
    before: str | None = None  # the id of the last incident of the previous page


async def _get(connection: AsyncConnection, any_id: str) -> Incident:
    if (incident := await incidents.get(connection, any_id)) is None:
        raise HTTPException(404, "There is no such incident or alarm.")
    return incident


async def _asked_for(connection: AsyncConnection, request: Request) -> tuple[Incident, Alarm]:
    """The incident, with the alarm that the path names or else its strongest."""
    any_id = request.path_params["id"]
    incident = await _get(connection, any_id)
    return incident, next((alarm for alarm in incident.alarms if alarm.id == any_id), incident.strongest)


async def listing(request: Request) -> Response:
    view = web.read_fields(request.query_params, Listing)
    async with web.runtime_of(request).store.read() as connection:
        before = await _get(connection, view.before) if view.before else None
        found = await incidents.recent(connection, PAGE + 1, [view.app] if view.app else None, before)
        apps = await incidents.apps(connection)
    shown, older = found[:PAGE], found[PAGE - 1].id if found[PAGE:] else None
    if web.is_api(request):
        return web.json({"incidents": [wording.incident_json(one) for one in shown], "next": older})
    return web.page(
        request,
        "incidents.html",
        charts=charts,
        wording=wording,
        view=view,
        incidents=shown,
        apps=apps,
        older=older,
    )


async def incident_page(request: Request) -> Response:
    now = time.time()
    async with web.runtime_of(request).store.read() as connection:
        incident, alarm = await _asked_for(connection, request)
        worst = await alarms.worst_examples(connection, alarm)
        found = await exchanges.get_many(connection, worst)
        examples = [found[exchange_id] for exchange_id in worst if exchange_id in found]
        await blind(request, connection, examples)
        grown = await findings.grown_since(connection, incident.app, incident.since, incident.ended)
        # Twice as long before the change as it lasted, to show the level that was lost.
        lasted = (alarm.ended or now) - alarm.since
        since = alarm.since - max(2 * lasted, (now - alarm.since) / 10, HOUR / 2)
        around = await signals.read(connection, since, None if incident.is_note else alarm.app, [alarm])
    context: dict[str, Any] = {
        "incident": incident,
        "alarm": alarm,
        "grown": grown,
        "examples": examples,
        "quality": around,
    }
    return web.page(request, "incident.html", charts=charts, wording=wording, now=now, **context)


async def incident_json(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        incident, alarm = await _asked_for(connection, request)
        examples = await alarms.worst_examples(connection, alarm)
        grown = await findings.grown_since(connection, incident.app, incident.since, incident.ended)
    more = {"findings": [growth.finding for growth in grown], "examples": examples}
    return web.json(wording.incident_json(incident) | more)


async def alarm_json(request: Request) -> Response:
    async with web.runtime_of(request).store.read() as connection:
        incident, alarm = await _asked_for(connection, request)
        examples = await alarms.worst_examples(connection, alarm)
    return web.json(wording.as_json(alarm) | {"incident": incident.id, "examples": examples})


async def accept(request: Request) -> Response:
    async with web.runtime_of(request).store.write() as connection:
        accepted = await incidents.accept(connection, request.path_params["id"], web.name_of(request))
        if web.is_api(request) and not accepted:
            raise HTTPException(409, "No such incident or alarm is up.")
        incident, alarm = await _asked_for(connection, request)
    if not web.is_api(request):
        return web.redirect(wording.incident_path(incident))
    is_alarm = request.url.path.startswith("/api/alarms/")
    return web.json(wording.as_json(alarm) if is_alarm else wording.incident_json(incident))


routes = [
    Route("/incidents", listing),
    Route("/incidents/{id}", incident_page),
    Route("/incidents/{id}/accept", accept, methods=["POST"]),
    Route("/alarms/{id}", incident_page),
    Route("/api/incidents", listing),
    Route("/api/incidents/{id}", incident_json),
    Route("/api/incidents/{id}/accept", accept, methods=["POST"]),
    Route("/api/alarms/{id}", alarm_json),
    Route("/api/alarms/{id}/accept", accept, methods=["POST"]),
]
