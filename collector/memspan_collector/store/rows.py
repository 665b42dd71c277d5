"""Packs an operation's fields into JSON, with each text replaced by its id, and back."""

import dataclasses
import sqlite3
from collections.abc import Callable, Mapping
from typing import Any

import orjson

from memspan.conventions import Kind, Presence, Role
from memspan_collector.model import (
    MENTION_TEXTS,
    OPERATION_TEXTS,
    Form,
    Mention,
    Message,
    Operation,
    Relation,
)

TEXTS = frozenset([*OPERATION_TEXTS, *MENTION_TEXTS])
_COLUMNS = (
    *("trace_id", "span_id", "form", "kind", "started", "ended", "turn"),
    *("mentions", "id", "role"),
)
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
        details[name] = text_id(value) if name in TEXTS else value
    return orjson.dumps(details).decode()


class _Texts(dict[int, Any]):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def __missing__(self, id_: int) -> Any:
        (json,) = self._run("SELECT json FROM texts WHERE id = ?", (id_,)).fetchone()
        self[id_] = value = orjson.loads(json)
        return value


def load(connection: sqlite3.Connection, where: str, *values: object) -> dict[int, Operation]:
    """The operations that meet a condition, by row. Call it inside a transaction."""
    texts = _Texts(connection)
    query = (
        f"SELECT id, span, form, kind, started, ended, turn, details FROM operations WHERE {where}"
    )
    found = {row[0]: _unpack_operation(row[1:], texts) for row in connection.execute(query, values)}
    for operation, name, role, details in connection.execute(
        "SELECT operation, name, role, details FROM mentions JOIN memories ON memories.id = memory"
        f" WHERE operation IN (SELECT id FROM operations WHERE {where})"
        " ORDER BY operation, position",
        values,
    ):
        found[operation].mentions.append(_unpack_mention(name, role, details, texts))
    return found


def _unpack_operation(row: tuple[Any, ...], texts: Mapping[int, Any]) -> Operation:
    span, form, kind, started, ended, turn, packed = row
    details = _unpack(packed, texts)
    if "messages" in details:
        details["messages"] = [Message(role, texts[id_]) for role, id_ in details["messages"]]
    if "relation" in details:
        details["relation"] = Relation(details["relation"])
    trace_id, span_id = span[:16].hex(), span[16:].hex()
    return Operation(
        trace_id, span_id, Kind(kind), started, ended, turn=turn, form=Form(form), **details
    )


def _unpack_mention(id_: str, role: str, packed: str, texts: Mapping[int, Any]) -> Mention:
    details = _unpack(packed, texts)
    if "presence" in details:
        details["presence"] = Presence(details["presence"])
    return Mention(id_, Role(role), **details)


def _unpack(packed: str, texts: Mapping[int, Any]) -> dict[str, Any]:
    details: dict[str, Any] = orjson.loads(packed)
    for name in TEXTS.intersection(details):
        details[name] = texts[details[name]]
    return details
