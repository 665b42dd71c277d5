"""Collects one operation's facts and sends them as a span."""

from __future__ import annotations

from collections.abc import Mapping
from types import TracebackType
from typing import TYPE_CHECKING

import orjson

from memspan import conventions as names
from memspan._core import current_span, pending_operations
from memspan._core.message_cache import CachedMessage, MessageCache
from memspan._core.record_list import MAX_RECORDS, Error, RecordList
from memspan._core.session_cache import SessionCache
from memspan._core.turn_state import TurnState
from memspan._guard import Guard
from memspan._otlp.repeated_messages import EncodedMessage
from memspan._otlp.span import Attributes, Span
from memspan._text.capture import MAX_LABEL, MAX_VALUE, bounded_id
from memspan._text.serialize import printed
from memspan.conventions import Kind, Role

if TYPE_CHECKING:
    from memspan._core.recorder import Recorder

__all__ = ["MAX_RECORDS", "Error", "SpanBuilder"]

_SENDING = Guard("send a span")
_PREVIOUS = Role.PREVIOUS.value
_MAX_TOKENS = 2**40  # the collector rejects a span with a higher count


class SpanBuilder(RecordList):
    """Fill the builder in a `with` block, which swallows faults and then sends the span.

    If the block fails, a gap is recorded in place of an operation that would be half true.
    """

    def __init__(
        self,
        recorder: Recorder,
        turn: TurnState | None,
        kind: Kind,
        error: Error = None,
        *,
        started: int | None = None,
        span: Span | None = None,
    ) -> None:
        cache = SessionCache() if turn is None else turn.cache
        super().__init__(kind, error, cache, with_content=recorder.capture_content)
        self._recorder = recorder
        self._turn = turn
        self._started = started
        self._span = span
        self._attributes: Attributes = {}
        self._messages: list[EncodedMessage] | None = None
        self._query_or_input: str | None = None
        self._user_and_session: tuple[object, object] = (None, None)
        self._discarded = False

    def __enter__(self) -> SpanBuilder:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> bool:
        swallowed = error is not None and Guard(f"record a {self._kind}").__exit__(kind, error, _)
        with _SENDING:
            if error is not None:
                self._gaps = {f"a {self._kind} failed to record: {type(error).__name__}": None}
                self._kind, self._messages = Kind.GAP, None
                if not swallowed:  # an interrupted turn is ended again, and needs its span for that
                    self._span = None
                self._attributes, self._records, self._contents, self._hits = {}, [], [], []
            if not self._discarded:
                self._send()
        return swallowed

    def discard(self) -> None:
        """Send nothing, and leave the turn unaware of what is described from here on."""
        self._discarded, self._cache = True, SessionCache()

    @property
    def is_settled_write(self) -> bool:
        """Whether this is a write whose outcome the span lists in full."""
        is_write = self._kind in (Kind.STORE, Kind.UPDATE) and self._error is None
        return is_write and not self._gaps and names.PENDING not in self._attributes

    @property
    def input(self) -> str | None:
        return self._query_or_input

    @property
    def owner(self) -> object:
        return self._attributes.get(names.OWNER)

    def count_written(self) -> int:
        return sum(entry["role"] == Role.WRITTEN for entry in self._records)

    def written_texts(self) -> list[str]:
        """Return the texts that this operation wrote, and any others that its turn wrote."""
        return self._cache.written_texts()

    def set_filters(self, filters: object) -> None:
        """Record a search's conditions beside its owner. An empty dict says that it had none."""
        if filters == {} and self._with_content:  # the usual case, which needs no masking
            self._attributes[names.FILTERS] = "{}"
        else:
            self.set_text(names.FILTERS, filters)

    def set_input_tokens(self, count: object) -> None:
        if type(count) is int and 0 < count < _MAX_TOKENS:
            self._attributes[names.INPUT_TOKENS] = count

    def set_user_and_session(self, user: object, session: object) -> None:
        self._user_and_session = (user, session)

    def set(self, name: str, value: object) -> None:
        if value is not None:
            self._attributes[name] = self._capture.label(value)

    def set_number(self, name: str, value: int) -> None:
        """Set a count or a boolean."""
        self._attributes[name] = value

    def set_list(self, name: str, values: list[str]) -> None:
        if values:
            self._attributes[name] = values

    def set_flag(self, name: str, raised: object) -> None:
        if raised:
            self._attributes[name] = True

    def set_text(self, name: str, value: object) -> None:
        if name in (names.QUERY, names.INPUT) and isinstance(value, str):
            self._query_or_input = value[:MAX_VALUE]
            if name == names.QUERY:
                self._cache.queries.append(self._query_or_input)
        if value is not None and self._with_content:
            self._attributes[name] = self._capture.text(value, MAX_VALUE)

    def set_masked_text(self, name: str, text: str) -> None:
        """Set a text that is masked and bounded already, and takes none of the span's room."""
        if self._with_content:
            self._attributes[name] = text

    def set_messages(self, cache: MessageCache, messages: list[CachedMessage]) -> None:
        if self._with_content:
            self._messages = cache.encoded(messages, self._capture)

    def set_drop_reasons(self, reasons: Mapping[str, object]) -> None:
        if reasons and self._with_content:
            self._attributes[names.DROP_REASONS] = _json(
                {
                    bounded_id(id_): self._capture.text(reason, MAX_LABEL)
                    for id_, reason in reasons.items()
                    if reason is not None
                }
            )

    def _send(self) -> None:
        self._cache.note_hits(self._hits)
        if self._turn is not None:
            self._write(self._turn)
            return
        pending = pending_operations.PendingOperation(
            self._kind, self._cache, self._query_or_input, *self._user_and_session
        )
        if turn := pending_operations.turn_quoted_by(pending):
            turn.cache.absorb(self._cache)
            self._write(turn)
        else:
            span = self._write(None)
            pending.span, pending.sampled = span.address, span.sampled
            pending.started = self._started or self._recorder.now()
            pending_operations.keep(pending)

    def _write(self, turn: TurnState | None) -> Span:
        recorder, attributes = self._recorder, self._complete_attributes()
        if turn is not None:
            turn.note_operation(self._kind, self._user_and_session[0])
            attributes[names.TURN_ID] = turn.id
            if turn.inferred_ids:
                attributes[names.INFERRED_IDS] = " ".join(sorted(turn.inferred_ids))
            if turn.session is not None:
                attributes[names.SESSION] = bounded_id(printed(turn.session))
            if turn.user is not None:
                attributes[names.USER] = bounded_id(printed(turn.user))
        span = self._span or recorder.start(
            attributes.get(names.OPERATION_NAME) or f"memspan.{attributes[names.KIND]}",
            None if turn is None else _parent_span(turn, recorder),
            self._started,
        )
        if recorder.samples:
            _sample_with_turn(span, turn)
        recorder.finish(span, attributes, self._messages)
        if turn is not None:
            turn.spans_sent.append(None)
        return span

    def _complete_attributes(self) -> Attributes:
        attributes = self._attributes
        attributes[names.KIND] = self._kind._value_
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
        if self._capture.trimmed:
            attributes[names.TRIMMED] = self._capture.trimmed
        if self._capture.masked:
            attributes[names.MASKED] = self._capture.masked
        if self._gaps:
            attributes[names.GAPS] = list(self._gaps)
        return attributes

    def _summarise_records(self) -> None:
        records = self._records
        if self._kind is not Kind.RETRIEVE:
            records = [entry for entry in records if entry["role"] != _PREVIOUS]
            if len(records) == 1:
                self._attributes[names.RECORD_ID] = records[0]["id"]
        self._attributes[names.RECORD_COUNT] = len(records)
        stores = {entry.get("store") for entry in records}
        if len(stores) == 1 and None not in stores:
            self._attributes.setdefault(names.STORE_ID, stores.pop())


def _parent_span(turn: TurnState, recorder: Recorder) -> Span | None:
    """Return the turn's span, or None if the host has opened a span inside the turn."""
    host = recorder.current_host_span()
    is_inside = host is not turn.host_span_at_start and host.is_recording()
    return None if is_inside and not current_span.is_a_turn() else turn.span


def _sample_with_turn(span: Span, turn: TurnState | None) -> None:
    """Give a span the sampling decision of its turn, or of the turn that may yet claim it."""
    if turn is not None:
        span.sampled = (turn.span or span).sampled
    elif span.parent_id is None and (sampled := pending_operations.sampled_so_far()) is not None:
        span.sampled = sampled


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
