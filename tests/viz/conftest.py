import contextlib
import os
import re
import shutil
import socket
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from recording import MEMSPAN, Recording

_PATIENCE = 20_000
expect.set_options(timeout=_PATIENCE)


@pytest.fixture(scope="module")
def browser():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install chromium, or set CHROMIUM")
    # For one module only: Playwright's event loop would get in the way of `asyncio.run`.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails a test whose page tries to load from another host; the request is never sent."""
    foreign = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(_PATIENCE)
        elsewhere = re.compile(r"^https?://(?!127\.0\.0\.1[:/])")
        context.route(elsewhere, lambda route: (foreign.append(route.request.url), route.abort()))
        # The page's own policy stops such a request before any route sees it.
        context.on("console", lambda m: "Content Security" in m.text and foreign.append(m.text))
        yield context.new_page()
    assert foreign == []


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


@pytest.fixture
def serve(folder):
    """Runs `memspan ui` with some environment variables, and gives its address."""
    with contextlib.ExitStack() as stack:
        yield lambda **variables: stack.enter_context(_serving(folder, "ui", **variables))
