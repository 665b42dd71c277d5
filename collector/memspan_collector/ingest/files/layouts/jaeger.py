"""Jaeger's own JSON, which its UI and Grafana download, and its `/api/traces` returns."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from memspan import conventions as names
from memspan._instrument.wire_format import dicts, nested
from memspan._otlp import json_decoder
from memspan._otlp.json_decoder import DecodedSpan, Event, Malformed
from memspan_collector.ingest.files.layouts import saved_span

NAME = "Jaeger"

_MICROSECOND = 1_000


def recognises(document: dict[str, Any]) -> bool:
    return any("traceID" in trace and "spans" in trace for trace in _traces(document))


def spans(document: dict[str, Any]) -> Iterator[DecodedSpan | Malformed]:
    for trace in _traces(document):
        processes = saved_span.mapping(trace.get("processes"))
        yield from saved_span.each(dicts(trace.get("spans")), partial(_span, processes))


def _traces(document: dict[str, Any]) -> list[dict[str, Any]]:
    return dicts(document.get("data")) or [document]


def _span(processes: dict[str, Any], span: dict[str, Any]) -> DecodedSpan:
    trace_id, tags = _id(span.get("traceID"), "traceID", 32), _tags(span.get("tags"))
    parents = (
        reference.get("spanID")
        for reference in dicts(span.get("references"))
        if reference.get("refType") == "CHILD_OF"
        if reference.get("traceID") == span.get("traceID")
    )
    parent = next(parents, None)
    started = json_decoder.validate(span.get("startTime"), int, "startTime", strict=False)
    duration = json_decoder.validate(span.get("duration"), int, "duration", strict=False)
    process = span.get("process") or processes.get(saved_span.text(span.get("processID")))
    failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
    return DecodedSpan(
        trace_id,
        _id(span.get("spanID"), "spanID", 16),
        None if parent is None else _id(parent, "a reference's spanID", 16),
        saved_span.text(span.get("operationName")),
        json_decoder.checked_time(started * _MICROSECOND, "startTime"),
        json_decoder.checked_time((started + duration) * _MICROSECOND, "startTime plus duration"),
        tags,
        {names.SERVICE: nested(process, "serviceName")},
        saved_span.text(tags.get("otel.status_description")) if failed else None,
        int(bool(tags.get("otel.dropped_attributes_count"))),
        [_event(_tags(log.get("fields"))) for log in dicts(span.get("logs"))],
        int(bool(tags.get("otel.dropped_events_count"))),
    )


def _id(value: object, name: str, digits: int) -> str:
    """Jaeger leaves out an id's leading zeros."""
    return saved_span.hex_id(value.zfill(digits) if isinstance(value, str) else value, name, digits)


def _tags(pairs: object) -> dict[str, Any]:
    return {saved_span.text(pair.get("key")): pair.get("value") for pair in dicts(pairs)}


def _event(fields: dict[str, Any]) -> Event:
    """An event's name is in the field `event`, or in older versions `message`."""
    return Event(saved_span.text(fields.pop("event", None) or fields.pop("message", None)), fields)
