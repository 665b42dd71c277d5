"""Recognises OpenTelemetry's metrics and logs, which exporters may write into a trace file."""

from contextlib import suppress
from typing import Any

from memspan.conventions import Word


class Signal(Word):
    METRICS = "metrics"
    LOGS = "logs"


_KEYS = {
    Signal.METRICS: ("resourceMetrics", "resource_metrics"),
    # The console exporter prints one log record at a time.
    Signal.LOGS: ("resourceLogs", "resource_logs", "severity_number"),
}


def in_json(document: dict[str, Any]) -> Signal | None:
    return next((signal for signal, keys in _KEYS.items() if document.keys() & keys), None)


def in_protobuf(message: bytes) -> Signal | None:
    """All three signals nest their records alike, so only the records tell them apart."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

    with suppress(DecodeError, UnicodeDecodeError):
        groups = LogsData.FromString(message).resource_logs
        records = (r for group in groups for scope in group.scope_logs for r in scope.log_records)
        # A span has no 64-bit field with the number of either time.
        if any(record.time_unix_nano or record.observed_time_unix_nano for record in records):
            return Signal.LOGS
    with suppress(DecodeError, UnicodeDecodeError):
        found = MetricsData.FromString(message).resource_metrics
        metrics = [m for group in found for scope in group.scope_metrics for m in scope.metrics]
        # A span's trace id would be read as the name.
        if metrics and all(m.name.isprintable() and m.WhichOneof("data") for m in metrics):
            return Signal.METRICS
    return None
