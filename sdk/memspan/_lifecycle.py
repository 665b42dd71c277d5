"""Starting and stopping the recording."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal

from memspan import _registry
from memspan._blocking import blocking_allowed
from memspan._core import active, pending_operations
from memspan._guard import Guard, warn_once
from memspan._instrument import model_calls
from memspan._otlp import datadir, destination
from memspan._signals import reraise_signal

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from memspan._core.recorder import Recorder

_DEFAULT_MB = {"MEMSPAN_MAX_SPOOL_MB": 1024, "MEMSPAN_MAX_OUTBOX_MB": 256}


def init(
    dir: str | os.PathLike[str] | None = None,
    *,
    service: str | None = None,
    capture_content: bool = True,
    instrument: bool = True,
    endpoint: str | None = None,
    protocol: str | None = None,
    headers: Mapping[str, str] | None = None,
    tracer_provider: TracerProvider | Literal["global"] | None = None,
    export_content: bool | None = None,
    redact: Callable[[str], str] | None = None,
    openinference: bool | None = None,
    max_spool_mb: float | None = None,
    max_outbox_mb: float | None = None,
    http: bool | None = None,
) -> None:
    """Start recording. Calling it again replaces the settings.

    Args:
        dir: The data folder; by default `$MEMSPAN_DIR`, else `./.memspan`.
        service: The spans' `service.name`; by default `$OTEL_SERVICE_NAME`.
        capture_content: False records ids, ranks, statuses and fingerprints, but no text.
        instrument: False records only the providers and model clients that are passed to `wrap`.
        endpoint: Also send spans to this OTLP address; by default `$OTEL_EXPORTER_OTLP_ENDPOINT`.
        protocol: `http/protobuf` or `grpc`; by default `$OTEL_EXPORTER_OTLP_PROTOCOL`.
        headers: For the endpoint; by default `$OTEL_EXPORTER_OTLP_HEADERS`.
        tracer_provider: Also put each span on this provider, inside the host's own traces.
            `"global"` is the host's global provider; by default `$MEMSPAN_TRACER_PROVIDER`.
        export_content: Whether text may leave the machine; by default only if
            `$MEMSPAN_EXPORT_CONTENT` or OpenTelemetry's GenAI capture setting says so.
        redact: Rewrites each text before it is exported. The local recording keeps the original.
        openinference: Add the attributes by which Phoenix shows retrievals as documents.
        max_spool_mb: Past this size, the oldest spans of the spool are removed.
        max_outbox_mb: The same for spans that wait for the endpoint.
        http: False reads no HTTP requests but those of the OpenAI, Anthropic and google-genai
            clients; by default `$MEMSPAN_HTTP`, else True.
    """
    if active.diverted:
        return
    if variable := destination.disabled_by():
        if variable == destination.OTEL_SWITCH:
            warn_once(destination.WHY_DISABLED[variable])
        shutdown()
        return
    with Guard("start recording"), blocking_allowed():
        # Imported here so that a program that never records does not load the OpenTelemetry SDK.
        from memspan._core.recorder import Recorder
        from memspan._otlp.exporter import ExportOptions

        export = ExportOptions(
            *(endpoint, protocol, headers, tracer_provider, export_content, redact, openinference),
            _bytes(max_outbox_mb, "MEMSPAN_MAX_OUTBOX_MB"),
        )
        max_spool = _bytes(max_spool_mb, "MEMSPAN_MAX_SPOOL_MB")
        replace_recorder(Recorder(datadir.locate(dir), service, capture_content, max_spool, export))
        if instrument:
            is_off = os.environ.get("MEMSPAN_HTTP", "").strip().lower() in ("false", "0", "no")
            _registry.instrument(datadir.locate(dir), http=not is_off if http is None else http)
        else:
            _registry.uninstrument()


def flush(timeout: float = 30) -> bool:
    """Send the spans that are queued for the endpoint, and return whether all were sent.

    It gives up at the first failure, or after `timeout` seconds. It also returns False if the
    endpoint has refused a span for good since the last call. The spool never needs flushing.
    """
    if (recorder := active.recorder) is None:
        return True
    with Guard("flush"), blocking_allowed():
        return recorder.flush(timeout)
    return False


def shutdown() -> None:
    """Stop recording, and put back the methods that `init` replaced. This also runs at exit."""
    if active.diverted:
        return
    with Guard("stop recording"):
        replace_recorder(None)
        _registry.uninstrument()


def replace_recorder(recorder: Recorder | None) -> None:
    model_calls.finish_all()
    pending_operations.clear()
    previous, active.recorder = active.recorder, recorder
    if previous is not None:
        with Guard("stop recording"), blocking_allowed():
            previous.close()


def _bytes(megabytes: float | None, variable: str) -> int:
    given = os.environ.get(variable) or _DEFAULT_MB[variable] if megabytes is None else megabytes
    try:
        if (size := int(float(given) * 2**20)) > 0:
            return size
    except (TypeError, ValueError, OverflowError) as error:
        reraise_signal(error)
    warn_once(f"{variable} must be a positive number, not {given!r}; using {_DEFAULT_MB[variable]}")
    return _DEFAULT_MB[variable] * 2**20


def _after_fork() -> None:
    if active.recorder is not None:
        with Guard("record in a forked process"):
            active.recorder.begin_process()
            model_calls.forget_all()
            pending_operations.clear()


atexit.register(shutdown)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
