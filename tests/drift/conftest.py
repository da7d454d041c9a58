import pytest
from starlette.requests import Request
from starlette.responses import Response

from tests.support.servers import serving


@pytest.fixture
def receiver():
    async def app(scope, receive, send):
        app.bodies.append(await Request(scope, receive).json())
        await Response(status_code=app.statuses.pop(0) if app.statuses else 200)(scope, receive, send)

    app.bodies, app.statuses = [], []
    with serving(app) as app.url:
        yield app
