"""Reads spans in memspan's own format, as docs/span-format.md gives it."""

import re
from datetime import datetime, timedelta, timezone
from enum import Enum
from typing import Any, TypeVar

import orjson

from memspan import conventions as names
from memspan.conventions import Kind, Presence, Role
from memspan.times import parse_iso
from memspan_collector.ingest import content, otlp_json
from memspan_collector.ingest.otlp_json import Malformed, Span
from memspan_collector.model import Mention, Message, Operation, Relation

Choice = TypeVar("Choice", bound=Enum)

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MAX_INTEGER = 2**63 - 1
_MAX_CONTENT_DEPTH = 64
_SPAN_NAME = re.compile("[0-9a-f]{48}")
_MAX_COUNT = 2**40  # far from overflowing when the store adds counts up

# Operation field: its attribute and type.
OPERATION_FIELDS: dict[str, tuple[str, type]] = {
    "process": (names.PROCESS, str),
    "sequence": (names.SEQUENCE, int),
    "turn": (names.TURN_ID, str),
    "session": (names.SESSION, str),
    "user": (names.USER, str),
    "provider": (names.PROVIDER, str),
    "method": (names.METHOD, str),
    "model": (names.MODEL, str),
    "inferred": (names.INFERRED, str),
    "store": (names.STORE_ID, str),
    "owner": (names.OWNER, str),
    "error": (names.ERROR_TYPE, str),
    "pending": (names.PENDING, bool),
    "historical": (names.HISTORICAL, bool),
    "lower_is_better": (names.LOWER_IS_BETTER, bool),
    "status": (names.STATUS, str),
    "approved_by": (names.APPROVED_BY, str),
    "feedback_ok": (names.FEEDBACK_OK, bool),
    "turn_spans": (names.TURN_SPANS, int),
    "trimmed": (names.TRIMMED, int),
    "masked": (names.MASKED, int),
    "query": (names.QUERY, str),
    "input": (names.INPUT, str),
    "output": (names.OUTPUT, str),
    "reason": (names.REASON, str),
    "error_message": (names.ERROR_MESSAGE, str),
}
MENTION_FIELDS: dict[str, type] = {
    **dict.fromkeys((*names.LABEL_FIELDS, "fingerprint", "restates"), str),
    **dict.fromkeys(("never_expires", "trimmed", "masked", "selected"), bool),
    **dict.fromkeys(("importance", "score"), float),
    **dict.fromkeys(("rank", "message"), int),
}


class NewerSchema(Exception):
    """A later memspan wrote this span. It must stay unread, so that an upgrade can read it."""


def read(span: Span) -> Operation | None:
    """The span's operation, or None if it is not one of memspan's."""
    attributes = span.attributes
    schema = _typed(attributes, names.SCHEMA, int)
    if schema is None:
        return None
    if schema > names.SCHEMA_VERSION:
        raise NewerSchema(
            f"written in span schema {schema}, and this memspan reads up to "
            f"{names.SCHEMA_VERSION}; upgrade memspan to read it"
        )
    fields = {
        field: value
        for field, (name, kind) in OPERATION_FIELDS.items()
        if (value := _typed(attributes, name, kind)) is not None
    }
    if names.RELATION in attributes:
        fields["relation"] = _choice(Relation, attributes, names.RELATION)
    if not (fields.get("process") and fields.get("sequence")):  # either means nothing alone
        fields |= {"process": "", "sequence": 0}
    if fields.get("turn") == "":
        del fields["turn"]
    service = span.resource.get(names.SERVICE)
    # A copy that went through the host's tracer provider has ids of that provider's making.
    identity = _span_name(
        attributes.get(names.COPY_OF, span.trace_id + span.span_id), names.COPY_OF
    )
    operation = Operation(
        identity[:32],
        identity[32:],
        _choice(Kind, attributes, names.KIND),
        span.started,
        span.ended,
        name=span.name,
        parent_span_id=span.parent_span_id,
        service=service if isinstance(service, str) else None,
        gaps=_strings(attributes, names.GAPS),
        claims=_claims(attributes),
        mentions=_mentions(attributes),
        messages=_messages(attributes),
        **fields,
    )
    places = [mention.message or 0 for mention in operation.mentions]
    if operation.messages is not None and max(places, default=0) >= max(len(operation.messages), 1):
        raise Malformed(f"message is past the end of {names.MESSAGES}")
    return operation


def nanoseconds(text: str, name: str) -> int:
    try:
        since = parse_iso(text) - _EPOCH
    except (TypeError, ValueError, OverflowError):
        raise Malformed(f"{name} is not an ISO 8601 time with a zone") from None
    # "9999-12-31" is a common way to say never, and does not fit 64 bits of nanoseconds.
    return max(0, min(since // timedelta(microseconds=1) * 1000, _MAX_INTEGER))


def _mentions(attributes: dict[str, Any]) -> list[Mention]:
    reasons = _json(attributes, names.DROP_REASONS, dict) or {}
    contents = _objects(attributes, names.CONTENTS)
    mentions = []
    for entry in _objects(attributes, names.RECORDS):
        id_ = _typed(entry, "id", str)
        if not id_:
            raise Malformed(f"an entry of {names.RECORDS} has no id")
        mention = Mention(
            id_,
            _choice(Role, entry, "role"),
            derived_from=_strings(entry, "derived_from"),
            expires_at=_time(entry, "expires_at"),
            written_at=_time(entry, "written_at"),
            presence=_choice(Presence, entry, "presence") if "presence" in entry else None,
            drop_reason=_typed(reasons, id_, str),
            **{name: _typed(entry, name, kind) for name, kind in MENTION_FIELDS.items()},
        )
        index = _typed(entry, "content_index", int)
        if contents and index is not None:  # a sender may have left all content out
            if index >= len(contents):
                raise Malformed(f"content_index is past the end of {names.CONTENTS}")
            mention.content = contents[index].get("content")
            mention.metadata = _typed(contents[index], "metadata", dict)
            _check_depth([mention.content, mention.metadata], 0)
            if mention.fingerprint is None and mention.content is not None:
                content.Bounds().describe(mention, mention.content)
        mentions.append(mention)
    return mentions


def _claims(attributes: dict[str, Any]) -> list[str] | None:
    claims = _strings(attributes, names.CLAIMS)
    return claims and [_span_name(claim, names.CLAIMS) for claim in claims]


def _span_name(value: object, name: str) -> str:
    if not isinstance(value, str) or not _SPAN_NAME.fullmatch(value):
        raise Malformed(f"{name} does not name a span by 48 hex digits")
    return value


def _check_depth(value: Any, depth: int) -> None:
    if depth > _MAX_CONTENT_DEPTH:
        raise Malformed(f"a memory's content is nested more than {_MAX_CONTENT_DEPTH} deep")
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            _check_depth(item, depth + 1)


def _messages(attributes: dict[str, Any]) -> list[Message] | None:
    if names.MESSAGES not in attributes:
        return None
    messages = []
    for message in _objects(attributes, names.MESSAGES):
        parts = [part for part in _typed(message, "parts", list) or [] if isinstance(part, dict)]
        text = "\n".join(_typed(part, "content", str) or "" for part in parts)
        messages.append(Message(_typed(message, "role", str) or "user", text))
    return messages


def _typed(values: dict[str, Any], name: str, kind: type) -> Any:
    value = values.get(name)
    if kind is float and type(value) in (int, float):
        return content.number(value)
    if value is not None and type(value) is not kind:
        raise Malformed(f"{name} is {type(value).__name__}, not {kind.__name__}")
    if isinstance(value, int) and not 0 <= value < _MAX_COUNT:
        raise Malformed(f"{name} is out of range")
    return value


def _choice(choices: type[Choice], values: dict[str, Any], name: str) -> Choice:
    try:
        return choices(values.get(name))
    except ValueError:
        raise Malformed(f"{name} is not one of {', '.join(map(str, choices))}") from None


def _strings(values: dict[str, Any], name: str) -> list[str] | None:
    items: list[str] | None = _typed(values, name, list)
    if items and not all(isinstance(item, str) for item in items):
        raise Malformed(f"{name} is not a list of strings")
    return items


def _time(values: dict[str, Any], name: str) -> int | None:
    text = _typed(values, name, str)
    return None if text is None else nanoseconds(text, name)


def _json(attributes: dict[str, Any], name: str, kind: type) -> Any:
    value = attributes.get(name)
    if isinstance(value, str):
        try:
            value = otlp_json.loads(value.encode())
        except orjson.JSONDecodeError as error:
            raise Malformed(f"{name} is not valid JSON: {error.msg}") from None
    return _typed({name: value}, name, kind)


def _objects(attributes: dict[str, Any], name: str) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = _json(attributes, name, list) or []
    if not all(isinstance(item, dict) for item in items):
        raise Malformed(f"{name} is not a list of objects")
    return items
