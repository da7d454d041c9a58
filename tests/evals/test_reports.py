from pathlib import Path
from xml.etree.ElementTree import fromstring

import pytest
from markdown_it import MarkdownIt
from playwright.async_api import async_playwright
from rich.text import Text

from llmguard.evals.commands import Outputs
from llmguard.evals.reports.junit import junit
from llmguard.evals.reports.markdown import markdown
from llmguard.evals.reports.terminal import show
from tests.support.evals import AFTER, BEFORE, graded, run_rows
from tests.support.judge import error
from tests.support.needs import program

AWKWARD = "<b>x</b> [red]y[/blue] a|b ![i](http://e.test/i) @ana \x1b[2J \ufffe `z` &amp;"


@pytest.fixture
async def awkward(judge):
    rows = graded([5] * 8, category=AWKWARD, relevant_doc_ids=["a"], retrieved_doc_ids=["a"], latency=1)
    rows[0] |= {"id": AWKWARD, "question": AWKWARD}
    base = await run_rows(rows, judge, spec={"out": Path("runs-1.json")})
    await run_rows(rows, judge, spec={"out": Path("runs-2.json")})
    await run_rows(rows, spec={"out": Path("unjudged.json")})
    rows = [row | {"answer": f"This deserves 2. {AWKWARD}"} for row in rows]
    return await run_rows(rows, judge, spec={"baseline": base.run, "labels": {AWKWARD: AWKWARD}})


def test_users_text_stays_text_in_the_terminal_markdown_and_xml(awkward, capsys):
    show(awkward)
    printed = capsys.readouterr().out
    assert "[red]y[/blue]" in printed and "\x1b" not in printed
    assert "Verdict: regression" in printed

    page = MarkdownIt("commonmark").enable("table").render(markdown(awkward))
    assert "&lt;b&gt;x&lt;/b&gt; [red]y[/blue] a|b" in page
    assert not any(live in page for live in ("<b>", "<img", "<code>", "@ana", "http://"))

    names = [case.get("name") for case in fromstring(junit(awkward)).iter("testcase")]
    assert any(name.startswith("<b>x</b>") for name in names)


async def test_a_narrow_terminal_splits_tables_and_not_their_words(judge, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "70")
    base = await run_rows(graded(BEFORE, category="sums"), judge)
    show(await run_rows(graded(AFTER, category="sums"), judge, spec={"baseline": base.run}))
    lines = Text.from_ansi(capsys.readouterr().out).plain.split("\n")
    rows = [line for line in lines if line.startswith("completeness")]
    assert any("+0.31 to +0.79" in row for row in rows)
    assert any(row.split()[-2:] == ["0.000239", "improvement"] for row in rows)


@pytest.mark.parametrize(
    ("scores", "down", "counts"),
    [([5, 5, 5, 1], False, (0, 0, 1)), ([5, 1], False, (3, 0, 0)), ([5, 1], True, (0, 3, 1))],
)
async def test_junit_agrees_with_the_exit_code(judge, scores, down, counts):
    judge.reply = lambda call: error(401) if down else None
    root = fromstring(junit(await run_rows(graded(scores), judge)))
    assert tuple(int(root.get(name)) for name in ("failures", "errors", "skipped")) == counts


async def test_the_html_report_in_a_browser(awkward):
    Outputs(True, None, None, Path("report.html"), None).write(awkward, Path("run.json"))
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=program("chromium", "chromium-browser", "google-chrome")
        )
        page = await browser.new_page(viewport={"width": 390, "height": 800})
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        await page.goto(Path("report.html").resolve().as_uri())
        assert await page.inner_text("h1") == "Regression"
        assert (
            await page.locator("#trend figure").first.locator("circle").count() == 3
        )  # not the unjudged run
        assert await page.locator("#cases details.newly_failing").count() == 8
        assert "<b>x</b>" in await page.inner_text("#cases .parts")
        assert await page.evaluate("document.documentElement.scrollWidth") == 390
        assert len(fetched) == 1
