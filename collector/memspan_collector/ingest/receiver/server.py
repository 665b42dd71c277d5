"""Runs the listeners until the process is told to stop."""

import contextlib
import os
import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette

from memspan_collector.errors import MemspanError
from memspan_collector.ingest.receiver import http
from memspan_collector.ingest.receiver.access import Access
from memspan_collector.ingest.receiver.intake import Intake

_GRACE_SECONDS = 10


def serve(
    intake: Intake,
    access: Access,
    metrics: Callable[[], bytes],
    host: str,
    port: int,
    grpc_port: int | None,
    announce: Callable[[str], object],
) -> None:
    """Serve until SIGINT or SIGTERM, and return once the open requests have been answered."""
    server = _server(http.application(intake, access, metrics))
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        if grpc_port is not None:
            from memspan_collector.ingest.receiver import grpc_service

            service, grpc_port = grpc_service.start(intake, access, _address(host, grpc_port))
            stack.callback(lambda: service.stop(_GRACE_SECONDS).wait())
        url = f"http://{_address(host, listener.getsockname()[1])}"
        announce(f"OTLP over HTTP: {url}{http.TRACES}")
        if grpc_port is not None:
            announce(f"OTLP over gRPC: {_address(host, grpc_port)}")
        announce(f"Metrics: {url}{http.METRICS}")
        server.run([listener])


def serve_metrics(
    access: Access,
    metrics: Callable[[], bytes],
    host: str,
    port: int,
    announce: Callable[[str], object],
) -> None:
    """Like `serve`, but take no spans."""
    server = _server(http.metrics_application(access, metrics))
    with _listen(host, port, "--metrics-port") as listener:
        announce(f"Metrics: http://{_address(host, listener.getsockname()[1])}{http.METRICS}")
        server.run([listener])


def _server(application: Starlette) -> uvicorn.Server:
    config = uvicorn.Config(
        application,
        log_level="error",
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has shut down, which by default would end the process.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    return server


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _listen(host: str, port: int, option: str = "--port") -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise MemspanError(
            f"Cannot listen on {host}, port {port}: {cause}. "
            f"Choose another with --host or {option}."
        ) from None
    # Connections inherit TCP_NODELAY. Without it, each small response is delayed by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
