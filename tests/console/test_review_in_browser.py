"""Reviewing as a team: Ana and Ben are on different replicas of one PostgreSQL."""

import re

import pytest
import yaml
from msgspec.structs import replace
from playwright.sync_api import expect
from sqlalchemy import update

from llmguard.judge import load_rubrics
from llmguard.store import reviews
from tests.support.browser import DESKTOP, PHONE, click, press
from tests.support.console import running_console
from tests.support.exchanges import make_exchange
from tests.support.reviews import JUDGE_REASON, THUMBS_DOWN, failing
from tests.support.servers import eventually

AUDIT_ONCE = {"audit_rate": 1, "second_opinion_rate": 0}


@pytest.fixture(scope="module")
def replicas(postgres, tmp_path_factory):
    with running_console(tmp_path_factory.mktemp("review"), postgres.new_database(), 2) as console:
        yield console


@pytest.fixture
def console(replicas):
    return replicas.empty()


def labels(console, exchange):
    return [(s.judge, s.points, s.reason) for s in console.run(lambda queue: queue.human_scores(exchange))]


def note(page):
    return page.locator("[name=note]")


def write_note(page, text):
    note(page).fill(text)
    page.keyboard.press("Escape")


def test_every_complaint_is_shown_first_and_the_group_can_be_opened(console, page):
    console.run(lambda queue: queue.add_judged(1))
    group = [failing("I cannot help with that.", question=f"Question {n}") for n in range(3)]
    console.add(*group)

    def complain(exchange, comment):
        console.api.post("/api/feedback", json={"id": exchange.id, "comment": comment})
        eventually(lambda: comment in console.api.get(f"/api/exchanges/{exchange.id}").text)

    for exchange in group[:2]:
        console.run(lambda queue, e=exchange: queue.score(e, [replace(THUMBS_DOWN, reason=f"On {e.id}")]))
    main = console.open(page, "Ana", "/review").locator("main")
    for exchange in group[:2]:
        expect(main).to_contain_text(f"On {exchange.id}")
    click(page, "one of 3 like it", "link")
    expect(main.locator("tbody tr")).to_have_count(3)

    click(page, "review queue", "link")
    complain(group[0], "And another thing")
    press(page, "1")
    expect(main).to_contain_text("And another thing")


def test_an_undone_skip_does_not_take_the_item_from_a_colleague(console, new_page):
    exchange = console.add(failing())
    ana = console.open(new_page(), "Ana", "/review")
    press(ana, "s")
    ben = console.open(new_page(), "Ben", "/review", replica=1)
    press(ana, "u")
    expect(ana.get_by_role("alert")).to_contain_text("gone to another reviewer")
    expect(note(ana)).to_have_count(0)
    press(ben, "2")
    assert labels(console, exchange) == [("Ben", 2, None)]


def test_a_page_whose_hold_ran_out_saves_nothing_and_shows_what_was_typed(console, new_page):
    exchange = console.add(failing())
    ana = console.open(new_page(), "Ana", "/review")
    console.write(lambda connection: connection.execute(update(reviews.assignments).values(time=1)))
    press(console.open(new_page(), "Ben", "/review", replica=1), "2")
    write_note(ana, "my long note")
    press(ana, "5")
    expect(ana.get_by_role("alert")).to_contain_text(re.compile("not saved.*my long note", re.S))
    assert labels(console, exchange) == [("Ben", 2, None)]


def test_signing_out_frees_the_item_even_from_the_tab_of_an_earlier_session(console, new_page):
    exchange = console.add(failing())
    old_tab = console.open(new_page(), "Vic", "/exchanges")
    console.open(old_tab.context.new_page(), "Ana", "/review")
    click(old_tab, "Sign out")
    expect(old_tab.get_by_role("heading")).to_have_text("Sign in")
    expect(console.open(new_page(), "Ben", "/review", replica=1).locator("main")).to_contain_text(
        exchange.answer
    )


def test_no_page_gives_away_an_open_audit(console, new_page):
    twice = {"audit_rate": 1, "second_opinion_rate": 1}
    exchange = console.run(lambda queue: queue.add_judged(5), review=twice)

    async def first_opinion(queue):
        await queue.reviews.score((await queue.reviews.next("Ana")).id, 1, "Ana's view")

    console.run(first_opinion)
    ben, page = new_page(), f"/exchanges/{exchange.id}"
    for path in ("/exchanges", page, f"{page}/promote", "/calibration", f"/conversations/{exchange.id}"):
        shown = console.open(ben, "Ben", path, replica=1).content()
        assert not re.search("5/5|own words|s view", shown), path
    for name, matches in (("Ben", 0), ("Ana", 1), ("Vic", 1)):
        expect(console.open(ben, name, "/exchanges?min_score=5").locator("tbody tr")).to_have_count(matches)


def test_a_slip_in_an_audit_can_be_corrected_until_the_judge_is_shown(console, page):
    exchange = console.run(lambda queue: queue.add_judged(5), review=AUDIT_ONCE)
    banner = console.open(page, "Ana", "/review").get_by_role("status")
    press(page, "1")
    assert JUDGE_REASON not in page.inner_text("main")
    # However slow this machine is, the undo comes in time.
    console.write(lambda connection: connection.execute(update(reviews.assignments).values(revealed=1e12)))
    press(page, "u")
    press(page, "4")
    expect(banner).to_contain_text(JUDGE_REASON)

    press(page, "u")
    expect(page.get_by_role("button", name="5", exact=True)).to_be_disabled()
    write_note(page, "On second thoughts")
    press(page, "4")
    expect(banner).to_contain_text("You gave the last one 4/5")
    assert labels(console, exchange) == [("Ana", 4, "On second thoughts")]


def test_drafts_survive_skip_undo_a_second_tab_and_the_end_of_the_session(console, page):
    console.add(failing(), failing())
    console.open(page, "Ana", "/review")
    write_note(page, "on the first")
    press(page, "s")
    expect(note(page)).to_have_value("")
    write_note(page, "on the second")
    press(page, "u")
    expect(note(page)).to_have_value("on the first")
    press(page, "3")
    expect(note(page)).to_have_value("on the second")

    other_tab = console.open(page.context.new_page(), "Ana", "/review")
    expect(note(other_tab)).to_have_value("on the second")
    click(other_tab, "Sign out")
    press(page, "2")
    page.get_by_label("Your token").fill(console.tokens["Ana"])
    press(page, "Enter")
    expect(note(page)).to_have_value("on the second")
    press(page, "2")
    assert page.evaluate("localStorage.length") == 0


def test_ten_is_typed_as_10_and_its_buttons_are_in_view(console, page, tmp_path):
    levels = dict.fromkeys(range(1, 11), "A meaning that takes some room to explain. " * 3)
    (tmp_path / "depth.yaml").write_text(
        yaml.safe_dump({"name": "depth", "question": "Deep? " * 200, "levels": levels})
    )
    judge = {"rubrics": [tmp_path / "depth.yaml"]}

    async def audit(queue):
        exchange = await queue.add(make_exchange())
        await queue.score(
            exchange, [load_rubrics(queue.runtime.settings.judge)["depth"].score(9, "", "judge")]
        )
        return exchange

    audited = [console.run(audit, review=AUDIT_ONCE, judge=judge) for _ in range(3)]
    console.open(page, "Ana", "/review")
    with page.expect_navigation():
        page.keyboard.type("10", delay=100)
    ten = page.get_by_role("button", name="10", exact=True).bounding_box()
    assert ten["y"] + ten["height"] < DESKTOP["height"]
    press(page, "1")
    assert sorted(points for exchange in audited for _, points, _ in labels(console, exchange)) == [1, 10]


def test_the_promotion_form_opens_at_its_warning_keeps_edits_and_takes_a_double_click(console, new_page):
    exchange = console.add(failing(question="I am [EMAIL_1].\n" + "More.\n" * 40))
    page = console.open(new_page(viewport=PHONE), "Ana", f"/exchanges/{exchange.id}/promote")
    expect(page.get_by_text("stand-ins for")).to_be_in_viewport()
    page.get_by_label("Reference answer").fill("Hello.")
    page.context.clear_cookies()
    click(page, "Promote")
    page.get_by_label("Your token").fill(console.tokens["Ana"])
    press(page, "Enter")
    other_tab = console.open(page.context.new_page(), "Ana", f"/exchanges/{exchange.id}/promote")
    for tab in (page, other_tab):
        click(tab, "Promote", count=2)
        expect(tab.get_by_role("status").first).to_contain_text("Promoted.")
    [case] = console.api.get("/api/golden").json()["cases"]
    assert (case["reference"], case["origin"]["by"]) == ("Hello.", "Ana")
