"""Encodes an operation as a JSON object: the body of a ClickHouse row, and the index's copy.

The keys below are a stored format. A field that is None is left out, so a new field must default
to None. To add a field, list its key here and in `sqlite/codec.py`, and raise the format of both
stores. To rename a field, keep its key: `_keys(..., new_name="old_key")`.
"""

import dataclasses
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import astuple

from memspan.conventions import Kind, Presence, Role
from memspan_collector.model import Form, Mention, Message, Operation, Relation


def _keys(*unchanged: str, **renamed: str) -> dict[str, str]:
    return {name: name for name in unchanged} | renamed


OPERATION_KEYS = _keys(
    *("trace_id", "span_id", "kind", "started", "ended", "process", "sequence", "turn", "session"),
    *("user", "mentions", "form", "members", "name", "parent_span_id", "service", "provider"),
    *("method", "model", "inferred", "store", "owner", "error", "pending", "historical"),
    *("lower_is_better", "status", "approved_by", "relation", "feedback_ok", "turn_spans"),
    *("claims", "trimmed", "masked", "gaps", "query", "input", "output", "reason"),
    *("error_message", "messages"),
    *("call", "purpose", "inferred_ids", "clock"),  # from format 2 on
    *("embedder", "input_tokens", "filters"),  # from format 3 on
    *("tool_choice", "tools", "tool_calls"),
)
MENTION_KEYS = _keys(
    *("id", "role", "content", "fingerprint", "metadata", "store", "owner", "scope", "tier"),
    *("status", "origin", "source", "key", "derived_from", "restates", "importance", "expires_at"),
    *("written_at", "never_expires", "trimmed", "masked", "rank", "score", "selected"),
    *("drop_reason", "presence", "message"),
)


def _struct(cls: type, keys: dict[str, str], **types: Any) -> Any:
    """Return a Struct with the fields of a dataclass, since only a Struct can rename its keys.

    Fields that have no entry in `types` are not validated: whatever was stored must open.
    """
    fields = [(field.name, types.get(field.name, Any), None) for field in dataclasses.fields(cls)]
    return msgspec.defstruct(cls.__name__, fields, rename=keys, omit_defaults=True)


_MentionBody = _struct(Mention, MENTION_KEYS, role=Role, presence=Presence)
_OperationBody = _struct(
    Operation,
    OPERATION_KEYS,
    kind=Kind,
    form=Form,
    relation=Relation,
    mentions=list[_MentionBody],  # type: ignore[valid-type]
    messages=list[Message],
)
_mention_values = attrgetter(*_MentionBody.__struct_fields__)
_operation_values = attrgetter(*_OperationBody.__struct_fields__)
_DECODER = msgspec.json.Decoder(_OperationBody)


def encode(op: Operation) -> bytes:
    body = _OperationBody(*_operation_values(op))
    body.mentions = [_MentionBody(*_mention_values(mention)) for mention in op.mentions]
    return msgspec.json.encode(body)


def decode(encoded: bytes | str) -> Operation:
    body = _DECODER.decode(encoded)
    body.mentions = [Mention(*astuple(mention)) for mention in body.mentions]
    return Operation(*astuple(body))
