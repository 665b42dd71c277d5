"""Appends finished spans to this process's own file, as OTLP JSON lines."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from memspan import datadir
from memspan._guard import Guard
from memspan._snapshot import valid_text

_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)


class Spool(SpanProcessor):
    """Writes each span before `end()` returns, so no kind of exit can lose it.

    The file is opened for each span: a descriptor held open could be closed and reused by
    the host, or point at a folder that has since been deleted. Callers serialise `on_end`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.start_afresh()

    def start_afresh(self) -> None:
        self.dropped = 0
        self._path: str | None = None
        self._torn = False

    def on_end(self, span: ReadableSpan) -> None:
        with Guard(f"write to {self.folder}"):
            self._append(_encode(span))
            return
        self.dropped += 1

    def _append(self, line: bytes) -> None:
        descriptor = self._open()
        try:
            unwritten = memoryview(b"\n" + line if self._torn else line)
            while unwritten:
                unwritten = unwritten[os.write(descriptor, unwritten) :]
                self._torn = bool(unwritten)
        finally:
            os.close(descriptor)

    def _open(self) -> int:
        if self._path is not None:
            try:
                return os.open(self._path, _APPEND)
            except FileNotFoundError:
                pass
        datadir.prepare(self.folder)
        # Never an old name again: readers remember how far they have read each file.
        name = f"{time.strftime('%Y%m%dT%H%M%S')}-{os.getpid()}-{os.urandom(4).hex()}.jsonl"
        self._path = str(self.folder / datadir.SPOOL / name)
        return os.open(self._path, _APPEND | os.O_CREAT | os.O_EXCL, 0o600)


def _encode(span: ReadableSpan) -> bytes:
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
        "attributes": _attributes(span.attributes or {}),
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
