import contextlib
import os
import re
import shutil
import socket
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from model_server import model_server
from recording import MEMSPAN, Recording

_PATIENCE = 90_000
expect.set_options(timeout=_PATIENCE)


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install chromium, or set CHROMIUM")
    # For one module only: Playwright's event loop would get in the way of `asyncio.run`.
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        chromium = playwright.chromium.launch(executable_path=path, args=[only_loopback])
        # One context, whose cache spares each test from fetching and compiling the app again.
        yield chromium.new_context(viewport={"width": 1280, "height": 900})


@pytest.fixture
def page(browser):
    """Fails a test whose page tries to load from another host; the request is never sent."""
    asked, blocked = [], []
    with browser.new_page() as page:
        page.set_default_timeout(_PATIENCE)
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda m: "Content Security" in m.text and blocked.append(m.text))
        yield page
    assert [url for url in asked if re.match(r"https?://(?!127\.0\.0\.1[:/])", url)] == []
    assert blocked == []


@contextlib.contextmanager
def _serving(folder, command, **variables):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [MEMSPAN, command, "--no-open", "--port", str(port)]
    environment = {**folder.environment, **variables}
    with subprocess.Popen(words, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(m[0] for line in server.stdout if (m := re.search(r"http://\S+", line)))
        finally:
            server.kill()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The address of `memspan demo`."""
    with _serving(Recording(tmp_path_factory.mktemp("demo")), "demo") as url:
        yield url


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    """One `memspan ui` for a module's tests: its address, and the folder to record into."""
    folder = Recording(tmp_path_factory.mktemp("viewer"))
    with _serving(folder, "ui") as url:
        yield url, folder


@pytest.fixture
def serve(folder):
    """Runs `memspan ui` with some environment variables, and gives its address."""
    with contextlib.ExitStack() as stack:
        yield lambda **variables: stack.enter_context(_serving(folder, "ui", **variables))


@pytest.fixture
def model():
    with model_server() as server:
        yield server
