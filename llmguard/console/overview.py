"""The overview, and the alarms that it links to."""

import time
from typing import Any, Literal

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from llmguard.console import charts, web
from llmguard.console.exchanges import blind
from llmguard.drift import status
from llmguard.exchange import Exchange
from llmguard.notify import wording
from llmguard.periods import DAY, HOUR
from llmguard.quality import signals
from llmguard.scoring import summary
from llmguard.store import alarms, exchanges, review_queue, rollups, versions

PERIODS = {"1h": HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "90d": 90 * DAY}
PAST_ALARMS = 10
NEW_VERSIONS = 20


class View(Struct):
    period: Literal["1h", "24h", "7d", "30d", "90d"] = "7d"
    app: str | None = None


def _replacements(newest_first: list[versions.Version], since: float) -> list[versions.Version]:
    """The new models and prompts of the period. An app's first of each kind changed nothing."""
    firsts = {(version.app, version.kind): version for version in newest_first}.values()
    return [version for version in newest_first if version.time >= since and version not in firsts][
        :NEW_VERSIONS
    ]


def _page(request: Request, template: str, **context: Any) -> Response:
    return web.page(request, template, charts=charts, wording=wording, **context)


async def _overview(request: Request, view: View) -> dict[str, Any]:
    runtime, since = web.runtime_of(request), time.time() - PERIODS[view.period]
    async with runtime.store.read() as connection:
        past = [alarm for alarm in await alarms.recent(connection, PAST_ALARMS) if alarm.ended is not None]
        by_app: dict[str, list[Any]] = {
            "alarms": await alarms.active(connection),
            "past_alarms": [alarm for alarm in past if (alarm.ended or 0) >= since],
            "watched": await status.read(connection, runtime.settings),
            "new_versions": _replacements(await versions.recent(connection), since),
        }
        return {name: [x for x in found if view.app in (None, x.app)] for name, found in by_app.items()} | {
            "apps": [app for (app,) in await rollups.totals(connection, 0, by=["app"])],
            "quality": await signals.read(connection, since, view.app),
            "judge": await summary.summarise(connection, runtime.settings),
            "review_queue": (await review_queue.size(connection))._asdict(),
        }


async def overview_page(request: Request) -> Response:
    view = web.read_fields(request.query_params, View)
    found = await _overview(request, view)
    return _page(request, "overview.html", view=view, periods=PERIODS, now=time.time(), **found)


async def overview_json(request: Request) -> Response:
    found = await _overview(request, web.read_fields(request.query_params, View))
    return web.json(
        found | {name: [wording.as_json(a) for a in found[name]] for name in ("alarms", "past_alarms")}
    )


async def _one_alarm(request: Request) -> tuple[alarms.Alarm, list[Exchange]]:
    async with web.runtime_of(request).store.read() as connection:
        alarm = await alarms.get(connection, request.path_params["id"])
        if alarm is None:
            raise HTTPException(404, "There is no such alarm.")
        worst = await alarms.worst_examples(connection, alarm)
        found = await exchanges.get_many(connection, worst)
        examples = [found[exchange_id] for exchange_id in worst if exchange_id in found]
        await blind(request, connection, examples)
    return alarm, examples


async def alarm_page(request: Request) -> Response:
    alarm, examples = await _one_alarm(request)
    now = time.time()
    async with web.runtime_of(request).store.read() as connection:
        # Twice as long before the change as after it, to show the level that was lost.
        since = alarm.since - max(2 * (now - alarm.since), HOUR / 2)
        around = await signals.read(connection, since, alarm.app if alarm.kind == "quality" else None)
    return _page(request, "alarm.html", alarm=alarm, examples=examples, quality=around, now=now)


async def alarm_json(request: Request) -> Response:
    alarm, examples = await _one_alarm(request)
    return web.json(wording.as_json(alarm) | {"examples": [exchange.id for exchange in examples]})


async def accept(request: Request) -> Response:
    async with web.runtime_of(request).store.write() as connection:
        alarm = await alarms.accept(connection, request.path_params["id"])
    if alarm is None:
        raise HTTPException(409, "No such alarm is up.")
    return web.json(wording.as_json(alarm)) if web.is_api(request) else web.redirect(wording.path(alarm))


routes = [
    Route("/", overview_page),
    Route("/alarms/{id}", alarm_page),
    Route("/alarms/{id}/accept", accept, methods=["POST"]),
    Route("/api/overview", overview_json),
    Route("/api/alarms/{id}", alarm_json),
    Route("/api/alarms/{id}/accept", accept, methods=["POST"]),
]
