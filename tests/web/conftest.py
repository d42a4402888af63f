import shutil
from urllib.parse import urlsplit

import pytest
from starlette.testclient import TestClient
from support.browser import OFFLINE_FLAGS, find_chromium
from support.sample_runs import MENDED, bot_run

from ragstage.store.database import Database
from ragstage.web.app import create_app
from ragstage.web.guards import Access


@pytest.fixture(scope="module")
def browser():
    """For one module at a time: while Playwright runs, so does an event loop in this thread."""
    chromium = find_chromium()
    if chromium is None:
        pytest.skip("install Chromium, and put it on PATH, for the browser tests")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)


@pytest.fixture
def new_page(browser):
    """Opens a browser profile of its own. A console error, a dialog or an outside request fails the test."""
    contexts, faults = [], []

    def check_request(request):
        url = urlsplit(request.url)
        is_the_file = url.scheme == "file" and request.is_navigation_request()
        if not (is_the_file or url.scheme == "data" or url.hostname == "127.0.0.1"):
            faults.append(f"outside request: {request.url}")

    def open_page(*, refusals=False, **options):
        """`refusals` lets the server answer with an error status, which Chromium logs."""

        def check_message(message):
            refused = refusals and "the server responded with a status of 4" in message.text
            if message.type in ("error", "warning") and not refused:
                faults.append(message.text)

        def check_dialog(dialog):
            if dialog.type != "confirm":
                faults.append(f"dialog: {dialog.message}")
            dialog.accept()

        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("console", check_message)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", check_request)
        page.on("dialog", check_dialog)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture(scope="session")
def two_runs_once(tmp_path_factory):
    store = tmp_path_factory.mktemp("two_runs") / "store"
    return store, bot_run(store=store, note="as built"), bot_run(MENDED, store=store, note="mended")


@pytest.fixture
def two_runs(two_runs_once):
    """The test's store holds the bot's run as built, and then as mended."""
    store, *runs = two_runs_once
    shutil.copytree(store, ".ragstage")
    return runs


@pytest.fixture
def connect():
    """A client of the app in this process."""
    databases = []

    def client(access=None, **options):
        databases.append(Database())
        app = create_app(databases[-1], access or Access(), **options)
        return TestClient(app, base_url="http://127.0.0.1:8765")

    yield client
    for database in databases:
        database.close()
