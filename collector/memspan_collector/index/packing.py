"""An operation as bytes. Only the code that packed one reads it back."""

import dataclasses
from operator import attrgetter

import orjson

from memspan.conventions import Kind, Presence, Role
from memspan_collector.model import Form, Mention, Message, Operation, Relation

_OF_OPERATION, _OF_MENTION = (
    attrgetter(*(field.name for field in dataclasses.fields(cls) if field.init))
    for cls in (Operation, Mention)
)
_KINDS, _FORMS, _ROLES = ({word.value: word for word in words} for words in (Kind, Form, Role))


def pack(op: Operation) -> bytes:
    return orjson.dumps(_OF_OPERATION(op), _as_list, orjson.OPT_PASSTHROUGH_DATACLASS)


def _as_list(item: Mention | Message) -> object:
    return _OF_MENTION(item) if isinstance(item, Mention) else tuple(item)


def unpack(packed: bytes) -> Operation:
    op = Operation(*orjson.loads(packed))
    op.kind, op.form = _KINDS[op.kind], _FORMS[op.form]  # type: ignore[assignment]
    op.mentions = [_mention(Mention(*fields)) for fields in op.mentions]  # type: ignore[misc]
    if op.relation is not None:
        op.relation = Relation(op.relation)
    if op.messages is not None:
        op.messages = [Message(*message) for message in op.messages]
    return op


def _mention(mention: Mention) -> Mention:
    mention.role = _ROLES[mention.role]  # type: ignore[assignment]
    if mention.presence is not None:
        mention.presence = Presence(mention.presence)
    return mention
