"""A JSON server on loopback, on which a test plays a hosted memory service to its real client."""

import asyncio
import inspect
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


def route(method, pattern):
    """Marks a method that gets the query and body as one dict, then each `*` of the path."""

    def mark(function):
        function.routes = [*getattr(function, "routes", []), (method, pattern)]
        return function

    return mark


class Refusal(Exception):
    """Raised by a route, with an HTTP status."""


class Service:
    url = None
    refusal = None
    """An HTTP status with which to answer every request."""
    canned = None
    """A body with which to answer every request."""

    def answer(self, method, path, given):
        if self.refusal is not None:
            raise Refusal(self.refusal)
        if self.canned is not None:
            return self.canned
        for _, handler in inspect.getmembers(self, lambda member: hasattr(member, "routes")):
            for verb, pattern in handler.routes:
                if verb == method and (
                    found := re.fullmatch(pattern.replace("*", "([^/]+)"), path)
                ):
                    return handler(given, *found.groups())
        raise Refusal(404)


def ranked(query, items, text):
    """(score, item) for those that share a word with the query, best first; no two scores tie."""
    asked = set(re.findall(r"\w{3,}", query.lower()))
    shared = [(sum(word in text(item).lower() for word in asked), item) for item in items]
    best = sorted((pair for pair in shared if pair[0]), key=lambda pair: -pair[0])
    return [(count / len(asked) - place / 1000, item) for place, (count, item) in enumerate(best)]


class _Handler(BaseHTTPRequestHandler):
    def _respond(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        self.server.service.requests.append(f"{self.command} {url.path}")
        given = dict(parse_qsl(url.query)) | body
        try:
            status, reply = 200, self.server.service.answer(self.command, url.path, given)
        except Refusal as refusal:
            status, reply = refusal.args[0], {"detail": "refused"}
        encoded = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _respond

    def log_message(self, *args):
        pass


@contextmanager
def serving(service):
    """Gives the service its `url`, and a list of the `requests` that it gets."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.service, service.requests = service, []
        service.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield service
        server.shutdown()


class Blocking:
    """Lets one test drive a sync client and an async one alike."""

    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        return Blocking(getattr(self._target, name))

    def __call__(self, *args, **kwargs):
        async def awaited():
            # The first releases of mem0 lose a write when two threads commit to SQLite at once.
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
            return await result

        result = self._target(*args, **kwargs)
        return asyncio.run(awaited()) if inspect.isawaitable(result) else result
