"""Stores the spans of OTLP requests, for both HTTP and gRPC."""

import codecs
import contextlib
import hashlib
import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from itertools import islice

import orjson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from memspan._otlp import json_decoder, protobuf
from memspan._otlp.json_decoder import DecodedSpan, Malformed
from memspan_collector.errors import MemspanError
from memspan_collector.ingest import reading
from memspan_collector.ingest.receiver.access import Refusal
from memspan_collector.model import Operation, Rejection
from memspan_collector.storage import Storage

MAX_BYTES = json_decoder.MAX_DOCUMENT
MAX_SPANS = 100_000
MAX_REQUESTS = 32
# A request may wait this long twice, and OpenTelemetry's exporters give up after ten seconds.
_STORE_WAIT_SECONDS = 3.0
_CAUSES_LISTED = 3
_UNHEALTHY_SECONDS = 30

logger = logging.getLogger("memspan.collect")


def too_large() -> Refusal:
    return Refusal(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"A request may hold at most {MAX_BYTES >> 20} MiB, also after decompression, and "
        f"{MAX_SPANS:,} spans. Send smaller batches.",
    )


@dataclass(eq=False)
class _Request:
    operations: list[Operation]
    rejections: list[Rejection]
    is_done: bool = False
    refusal: Refusal | None = None


class Intake:
    def __init__(self, storage: Storage) -> None:
        self.stored = 0
        """Spans accepted, repeats included."""
        self.rejected = 0
        self._storage = storage
        self._slots = threading.BoundedSemaphore(MAX_REQUESTS)
        self._changed = threading.Condition()
        self._waiting: list[_Request] = []
        self._is_writing = False
        self._last_error: str | None = None
        self._failed_at = 0.0

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        """Limit how many requests are held in memory."""
        if not self._slots.acquire(blocking=False):
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "Too many requests at once. Retry.")
        try:
            yield
        finally:
            self._slots.release()

    def accept(self, body: bytes, *, is_json: bool) -> ExportTraceServiceResponse:
        """Store the request's readable spans, and return once they are committed."""
        try:
            spans = list(islice(_json(body) if is_json else protobuf.spans(body), MAX_SPANS + 1))
        except Malformed as problem:
            raise Refusal(
                HTTPStatus.BAD_REQUEST, f"The request is unreadable: {problem}."
            ) from None
        if len(spans) > MAX_SPANS:
            raise too_large()
        found = list(map(reading.operation, spans))
        operations = [item for item in found if isinstance(item, Operation)]
        response = ExportTraceServiceResponse()
        rejections = []
        if len(operations) < len(found):
            # The request is named by its hash, so that a retry is not counted twice.
            request = f"OTLP request {hashlib.sha256(body).hexdigest()[:8]}"
            rejections = [
                Rejection(request, number, str(item))
                for number, item in enumerate(found, 1)
                if not isinstance(item, Operation)
            ]
            causes = (f"span {r.line}: {r.cause}" for r in rejections[:_CAUSES_LISTED])
            response.partial_success.rejected_spans = len(rejections)
            response.partial_success.error_message = "; ".join(causes)
        if found:
            self._commit(_Request(operations, rejections))
        return response

    def is_healthy(self) -> bool:
        """A failed write counts only briefly, or a load balancer would stop sending for good."""
        return self._last_error is None or time.monotonic() - self._failed_at > _UNHEALTHY_SECONDS

    def _commit(self, request: _Request) -> None:
        """Store a request. Requests that arrive during one write share the next write."""
        batch: list[_Request] = []
        with self._changed:
            self._waiting.append(request)
            self._changed.wait_for(
                lambda: request.is_done or not self._is_writing, _STORE_WAIT_SECONDS
            )
            if request not in self._waiting:  # another thread is writing this request
                self._changed.wait_for(lambda: request.is_done)
            elif self._is_writing:
                self._waiting.remove(request)
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The store is busy. Retry.")
            else:
                batch, self._waiting, self._is_writing = self._waiting, [], True
        if batch:
            self._write(batch)
        if request.refusal is not None:
            raise request.refusal

    def _write(self, batch: list[_Request]) -> None:
        operations = [op for request in batch for op in request.operations]
        rejections = [rejection for request in batch for rejection in request.rejections]
        cause: object = "see its log"
        try:
            with self._storage.open_to_add(_STORE_WAIT_SECONDS) as store:
                store.add(operations, rejections)
            self.stored += len(operations)
            self.rejected += len(rejections)
            cause = self._last_error = None
        except MemspanError as error:
            if self._last_error != str(error):
                logger.warning("%s Senders are told to retry.", error)
            self._last_error, self._failed_at = str(error), time.monotonic()
            # Any other error may name a path, a host or a user, which a sender should not see.
            if isinstance(error.__cause__, sqlite3.Error):
                cause = error.__cause__
        finally:
            with self._changed:
                for request in batch:
                    request.is_done = True
                    if cause is not None:
                        message = f"The store failed: {cause}. Retry."
                        request.refusal = Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message)
                self._is_writing = False
                self._changed.notify_all()


def _json(body: bytes) -> Iterator[DecodedSpan | Malformed]:
    try:
        document = json_decoder.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise Malformed(f"not UTF-8 JSON: {error.msg}") from None
    # OTLP's JSON leaves empty lists out, so an empty request is `{}`.
    return iter(()) if document == {} else json_decoder.spans(document)
