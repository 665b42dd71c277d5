"""Serves the viewer on loopback. `memspan ui` starts this."""

import argparse
import contextlib
import os
import socket
import threading
import time
import webbrowser
from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from memspan_viz.settings import CONFIG_VARIABLE, DB_VARIABLE, DIR_VARIABLE

_HOST = "127.0.0.1"
_CONFIG = {
    "server.address": _HOST,
    "server.headless": True,  # no email prompt
    "server.fileWatcherType": "none",
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "viewer",
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
    "runner.magicEnabled": False,
    "theme.light.primaryColor": "#1f62c4",
    "theme.dark.primaryColor": "#4d8fe8",
}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--dir", required=True)
    parser.add_argument("--db", default="")
    parser.add_argument("--config", default="")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--open", action="store_true")
    arguments = parser.parse_args()
    os.environ[DIR_VARIABLE], os.environ[DB_VARIABLE] = arguments.dir, arguments.db
    os.environ[CONFIG_VARIABLE] = arguments.config
    threading.Thread(target=_announce, args=(arguments.port, arguments.open), daemon=True).start()
    # Without the Host check, any web page could read the recordings by rebinding its DNS name.
    only_local = Middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"])
    app = st.App(Path(__file__).with_name("app.py"), middleware=[only_local])
    with contextlib.suppress(KeyboardInterrupt):
        app.run(config={**_CONFIG, "server.port": arguments.port})


def _announce(port: int, open_browser: bool) -> None:
    while True:
        try:
            socket.create_connection((_HOST, port)).close()
            break
        except OSError:
            time.sleep(0.1)
    url = f"http://{_HOST}:{port}"
    print(f"The viewer is at {url} (Ctrl-C stops it)", flush=True)
    if open_browser:
        webbrowser.open(url)
