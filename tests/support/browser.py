"""A real Chromium. Playwright runs an event loop, so a module that uses it can have no async tests."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import program
from tests.support.servers import ADMIN_TOKEN

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def new_page(browser):
    """Opens a page with cookies of its own, as another person would. Takes Playwright's context options."""
    yield lambda **options: browser.new_context(**{"viewport": DESKTOP} | options).new_page()
    for context in browser.contexts:
        context.close()


@pytest.fixture
def page(new_page):
    return new_page()


def sign_in(page, admin_url, path="/", token=ADMIN_TOKEN):
    page.goto(f"{admin_url}/login?token={token}")
    page.goto(admin_url + path)
    return page


def add_user(sidecar, name, role):
    """Gives the user's token."""
    return sidecar.cli("user", "add", name, "--role", role, check=True).stdout.strip()


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def press(page, key):
    """Presses a key that leads to another page, and waits for that page."""
    with page.expect_navigation():
        page.keyboard.press(key)


def click(page, name, role="button", count=1):
    """Clicks a control that leads to another page, and waits for that page."""
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click(click_count=count)
