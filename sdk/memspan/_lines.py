"""A span as one line of OTLP JSON, and such a line as a span again."""

from collections.abc import Callable, Mapping
from typing import Any

import orjson
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from memspan._snapshot import valid_text

Attributes = dict[str, Any]


def encode(span: ReadableSpan, attributes: Attributes) -> bytes:
    context, scope = span.get_span_context(), span.instrumentation_scope
    assert context is not None
    assert scope is not None
    encoded = {
        "traceId": f"{context.trace_id:032x}",
        "spanId": f"{context.span_id:016x}",
        "name": span.name,
        "kind": span.kind.value + 1,  # OTLP reserves 0 for "unspecified"
        "startTimeUnixNano": str(span.start_time),
        "endTimeUnixNano": str(span.end_time),
        "attributes": _attributes(attributes),
        "status": {"code": span.status.status_code.value},
    }
    if span.parent is not None:
        encoded["parentSpanId"] = f"{span.parent.span_id:016x}"
    resource = {
        key: valid_text(value) if isinstance(value, str) else value  # from the environment
        for key, value in span.resource.attributes.items()
    }
    resource_spans = {
        "resource": {"attributes": _attributes(resource)},
        "scopeSpans": [{"scope": {"name": scope.name}, "spans": [encoded]}],
    }
    return orjson.dumps({"resourceSpans": [resource_spans]}, option=orjson.OPT_APPEND_NEWLINE)


class Decoder:
    """Reads only what `encode` writes. Other OTLP is the collector's to read."""

    def __init__(self, adjust: Callable[[Attributes], Attributes]) -> None:
        self._adjust = adjust
        self._resource = Resource({})
        self._scope = InstrumentationScope("memspan")

    def decode(self, line: bytes) -> ReadableSpan:
        (resource_spans,) = orjson.loads(line)["resourceSpans"]
        (span,) = resource_spans["scopeSpans"][0]["spans"]
        resource = _values(resource_spans["resource"]["attributes"])
        if resource != self._resource.attributes:
            self._resource = Resource(resource)

        def context(span_id: str) -> SpanContext:
            sampled = TraceFlags(TraceFlags.SAMPLED)
            return SpanContext(int(span["traceId"], 16), int(span_id, 16), False, sampled)

        return ReadableSpan(
            span["name"],
            context(span["spanId"]),
            context(span["parentSpanId"]) if span.get("parentSpanId") else None,
            self._resource,
            self._adjust(_values(span["attributes"])),
            kind=SpanKind(span["kind"] - 1),
            status=Status(StatusCode(span["status"]["code"])),
            start_time=int(span["startTimeUnixNano"]),
            end_time=int(span["endTimeUnixNano"]),
            instrumentation_scope=self._scope,
        )


def _values(attributes: list[dict[str, Any]]) -> Attributes:
    return {item["key"]: _value(item["value"]) for item in attributes}


def _value(encoded: dict[str, Any]) -> Any:
    ((kind, value),) = encoded.items()
    if kind == "arrayValue":
        return tuple(map(_value, value["values"]))
    return int(value) if kind == "intValue" else value


def _attributes(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def _any_value(value: object) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": value}
    if isinstance(value, list | tuple):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    return {"stringValue": str(value)}
