"""Reads spans in memspan's own format, which docs/reference.md describes."""

from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Annotated, Any

import msgspec
import orjson
from typing_extensions import Required, TypedDict

from memspan import conventions as names
from memspan._otlp import json_decoder
from memspan._otlp.json_decoder import DecodedSpan, Malformed
from memspan._text.times import parse_iso
from memspan.conventions import Kind, Presence, Role
from memspan_collector.ingest import content, cut_json
from memspan_collector.model import (
    CUT_RECORDS,
    CUT_TEXT,
    LOST_MESSAGE,
    Mention,
    Message,
    Operation,
    Relation,
)

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MAX_CONTENT_DEPTH = 64
_MAX_MESSAGES = 1_000_000
_MAX_CUT_MESSAGES = 10_000
_LOST = "some messages of the prompt were first recorded in a span that was lost or erased"
_KINDS = {kind.value: kind for kind in Kind}
_JSON_ATTRIBUTES = frozenset(
    (names.RECORDS, names.CONTENTS, names.DROP_REASONS, names.MESSAGES, names.MESSAGE_NUMBERS)
)

# The limit is far from overflowing when the store adds counts up.
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**40)]
# A trace id and a span id.
_SpanAddress = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{48}\Z")]

# The fields of `Operation` that are copied from an attribute, each with its attribute and type.
OPERATION_FIELDS: dict[str, tuple[str, Any]] = {
    "process": (names.PROCESS, str),
    "sequence": (names.SEQUENCE, _Count),
    "clock": (names.CLOCK, str),
    "turn": (names.TURN_ID, str),
    "session": (names.SESSION, str),
    "user": (names.USER, str),
    "provider": (names.PROVIDER, str),
    "method": (names.METHOD, str),
    "model": (names.MODEL, str),
    "inferred": (names.INFERRED, str),
    "inferred_ids": (names.INFERRED_IDS, str),
    "call": (names.CALL, _Count),
    "purpose": (names.PURPOSE, str),
    "store": (names.STORE_ID, str),
    "owner": (names.OWNER, str),
    "error": (names.ERROR_TYPE, str),
    "pending": (names.PENDING, bool),
    "historical": (names.HISTORICAL, bool),
    "lower_is_better": (names.LOWER_IS_BETTER, bool),
    "status": (names.STATUS, str),
    "approved_by": (names.APPROVED_BY, str),
    "feedback_ok": (names.FEEDBACK_OK, bool),
    "turn_spans": (names.TURN_SPANS, _Count),
    "trimmed": (names.TRIMMED, _Count),
    "masked": (names.MASKED, _Count),
    "query": (names.QUERY, str),
    "input": (names.INPUT, str),
    "output": (names.OUTPUT, str),
    "filters": (names.FILTERS, str),
    "tool_choice": (names.TOOL_CHOICE, str),
    "tools": (names.TOOLS, str),
    "tool_calls": (names.TOOL_CALLS, str),
    "embedder": (names.EMBEDDER, str),
    "input_tokens": (names.INPUT_TOKENS, _Count),
    "reason": (names.REASON, str),
    "error_message": (names.ERROR_MESSAGE, str),
    "relation": (names.RELATION, Relation),
    "gaps": (names.GAPS, list[str]),
    "claims": (names.CLAIMS, list[_SpanAddress]),
}
# The optional fields of `Mention` that are copied from an entry of `memspan.records`.
MENTION_FIELDS: dict[str, Any] = {
    "derived_from": list[str],
    "presence": Presence,
    **dict.fromkeys((*names.LABEL_FIELDS, "fingerprint", "restates"), str),
    **dict.fromkeys(("never_expires", "trimmed", "masked", "selected"), bool),
    **dict.fromkeys(("importance", "score"), float),
    **dict.fromkeys(("rank", "message"), _Count),
}
MENTION_TIMES = ("expires_at", "written_at")


class NewerSchema(Exception):
    """A later memspan wrote this span. It must stay unread, so that an upgrade can read it."""


class RepeatedMessages:
    """The numbered messages of one file, from which later lines' prompts are restored."""

    def __init__(self) -> None:
        self._by_process: dict[str, dict[int, Message]] = {}

    def whole_prompt(
        self, process: str, numbers: list[int], first: int, new: list[Message]
    ) -> list[Message]:
        """The `new` messages are numbered from `first`. An unknown number gives `LOST_MESSAGE`."""
        known = self._by_process.setdefault(process, {})
        known.update(enumerate(new, first))
        return [known.get(number, LOST_MESSAGE) for number in numbers]


class _Content(msgspec.Struct):
    content: Any = None
    metadata: dict[str, Any] | None = None
    cut: bool = msgspec.field(default=False, name=cut_json.CUT_FIELD)


class _Part(msgspec.Struct):
    content: str | None = None


class _JsonMessage(msgspec.Struct):
    role: str | None = None
    parts: list[_Part | str | None] | None = None


_RECORD_FIELDS = MENTION_FIELDS | dict.fromkeys(MENTION_TIMES, str) | {"content_index": _Count}
# A record is a dict of only the fields that are set, which `Mention` takes as keyword arguments.
_Record = TypedDict(
    "_Record",
    {
        "id": Required[Annotated[str, msgspec.Meta(min_length=1)]],
        "role": Required[Role],
        **{name: kind | None for name, kind in _RECORD_FIELDS.items()},  # type: ignore[misc]
    },
    total=False,
)
_ATTRIBUTES: dict[str, tuple[str, Any]] = OPERATION_FIELDS | {
    "copy_of": (names.COPY_OF, _SpanAddress),
    "records": (names.RECORDS, list[_Record]),
    "contents": (names.CONTENTS, list[_Content]),
    "drop_reasons": (names.DROP_REASONS, dict[str, str | None]),
    "messages": (names.MESSAGES, list[_JsonMessage]),
    "message_runs": (names.MESSAGE_NUMBERS, list[tuple[_Count, _Count]]),
    "first_new_message": (names.FIRST_NEW_MESSAGE, _Count),
}
_Attributes: Any = msgspec.defstruct(
    "_Attributes",
    [(field, kind | None, None) for field, (_, kind) in _ATTRIBUTES.items()],
    rename={field: name for field, (name, _) in _ATTRIBUTES.items()},
)
_FIELD_OF = {name: field for field, (name, _) in OPERATION_FIELDS.items()}
_NOT_TEXT = {names.SCHEMA} | {
    name for name, kind in OPERATION_FIELDS.values() if kind not in (str, Relation)
}


def read(span: DecodedSpan, repeated: RepeatedMessages | None = None) -> Operation | None:
    """Return the span's operation, or None if the span is not in memspan's format.

    `repeated` has the messages of the earlier spans in the same file.
    """
    schema = span.attributes.get(names.SCHEMA)
    if schema is None:
        return None
    if type(schema) is not int or schema < 0:
        raise Malformed(f"{names.SCHEMA} is not a version number")
    if schema > (newest := max(names.SCHEMA_VERSION, names.SCHEMA_WITH_REPEATS)):
        raise NewerSchema(
            f"written in span schema {schema}, and this memspan reads up to "
            f"{newest}; upgrade memspan to read it"
        )
    kind = span.attributes.get(names.KIND)
    if type(kind) is not str or kind not in _KINDS:
        raise Malformed(f"{names.KIND} is not one of {', '.join(_KINDS)}")
    attributes, cut = _validated(span.attributes)
    op = Operation(span.trace_id, span.span_id, _KINDS[kind], span.started, span.ended)
    for name in span.attributes:
        if name in _FIELD_OF:
            setattr(op, field := _FIELD_OF[name], getattr(attributes, field))
    # A copy that went through the host's tracer provider has ids that the provider made.
    if original := attributes.copy_of:
        op.trace_id, op.span_id = original[:32], original[32:]
    op.name, op.parent_span_id, op.turn = span.name, span.parent_span_id, op.turn or None
    if isinstance(service := span.resource.get(names.SERVICE), str):
        op.service = service
    if not (op.process and op.sequence):  # neither field means anything alone
        op.process, op.sequence = "", 0
    if attributes.records:
        op.mentions = [_mention(record, attributes, cut) for record in attributes.records]
    if names.MESSAGES in span.attributes:
        _set_messages(op, attributes, repeated, cut)
    if cut:
        content.add_gap(op, CUT_RECORDS if names.RECORDS in cut else CUT_TEXT)
        if names.RECORDS in cut and not op.mentions and op.kind is not Kind.PROMPT:
            op.kind = Kind.GAP  # or a search would pass for one that found nothing
    return op


def restore_types(attributes: dict[str, Any]) -> None:
    """Parse the numbers, flags and lists of memspan's attributes that a backend saved as text."""
    for name in _NOT_TEXT.intersection(attributes):
        if isinstance(attributes[name], str):
            with suppress(orjson.JSONDecodeError):
                attributes[name] = json_decoder.loads(attributes[name].encode())


def message_numbers(span: DecodedSpan) -> tuple[list[int], int]:
    """Return the number of each message of a prompt, and the number of its first new message."""
    return _message_numbers(_validated(span.attributes)[0])


def nanoseconds(text: str, name: str) -> int:
    try:
        since = parse_iso(text) - _EPOCH
    except (TypeError, ValueError, OverflowError):
        raise Malformed(f"{name} is not an ISO 8601 time with a zone") from None
    # "9999-12-31" is a common way to say never, and does not fit 64 bits of nanoseconds.
    return max(0, min(since // timedelta(microseconds=1) * 1000, json_decoder.MAX_INTEGER))


def _validated(attributes: dict[str, Any]) -> tuple[Any, list[str]]:
    """Return the attributes as an `_Attributes`, and the names of those whose JSON was cut."""
    parsed, cut = dict(attributes), []
    for name in _JSON_ATTRIBUTES.intersection(attributes):
        value = attributes[name]
        try:
            # A structured value goes through JSON too, which turns NaN and infinity into null.
            text = value.encode() if isinstance(value, str) else orjson.dumps(value)
            parsed[name] = json_decoder.loads(text)
        except orjson.JSONDecodeError as error:
            if name == names.MESSAGE_NUMBERS or not cut_json.is_cut(value, error):
                raise Malformed(f"{name} is not valid JSON: {error.msg}") from None
            parsed[name] = cut_json.start_of(name, value)
            cut.append(name)
    return json_decoder.validate(parsed, _Attributes, "a span"), cut


def _mention(record: dict[str, Any], attributes: Any, cut: list[str]) -> Mention:
    index = record.pop("content_index", None)
    for name in MENTION_TIMES:
        if record.get(name) is not None:
            record[name] = nanoseconds(record[name], name)
    mention = Mention(**record)
    if attributes.drop_reasons:
        mention.drop_reason = attributes.drop_reasons.get(mention.id)
    if index is not None and attributes.contents:  # a sender may have left all content out
        if index >= len(attributes.contents):
            if names.CONTENTS in cut:
                return mention
            raise Malformed(f"content_index is past the end of {names.CONTENTS}")
        entry = attributes.contents[index]
        mention.content, mention.metadata = entry.content, entry.metadata
        if entry.cut:
            mention.trimmed = True
        if entry.metadata or not isinstance(entry.content, str):
            _check_depth([entry.content, entry.metadata], 0)
        if mention.fingerprint is None and entry.content is not None:
            content.TextLimits().describe(mention, entry.content)
    return mention


def _check_depth(value: Any, depth: int) -> None:
    if depth > _MAX_CONTENT_DEPTH:
        raise Malformed(f"a memory's content is nested more than {_MAX_CONTENT_DEPTH} deep")
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            _check_depth(item, depth + 1)


def _set_messages(
    op: Operation, attributes: Any, repeated: RepeatedMessages | None, cut: list[str]
) -> None:
    op.messages = []
    for message in attributes.messages or ():
        texts = [part.content or "" for part in message.parts or () if type(part) is _Part]
        op.messages.append(Message(message.role or "user", "\n".join(texts)))
    if attributes.message_runs is not None:
        known = repeated or RepeatedMessages()
        op.messages = known.whole_prompt(op.process, *_message_numbers(attributes), op.messages)
        if LOST_MESSAGE in op.messages:
            content.add_gap(op, _LOST)
    last_index = max([mention.message or 0 for mention in op.mentions], default=0)
    if names.MESSAGES in cut and last_index < _MAX_CUT_MESSAGES:
        op.messages += [LOST_MESSAGE] * (last_index + 1 - len(op.messages))
    elif last_index >= max(len(op.messages), 1):
        raise Malformed(f"message is past the end of {names.MESSAGES}")


def _message_numbers(attributes: Any) -> tuple[list[int], int]:
    runs = attributes.message_runs or ()  # pairs of a first number and a count
    if sum(count for _, count in runs) > _MAX_MESSAGES:
        raise Malformed(f"the prompt has more than {_MAX_MESSAGES:,} messages")
    numbers = [number for first, count in runs for number in range(first, first + count)]
    return numbers, attributes.first_new_message or 0
