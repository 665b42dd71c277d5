"""OTLP JSON as tools save it, which is often not as the specification spells it."""

import binascii
import re
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from memspan._instrument.wire_format import dicts
from memspan._otlp import json_decoder
from memspan._otlp.json_decoder import DecodedSpan, Malformed

NAME = "OTLP JSON"

# Jaeger's v3 API wraps the data in `result`, and Tempo's v2 API in `trace`.
_WRAPPERS = ("result", "trace")
# Tempo's v1 API and Grafana's download call the list `batches`.
_LISTS = ("resourceSpans", "resource_spans", "batches")
_ID_BYTES = {"traceId": 16, "spanId": 8, "parentSpanId": 8}
_SNAKE = re.compile(r"_([a-z])")


def recognises(document: dict[str, Any]) -> bool:
    return any(name in _unwrapped(document) for name in _LISTS)


def spans(document: dict[str, Any]) -> Iterator[DecodedSpan | Malformed]:
    data = _unwrapped(document)
    groups = next(data[name] for name in _LISTS if name in data)
    if any("scope_spans" in group for group in dicts(groups)):
        groups = _camel_case(groups, 0)
    for group in dicts(groups):
        if "instrumentationLibrarySpans" in group:  # the name before OTLP 0.15
            group.setdefault("scopeSpans", group["instrumentationLibrarySpans"])
        for scope in dicts(group.get("scopeSpans")):
            for span in dicts(scope.get("spans")):
                _set_hex_ids(span)
    return json_decoder.spans({"resourceSpans": groups})


def _unwrapped(document: dict[str, Any]) -> dict[str, Any]:
    return next(iter(dicts([document.get(name) for name in _WRAPPERS])), document)


def _camel_case(value: Any, depth: int) -> Any:
    """Rename the fields. Attribute names are values in OTLP, so they stay as they are."""
    if depth > 8 * json_decoder.MAX_NESTING:  # the decoder rejects a span that is this deep
        return value
    if isinstance(value, list):
        return [_camel_case(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        _SNAKE.sub(lambda found: found[1].upper(), name): _camel_case(item, depth + 1)
        for name, item in value.items()
    }


def _set_hex_ids(span: dict[str, Any]) -> None:
    """Convert base64 ids, which protobuf's JSON printer writes. They end in `=`; hex does not."""
    for name, size in _ID_BYTES.items():
        if type(value := span.get(name)) is str and value.endswith("="):
            try:
                raw = b64decode(value, altchars=b"-_")
            except (binascii.Error, ValueError):
                continue
            if len(raw) == size:
                span[name] = raw.hex()
