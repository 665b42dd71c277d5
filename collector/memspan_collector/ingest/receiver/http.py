"""Receives OTLP over HTTP, as protobuf or JSON, and serves metrics."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable
from http import HTTPStatus

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from memspan._otlp.protobuf import MEDIA_TYPE as PROTOBUF
from memspan_collector.errors import MemspanError
from memspan_collector.ingest.receiver.access import Access, Refusal
from memspan_collector.ingest.receiver.intake import MAX_BYTES, Intake, too_large

JSON = "application/json"
TRACES, METRICS = "/v1/traces", "/metrics"
_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_UPLOAD_SECONDS = 60
_HEADERS = {
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
}


def application(intake: Intake, access: Access, metrics: Callable[[], bytes]) -> Starlette:
    async def traces(request: Request) -> Response:
        access.check_host(request.headers.get("host", ""))
        access.authorise(request.headers.get("authorization"))
        media_type = _media_type(request)
        if media_type not in (JSON, PROTOBUF):
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"Send {PROTOBUF} or {JSON}.")
        with intake.slot():
            try:
                body = await asyncio.wait_for(_body(request), _UPLOAD_SECONDS)
            except (asyncio.TimeoutError, ClientDisconnect):
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The upload stalled.") from None
            encoding = request.headers.get("content-encoding", "").strip().lower()
            body = await run_in_threadpool(_decompressed, body, encoding)
            response = await run_in_threadpool(intake.accept, body, is_json=media_type == JSON)
        return _answer(request, HTTPStatus.OK, response)

    async def health(request: Request) -> Response:
        access.check_host(request.headers.get("host", ""))
        if intake.is_healthy():
            return JSONResponse({"status": "ok"})
        return JSONResponse({"status": "the store cannot be written"}, 503)

    return Starlette(
        routes=[
            Route(TRACES, traces, methods=["POST"]),
            Route("/health", health),
            _metrics_route(access, metrics),
        ],
        exception_handlers={Refusal: _refuse, HTTPException: _refuse},
    )


def metrics_application(access: Access, metrics: Callable[[], bytes]) -> Starlette:
    return Starlette(
        routes=[_metrics_route(access, metrics)], exception_handlers={Refusal: _refuse}
    )


def _metrics_route(access: Access, metrics: Callable[[], bytes]) -> Route:
    def scrape(request: Request) -> Response:
        access.check_host(request.headers.get("host", ""))
        access.authorise(request.headers.get("authorization"))
        try:
            return Response(metrics(), media_type=_PROMETHEUS_TEXT)
        except MemspanError as error:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from error

    return Route(METRICS, scrape)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def _body(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large()
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            raise too_large()
    return bytes(body)


def _decompressed(body: bytes, encoding: str) -> bytes:
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BYTES + 1)
        elif encoding == "deflate":
            inflater = zlib.decompressobj()
            body = inflater.decompress(body, MAX_BYTES + 1)
            if not inflater.eof and len(body) <= MAX_BYTES:
                raise EOFError
        elif encoding not in ("", "identity"):
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Compress with gzip, or not at all.")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The body is not whole {encoding} data.") from None
    if len(body) > MAX_BYTES:
        raise too_large()
    return body


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = Refusal(HTTPStatus(error.status_code), f"Only traces are taken: POST {TRACES}.")
    assert isinstance(error, Refusal)
    return _answer(request, error.status, Status(message=str(error)))


def _answer(request: Request, status: HTTPStatus, message: Message) -> Response:
    headers = _HEADERS.get(status)
    if _media_type(request) == PROTOBUF:
        return Response(message.SerializeToString(), status, headers, PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, headers, JSON)
