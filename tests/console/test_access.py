import hmac
import re
import time

import pytest

from llmguard.config import Settings
from llmguard.console import app, auth
from llmguard.store import Store, users
from llmguard.users import ROLES
from tests.support.reviews import Queue, failing
from tests.support.servers import ADMIN_TOKEN, free_port

ROUTES = [
    (method, re.sub(r"\{.*?\}", "1", route.path), auth.role_needed(route, method))
    for module in app.GUARDED
    for route in module.routes
    for method in route.methods - {"HEAD"}
]
GUARDED = [(method, path) for method, path, _ in ROUTES]


@pytest.fixture
def database(tmp_path):
    return f"sqlite:///{tmp_path / 'store.db'}"


@pytest.fixture
def queue(store, settings):
    return Queue(store, settings)


async def signed_in(queue, token=ADMIN_TOKEN):
    browser = queue.client(token=None)
    assert (await browser.post("/login", data={"token": token})).status_code == 303
    return browser


async def csrf_of(browser):
    return re.search(r'name="csrf" value="(\w+)"', (await browser.get("/exchanges")).text)[1]


@pytest.mark.parametrize("token", [None, "wrong", ADMIN_TOKEN[:-1]])
async def test_no_guarded_route_answers_without_the_token(queue, token):
    client = queue.client(token)
    assert len(GUARDED) > 25
    for method, path in GUARDED:
        response = await client.request(method, path)
        if path.startswith("/api/"):
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), path
        else:
            assert response.headers["location"].startswith("/login?"), path
    for path in ("/metrics", "/healthz", "/login", "/static/base.css"):
        assert (await client.get(path)).status_code == 200


@pytest.mark.parametrize("role", ROLES)
async def test_every_route_lets_in_its_role_and_those_above(queue, role):
    async with queue.store.write() as connection:
        token = await users.add(connection, "Ana", role)
    program, browser = queue.client(token), await signed_in(queue, token)
    form = {"csrf": await csrf_of(browser)}
    for method, path, needed in ROUTES:
        responses = [await program.request(method, path)]
        if method == "GET" or not path.startswith("/api/"):
            responses.append(await browser.request(method, path, data=None if method == "GET" else form))
        for response in responses:
            assert response.status_code != 401 and "/login" not in response.headers.get("location", ""), path
            assert (response.status_code == 403) == (ROLES.index(role) < ROLES.index(needed)), (method, path)

    async with queue.store.write() as connection:
        await users.remove(connection, "ana")
    for method, path in GUARDED:
        assert (await program.request(method, path)).status_code == 401, path
    assert (await browser.get("/api/exchanges")).status_code == 401


def test_a_viewer_changes_nothing_and_a_reviewer_only_reviews_and_cases():
    changes = {path: needed for method, path, needed in ROUTES if method != "GET"}
    assert "viewer" not in changes.values()
    assert changes["/api/review/1/score"] == changes["/api/exchanges/1/promote"] == "reviewer"
    for path in ("/api/alarms/1/accept", "/api/golden/remove", "/api/calibration/rejudge"):
        assert changes[path] == "admin"


async def test_a_session_changes_nothing_without_its_own_csrf_token(queue):
    browser, other = await signed_in(queue), await signed_in(queue)
    others = await csrf_of(other)
    for path in [path for method, path in GUARDED if method == "POST"]:
        for form in ({}, {"csrf": others}):
            status = (await browser.post(path, data=form)).status_code
            assert status == (401 if path.startswith("/api/") else 403), path
    assert (await browser.post("/logout", data={"csrf": await csrf_of(browser)})).status_code == 303
    assert (await browser.get("/api/exchanges")).status_code == 401


async def test_the_cookie_is_private_expires_and_cannot_be_altered(queue, monkeypatch):
    browser = queue.client(token=None)
    cookie = (await browser.post("/login", data={"token": ADMIN_TOKEN})).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and ADMIN_TOKEN not in cookie
    name, session = cookie.partition(";")[0].split("=")
    for forged in (f"9{session}", session[:-1], "..", ""):
        sent = await queue.client(None).get("/api/exchanges", headers={"cookie": f"{name}={forged}"})
        assert sent.status_code == 401

    replica, headers = queue.client(None), {"cookie": f"{name}={session}"}
    assert (await replica.get("/api/exchanges", headers=headers)).status_code == 200
    later = time.time() + auth.SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert (await replica.get("/api/exchanges", headers=headers)).status_code == 401


async def test_the_login_link_in_a_second_tab_keeps_the_session(queue):
    browser = await signed_in(queue)
    csrf, cookies = await csrf_of(browser), dict(browser.cookies)
    await browser.get("/login", params={"token": ADMIN_TOKEN})
    assert (await browser.post("/logout", data={"csrf": csrf})).status_code == 303
    browser.cookies.update(cookies)
    assert (await browser.get("/api/exchanges")).status_code == 401


@pytest.mark.parametrize("content", ["", " \n"])
async def test_an_empty_token_file_gets_a_token(store, settings, content):
    settings.data_dir.mkdir(exist_ok=True)
    kept = settings.data_dir / auth.TOKEN_FILE
    kept.write_text(content)
    queue = Queue(store, settings, admin_token=None)
    claim = f"{int(time.time()) + 60}.0"
    forged = f"{claim}.{hmac.new(b'', f'cookie:{claim}'.encode(), 'sha256').hexdigest()}"
    headers = {"cookie": f"llmguard_session_{settings.admin_port}={forged}"}
    assert (await queue.client(None).get("/api/exchanges", headers=headers)).status_code == 401
    assert kept.stat().st_mode & 0o077 == 0
    assert (await queue.client(kept.read_text().strip()).get("/api/exchanges")).status_code == 200


async def test_login_returns_only_to_the_console(queue):
    browser = queue.client(token=None)
    assert (await browser.post("/login", data={"token": "wrong é"})).status_code == 401
    for wanted in ("/exchanges?app=a", "//example.com", "/\\example.com", "https://example.com", "/\t/a"):
        response = await browser.post("/login", data={"token": ADMIN_TOKEN, "next": wanted})
        assert response.headers["location"] == (wanted if wanted.startswith("/exchanges") else "/")


@pytest.mark.parametrize("configured", [None, ""])
async def test_a_generated_token_is_kept_privately_and_its_link_signs_in(store, settings, configured):
    queue = Queue(store, settings, admin_token=configured)
    browser = queue.client(token=None)
    kept = settings.data_dir / auth.TOKEN_FILE
    assert kept.stat().st_mode & 0o077 == 0
    assert (await browser.get("/login?token=")).status_code == 401
    assert app.login_path(queue.runtime) == f"/login?token={kept.read_text()}"
    assert (await browser.get(app.login_path(queue.runtime), follow_redirects=True)).url.path == "/"


async def test_a_configured_token_is_never_shown(queue):
    assert app.login_path(queue.runtime) == "/login"


async def test_every_answer_has_the_strict_policy(queue):
    exchange = await queue.add(failing())
    for path in ("/", "/login", f"/exchanges/{exchange.id}", "/api/exchanges", "/nowhere", "/?period=x"):
        response = await queue.client().get(path)
        assert response.headers["content-security-policy"].startswith("default-src 'none'; style-src 'self';")
        assert "unsafe" not in response.headers["content-security-policy"]
        assert response.headers["cache-control"] == "no-store"
        assert not re.search(r"<script>|<style| style=| on[a-z]+=", response.text)


async def test_a_request_past_the_size_limit_is_refused(queue):
    async def unannounced():
        for _ in range(5):
            yield b" " * 2**20

    for path in ("/login", "/review/name", "/api/review/next"):
        for body in (b" " * (app.MAX_REQUEST_BYTES + 1), unannounced()):
            assert (await queue.client().post(path, content=body)).status_code == 413
    assert not queue.metric("llmguard_faults_total", task="console")


async def test_a_store_that_is_down_gives_503_and_no_credentials(tmp_path, caplog):
    settings = Settings(database=f"postgresql://ana:hunter2@127.0.0.1:{free_port()}/x", data_dir=tmp_path)
    async with Store(settings) as store:
        queue = Queue(store, settings)
        browser = queue.client(token=None)
        browser.cookies[f"llmguard_session_{settings.admin_port}"] = "from before the outage"
        answers = [await browser.get(path) for path in ("/", "/exchanges", "/golden", "/api/exchanges.csv")]
        answers.append(await queue.client().post("/api/review/1/score", json={"score": 3}))
    for response in answers:
        assert (response.status_code, response.headers["retry-after"]) == (503, "5")
        assert "The store is not answering" in response.text
        assert "hunter2" not in response.text + caplog.text
