"""A row is one copy of a span. These functions make rows, and decide what rows add up to."""

import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import orjson

from memspan.conventions import Kind, Presence, Role
from memspan_collector.model import ALONE, Form, Mention, Message, Operation, Relation
from memspan_collector.store import copies
from memspan_collector.store.copies import Copy

# Beside the values of `Form`, a row may be a foreign span that is only context, a claimer's
# entry in the scene of a span that it claims, or the mark of a span that is no longer there.
CONTEXT, CLAIM, REMOVED = "context", "claim", "removed"
FIRST_SEALED = 2**31
"""A span that was sent has version 0. Assembling counts up from 1, and rewriting from here."""

Identity = tuple[int, int]
"""When a span ended, which finds it among billions, and a hash of its ids."""

COLUMNS = {
    "ended": "Int64",
    "span_key": "UInt64",
    "form": "Enum8('native' = 1, 'foreign' = 2, 'context' = 3, 'assembled' = 4, 'claim' = 5,"
    " 'removed' = 6)",
    "version": "UInt32",
    "merit": "UInt8",
    "scene": "String",
    "body": "String",
    "scene_key": "UInt64",
    "trace_key": "UInt64",
    "started": "Int64",
    "process": "LowCardinality(String)",
    "sequence": "Int64",
}


class Row(NamedTuple):
    """As it is read back."""

    ended: int
    span_key: int
    form: str
    version: int
    merit: int
    scene: str
    arrived: int
    body: str


def key(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little")


def identity(op: Operation) -> Identity:
    """A foreign span is kept beside the operation that was assembled from it."""
    return op.ended, key(op.span + " foreign" * (op.form is Form.FOREIGN))


def written(
    op: Operation, merit: int = 0, version: int = 0, *, removed: bool = False
) -> list[tuple[Any, ...]]:
    """The values to insert, in the order of `COLUMNS`."""
    who, trace = identity(op), key(op.trace_id)

    def row(form: str, scene: str, body: bytes = b"") -> tuple[Any, ...]:
        keys = (key(scene) if scene else 0, trace)
        return (*who, form, version, merit, scene, body, *keys, op.started, op.process, op.sequence)

    scene = "" if op.form is Form.FOREIGN else op.scene
    if removed:
        return [row(REMOVED, scene)]
    claims = [row(CLAIM, ALONE + span) for span in op.claims or () if op.turn]
    return [row(CONTEXT if op.is_context else op.form.value, scene, _pack(op)), *claims]


def by_span(rows: Iterable[Row]) -> dict[Identity, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        if row.form != CLAIM:
            grouped[row.ended, row.span_key].append(row)
    return grouped


def standing(rows: list[Row]) -> list[Row]:
    """Those of one span's rows that count, earliest first. Every reader picks the same."""
    if len(rows) > 1:
        newest = max(rows, key=lambda row: (row.version, row.body))
        sent = [row for row in rows if row.version == 0]
        if sent and newest.version < FIRST_SEALED:
            return sorted(sent, key=lambda row: (row.arrived, row.body))
        rows = [newest]
    return [row for row in rows if row.form != REMOVED]


def operations(rows: Iterable[Row]) -> dict[Identity, Operation]:
    return {
        who: reduce(copies.merge, [Copy(_unpack(row.body), row.merit) for row in counted]).operation
        for who, group in by_span(rows).items()
        if (counted := standing(group))
    }


_FIELDS = {cls: [field.name for field in dataclasses.fields(cls)] for cls in (Operation, Mention)}


def _known(item: Operation | Mention) -> dict[str, Any]:
    return {name: v for name in _FIELDS[type(item)] if (v := getattr(item, name)) is not None}


def _pack(op: Operation) -> bytes:
    fields = _known(op)
    fields["mentions"] = list(map(_known, op.mentions))
    if op.messages is not None:
        fields["messages"] = list(map(tuple, op.messages))
    return orjson.dumps(fields)


def _unpack(body: str) -> Operation:
    op = Operation(**orjson.loads(body))
    mentions: list[Any] = op.mentions
    op.kind, op.form = Kind(op.kind), Form(op.form)
    op.mentions = [Mention(**fields) for fields in mentions]
    for mention in op.mentions:
        mention.role = Role(mention.role)
        if mention.presence is not None:
            mention.presence = Presence(mention.presence)
    if op.messages is not None:
        op.messages = [Message(*message) for message in op.messages]
    if op.relation is not None:
        op.relation = Relation(op.relation)
    return op
