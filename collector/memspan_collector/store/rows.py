"""Packs an operation's fields into JSON, with each text replaced by its id, and back."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import orjson

from memspan.conventions import Kind, Presence, Role
from memspan_collector.model import Mention, Message, Operation, Relation

_TEXTS = frozenset(
    ["query", "input", "output", "reason", "error_message", "content", "metadata", "drop_reason"]
)
_COLUMNS = ("trace_id", "span_id", "kind", "started", "ended", "turn", "mentions", "id", "role")
_PACKED = {
    cls: [field.name for field in dataclasses.fields(cls) if field.name not in _COLUMNS]
    for cls in (Operation, Mention)
}


def pack(item: Operation | Mention, text_id: Callable[[Any], int]) -> str:
    details = {}
    for name in _PACKED[type(item)]:
        value = getattr(item, name)
        if value is None:
            continue
        if name == "messages":
            value = [(role, text_id(text)) for role, text in value]
        details[name] = text_id(value) if name in _TEXTS else value
    return orjson.dumps(details).decode()


def unpack_operation(row: tuple[Any, ...], texts: Mapping[int, Any]) -> Operation:
    span, kind, started, ended, turn, packed = row
    details = _unpack(packed, texts)
    if "messages" in details:
        details["messages"] = [Message(role, texts[id_]) for role, id_ in details["messages"]]
    if "relation" in details:
        details["relation"] = Relation(details["relation"])
    trace_id, span_id = span[:16].hex(), span[16:].hex()
    return Operation(trace_id, span_id, Kind(kind), started, ended, turn=turn, **details)


def unpack_mention(id_: str, role: str, packed: str, texts: Mapping[int, Any]) -> Mention:
    details = _unpack(packed, texts)
    if "presence" in details:
        details["presence"] = Presence(details["presence"])
    return Mention(id_, Role(role), **details)


def _unpack(packed: str, texts: Mapping[int, Any]) -> dict[str, Any]:
    details: dict[str, Any] = orjson.loads(packed)
    for name in _TEXTS.intersection(details):
        details[name] = texts[details[name]]
    return details
