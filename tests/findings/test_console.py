"""A running sidecar searches by itself, and people act on what it finds in a real Chromium."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from llmguard.config import Settings
from llmguard.store import Store
from tests.support.browser import PHONE, add_user, fits_the_screen, sign_in
from tests.support.findings import add, traffic
from tests.support.servers import Sidecar, eventually


async def fill(folder):
    async with Store(Settings(data_dir=folder)) as store:
        await add(store, traffic())


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    config = {"findings": {"every_minutes": 0.01}}
    sidecar = Sidecar(tmp_path_factory.mktemp("findings"), config=config, command="worker")
    with ThreadPoolExecutor(1) as pool:  # Playwright may have this thread's event loop
        pool.submit(asyncio.run, fill(sidecar.data_dir)).result()
    with sidecar:
        yield sidecar


@pytest.fixture(scope="module")
def topic(sidecar):
    return eventually(lambda: sidecar.admin.get("/api/findings").json()["findings"], 90)[0]


def test_the_search_stays_out_of_the_servers_process_and_titles_out_of_its_metrics(sidecar, topic):
    assert topic["title"].startswith("exchange rate")
    assert "exchange rate" not in sidecar.admin.get("/metrics").text + sidecar.output
    if (maps := Path(f"/proc/{sidecar.process.pid}/maps")).exists():
        assert "numpy" not in maps.read_text()


def test_the_command_gives_the_same_finding(sidecar, topic):
    printed = json.loads(sidecar.cli("findings", "--json", check=True).stdout)["findings"][0]
    assert (printed["id"], printed["exchanges"]) == (topic["id"], topic["exchanges"])


def test_a_viewer_reads_but_changes_nothing(sidecar, topic):
    headers = {"authorization": f"Bearer {add_user(sidecar, 'vic', 'viewer')}"}
    with httpx2.Client(base_url=f"{sidecar.admin_url}/api/findings", headers=headers) as viewer:
        assert viewer.get(topic["id"]).json()["examples"] == topic["examples"]
        assert {
            viewer.post(topic["id"] + path, json={}).status_code for path in ("", "/golden", "/review")
        } == {403}
        assert viewer.get("none").status_code == 404


def test_a_reviewer_acts_on_a_finding_from_a_phone(sidecar, topic, new_page):
    page = sign_in(
        new_page(viewport=PHONE), sidecar.admin_url, "/findings", add_user(sidecar, "ana", "reviewer")
    )
    assert fits_the_screen(page)
    page.get_by_role("link", name=topic["title"]).click()
    expect(page.get_by_text("It failed the refusal check: the answer opens")).to_have_count(5)
    page.get_by_role("button", name="Add them to the golden set").click()
    expect(page.get_by_role("status")).to_contain_text("Added 5")
    page.get_by_role("button", name="Add them to the golden set").click()
    expect(page.get_by_role("status")).to_contain_text("already in")
    page.get_by_role("button", name="Send them to review").click()
    expect(page.get_by_role("status")).to_contain_text("Sent 5")
    eventually(lambda: sidecar.metric("llmguard_review_queue_size") == 5)

    page.get_by_label("Title").fill("<b>Currency</b>")
    page.get_by_role("button", name="Rename").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("<b>Currency</b>")
    page.get_by_role("button", name="Mark as fixed").click()
    expect(page.get_by_text("ana marked this as fixed")).to_be_visible()
    assert fits_the_screen(page)
    assert topic["id"] not in [
        finding["id"] for finding in sidecar.admin.get("/api/findings").json()["findings"]
    ]
    reopened = sidecar.admin.post(f"/api/findings/{topic['id']}", json={"status": "open", "title": ""}).json()
    assert (reopened["status"], reopened["title"]) == ("open", topic["title"])
