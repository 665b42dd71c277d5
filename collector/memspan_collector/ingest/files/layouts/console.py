"""What the console exporter of OpenTelemetry's Python SDK prints: one JSON object for each span."""

from collections.abc import Iterator
from typing import Any

from memspan._instrument.wire_format import nested
from memspan._otlp.json_decoder import DecodedSpan, Malformed
from memspan_collector.ingest.files.layouts import saved_span

NAME = "console exporter"


def recognises(document: dict[str, Any]) -> bool:
    return nested(document, "context", "span_id") is not None and "kind" in document


def spans(document: dict[str, Any]) -> Iterator[DecodedSpan | Malformed]:
    return saved_span.each([document], _span)


def _span(span: dict[str, Any]) -> DecodedSpan:
    failed = nested(span, "status", "status_code") == "ERROR"
    resource = saved_span.mapping(span.get("resource"))
    return DecodedSpan(
        saved_span.hex_id(nested(span, "context", "trace_id"), "trace_id", 32),
        saved_span.hex_id(nested(span, "context", "span_id"), "span_id", 16),
        saved_span.parent_id(span.get("parent_id"), "parent_id"),
        saved_span.text(span.get("name")),
        saved_span.time(span.get("start_time"), "start_time"),
        saved_span.time(span.get("end_time"), "end_time"),
        saved_span.mapping(span.get("attributes")),
        saved_span.mapping(resource.get("attributes", resource)),
        saved_span.text(nested(span, "status", "description")) if failed else None,
        events=saved_span.events(span.get("events")),
    )
