"""The `open_page` fixture: a file, or a page of our own server, in a headless browser."""

import contextlib
import shutil

import pytest

from tests.support.firefox import Firefox, FirefoxPage, firefox

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


PROGRAMS = {"chromium": ("chromium", "google-chrome"), "firefox": ("firefox-esr", "firefox")}


@contextlib.contextmanager
def launched(name):
    api = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    if program is None:
        pytest.skip(f"{name} is not on PATH")
    if name == "firefox":
        with firefox(program) as browser:
            yield browser
        return
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET, timeout=300_000)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def browser(request):
    """Chromium, unless a test is parametrized with another."""
    with launched(getattr(request, "param", "chromium")) as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """Gives a page. An error, a dialog or a request for elsewhere fails the test."""
    complaints, pages = [], []

    def on_console(line):
        if line.type == "error" and "400 (Bad Request)" not in line.text:  # The page shows those.
            complaints.append(line.text)

    def open_page(place, **options):
        url = place if isinstance(place, str) else place.as_uri()
        if isinstance(browser, Firefox):
            browser.complaints = complaints
            pages.append(FirefoxPage(browser, url, **options))
            return pages[-1]
        page = browser.new_page(**options)
        allowed = (url.partition("?")[0], "data:")
        pages.append(page)
        page.set_default_timeout(120_000)
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on("console", on_console)
        page.on("request", lambda sent: sent.url.startswith(allowed) or complaints.append(sent.url))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not complaints
