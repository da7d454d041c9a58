"""The golden set and the list of exchanges."""

import csv
import re
import time

import pytest
from playwright.sync_api import expect

from llmguard import golden
from llmguard.datasets import Case
from llmguard.exchange import Choice, Message, ToolCall
from tests.support.browser import PHONE, click, fits_the_screen
from tests.support.console import running_console
from tests.support.exchanges import make_exchange
from tests.support.reviews import failing


@pytest.fixture(scope="module")
def replica(tmp_path_factory):
    with running_console(tmp_path_factory.mktemp("lists")) as console:
        yield console


@pytest.fixture
def console(replica):
    return replica.empty()


def add_cases(console, count):
    cases = [
        Case(
            id=str(n),
            messages=[Message("user", f"Question number {n}")],
            category=f"topic {n % 15}",
            difficulty=golden.DIFFICULTIES[n % 3],
            reference=None if n == 7 else f"Answer {n}",
        )
        for n in range(1, count + 1)
    ]
    console.write(golden.import_cases, cases, by="script")


def ids(page):
    return page.locator("tbody td.id:first-child").all_inner_texts()


def test_a_large_set_is_searched_filtered_and_paged_in_order(console, page):
    add_cases(console, 200)
    console.open(page, "Vic", "/golden")
    assert ids(page) == [str(n) for n in range(1, 51)]
    expect(page.get_by_role("link", name=re.compile(r"^topic \d+$"))).to_have_count(15)
    page.get_by_label("Difficulty").select_option("easy")
    click(page, "Search")
    click(page, "Next", "link")
    assert ids(page)[0] == "153"
    click(page, "Previous", "link")
    assert ids(page)[:2] == ["3", "6"]

    for query, found in (('q="answer 120"', ["120"]), ("needs_editing=true", ["7"])):
        assert ids(console.open(page, "Vic", f"/golden?{query}")) == found
    expect(page.locator("tbody")).to_contain_text("needs editing")
    click(page, "The whole log", "link")
    for _ in range(3):
        click(page, "Next", "link")
    with page.expect_navigation():
        page.locator(".log a").last.click()
    expect(page.locator("main")).to_contain_text("Answer 1")
    expect(page.locator("main").get_by_role("button")).to_have_count(0)


def test_edits_are_logged_and_merge_unless_they_touch_the_same_field(console, new_page):
    add_cases(console, 2)
    ana, ben = (console.open(new_page(), name, "/golden/case?id=1") for name in ("Ana", "Ben"))
    ana.get_by_label("Reference answer").fill("Ana's answer")
    click(ana, "Save", count=2)
    expect(ana.locator(".log li").first).to_contain_text(
        re.compile("Ana updated.*Answer 1.*Ana's answer", re.S)
    )
    ben.get_by_label("Category").fill("billing")
    click(ben, "Save")
    expect(ben.get_by_label("Reference answer")).to_have_value("Ana's answer")

    ana.get_by_label("Category").fill("refunds")
    click(ana, "Save")
    expect(ana.get_by_role("alert")).to_contain_text("Ben changed the same part (category)")
    click(ana, "Save")
    ana.locator("[name=message-0]").fill("Question number 2")
    click(ana, "Save")
    expect(ana.get_by_role("alert")).to_contain_text("already in the golden set")
    log = console.api.get("/api/golden/log?id=1").json()["changes"]
    assert [(c["by"], c["new"]["category"]) for c in log[:3]] == [
        ("Ana", "refunds"),
        ("Ben", "billing"),
        ("Ana", "topic 1"),
    ]


def test_a_removal_takes_a_double_click_and_can_be_undone(console, page):
    add_cases(console, 1)
    before = console.api.get("/api/golden.jsonl").text
    tabs = [console.open(tab, "Ada", "/golden/case?id=1") for tab in (page, page.context.new_page())]
    for tab in tabs:
        tab.get_by_label("Why", exact=True).fill("Outdated")
        click(tab, "Remove", count=2)
        expect(tab.get_by_role("status")).to_contain_text("Removed")
    for tab in tabs:
        click(tab, "Undo")
    expect(page.locator(".log")).to_contain_text(re.compile("Ada restored.*Ada removed.*script added", re.S))
    assert console.api.get("/api/golden.jsonl").text == before


def test_a_list_says_what_it_is_a_sample_of_and_pages_both_ways(console, page):
    now = time.time()
    console.add(*(failing(question=f"Q{n}.", time=now - n, probability=0.1) for n in range(120)))
    console.add(failing(time=now - 7200), make_exchange())
    count = console.open(page, "Vic", "/exchanges?check=refusal").get_by_role("status")
    expect(count).to_contain_text("121 stored exchanges match.")
    click(page, "Last hour", "link")
    expect(count).to_contain_text(re.compile("120 stored exchanges match.*sample.*about 1,200", re.S))
    for link, first in (("Older", "Q50."), ("Older", "Q100."), ("Newer", "Q50."), ("Newer", "Q0.")):
        click(page, link, "link")
        expect(page.locator("tbody a").first).to_have_text(first)


def test_the_csv_takes_the_filters_as_chosen_and_holds_refusals(console, page):
    refused = make_exchange(choices=[Choice(refusal="I will not.")], tags=("staging",))
    console.add(refused, make_exchange("staging", tags=("staging-2",)))
    console.open(page, "Vic", "/exchanges").get_by_label("Tag").fill("staging")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [(row["id"], row["answer"]) for row in rows] == [(refused.id, "I will not.")]

    page.context.clear_cookies()
    click(page, "Download CSV")
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_search_finds_arguments_phrases_ids_and_audits(console, page):
    call = ToolCall("save", {"path": "C:\\temp\\x", "mode": None, "note": 'it\'s "done"'})
    target = make_exchange(question="the quick\nbrown fox, don’t", choices=[Choice(tool_calls=(call,))])
    console.add(target, make_exchange("brown and quick"))
    console.open(page, "Vic", "/exchanges")
    for words in (
        "null",
        "it's",
        "C:\\temp\\x",
        "“quick brown”",
        "don't",
        '"mode": null',
        target.id[:6],
        target.id[:9],
    ):
        page.get_by_label("Text or id").fill(words)
        click(page, "Search")
        assert page.locator("tbody a").evaluate_all("links => links.map(a => a.pathname)") == [
            f"/exchanges/{target.id}"
        ], words

    async def audit(queue):
        await queue.add_judged(5)
        await queue.reviews.score((await queue.reviews.next("Ana")).id, 4)

    console.run(audit, review={"audit_rate": 1})
    expect(console.open(page, "Vic", "/exchanges?source=human").locator("tbody tr")).to_have_count(1)


def test_a_phone_shows_results_and_flags_on_its_first_screen(console, new_page):
    exchange = console.add(failing(app="a" * 120, model="m" * 120, question="q" * 200, tags=("t" * 100,)))
    case = console.api.post(f"/api/exchanges/{exchange.id}/promote", json={}).json()["case"]
    page = console.open(new_page(viewport=PHONE), "Ada", "/exchanges")
    expect(page.locator("tbody .badge")).to_be_in_viewport(ratio=1)
    one = f"/exchanges/{exchange.id}"
    for path in ("/exchanges", one, f"{one}/promote", "/review", "/golden", f"/golden/case?id={case['id']}"):
        assert fits_the_screen(console.open(page, "Ada", path)), path


def test_a_refused_request_says_why_and_leads_back(console, page):
    console.open(page, "Vic", "/exchanges").get_by_label("Until").evaluate("field => field.type = 'text'")
    page.get_by_label("Until").fill("soon")
    click(page, "Search")
    expect(page.locator("main")).to_contain_text("must be Unix seconds or a time")
    assert "Bad Request" not in page.content()
    click(page, "Go back", "link")
    expect(console.open(page, "Vic", "/review").locator("main")).to_contain_text("needs the reviewer role")
