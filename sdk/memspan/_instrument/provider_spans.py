"""The steps that memory adapters share when they turn a finished provider call into spans."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from memspan import conventions as names
from memspan._core.record import Record
from memspan._core.record_batch import RecordBatch
from memspan._core.span_builder import SpanBuilder
from memspan._instrument.provider_calls import Call, Unexpected
from memspan._text.messages import read_prompt
from memspan.conventions import Kind


@dataclass(slots=True)
class SearchHit:
    """One result of a search. The program may later name it by `native` or by `alias`."""

    record: Record
    native: object = None
    """The object that the provider returned."""
    alias: str | None = None
    """The provider's own id, if the record's id adds a prefix to it."""
    written_at: str | None = None


def start_span(
    call: Call,
    kind: Kind,
    *,
    owner: object = None,
    store: object = None,
    query: object = None,
    input: object = None,
    reason: object = None,
    upsert: bool = False,
    pending: object = False,
    succeeded: bool = False,
) -> SpanBuilder:
    """Return a span builder for the call, with the usual attributes set. Use it in a `with`.

    `upsert` marks a write that may replace a memory, and `pending` a write that the provider has
    only queued. `succeeded` is for the part of a failed call that is known to have taken effect.
    """
    builder = call.span_builder(kind, succeeded=succeeded)
    builder.set(names.OWNER, owner)
    builder.set(names.STORE_ID, store)
    builder.set_text(names.QUERY, query)
    builder.set_text(names.INPUT, input)
    builder.set_text(names.REASON, reason)
    builder.set(names.OPERATION_NAME, names.UPSERT_MEMORY if upsert else None)
    builder.set_flag(names.PENDING, pending)
    return builder


def record_search(
    call: Call,
    hits: Iterable[SearchHit],
    *,
    query: object = None,
    owner: object = None,
    store: object = None,
    reason: object = None,
    filters: object = None,
    first_rank: int | None = 1,
    lower_is_better: bool = False,
) -> None:
    """Record a search with its hits, best first. `first_rank` is None if the ranks are unknown.

    `filters` holds the conditions beside `owner` and `store`, or is None if they are unknown.
    """
    span = start_span(call, Kind.RETRIEVE, query=query, owner=owner, store=store, reason=reason)
    with span as builder:
        builder.set_flag(names.LOWER_IS_BETTER, lower_is_better)
        # A later page may be empty even with no condition, so it must not claim to have had none.
        builder.set_filters(filters if first_rank == 1 else filters or None)
        found = list(hits)
        builder.describe_hits(
            RecordBatch.of([hit.record for hit in found]),
            [hit.native for hit in found],
            [hit.alias for hit in found],
            rank=() if first_rank is None else range(first_rank, first_rank + len(found)),
            written_at=[hit.written_at for hit in found],
        )


def record_unnamed_delete(call: Call, gap: str, owner: object = None, store: object = None) -> None:
    """Record a delete that does not say which memories it removed. `gap` tells the user so."""
    with start_span(call, Kind.FORGET, owner=owner, store=store) as builder:
        if call.error is None:
            builder.gap(gap, log=False)


def record_reset(call: Call, gap: str, *, store: object = None, log: bool = True) -> None:
    """Record a call that empties a whole store without naming its memories."""
    with start_span(call, Kind.FORGET, store=store) as builder:
        builder.set(names.OPERATION_NAME, names.DELETE_MEMORY_STORE)
        if call.error is None:
            builder.gap(gap, log=log)


def expect_list(
    call: Call, value: object, what: str, is_valid: Callable[[Any], object] = lambda item: True
) -> list[Any]:
    """Return a list from the call's result, or [] if the call failed.

    Raises:
        Unexpected: The value is not a list of valid items. `what` describes the expected value.
    """
    if call.error is not None:
        return []
    if not isinstance(value, list) or not all(map(is_valid, value)):
        raise Unexpected(f"it returned something other than {what}")
    return value


def messages_text(messages: object) -> str:
    """Join the texts of chat messages in any common shape, without the system's instructions."""
    return read_prompt(messages).conversation


def text_id(text: str) -> str:
    """Return a short hash to use as the id of a text that has none."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
