"""Collects one operation's facts and sends them as a span."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any

import orjson

from memspan import _strays
from memspan import conventions as names
from memspan._capture import MAX_LABEL, MAX_MESSAGE, MAX_VALUE, Capture, bounded_id
from memspan._guard import Guard, warn_once
from memspan._matching.candidate import Candidate
from memspan._record import Record
from memspan._seen import Seen, UnclearReference
from memspan._snapshot import printed
from memspan.conventions import Kind, Role
from memspan.times import utc_text

if TYPE_CHECKING:
    from memspan._recorder import OpenSpan, Recorder
    from memspan._turn import Turn

MAX_RECORDS = 10_000

Error = BaseException | str | None


class Draft:
    """Fill it in a `with` block, which is guarded; the span is sent when the block ends.

    If the block fails, a gap is recorded in place of an operation that would be half true.
    """

    def __init__(
        self,
        recorder: Recorder,
        turn: Turn | None,
        kind: Kind,
        error: Error = None,
        *,
        started: int | None = None,
        span: OpenSpan | None = None,
    ) -> None:
        self._recorder = recorder
        self._turn = turn
        self._kind = kind
        self._error = error
        self._started = started
        self._span = span
        self._seen = Seen() if turn is None else turn._seen
        self._attributes: dict[str, Any] = {}
        self._records: list[dict[str, Any]] = []
        self._contents: list[dict[str, Any]] = []
        self._gaps: dict[str, None] = {}
        self._capture = Capture()
        self._stray = _strays.Stray(kind, self._seen)
        self._discarded = False

    def __enter__(self) -> Draft:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> bool:
        swallowed = Guard(f"record a {self._kind}").__exit__(kind, error, _)
        with Guard("send a span"):
            if error is not None:
                self._gaps = {f"a {self._kind} failed to record: {type(error).__name__}": None}
                self._kind = Kind.GAP
                self._attributes, self._records, self._contents = {}, [], []
            if not self._discarded:
                self._send()
        return swallowed

    def discard(self) -> None:
        """Send nothing, and leave the turn unaware of what is described from here on."""
        self._discarded, self._seen = True, Seen()

    def on_behalf_of(self, user: object, session: object) -> None:
        self._stray.user, self._stray.session = user, session

    def gap(self, message: str, *, log: bool = True) -> None:
        """Note something that could not be recorded. `message` must hold no user's text."""
        self._gaps[message] = None
        if log:
            warn_once(message if self._kind is Kind.GAP else f"{self._kind}: {message}")

    def set(self, name: str, value: object) -> None:
        if value is not None:
            self._attributes[name] = self._capture.label(value)

    def set_number(self, name: str, value: int) -> None:
        """A count, or a yes or no."""
        self._attributes[name] = value

    def set_list(self, name: str, values: list[str]) -> None:
        if values:
            self._attributes[name] = values

    def set_flag(self, name: str, raised: object) -> None:
        if raised:
            self._attributes[name] = True

    def set_text(self, name: str, value: object) -> None:
        if name in (names.QUERY, names.INPUT) and isinstance(value, str):
            self._stray.words = value[:MAX_VALUE]
            if name == names.QUERY:
                self._seen.queries.append(self._stray.words)
        if value is not None and self._recorder.capture_content:
            self._attributes[name] = self._capture.value(value, MAX_VALUE).text()

    def set_messages(self, messages: Iterable[tuple[str, str]]) -> None:
        if self._recorder.capture_content:
            captured = [
                {
                    "role": self._capture.label(role),
                    "parts": [
                        {"type": "text", "content": self._capture.value(text, MAX_MESSAGE).value}
                    ],
                }
                for role, text in messages
            ]
            self._attributes[names.MESSAGES] = _json(captured)

    def set_drop_reasons(self, reasons: Mapping[str, object]) -> None:
        if reasons and self._recorder.capture_content:
            self._attributes[names.DROP_REASONS] = _json(
                {
                    bounded_id(id_): self._capture.value(reason, MAX_LABEL).text()
                    for id_, reason in reasons.items()
                    if reason is not None
                }
            )

    def each(self, given: Any) -> Iterable[Any]:
        """An argument's memories. A string, a dict or a hit object is one."""
        if isinstance(given, Iterator) and _caller_holds(given):
            self.gap("reading an iterator would take its items from your code; pass a list")
            return []
        if given is None:
            return []
        is_one = isinstance(given, str | bytes | Mapping) or hasattr(given, "id")
        return given if isinstance(given, Iterable) and not is_one else [given]

    def resolve(self, references: Any) -> list[str]:
        """The ids that one reference, or several, stand for."""
        if isinstance(references, Mapping) and isinstance(references.get("results"), list):
            references = references["results"]
        ids = []
        for reference in self.each(references):
            try:
                ids.append(self._seen.resolve(reference))
            except UnclearReference as unclear:
                self.gap(str(unclear))
        return ids

    def refer(self, role: Role, references: Any) -> None:
        """Name memories without describing them."""
        for id_ in self.resolve(references):
            self.mention(role, id_)
            if self._kind is Kind.LOAD and self._error is None:
                self._seen.note_load(id_)

    def mention(self, role: Role, id_: str, **facts: object) -> dict[str, Any] | None:
        if len(self._records) >= MAX_RECORDS:
            self.gap(f"only the first {MAX_RECORDS:,} memories of the operation were recorded")
            return None
        entry = {"id": bounded_id(id_), "role": role.value}
        self._records.append(entry)
        _update_known(entry, facts)
        return entry

    def introduce(self, record: Record) -> str:
        """Take the record's id as it stands, even if it is also some provider's own id."""
        id_ = str.__str__(record.id) if isinstance(record.id, str) else printed(record.id)
        self._seen.note_names(id_, None, None)
        return id_

    def describe(
        self,
        role: Role,
        record: Record,
        *,
        alias: str | None = None,
        hit: object = None,
        **facts: object,
    ) -> None:
        """Record a memory's fields. `alias` and `hit` are the provider's own id and object."""
        if record.id is None or record.id == "":
            self.gap("a Record has no id")
            return
        id_ = self.introduce(record)
        entry = self.mention(role, id_, **facts)
        if entry is None:
            return
        _update_known(entry, self._fields(record))
        self._describe_content(entry, record)
        if self._turn is not None or _strays.collecting:
            self._seen.note_names(id_, alias, hit)
            if self._error is None and role in (Role.HIT, Role.WRITTEN):
                candidate = Candidate(id_, record.content, entry.get("fingerprint"))
                if role is Role.HIT:
                    self._seen.note_hit(candidate)
                elif record.content is not None:
                    self._seen.note_write(candidate)

    def _fields(self, record: Record) -> dict[str, object]:
        fields: dict[str, object] = {
            name: self._capture.label(value)
            for name in names.LABEL_FIELDS
            if (value := getattr(record, name)) is not None
        }
        fields["score"] = self._number("score", record.score)
        fields["importance"] = self._number("importance", record.importance)
        fields["expires_at"] = self._expiry(record.expires_at)
        if record.derived_from is not None:
            fields["derived_from"] = [bounded_id(id_) for id_ in self.resolve(record.derived_from)]
        return fields

    def _describe_content(self, entry: dict[str, Any], record: Record) -> None:
        full = self._capture.is_full
        content = {"id": entry["id"], "content": None}
        if record.content is not None:
            snapshot = self._capture.content(record.content)
            content["content"] = snapshot.value
            entry["fingerprint"] = snapshot.fingerprint()
            _update_known(
                entry, {"trimmed": snapshot.trimmed or None, "masked": snapshot.masked > 0 or None}
            )
        if not self._recorder.capture_content or record.content is record.metadata is None:
            return
        if full:
            self._capture.trimmed += "trimmed" not in entry
            return
        if record.metadata is not None:
            metadata = self._capture.value(record.metadata, MAX_VALUE).value
            content["metadata"] = metadata if isinstance(metadata, dict) else {"value": metadata}
        _update_known(content, {"score": entry.get("score")})
        entry["content_index"] = len(self._contents)
        self._contents.append(content)

    def _number(self, name: str, value: Any) -> float | None:
        if value is None:
            return None
        try:
            if math.isfinite(number := float(value)):
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        self.gap(f"a memory's {name} is not a finite number, and was left out")
        return None

    def _expiry(self, value: object) -> str | None:
        text = utc_text(value)
        if text is None and value is not None:
            self.gap("a memory's expires_at is not a datetime or ISO 8601, and was left out")
        return text

    def _send(self) -> None:
        attributes, turn = self._attributes, self._turn
        self._stray.kind = self._kind
        if turn is None and (turn := _strays.turn_quoted_by(self._stray)):
            turn._seen.absorb(self._seen)
        attributes[names.KIND] = self._kind.value
        if self._error is not None:
            is_exception = isinstance(self._error, BaseException)
            self.set(names.ERROR_TYPE, type(self._error).__name__ if is_exception else "_OTHER")
            self.set_text(names.ERROR_MESSAGE, printed(self._error) or None)
        if operation := names.GEN_AI_OPERATIONS.get(self._kind):
            attributes.setdefault(names.OPERATION_NAME, operation)
            self._summarise_records()
        if self._records:
            attributes[names.RECORDS] = _json(self._records)
        if self._contents:
            attributes[names.CONTENTS] = _json(self._contents)
        if turn is not None:
            attributes[names.TURN_ID] = turn.id
            for name, value in ((names.SESSION, turn.session), (names.USER, turn.user)):
                if value is not None:
                    attributes[name] = bounded_id(printed(value))
        losses = {names.TRIMMED: self._capture.trimmed, names.MASKED: self._capture.masked}
        attributes.update({name: count for name, count in losses.items() if count})
        if self._gaps:
            attributes[names.GAPS] = list(self._gaps)
        span = self._span or self._recorder.start(
            attributes.get(names.OPERATION_NAME, f"memspan.{self._kind}"),
            None if turn is None else turn._parent_span(),
            self._started,
        )
        self._recorder.finish(span, attributes)
        if turn is not None:
            turn._spans_sent.append(None)
        else:
            context = span.span.get_span_context()
            self._stray.span = f"{context.trace_id:032x}{context.span_id:016x}"
            self._stray.started = self._started or self._recorder.now()
            _strays.keep(self._stray)

    def _summarise_records(self) -> None:
        records = [entry for entry in self._records if entry["role"] != Role.PREVIOUS]
        self._attributes[names.RECORD_COUNT] = len(records)
        if len(records) == 1 and self._kind is not Kind.RETRIEVE:
            self._attributes[names.RECORD_ID] = records[0]["id"]
        stores = {entry.get("store") for entry in records}
        if len(stores) == 1 and None not in stores:
            self._attributes.setdefault(names.STORE_ID, stores.pop())


def _caller_holds(iterator: object) -> bool:
    """Whether the code that called the verb has a name for it, and so may want it afterwards."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__package__") == "memspan":
        frame = frame.f_back
    variables = [] if frame is None else [*frame.f_locals.values(), *frame.f_globals.values()]
    return any(value is iterator for value in variables)


def _update_known(entry: dict[str, Any], facts: Mapping[str, object]) -> None:
    entry.update({name: value for name, value in facts.items() if value is not None})


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
