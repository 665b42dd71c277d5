"""Decodes and validates OTLP JSON from any sender."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
import orjson

from memspan._otlp.span import STATUS_ERROR, Attributes

MAX_DOCUMENT = 64 * 1024 * 1024
# Protobuf's own parser gives up on a whole request a little deeper than this.
MAX_NESTING = 24
MAX_INTEGER = 2**63 - 1

_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)
_HEX = re.compile(r"0*[1-9a-f][0-9a-f]*")
_MAX_TIME = 2**63 - 2**32  # with room for the offsets that put a turn's end after its spans

_T = TypeVar("_T")
_Int64 = Annotated[int, msgspec.Meta(ge=-MAX_INTEGER - 1, le=MAX_INTEGER)]


class Malformed(ValueError):
    """The input breaks its format. The message says how."""


class Event(NamedTuple):
    name: str
    attributes: Attributes


@dataclass(slots=True)
class DecodedSpan:
    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    started: int
    ended: int
    attributes: Attributes
    resource: Attributes
    failure: str | None = None
    """The status message, which may be empty, if the status is an error."""
    dropped_attributes: int = 0
    events: list[Event] = field(default_factory=list)
    dropped_events: int = 0


class _AnyValue(msgspec.Struct, rename="camel", gc=False):
    string_value: str | None = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    int_value: _Int64 | None = None
    double_value: float | None = None
    array_value: _ArrayValue | None = None
    kvlist_value: _KeyValueList | None = None


class _KeyValue(msgspec.Struct, gc=False):
    key: Any = None
    # A bare value is not OTLP. It reads as unset, so that one odd attribute costs no span.
    value: _AnyValue | str | float | bool | list[Any] | None = None


class _ArrayValue(msgspec.Struct):
    values: list[_AnyValue] | None = None


class _KeyValueList(msgspec.Struct):
    values: list[_KeyValue] | None = None


class _JsonEvent(msgspec.Struct):
    name: str = ""
    attributes: list[_KeyValue] | None = None


class _JsonSpan(msgspec.Struct, rename="camel"):
    """Ids and times are checked by the functions that the protobuf decoder uses too."""

    trace_id: Any = None
    span_id: Any = None
    parent_span_id: Any = None
    name: Any = None
    start_time_unix_nano: Any = None
    end_time_unix_nano: Any = None
    attributes: list[_KeyValue] | None = None
    status: Any = None
    dropped_attributes_count: _Int64 | None = None
    events: Any = None
    dropped_events_count: Any = None


class _Resource(msgspec.Struct):
    attributes: list[_KeyValue] | None = None


class _ScopeSpans(msgspec.Struct):
    spans: list[Any] | None = None  # validated one by one, so that a bad span fails alone


class _ResourceSpans(msgspec.Struct, rename="camel"):
    resource: _Resource | None = None
    scope_spans: list[_ScopeSpans] | None = None


def loads(json: bytes) -> Any:
    """Parse JSON. Half a surrogate pair, as JavaScript leaves in a cut string, becomes U+FFFD."""
    try:
        return orjson.loads(json)
    except orjson.JSONDecodeError as error:
        if "surrogate" not in error.msg:
            raise
    return orjson.loads(_ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], json))


def validate(value: object, schema: type[_T], name: str, *, strict: bool = True) -> _T:
    """Convert parsed JSON to `schema`, or raise `Malformed` with the path of the bad field.

    Args:
        name: What the error calls `value`.
        strict: False also takes numbers that are written as strings, as OTLP's are.
    """
    try:
        return msgspec.convert(value, schema, strict=strict)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        place = path.strip(".`")
        # Shortened, because msgspec quotes an unknown enum value in full.
        raise Malformed(
            f"{name} is invalid{place and ' at '}{place:.200}: {problem:.200}"
        ) from None
    except RecursionError:
        raise Malformed(f"{name} is nested too deeply") from None


def spans(document: object) -> Iterator[DecodedSpan | Malformed]:
    """Yield each span of a `TracesData` object, or the reason why that span is unreadable."""
    if not isinstance(document, dict) or "resourceSpans" not in document:
        raise Malformed("not OTLP trace data: it has no resourceSpans")
    if not isinstance(items := document["resourceSpans"] or [], list):
        raise Malformed("resourceSpans is not a list")
    for item in items:
        group = validate(item, _ResourceSpans, "resourceSpans", strict=False)
        resource = _attributes(group.resource.attributes, 0) if group.resource else {}
        for scope_spans in group.scope_spans or ():
            for span in scope_spans.spans or ():
                try:
                    yield _span(validate(span, _JsonSpan, "a span", strict=False), resource)
                except Malformed as problem:
                    yield problem


def own_spans(line: bytes) -> list[DecodedSpan]:
    """Decode a line that memspan wrote. Raise `ValueError` if any part of it is unreadable."""
    decoded = []
    for span in spans(loads(line)):
        if isinstance(span, Malformed):
            raise span
        decoded.append(span)
    return decoded


def checked_id(value: object, name: str, digits: int) -> str:
    if isinstance(value, str) and len(value) == digits and _HEX.fullmatch(lower := value.lower()):
        return lower
    raise Malformed(f"{name} is not {digits} hex digits, or is all zeros")


def checked_parent(value: object) -> str | None:
    return None if value in (None, "", "0" * 16) else checked_id(value, "parentSpanId", 16)


def checked_time(value: Any, name: str) -> int:
    try:
        nanoseconds = int(value)
    except (TypeError, ValueError, OverflowError):
        raise Malformed(f"{name} is not a 64-bit integer") from None
    if not 0 < nanoseconds <= _MAX_TIME:
        raise Malformed(f"{name} is not a time between 1970 and 2262")
    return nanoseconds


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise Malformed(f"a value is nested more than {MAX_NESTING} deep")


def _span(span: _JsonSpan, resource: Attributes) -> DecodedSpan:
    status, failure = span.status, None
    if isinstance(status, dict) and status.get("code") in (STATUS_ERROR, "STATUS_CODE_ERROR"):
        failure = message if isinstance(message := status.get("message"), str) else ""
    decoded = DecodedSpan(
        checked_id(span.trace_id, "traceId", 32),
        checked_id(span.span_id, "spanId", 16),
        checked_parent(span.parent_span_id),
        span.name if isinstance(span.name, str) else "",
        checked_time(span.start_time_unix_nano, "startTimeUnixNano"),
        checked_time(span.end_time_unix_nano, "endTimeUnixNano"),
        _attributes(span.attributes, 0),
        resource,
        failure,
        span.dropped_attributes_count or 0,
    )
    if span.events or span.dropped_events_count:
        _add_events(decoded, span)
    return decoded


def _add_events(decoded: DecodedSpan, span: _JsonSpan) -> None:
    """Unreadable events count as dropped, so that they cost no span."""
    try:
        events = validate(span.events or [], list[_JsonEvent], "events", strict=False)
        decoded.events = [Event(event.name, _attributes(event.attributes, 0)) for event in events]
        decoded.dropped_events = validate(span.dropped_events_count or 0, int, "", strict=False)
    except Malformed:
        decoded.dropped_events = 1


def _attributes(pairs: list[_KeyValue] | None, depth: int) -> Attributes:
    # Most values are strings or integers, which are worth reading without a function call.
    return {
        pair.key: (value.string_value or value.int_value or _value(value, depth))
        if type(value := pair.value) is _AnyValue
        else None
        for pair in pairs or ()
        if type(pair.key) is str
    }


def _value(value: _AnyValue, depth: int) -> Any:
    if value.array_value is not None:
        check_nesting(depth + 1)
        return [_value(item, depth + 1) for item in value.array_value.values or ()]
    if value.kvlist_value is not None:
        check_nesting(depth + 1)
        return _attributes(value.kvlist_value.values, depth + 1)
    for scalar in msgspec.structs.astuple(value):
        if scalar is not None:
            return scalar
    return None
