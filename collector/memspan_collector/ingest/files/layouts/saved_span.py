"""Builds a span from the fields that a tool saved in a layout of its own."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from memspan._instrument.wire_format import dicts
from memspan._otlp import json_decoder
from memspan._otlp.json_decoder import DecodedSpan, Event, Malformed
from memspan_collector.ingest import native

_T = TypeVar("_T")


def each(
    saved: Iterable[_T], convert: Callable[[_T], DecodedSpan]
) -> Iterator[DecodedSpan | Malformed]:
    """Convert the spans one by one, so that a bad span fails alone."""
    for item in saved:
        try:
            span = convert(item)
        except Malformed as problem:
            yield problem
        else:
            native.restore_types(span.attributes)
            yield span


def hex_id(value: object, name: str, digits: int) -> str:
    return json_decoder.checked_id(
        value.strip().removeprefix("0x") if isinstance(value, str) else value, name, digits
    )


def parent_id(value: object, name: str) -> str | None:
    is_root = value is None or (isinstance(value, str) and not value.strip("0x "))
    return None if is_root else hex_id(value, name, 16)


def time(value: Any, name: str) -> int:
    """Read an ISO 8601 time."""
    return json_decoder.checked_time(native.nanoseconds(value, name), name)


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def mapping(value: object) -> dict[str, Any]:
    return dict(value) if isinstance(value, dict) else {}


def events(value: object) -> list[Event]:
    return [Event(text(item.get("name")), mapping(item.get("attributes"))) for item in dicts(value)]
