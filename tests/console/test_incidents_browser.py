"""The overview and the pages of incidents in a real Chromium, against a real sidecar."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from playwright.sync_api import expect

from llmguard.config import Settings
from llmguard.periods import HOUR, MINUTE
from llmguard.score import Score
from llmguard.stats.estimate import Sums
from llmguard.store import Store, exchanges, findings, rollups
from llmguard.store.findings import Finding, Member
from llmguard.store.rollups import Series
from tests.support.browser import PHONE, add_user, click, fits_the_screen, sign_in
from tests.support.exchanges import make_exchange
from tests.support.incidents import make_alarm, raise_alarms
from tests.support.servers import Sidecar, eventually
from tests.support.upstream import Upstream, request_for

LONG_APP = "customer_support_assistant_" * 4
MODELS = [f"arn:aws:bedrock:eu-west-1:inference-profile/eu.vendor.large-model-v1:{n}" for n in range(15)]
CANARY = MODELS[-1]


def in_store(sidecar, work):
    """Playwright has this thread's event loop."""

    async def run():
        async with Store(Settings(data_dir=sidecar.data_dir)) as store:
            return await work(store)

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, run()).result()


def refusals(app, model, answers, failed, age=0):
    sums = Sums(answers, answers, answers - failed, answers, answers - failed, answers - failed, failed)
    return time.time() - age, Series("check", "refusal", "1", app, model, "v1"), sums


async def fill(store):
    refused = Score("refusal", "check", "scored", 0.0, False, None, "1")
    stored = [make_exchange(app=LONG_APP, model=CANARY, scores=[refused], time=time.time()) for _ in range(3)]
    async with store.write() as connection:
        busy = [refusals(LONG_APP, model, 1_000, 20, n * 9 * MINUTE) for n, model in enumerate(MODELS[:-1])]
        await rollups.add(connection, [*busy, refusals(LONG_APP, CANARY, 40, 12)])
        await exchanges.add(connection, stored)
        finding = Finding(
            id="f1", app=LONG_APP, kind="pattern", title="refunds", answers=3, found=1, last_seen=1
        )
        await findings.put(connection, finding, "", [Member(one.id, one.time, 1, None) for one in stored])
    ended = {"app": LONG_APP, "ended": time.time() - MINUTE, "ending": "recovered"}
    await raise_alarms(store, *(make_alarm(age=HOUR - n * 5 * MINUTE, **ended) for n in range(10)))
    return await raise_alarms(store, make_alarm(app=LONG_APP, delay=5 * MINUTE, cause={"model": CANARY}))


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    config = {"drift": {"bucket_seconds": 0.1}, "worker": False}
    with (
        Upstream() as upstream,
        Sidecar(tmp_path_factory.mktemp("ui"), upstream.url, config=config) as sidecar,
    ):
        sidecar.incident = in_store(sidecar, fill)
        yield sidecar


def test_the_overview_shows_a_new_incident_by_itself_and_says_when_it_is_stale(sidecar, page):
    page.clock.install()
    sign_in(page, sidecar.admin_url)
    page.get_by_label("Period").get_by_role("link", name="24h").focus()
    in_store(sidecar, lambda store: raise_alarms(store, make_alarm("links", app="search")))
    page.clock.fast_forward(11_000)
    expect(page.get_by_label("Open incidents")).to_contain_text("search got worse (links")
    expect(page.locator(":focus")).to_have_text("24h")
    expect(page.locator("#age")).to_contain_text("Updated")

    page.context.set_offline(True)
    page.clock.fast_forward(3 * MINUTE * 1000)
    expect(page.locator("#age")).to_have_text("Out of date by 3 min: llmguard does not answer")
    page.context.set_offline(False)
    page.context.clear_cookies()
    expect(page.locator("#age")).to_contain_text("your session has ended")


def test_versions_keep_the_suspect_and_their_whole_names(sidecar, page):
    sign_in(page, sidecar.admin_url)
    models = page.locator(".versions tbody a")
    assert models.count() == 13
    assert CANARY in models.all_inner_texts()
    page.get_by_role("link", name="Show the other 2").click()
    expect(models).to_have_text(sorted(MODELS))


def test_overlapping_alarms_shade_a_chart_once(sidecar, page):
    sign_in(page, sidecar.admin_url)
    expect(page.locator(".chart.large rect.alarm")).to_have_count(1)


def test_incidents_lead_with_a_sentence_then_findings_then_examples(sidecar, page):
    sign_in(page, sidecar.admin_url)
    expect(page.locator("#overview > section").nth(1)).to_contain_text("Top findings")
    with page.expect_navigation():
        page.locator("#overview > section").first.get_by_role("link", name=CANARY).click()
    expect(page.locator("h1")).to_contain_text("go back to the previous model")
    assert page.locator("h2").all_inner_texts()[:2] == [
        "Findings that grew since it began",
        "The worst examples of refusal",
    ]


def test_accepting_twice_shows_no_error_and_a_viewer_is_not_offered_it(sidecar, new_page):
    incident = in_store(sidecar, lambda store: raise_alarms(store, make_alarm(app="billing")))
    tokens = [
        add_user(sidecar, name, role) for name, role in (("Ana", "admin"), ("Ben", "admin"), ("Cy", "viewer"))
    ]
    ana, ben, cy = (
        sign_in(new_page(), sidecar.admin_url, f"/incidents/{incident.id}", token) for token in tokens
    )
    ben.route(
        "**/incidents/*",
        lambda route: route.abort() if route.request.resource_type == "fetch" else route.continue_(),
    )
    expect(cy.get_by_role("button", name="Accept")).to_have_count(0)
    for page in (ana, ben):
        page.get_by_role("button", name="Accept").dblclick()
        expect(page.locator("main")).to_contain_text("Accepted by Ana")


@pytest.mark.parametrize("path", ["/", "/incidents", "/incidents/{}"])
def test_long_names_fit_a_phone(sidecar, new_page, path):
    page = sign_in(new_page(viewport=PHONE), sidecar.admin_url, path.format(sidecar.incident.id))
    expect(page.locator("main")).to_contain_text(LONG_APP)
    assert fits_the_screen(page)


def test_environments_have_their_own_baselines_and_the_overview_filters_by_them(tmp_path, page):
    config = {"environment": "staging", "drift": {"bucket_seconds": 0.1}}
    with Upstream() as upstream, Sidecar(tmp_path, upstream.url, config=config) as sidecar:
        path, body = request_for()
        for named in ({}, {"x-llmguard-environment": "Production"}):
            httpx2.post(sidecar.url + path, content=body, headers={"x-llmguard-app": "shop"} | named)
        apps = {"shop", "shop (env: staging)"}
        eventually(
            lambda: {one["app"] for one in sidecar.admin.get("/api/overview").json()["watched"]} == apps
        )

        sign_in(page, sidecar.admin_url)
        watched = page.locator("details")
        expect(watched).to_have_attribute("data-name", "shop")
        page.get_by_label("Environment").select_option("staging")
        click(page, "Show")
        click(page, "24h", "link")
        expect(watched).to_have_attribute("data-name", "shop (env: staging)")
