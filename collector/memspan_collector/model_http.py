"""Sends a request to a model, within a total time limit, and gives it up when it is cancelled.

The `timeout` of `requests` limits each wait for a byte, so a reply that trickles would outlive it.
"""

import contextlib
import socket
import threading
import time
from concurrent import futures
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from memspan import _http
from memspan._instrument import http_calls

_POLL_SECONDS = 0.1


def post(
    url: str, body: bytes, headers: dict[str, str], seconds: float, cancel: threading.Event
) -> _http.HttpResponse:
    """Like `memspan._http.post`, but raises `CancelledError` once `cancel` is set."""
    adapter, deadline = _AbortableAdapter(), time.monotonic() + seconds
    response: futures.Future[_http.HttpResponse] = futures.Future()

    def send() -> None:
        try:
            with requests.Session() as session, http_calls.unrecorded():
                session.auth = lambda request: request  # or `.netrc` would replace `Authorization`
                session.mount(url.partition(":")[0] + "://", adapter)
                verify = _http.system_certificates() or True
                options = {"headers": headers, "timeout": seconds, "verify": verify}
                response.set_result(_http.post(session, url, body, **options))
        except Exception as error:
            response.set_exception(error)

    try:
        if not cancel.is_set():
            # An executor's thread would keep the process alive while it looks up or connects.
            threading.Thread(target=send, name="memspan-model-call", daemon=True).start()
        while not futures.wait([response], _POLL_SECONDS).done:
            if cancel.is_set():
                raise futures.CancelledError
            if time.monotonic() > deadline:
                raise TimeoutError
        return response.result()
    finally:
        adapter.abort()


class _AbortableAdapter(HTTPAdapter):
    """Lets another thread hang up, which also tells the server to stop generating."""

    def __init__(self) -> None:
        super().__init__()
        self._sockets: list[socket.socket] = []
        self._is_aborted = False

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """This is the one hook that every version of `requests` gives the connection pool."""
        super().cert_verify(conn, url, verify, cert)  # type: ignore[no-untyped-call]
        track = self._track

        class Tracked(conn.ConnectionCls):  # type: ignore[misc]
            def connect(self) -> None:
                super().connect()
                track(self.sock)

        conn.ConnectionCls = Tracked

    def abort(self) -> None:
        self._is_aborted = True
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _track(self, connected: socket.socket) -> None:
        self._sockets.append(connected)
        if self._is_aborted:
            self.abort()
