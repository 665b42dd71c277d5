"""Writes operations as native spans in OTLP JSON: the inverse of `ingest.native`."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import orjson

from memspan import conventions as names
from memspan._otlp import json_encoder
from memspan._otlp.span import Span
from memspan_collector import formatting
from memspan_collector.ingest import native
from memspan_collector.model import OPERATION_TEXTS, Form, Mention, Operation

# Well under gRPC's usual limit of 4 MiB, because a line may be sent on as one request.
_LINE_BYTES = 1024 * 1024


def lines(operations: Iterable[Operation]) -> Iterator[bytes]:
    """Yield `TracesData` objects of about `_LINE_BYTES` at most, each followed by a newline."""
    for service, group in groupby(operations, lambda op: op.service):
        encoder = json_encoder.Encoder({names.SERVICE: service})
        spans: list[bytes] = []
        size = 0
        for encoded in map(_encode, group):
            if spans and size + len(encoded) > _LINE_BYTES:
                yield encoder.line(b",".join(spans))
                spans, size = [], 0
            spans.append(encoded)
            size += len(encoded)
        yield encoder.line(b",".join(spans))


def texts(op: Operation) -> dict[str, Any]:
    """Return the attributes that hold users' text, except the memories' contents."""
    found = {native.OPERATION_FIELDS[field][0]: getattr(op, field) for field in OPERATION_TEXTS}
    if reasons := {m.id: m.drop_reason for m in op.mentions if m.drop_reason is not None}:
        found[names.DROP_REASONS] = json(reasons)
    if op.messages is not None:
        found[names.MESSAGES] = json(
            [{"role": m.role, "parts": [{"type": "text", "content": m.text}]} for m in op.messages]
        )
    return found


def contents_entry(mention: Mention) -> dict[str, Any]:
    known = _without_none({"metadata": mention.metadata, "score": mention.score})
    return {"id": mention.id, "content": mention.content, **known}


def json(value: object) -> str:
    return orjson.dumps(value).decode()


def _encode(op: Operation) -> bytes:
    usual = names.GEN_AI_OPERATIONS.get(op.kind)
    name = op.name if op.form is Form.NATIVE else None  # a foreign span's name may hold text
    is_variant = name in (names.UPSERT_MEMORY, names.DELETE_MEMORY_STORE)
    attributes = {
        names.SCHEMA: names.SCHEMA_VERSION,
        names.KIND: op.kind.value,
        names.OPERATION_NAME: name if is_variant else usual,
        **{key: getattr(op, field) for field, (key, _) in native.OPERATION_FIELDS.items()},
        names.PROCESS: op.process or None,
        names.SEQUENCE: op.sequence or None,
        **_records(op),
        **texts(op),
    }
    name = name or usual or f"memspan.{op.kind}"
    span = Span(name, op.trace_id, op.span_id, op.parent_span_id, op.started, None, op.ended)
    return json_encoder.encode_span(span, _without_none(attributes))


def _records(op: Operation) -> dict[str, str | None]:
    records: list[dict[str, Any]] = []
    contents: list[dict[str, Any]] = []
    for mention in op.mentions:
        fields = ("id", "role", *native.MENTION_FIELDS)
        record = _without_none({name: getattr(mention, name) for name in fields})
        for name in native.MENTION_TIMES:
            if (time := getattr(mention, name)) is not None:
                record[name] = formatting.iso_time(time)
        if mention.content is not None or mention.metadata is not None:
            record["content_index"] = len(contents)
            contents.append(contents_entry(mention))
        records.append(record)
    return {
        names.RECORDS: json(records) if records else None,
        names.CONTENTS: json(contents) if contents else None,
    }


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
