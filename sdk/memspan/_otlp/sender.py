"""Sends one OTLP request over HTTP or gRPC, and reports how the attempt ended.

OpenTelemetry's exporters are not used, because they retry by themselves and report only that an
export failed. The caller must know whether to wait or to give a batch up.
"""

from __future__ import annotations

import contextlib
import enum
import gzip
import math
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import requests
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.util.re import parse_env_headers

from memspan import _http
from memspan._guard import warn_once
from memspan._otlp import protobuf
from memspan._otlp.destination import Destination, otlp_setting
from memspan._otlp.json_decoder import DecodedSpan

if TYPE_CHECKING:
    import grpc


class SendStatus(enum.Enum):
    ACCEPTED = enum.auto()
    UNAVAILABLE = enum.auto()
    """The endpoint is down, busy or set up wrongly. No batch would have fared better."""
    SERVER_ERROR = enum.auto()
    """The endpoint failed on this batch, which may or may not be the batch's fault."""
    REFUSED = enum.auto()
    INVALID_SETTINGS = enum.auto()
    """No request could be made with this address, these headers or these certificates."""


class SendResult(NamedTuple):
    status: SendStatus
    cause: str = ""
    rejected: int = 0
    """How many spans of an accepted batch the endpoint rejected."""
    retry_after: float = 0
    """How many seconds the endpoint asked the sender to wait."""
    answered: bool = False
    is_transient: bool = False
    """Whether OTLP says that the same request may succeed later."""


_DEFAULT_TIMEOUT = 10
_MAX_RETRY_AFTER = 3600
_TRANSIENT_HTTP_STATUSES = (429, 502, 503, 504)
_TRANSIENT_GRPC_CODES = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "ABORTED")
_HTTP_STATUSES = {
    **dict.fromkeys((400, 413, 422), SendStatus.REFUSED),
    500: SendStatus.SERVER_ERROR,
}
_GRPC_HEADER = re.compile(r"[0-9a-z_.-]+=[ -~]*")
_GRPC_STATUSES = {
    "INVALID_ARGUMENT": SendStatus.REFUSED,
    **dict.fromkeys(("INTERNAL", "UNKNOWN"), SendStatus.SERVER_ERROR),
}
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
}


@dataclass(frozen=True, repr=False)
class RequestSettings:
    headers: Mapping[str, str]
    timeout: float | None
    compression: str | None = None
    """The compression is `gzip`, `deflate` or None."""
    ca: str | None = None
    """The CA, the client certificate and the client key are paths of PEM files."""
    client_certificate: str | None = None
    client_key: str | None = None


def request_settings(headers: Mapping[str, str] | None) -> RequestSettings:
    """Read the standard `OTEL_EXPORTER_OTLP_*` variables. `headers` override the environment's."""
    merged = {**parse_env_headers(otlp_setting("HEADERS") or "", liberal=True), **(headers or {})}
    compression = (otlp_setting("COMPRESSION") or "none").lower()
    if compression not in ("none", "gzip", "deflate"):
        warn_once(f"the OTLP compression must be gzip, deflate or none, not {compression!r}")
        compression = "none"
    return RequestSettings(
        {name.lower(): value for name, value in merged.items()},  # gRPC needs lowercase names
        _timeout(),
        None if compression == "none" else compression,
        otlp_setting("CERTIFICATE"),
        otlp_setting("CLIENT_CERTIFICATE"),
        otlp_setting("CLIENT_KEY"),
    )


def _timeout() -> float | None:
    """In seconds, as OpenTelemetry's Python exporters read the variable. None means no limit."""
    text = otlp_setting("TIMEOUT")
    with contextlib.suppress(ValueError):
        if (seconds := float(text or _DEFAULT_TIMEOUT)) > 0:
            return None if math.isinf(seconds) else seconds
    warn_once(f"the OTLP timeout must be a positive number of seconds, not {text!r}")
    return _DEFAULT_TIMEOUT


class HttpSender:
    def __init__(self, url: str, settings: RequestSettings) -> None:
        self._url, self._settings = url, settings
        self._session = requests.Session()
        if "authorization" in settings.headers:
            self._session.auth = lambda request: request  # or `.netrc` would replace the header
        self._session.headers.update({**settings.headers, "Content-Type": protobuf.MEDIA_TYPE})
        if settings.compression:
            self._session.headers["Content-Encoding"] = settings.compression
        if certificate := settings.client_certificate:
            key = settings.client_key
            self._session.cert = (certificate, key) if key else certificate

    def send(self, spans: Sequence[DecodedSpan]) -> SendResult:
        settings, body = self._settings, protobuf.encode(spans)
        if settings.compression:
            body = _COMPRESSORS[settings.compression](body)
        try:
            response = _http.post(
                self._session, self._url, body, timeout=settings.timeout, verify=settings.ca or True
            )
        except _http.InvalidRequest as error:
            return SendResult(SendStatus.INVALID_SETTINGS, str(error))
        except OSError as error:
            return SendResult(SendStatus.UNAVAILABLE, str(error), is_transient=True)
        if response.ok:
            return _accepted(response.body)
        return SendResult(
            _HTTP_STATUSES.get(response.status, SendStatus.UNAVAILABLE),
            f"HTTP {response.status} {response.reason}".strip(),
            retry_after=min(response.retry_after or 0, _MAX_RETRY_AFTER),
            answered=True,
            is_transient=response.status in _TRANSIENT_HTTP_STATUSES,
        )

    def close(self) -> None:
        self._session.close()


class GrpcSender:
    def __init__(self, url: str, settings: RequestSettings) -> None:
        self._url, self._settings = url, settings
        self._channel: grpc.Channel | None = None

    def send(self, spans: Sequence[DecodedSpan]) -> SendResult:
        import grpc

        settings, body = self._settings, protobuf.encode(spans)
        # gRPC would report a bad header as INTERNAL, as if the endpoint had failed.
        if not all(_GRPC_HEADER.fullmatch(f"{k}={v}") for k, v in settings.headers.items()):
            return SendResult(SendStatus.INVALID_SETTINGS, "a header is not valid in gRPC")
        try:
            self._channel = self._channel or self._connect()
            export: grpc.UnaryUnaryMultiCallable[bytes, bytes]
            export = self._channel.unary_unary(f"/{protobuf.GRPC_SERVICE}/Export", None, None)
            return _accepted(export(body, settings.timeout, tuple(settings.headers.items())))
        except OSError as error:
            return SendResult(SendStatus.INVALID_SETTINGS, f"cannot read a certificate: {error}")
        except grpc.RpcError as error:
            code = error.code().name
            if code == "UNAVAILABLE":
                self.close()  # a channel has its own back-off, which grows to two minutes
            if "larger than max" in (error.details() or ""):
                return SendResult(SendStatus.REFUSED, code, answered=True)
            delay = _retry_delay(error)
            return SendResult(
                _GRPC_STATUSES.get(code, SendStatus.UNAVAILABLE),
                code,
                retry_after=min(delay, _MAX_RETRY_AFTER),
                answered=delay > 0 or code not in _TRANSIENT_GRPC_CODES,
                is_transient=delay > 0 or code in _TRANSIENT_GRPC_CODES,
            )

    def close(self) -> None:
        if self._channel is not None:
            self._channel.close()
            self._channel = None

    def _connect(self) -> grpc.Channel:
        import grpc

        settings = self._settings
        scheme, _, address = self._url.partition("://")
        compression = grpc.Compression[(settings.compression or "").title() or "NoCompression"]
        if scheme == "http":
            return grpc.insecure_channel(address, compression=compression)
        files = (settings.ca, settings.client_key, settings.client_certificate)
        pems = [Path(file).read_bytes() if file else None for file in files]
        credentials = grpc.ssl_channel_credentials(*pems)
        return grpc.secure_channel(address, credentials, compression=compression)


Sender = HttpSender | GrpcSender


def sender_for(destination: Destination, settings: RequestSettings) -> Sender:
    return (GrpcSender if destination.protocol == "grpc" else HttpSender)(destination.url, settings)


def _retry_delay(error: grpc.RpcError) -> float:
    """Return the seconds in the error's `RetryInfo`, which servers send in one of two trailers."""
    from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
    from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

    trailers: dict[str, Any] = dict(error.trailing_metadata() or ())  # type: ignore[arg-type]
    with contextlib.suppress(DecodeError):
        info = RetryInfo.FromString(trailers.get("google.rpc.retryinfo-bin", b""))
        for detail in Status.FromString(trailers.get("grpc-status-details-bin", b"")).details:
            detail.Unpack(info)  # does nothing for a detail of another type
        return max(float(info.retry_delay.ToNanoseconds()) / 1e9, 0)
    return 0


def _accepted(body: bytes) -> SendResult:
    with contextlib.suppress(DecodeError):  # some backends answer with JSON or plain text
        partial = ExportTraceServiceResponse.FromString(body).partial_success
        return SendResult(
            SendStatus.ACCEPTED, partial.error_message, max(partial.rejected_spans, 0)
        )
    return SendResult(SendStatus.ACCEPTED)
