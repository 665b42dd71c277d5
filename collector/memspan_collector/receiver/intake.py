"""What HTTP and gRPC share: who may send, and storing a request before it is answered."""

import contextlib
import hashlib
import hmac
import logging
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from itertools import islice

import orjson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from memspan_collector.errors import MemspanError
from memspan_collector.ingest import otlp_json, otlp_proto, reading
from memspan_collector.ingest.otlp_json import Malformed, Span
from memspan_collector.model import Operation, Rejection
from memspan_collector.storage import Storage

MAX_BYTES = otlp_json.MAX_DOCUMENT
MAX_SPANS = 100_000
MAX_REQUESTS = 32
# Twice this is still inside the ten seconds after which stock exporters give up.
PATIENCE = 3.0
_CAUSES_LISTED = 3
_UNHEALTHY_SECONDS = 30

logger = logging.getLogger("memspan.collect")


class Refusal(Exception):
    """Nothing of the request was stored."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def too_large() -> Refusal:
    return Refusal(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"A request may hold at most {MAX_BYTES >> 20} MiB, also after decompression, and "
        f"{MAX_SPANS:,} spans. Send smaller batches.",
    )


class Intake:
    def __init__(self, storage: Storage, token: str | None) -> None:
        self.needs_token = token is not None
        self.stored = 0
        """Spans accepted, repeats included."""
        self.rejected = 0
        self._storage = storage
        self._token = (token or "").encode()
        self._room = threading.BoundedSemaphore(MAX_REQUESTS)
        self._writing = threading.Lock()
        self._trouble: str | None = None
        self._failed_at = 0.0

    def authorise(self, header: str | None) -> None:
        scheme, _, offered = (header or "").partition(" ")
        matches = hmac.compare_digest(offered.strip().encode(), self._token)
        if self.needs_token and not (matches and scheme.lower() == "bearer"):
            raise Refusal(
                HTTPStatus.UNAUTHORIZED, "Send the collector's token as `Authorization: Bearer …`."
            )

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        """Bounds how many requests are held in memory."""
        if not self._room.acquire(blocking=False):
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "Too many requests at once. Retry.")
        try:
            yield
        finally:
            self._room.release()

    def accept(self, body: bytes, *, is_json: bool) -> ExportTraceServiceResponse:
        """Returns once every readable span of the request is committed."""
        try:
            spans = list(islice(_json(body) if is_json else otlp_proto.spans(body), MAX_SPANS + 1))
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
            # Named after its bytes, so that a retry is not counted twice.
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
            self._commit(operations, rejections)
        return response

    def is_healthy(self) -> bool:
        """A failed write counts only for a while, or a load balancer would never send another."""
        return self._trouble is None or time.monotonic() - self._failed_at > _UNHEALTHY_SECONDS

    def _commit(self, operations: list[Operation], rejections: list[Rejection]) -> None:
        if not self._writing.acquire(timeout=PATIENCE):
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The store is busy. Retry.")
        try:
            with self._storage.open_to_add(PATIENCE) as store:
                store.add(operations, rejections)
            self.stored += len(operations)
            self.rejected += len(rejections)
            self._trouble = None
        except MemspanError as error:
            if self._trouble != str(error):
                logger.warning("%s Senders are told to retry.", error)
            self._trouble, self._failed_at = str(error), time.monotonic()
            cause = error.__cause__ if not isinstance(error.__cause__, OSError) else None
            raise Refusal(
                HTTPStatus.SERVICE_UNAVAILABLE,
                f"The store failed: {cause or 'see its log'}. Retry.",
            ) from error
        finally:
            self._writing.release()


def _json(body: bytes) -> Iterator[Span | Malformed]:
    try:
        document = otlp_json.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise Malformed(f"not UTF-8 JSON: {error.msg}") from None
    # An empty list is left out, so an empty request is an empty object.
    return iter(()) if document == {} else otlp_json.spans(document)
