import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from llmguard.config import Settings
from llmguard.store import Store, review_queue
from tests.support.browser import PHONE, add_user, click, fits_the_screen, sign_in
from tests.support.servers import Sidecar
from tests.support.upstream import Upstream

REFUSAL = "I'm sorry, but I can't help with that. <script>alert(1)</script>"


def answer(received):
    """The candidate refuses even numbers. Today's model refuses multiples of ten and one more."""
    number = int(received.exchange.question.split()[2])
    refuses = number % 2 == 0 if received.exchange.requested_model == "small" else number % 10 < 2
    return REFUSAL if refuses else f"It is {number**2}."


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """A sidecar that has served traffic, and what a replay of it printed."""
    with Upstream(answer) as upstream:
        config = {"sample_rate": 1, "upstream": f"{upstream.url}/v1"}
        with Sidecar(tmp_path_factory.mktemp("replays"), config=config) as sidecar, httpx2.Client() as client:
            for number in range(60):
                asked = {"role": "user", "content": f"What is {number} squared?"}
                client.post(
                    f"{sidecar.url}/v1/chat/completions",
                    json={"model": "gpt-4o", "messages": [asked]},
                    headers={"x-llmguard-app": "sums"},
                )
            sidecar.exported(60)
            flags = ["--app", "sums", "--since", "7d", "--model", "small", "--rate-tolerance", "0.01"]
            # Ids decide the order of the draw, so one that stopped early might meet no fixed case.
            done = sidecar.cli("replay", *flags, "--min-cases", 60, "--json")
            yield sidecar, json.loads(done.stdout)


def test_the_api_gives_what_the_command_printed(replayed):
    sidecar, printed = replayed
    [listed] = sidecar.admin.get("/api/replays").json()["replays"]
    assert (listed["id"], listed["cases"]) == (printed["id"], printed["cases"])
    assert sidecar.admin.get(f"/api/replays/{printed['id']}").json()["metrics"] == printed["metrics"]
    assert sidecar.admin.get("/api/replays/other").status_code == 404


def test_the_report_is_listed_and_filters_its_cases(replayed, new_page):
    sidecar, printed = replayed
    page = sign_in(new_page(viewport=PHONE), sidecar.admin_url, "/replays")
    assert page.locator(".scroll").evaluate("list => list.scrollWidth <= list.clientWidth")
    click(page, "small", "link")
    assert printed["verdict"] in page.inner_text(".notice").lower()
    assert fits_the_screen(page)
    page.get_by_label("Newly failing").check()
    shown = page.locator("#cases details:visible")
    assert 0 < shown.count() == page.locator("#cases .newly_failing").count()
    assert "<script>" in shown.first.inner_text()
    page.get_by_label("All").check()
    assert shown.count() > page.locator("#cases .newly_failing").count()


async def audit(folder, case):
    async with Store(Settings(data_dir=folder)) as store, store.write() as connection:
        await review_queue.add(connection, {case: 0}, key=f"audit {case}", kind="audit", rubric="{}")


def test_an_open_audit_hides_its_case_only_from_those_who_may_review_it(replayed):
    sidecar, printed = replayed
    path = f"/replays/{printed['id']}"
    reviewer, viewer = (
        {"authorization": f"Bearer {add_user(sidecar, role, role)}"} for role in ("reviewer", "viewer")
    )
    before = sidecar.admin.get(f"/api{path}", headers=reviewer).json()["hidden_cases"]
    case = re.findall(r"/exchanges/(\w+)", sidecar.admin.get(path, headers=reviewer).text)[0]
    with ThreadPoolExecutor(1) as pool:  # Playwright may have this thread's event loop
        pool.submit(asyncio.run, audit(sidecar.data_dir, case)).result()
    page = sidecar.admin.get(path, headers=reviewer).text
    assert f"<strong>{before + 1} case" in page
    assert f"/exchanges/{case}" not in page
    assert f"/exchanges/{case}" in sidecar.admin.get(path, headers=viewer).text
    assert sidecar.admin.get(f"/api{path}").json()["hidden_cases"] == 0
