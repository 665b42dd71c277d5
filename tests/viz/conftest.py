import os
import re
import shutil
import socket
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from recording import MEMSPAN

expect.set_options(timeout=30_000)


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
    """Fails a test whose page asks any other host for anything; the request is never sent."""
    foreign = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        elsewhere = re.compile(r"^https?://(?!127\.0\.0\.1[:/])")
        context.route(elsewhere, lambda route: (foreign.append(route.request.url), route.abort()))
        yield context.new_page()
    assert foreign == []


@pytest.fixture
def serve(folder):
    """Runs `memspan ui`, or another command that opens the viewer, and gives its address."""
    servers = []

    def start(command="ui"):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        words = [MEMSPAN, command, "--no-open", "--port", str(port)]
        servers.append(
            subprocess.Popen(words, env=folder.environment, stdout=subprocess.PIPE, text=True)
        )
        return next(m[0] for line in servers[-1].stdout if (m := re.search(r"http://\S+", line)))

    yield start
    for server in servers:
        server.kill()
        server.communicate()
