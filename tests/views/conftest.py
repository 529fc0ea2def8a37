import shlex
import shutil

import pytest

from streamtree.cli.main import main
from tests.kafka.broker import broker, unavailable  # noqa: F401


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Run a command line in an empty folder, check its status, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        ended = main(shlex.split(line))
        printed = capfd.readouterr()
        assert ended == status, printed.err
        return printed

    return command


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        unavailable("there is no `chromium` on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture
def open_page(browser, tmp_path):
    """Open HTML as a file, offline. The test fails if the page logs anything or fetches more."""
    context = browser.new_context(offline=True, has_touch=True)
    complaints = []

    def open_page(html, width=1366):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.set_default_timeout(10_000)
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda sent: sent.url == path.as_uri() or complaints.append(sent.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert complaints == []
