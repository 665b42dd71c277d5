"""Phoenix's spans: the JSONL that its UI downloads, and the rows of its client's dataframe."""

from collections.abc import Iterator
from typing import Any

from memspan._instrument.wire_format import dicts, nested
from memspan._otlp import json_decoder
from memspan._otlp.json_decoder import DecodedSpan, Malformed
from memspan_collector.ingest.dialects.foreign_span import OPENINFERENCE_KIND
from memspan_collector.ingest.files.layouts import saved_span

NAME = "Phoenix"
SPAN_ID = "context.span_id"
ATTRIBUTE = "attributes."

# pandas writes a time as a count of any unit. Times from 1973 on have this many nanoseconds.
_MIN_NANOSECONDS = 10**17


def recognises(document: dict[str, Any]) -> bool:
    return any(_field(span, "span_id") is not None for span in _spans(document))


def spans(document: dict[str, Any]) -> Iterator[DecodedSpan | Malformed]:
    return saved_span.each(_spans(document), _span)


def _spans(document: dict[str, Any]) -> list[dict[str, Any]]:
    """The REST API returns a page of spans as `data`, and the command line a trace as `spans`."""
    return dicts(document.get("data")) or dicts(document.get("spans")) or [document]


def _field(span: dict[str, Any], name: str) -> Any:
    return span.get(f"context.{name}", nested(span, "context", name))


def _span(span: dict[str, Any]) -> DecodedSpan:
    columns = {k.removeprefix(ATTRIBUTE): v for k, v in span.items() if k.startswith(ATTRIBUTE)}
    attributes = dict(_flattened(saved_span.mapping(span.get("attributes")) | columns, "", 0))
    if (kind := span.get("span_kind")) not in (None, "", "UNKNOWN"):
        attributes.setdefault(OPENINFERENCE_KIND, kind)
    failed = span.get("status_code") == "ERROR"
    return DecodedSpan(
        saved_span.hex_id(_field(span, "trace_id"), "context.trace_id", 32),
        saved_span.hex_id(_field(span, "span_id"), SPAN_ID, 16),
        saved_span.parent_id(span.get("parent_id"), "parent_id"),
        saved_span.text(span.get("name")),
        _time(span.get("start_time"), "start_time"),
        _time(span.get("end_time"), "end_time"),
        attributes,
        {},
        saved_span.text(span.get("status_message")) if failed else None,
        events=saved_span.events(span.get("events")),
    )


def _flattened(fields: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Undo Phoenix's nesting of attribute names."""
    json_decoder.check_nesting(depth)
    for name, value in fields.items():
        if dicts(value):
            value = dict(enumerate(value))
        # A document's metadata is one attribute, whatever its fields are called.
        if isinstance(value, dict) and not f"{prefix}{name}".endswith("document.metadata"):
            yield from _flattened(value, f"{prefix}{name}.", depth + 1)
        elif value is not None:
            yield f"{prefix}{name}", value


def _time(value: Any, name: str) -> int:
    if type(value) not in (int, float):
        return saved_span.time(value, name)
    count = json_decoder.checked_time(value, name)
    while count < _MIN_NANOSECONDS:
        count *= 1_000
    return json_decoder.checked_time(count, name)
