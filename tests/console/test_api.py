import csv
import io
import json
import re

import pytest

from llmguard.console import app, exchanges
from llmguard.store import walk
from tests.support.exchanges import make_exchange
from tests.support.needs import ROOT
from tests.support.reviews import JUDGE_REASON, Queue, failing, unlike_any_other


@pytest.fixture
def queue(store, settings):
    return Queue(store, settings)


def test_every_route_is_documented():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    paths = {route.path.replace(":int", "") for module in app.GUARDED for route in module.routes}
    assert [path for path in paths if path.startswith("/api/") and path not in manual] == []


async def test_review_promote_export_and_remove(queue):
    api, exchange = queue.client(), await queue.add_judged(1, question="Mail [EMAIL_1]")
    assert (await api.get("/api/review")).json()["size"] == 1
    handed = await api.post("/api/review/next", json={"reviewer": "ana"})
    assert JUDGE_REASON not in handed.text
    item = handed.json()["item"]
    assert (item["exchange"]["answer"], item["rubric"]["levels"]["5"]) == (exchange.answer, "Nothing to fix.")

    assignment = f"/api/review/{item['id']}"
    assert (await api.post(f"{assignment}/skip")).json()["score"] is None
    assert (await api.post(f"{assignment}/undo")).json()["item"]["id"] == item["id"]
    scored = await api.post(f"{assignment}/score", json={"score": 2, "note": "rude", "corrected": "Sent."})
    assert scored.json()["judge"]["reason"] == JUDGE_REASON
    assert (await api.post(f"{assignment}/score", json={"score": 2})).status_code == 409
    assert (await api.post("/api/review/next", json={"reviewer": "ana"})).json() == {
        "item": None,
        "progress": {"today": 1, "week": 1, "left": 0},
    }

    promote = f"/api/exchanges/{exchange.id}/promote"
    assert "[EMAIL_1]" in (await api.get(promote)).json()["edits"][0]
    assert (await api.post(promote, json={"by": "ana", "category": "mail"})).status_code == 201
    assert (await api.post(promote, json={"by": "bo"})).status_code == 409
    case = json.loads((await api.get("/api/golden.jsonl")).text)
    assert (case["reference"], case["category"], case["origin"]["reason"]) == ("Sent.", "mail", "rude")
    assert (await api.post("/api/golden/remove", json={"id": case["id"], "by": "ana"})).is_success
    assert (await api.get("/api/golden")).json()["cases"] == []


async def test_no_page_shows_a_reviewer_the_judges_score_for_their_open_item(queue):
    browser, exchange = queue.client(), await queue.add_judged(1)
    await browser.post("/review/name", data={"reviewer": "Zoë"})
    paths = ["/review", "/exchanges", f"/exchanges/{exchange.id}", f"/api/exchanges/{exchange.id}"]
    for path in [*paths, "/api/exchanges", "/api/exchanges.csv", f"/exchanges/{exchange.id}/promote"]:
        page = (await browser.get(path)).text
        assert exchange.answer in page
        assert not re.search("own words|1/5|accuracy:", page), path
    await queue.reviews.score((await queue.reviews.next("Zoë")).id, 2)
    for path in paths:
        assert re.search("own words|1/5", (await browser.get(path)).text), path


async def test_a_category_is_one_in_any_letter_case(queue):
    api = queue.client()
    for category in ("Mail", "mail", "post"):
        exchange = await queue.add(failing(question=f"About {category}: {unlike_any_other()}"))
        await api.post(f"/api/exchanges/{exchange.id}/promote", json={"by": "ana", "category": category})
    page = (await api.get("/golden?category=MAIL")).text
    assert set(re.findall(r">About (\w+):", page)) == {"Mail", "mail"}


async def test_a_refused_promotion_keeps_what_was_typed(queue):
    exchange = await queue.add(failing())
    form = {"by": "ana", "reference": "Mine.", "keep_answer": "on", "message-0": "An edited question"}
    response = await queue.client().post(f"/exchanges/{exchange.id}/promote", data=form)
    assert response.status_code == 400
    assert all(text in response.text for text in ("not both", "Mine.", "An edited question"))


async def test_a_search_that_ran_out_of_time_says_how_far_it_looked(queue, monkeypatch):
    monkeypatch.setattr(walk, "SECONDS", 0)
    monkeypatch.setattr(walk, "FIRST_STRETCH", 2)
    await queue.add(*(make_exchange("needle" if n == 0 else "hay", time=60.0 * n) for n in range(6)))
    client = queue.client()
    assert (await client.get("/api/exchanges?q=needle")).json()["searched_back_to"] == 180
    page = (await client.get("/exchanges?q=needle")).text
    assert "Searched back to <strong>1970-01-01 00:03:00 UTC" in page
    further = re.search(r'href="([^"]+)" data-key="n"', page)[1].replace("&amp;", "&")
    assert (await client.get(further)).text.count('href="/exchanges/') == 1


async def test_csv_holds_every_match_and_no_formula(queue, monkeypatch):
    monkeypatch.setattr(exchanges, "CSV_PAGE", 2)
    written = {
        "=1+1": "'=1+1",
        "  @SUM(A1)": "'  @SUM(A1)",
        "- a list": "'- a list",
        "\t+1": "'\t+1",
        "a;=1+1": "a;'=1+1",
        'Zoë said "a = b",\nthen left': 'Zoë said "a = b",\nthen left',
    }
    await queue.add(
        *(make_exchange(text, time=9 - n, app="=app") for n, text in enumerate(written)), failing()
    )
    response = await queue.client().get("/api/exchanges.csv", params={"app": "=app"})
    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))
    assert [row["answer"] for row in rows] == list(written.values())
    assert {row["app"] for row in rows} == {"'=app"}


async def test_bad_requests_get_an_error_that_names_the_cause(queue):
    api = queue.client()
    for query, cause in {
        "since=yesterday": "`since`",
        "until=99999999999999999999": "`until`",
        "since=0001-01-01T00:00%2B09:00": "`since`",
        "max_score=low": "max_score",
        "limit=0": "limit",
        "cursor=nan_1": "`cursor`",
        "modle=a": "no filter `modle`",
        f"q={'x' * 301}": "300",
    }.items():
        response = await api.get(f"/api/exchanges?{query}")
        assert (response.status_code, cause in response.json()["error"]) == (400, True), query
    for body in (b"", b"{", b"[]", b'{"reviewer": 1}', b'{"reviewer": "\xff"}', b'{"reviewer": "a\\u0000"}'):
        assert (await api.post("/api/review/next", content=body)).status_code == 400, body
    for path in ("/api/exchanges/gone", "/api/exchanges/a%00", "/api/alarms/gone", "/golden/case?id=%00"):
        assert (await api.get(path)).status_code == 404, path
    assert (await api.get("/api/exchanges?q=%00a&app=%00b")).json()["exchanges"] == []
    assert (await api.post("/api/review/7/skip")).status_code == 404
