"""The overview: open incidents and top findings, and then quality over time."""

import time
from typing import Any, Literal

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.console import charts, web
from llmguard.drift import status
from llmguard.environments import PRODUCTION, environment_of
from llmguard.notify import wording
from llmguard.periods import DAY, HOUR
from llmguard.quality import signals
from llmguard.scoring import summary
from llmguard.store import findings, incidents, review_queue, rollups, versions

PERIODS = {"1h": HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "90d": 90 * DAY}
NEW_VERSIONS = 20
TOP_FINDINGS = 3
ALL = "*"


class View(Struct):
    period: Literal["1h", "24h", "7d", "30d", "90d"] = "7d"
    app: str | None = None
    environment: str | None = None
    versions: Literal["busiest", "all"] = "busiest"

    def covers(self, app: str) -> bool:
        """An app's name includes its environment, so a chosen app decides alone."""
        return app == self.app if self.app else self.environment in (None, ALL, environment_of(app))


def _replacements(newest_first: list[versions.Version], since: float) -> list[versions.Version]:
    """The new models and prompts of the period. An app's first of each kind changed nothing."""
    firsts = {(version.app, version.kind): version for version in newest_first}.values()
    return [version for version in newest_first if version.time >= since and version not in firsts][
        :NEW_VERSIONS
    ]


async def _overview(request: Request, view: View, apps: list[str]) -> dict[str, Any]:
    runtime, since = web.runtime_of(request), time.time() - PERIODS[view.period]
    async with runtime.store.read() as connection:
        of_period = [one for one in await incidents.since(connection, since) if view.covers(one.app)]
        raised = sorted((a for one in of_period for a in one.alarms), key=lambda alarm: -alarm.time)
        new_versions = [version for version in await versions.recent(connection) if view.covers(version.app)]
        found = [one for one in await findings.top(connection, view.app, None) if view.covers(one.app)]
        most_versions = None if view.versions == "all" else signals.MOST_VERSIONS
        return {
            "incidents": [incident for incident in of_period if incident.ended is None],
            "past_incidents": [incident for incident in of_period if incident.ended is not None],
            "findings": found[:TOP_FINDINGS],
            "alarms": [alarm for alarm in raised if alarm.ended is None],
            "past_alarms": [alarm for alarm in raised if (alarm.ended or 0) >= since],
            "watched": [
                one for one in await status.read(connection, runtime.settings) if view.covers(one.app)
            ],
            "new_versions": _replacements(new_versions, since),
            "apps": apps,
            "environments": sorted(set(map(environment_of, apps))),
            "quality": await signals.read(
                connection, since, [*filter(view.covers, apps)], raised, most_versions
            ),
            "judge": await summary.summarise(connection, runtime.settings),
            "review_queue": (await review_queue.size(connection))._asdict(),
        }


async def _apps(request: Request) -> list[str]:
    async with web.runtime_of(request).store.read() as connection:
        return [app for (app,) in await rollups.totals(connection, 0, by=["app"])]


async def overview_page(request: Request) -> Response:
    view, apps = web.read_fields(request.query_params, View), await _apps(request)
    if view.app:
        view.environment = environment_of(view.app)
    elif view.environment is None:
        view.environment = PRODUCTION if PRODUCTION in map(environment_of, apps) else ALL
    found = await _overview(request, view, apps)
    async with web.runtime_of(request).store.read() as connection:
        elsewhere = [
            incident for incident in await incidents.active(connection) if not view.covers(incident.app)
        ]
    found |= {"view": view, "periods": PERIODS, "now": time.time(), "elsewhere": elsewhere}
    return web.page(request, "overview.html", charts=charts, wording=wording, **found)


async def overview_json(request: Request) -> Response:
    found = await _overview(request, web.read_fields(request.query_params, View), await _apps(request))
    for name in ("alarms", "past_alarms"):
        found[name] = [wording.as_json(alarm) for alarm in found[name]]
    for name in ("incidents", "past_incidents"):
        found[name] = [wording.incident_json(incident) for incident in found[name]]
    return web.json(found)


routes = [Route("/", overview_page), Route("/api/overview", overview_json)]
