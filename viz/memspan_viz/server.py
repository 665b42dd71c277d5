"""Serves the viewer. `memspan ui` starts this."""

import contextlib
import importlib
import os
import socket
import threading
import time
import webbrowser
from pathlib import Path
from urllib.parse import urlencode

import streamlit as st
from starlette.middleware import Middleware

from memspan_collector.cli.ui import TOKEN_VARIABLE
from memspan_collector.gc_control import collect_less_often
from memspan_viz import live
from memspan_viz.access import Access
from memspan_viz.settings import CONFIG_VARIABLE, DB_VARIABLE, DIR_VARIABLE, SHARED_VARIABLE

_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_CONFIG = {
    "server.headless": True,  # no email prompt
    "server.fileWatcherType": "none",
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "viewer",
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,  # a collection would walk the whole recording after every draw
    "client.showErrorLinks": False,  # the links lead to other hosts, with the error's text
    "theme.light.primaryColor": "#1f62c4",
    "theme.light.backgroundColor": "#ffffff",
    "theme.light.secondaryBackgroundColor": "#f2f4f7",
    "theme.light.textColor": "#1b2230",
    "theme.dark.primaryColor": "#5b9cf2",
    "theme.dark.backgroundColor": "#11151c",
    "theme.dark.secondaryBackgroundColor": "#1e2430",
    "theme.dark.textColor": "#e9edf3",
}


def main(
    folder: str, db: str | None, config: str | None, host: str, port: int, open_browser: bool
) -> None:
    collect_less_often()
    os.environ.update({DIR_VARIABLE: folder, DB_VARIABLE: db or "", CONFIG_VARIABLE: config or ""})
    token = os.environ.pop(TOKEN_VARIABLE, "") or None
    os.environ[SHARED_VARIABLE] = "1" if token else ""
    where = (_REACHED_AT.get(host, host), port)
    threading.Thread(target=_announce, args=(*where, token, open_browser), daemon=True).start()
    access = Middleware(Access, token=token)
    app = st.App(Path(__file__).with_name("app.py"), routes=[live.ROUTE], middleware=[access])
    with contextlib.suppress(KeyboardInterrupt):
        app.run(config={**_CONFIG, "server.address": host, "server.port": port})


def _announce(host: str, port: int, token: str | None, open_browser: bool) -> None:
    while True:
        try:
            socket.create_connection((host, port)).close()
            break
        except OSError:
            time.sleep(0.1)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    importlib.import_module("memspan_viz.router")  # so that the first page loads quickly
    print(f"The viewer is at {url} (Ctrl-C stops it)", flush=True)
    if open_browser:
        webbrowser.open(url if token is None else f"{url}/?{urlencode({'token': token})}")
