"""Decodes OTLP JSON into plain spans."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_HEX = re.compile(r"[0-9a-f]*[1-9a-f][0-9a-f]*")
_MAX_TIME = 2**63 - 1


class Malformed(ValueError):
    """The input breaks the format. The message says how."""


@dataclass(frozen=True, slots=True)
class Span:
    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    started: int
    ended: int
    attributes: dict[str, Any]
    resource: dict[str, Any]


def spans(document: object) -> Iterator[Span | Malformed]:
    """Each span of a `TracesData` object, or what is wrong with it: a bad one fails alone."""
    if not isinstance(document, dict) or "resourceSpans" not in document:
        raise Malformed("not OTLP trace data: it has no resourceSpans")
    for resource_spans in _objects(document, "resourceSpans"):
        resource = _attributes(resource_spans.get("resource") or {})
        for scope_spans in _objects(resource_spans, "scopeSpans"):
            for span in _objects(scope_spans, "spans"):
                try:
                    yield _span(span, resource)
                except Malformed as problem:
                    yield problem


def _span(span: dict[str, Any], resource: dict[str, Any]) -> Span:
    return Span(
        trace_id=_id(span, "traceId", 32),
        span_id=_id(span, "spanId", 16),
        parent_span_id=_id(span, "parentSpanId", 16) if span.get("parentSpanId") else None,
        name=str(span.get("name") or ""),
        started=_time(span, "startTimeUnixNano"),
        ended=_time(span, "endTimeUnixNano"),
        attributes=_attributes(span),
        resource=resource,
    )


def _objects(parent: object, name: str) -> list[dict[str, Any]]:
    items = (parent.get(name) or []) if isinstance(parent, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise Malformed(f"{name} is not a list of objects")
    return items


def _id(span: dict[str, Any], name: str, digits: int) -> str:
    value = span.get(name)
    if not isinstance(value, str) or len(value) != digits or not _HEX.fullmatch(value.lower()):
        raise Malformed(f"{name} is not {digits} hex digits, or is all zeros")
    return value.lower()


def _time(span: dict[str, Any], name: str) -> int:
    nanoseconds = _integer(span.get(name), name)
    if nanoseconds < 0:
        raise Malformed(f"{name} is negative")
    return nanoseconds


def _integer(value: Any, name: str) -> int:
    try:
        if abs(number := int(value)) <= _MAX_TIME:
            return number
    except (TypeError, ValueError):
        pass
    raise Malformed(f"{name} is not a 64-bit integer")


def _attributes(parent: object, name: str = "attributes") -> dict[str, Any]:
    return {str(item.get("key")): _value(item.get("value")) for item in _objects(parent, name)}


def _value(value: object) -> Any:
    if not isinstance(value, dict):
        return None
    if "intValue" in value:
        return _integer(value["intValue"], "intValue")
    if "arrayValue" in value:
        return [_value(item) for item in _objects(value["arrayValue"], "values")]
    if "kvlistValue" in value:
        return _attributes(value["kvlistValue"], "values")
    for name in ("stringValue", "boolValue", "doubleValue", "bytesValue"):
        if name in value:
            return value[name]
    return None
