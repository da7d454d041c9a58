"""Alarms made to order, and local stand-ins for those who are told of them."""

import secrets
import time
from contextlib import contextmanager

from starlette.requests import Request
from starlette.responses import Response

from llmguard.drift import grouping
from llmguard.store import alarms, incidents
from tests.support.servers import serving


def make_alarm(signal="refusal", age=0, delay=60, **fields):
    """Raised `age` seconds ago, which was `delay` seconds after its change began."""
    raised = time.time() - age
    where = {"source": "check", "signal": signal, "version": "1", "app": "support"}
    change = {"time": raised, "since": raised - delay, "before": 0.98, "after": 0.7, "count": 40}
    return alarms.Alarm(**{"id": secrets.token_hex(4), "kind": "quality"} | where | change | fields)


async def raise_alarms(store, *raised):
    """Gives the incident of the last."""
    async with store.write() as connection:
        for alarm in raised:
            await alarms.put(connection, alarm)
            await grouping.place(connection, alarm)
        return await incidents.get(connection, raised[-1].id)


async def accept(store, any_id):
    async with store.write() as connection:
        return await incidents.accept(connection, any_id)


@contextmanager
def receiving(**options):
    """Keeps the JSON that is posted to it, and answers with its `statuses` and then with 200."""

    async def app(scope, receive, send):
        app.bodies.append(await Request(scope, receive).json())
        app.paths.append(scope["path"])
        await Response(status_code=app.statuses.pop(0) if app.statuses else 200)(scope, receive, send)

    app.bodies, app.paths, app.statuses = [], [], []
    with serving(app, **options) as app.url:
        yield app
