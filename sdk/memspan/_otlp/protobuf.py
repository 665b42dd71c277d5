"""Decodes and encodes OTLP protobuf. Importing protobuf is slow, so import this module late."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from memspan._otlp import json_decoder
from memspan._otlp.json_decoder import DecodedSpan, Event, Malformed
from memspan._otlp.span import SCOPE, STATUS_ERROR, Attributes

MEDIA_TYPE = "application/x-protobuf"
GRPC_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"


def spans(message: bytes) -> Iterator[DecodedSpan | Malformed]:
    """Yield each span of a `TracesData` or an export request, which are encoded alike."""
    try:
        traces = trace_pb2.TracesData.FromString(message)
    except (DecodeError, UnicodeDecodeError):
        raise Malformed("not OTLP protobuf: it is cut off, damaged, or nested too deeply") from None
    for resource_spans in traces.resource_spans:
        resource = _attributes(resource_spans.resource.attributes, 0)
        for scope_spans in resource_spans.scope_spans:
            for span in scope_spans.spans:
                try:
                    yield _span(span, resource)
                except Malformed as problem:
                    yield problem


def encode(spans: Iterable[DecodedSpan]) -> bytes:
    """Return an export request that holds memspan's own spans."""
    traces = trace_pb2.TracesData()
    for resource, group in groupby(spans, lambda span: span.resource):
        resource_spans = traces.resource_spans.add()
        _add_attributes(resource_spans.resource.attributes, resource)
        encoded_spans = resource_spans.scope_spans.add(scope={"name": SCOPE}).spans
        for span in group:
            encoded = encoded_spans.add(
                trace_id=bytes.fromhex(span.trace_id),
                span_id=bytes.fromhex(span.span_id),
                parent_span_id=bytes.fromhex(span.parent_span_id or ""),
                name=span.name,
                kind=trace_pb2.Span.SPAN_KIND_INTERNAL,
                start_time_unix_nano=span.started,
                end_time_unix_nano=span.ended,
                status={} if span.failure is None else {"code": STATUS_ERROR},
                flags=trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK,
            )
            _add_attributes(encoded.attributes, span.attributes)
    return traces.SerializeToString()


def _add_attributes(pairs: Any, attributes: Attributes) -> None:
    for key, value in attributes.items():
        _set_value(pairs.add(key=key).value, value)


def _set_value(target: AnyValue, value: object) -> None:
    if isinstance(value, str):
        target.string_value = value
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, list):
        target.array_value.SetInParent()  # or an empty list would be sent as no value
        for item in value:
            _set_value(target.array_value.values.add(), item)


def _span(span: trace_pb2.Span, resource: Attributes) -> DecodedSpan:
    status = span.status
    return DecodedSpan(
        json_decoder.checked_id(span.trace_id.hex(), "traceId", 32),
        json_decoder.checked_id(span.span_id.hex(), "spanId", 16),
        json_decoder.checked_parent(span.parent_span_id.hex()),
        span.name,
        json_decoder.checked_time(span.start_time_unix_nano, "startTimeUnixNano"),
        json_decoder.checked_time(span.end_time_unix_nano, "endTimeUnixNano"),
        _attributes(span.attributes, 0),
        resource,
        status.message if status.code == STATUS_ERROR else None,
        span.dropped_attributes_count,
        [Event(event.name, _attributes(event.attributes, 0)) for event in span.events[:]],
        span.dropped_events_count,
    )


def _attributes(pairs: Sequence[KeyValue], depth: int) -> Attributes:
    # An unset field reads as empty, so trying the two usual types is quicker than `WhichOneof`.
    # Slicing `pairs` is quicker than iterating over it, which ends by raising IndexError.
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _value(value, depth)
        for pair in pairs[:]
    }


def _value(value: AnyValue, depth: int) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        json_decoder.check_nesting(depth + 1)
        return [_value(item, depth + 1) for item in value.array_value.values]
    if kind == "kvlist_value":
        json_decoder.check_nesting(depth + 1)
        return _attributes(value.kvlist_value.values, depth + 1)
    if kind == "bytes_value":
        return base64.b64encode(value.bytes_value).decode()  # as OTLP JSON has it
    return None if kind is None else getattr(value, kind)
