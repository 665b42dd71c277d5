"""The verbs. They are methods of `Turn`, and module functions that use the current turn."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from memspan import conventions as names
from memspan._core import active, turn_context
from memspan._core.record import Record
from memspan._core.record_batch import RecordBatch
from memspan._core.span_builder import Error, SpanBuilder
from memspan._core.turn_state import TurnState
from memspan._guard import Guard
from memspan.conventions import Kind, Role

_RECORD_FIELDS = frozenset(field.name for field in dataclasses.fields(Record))


class Verbs:
    """Wherever a verb takes an id, it also takes a Record, or a hit that this turn has seen.

    Every verb takes `error`, an exception or a string, to record that the operation failed.
    A failed operation changes no state.
    """

    def _turn(self) -> TurnState | None:
        return turn_context.current()

    def _span_builder(self, kind: Kind, error: Error = None) -> SpanBuilder | None:
        recorder = active.recorder
        if recorder is not None:
            with Guard("find the current turn"):
                return SpanBuilder(recorder, self._turn(), kind, error)
        return None

    def store(
        self,
        record: Record,
        *,
        pending: bool = False,
        embedder: str | None = None,
        error: Error = None,
    ) -> None:
        """A memory was written.

        Args:
            pending: It was accepted, but is not known to be committed.
            embedder: The name of the model that embedded it.
        """
        if builder := self._span_builder(Kind.STORE, error):
            with builder:
                _write(builder, record)
                builder.set_flag(names.PENDING, pending)
                builder.set(names.EMBEDDER, embedder)

    def update(self, record: Record, *, reason: str | None = None, error: Error = None) -> None:
        """A memory was rewritten under the same id. Fields left out keep their values."""
        if builder := self._span_builder(Kind.UPDATE, error):
            with builder:
                if written := _as_record(builder, record):
                    for id_ in builder.resolve(written):
                        builder.describe(Role.WRITTEN, dataclasses.replace(written, id=id_))
                builder.set_text(names.REASON, reason)

    def retrieve(
        self,
        query: object,
        hits: Iterable[Record],
        *,
        selected: Iterable[Any] | None = None,
        dropped: Mapping[Any, str] | None = None,
        owner: str | None = None,
        lower_is_better: bool = False,
        filters: Mapping[str, object] | None = None,
        embedder: str | None = None,
        error: Error = None,
    ) -> None:
        """A search returned `hits`, in rank order.

        Args:
            selected: The hits that the app kept; unknown if left out.
            dropped: Why the app passed over a hit, by id.
            owner: Whose memories were asked for.
            lower_is_better: The scores are distances.
            filters: The values that a hit's metadata had to have; `{}` if there was no condition.
            embedder: The name of the model that embedded the query.
        """
        if builder := self._span_builder(Kind.RETRIEVE, error):
            with builder:
                builder.set_text(names.QUERY, query)
                builder.set(names.OWNER, owner)
                builder.set_flag(names.LOWER_IS_BETTER, lower_is_better)
                builder.set_filters(filters)
                builder.set(names.EMBEDDER, embedder)
                _describe_hits(builder, hits, selected, dropped)

    def load(self, ids: Iterable[Any], *, historical: bool = False, error: Error = None) -> None:
        """Memories were put in the prompt. `historical`: knowingly shown as the past."""
        if builder := self._span_builder(Kind.LOAD, error):
            with builder:
                builder.refer(Role.SUBJECT, ids)
                builder.set_flag(names.HISTORICAL, historical)

    def supersede(
        self, old: Any, by: Any = None, *, reason: str | None = None, error: Error = None
    ) -> None:
        """A correction replaced `old`. `by` is an id, or a Record, which is then stored too."""
        if builder := self._span_builder(Kind.SUPERSEDE, error):
            with builder:
                builder.refer(Role.SUBJECT, old)
                if isinstance(by, Record) or (isinstance(by, Mapping) and "content" in by):
                    _write(builder, by)
                else:
                    builder.refer(Role.SUCCESSOR, by)
                builder.set_text(names.REASON, reason)

    def summarize(
        self,
        summary: Record,
        sources: Iterable[Any],
        reason: str | None = None,
        *,
        error: Error = None,
    ) -> None:
        """`summary` was stored, derived from `sources`."""
        if builder := self._span_builder(Kind.SUMMARIZE, error):
            with builder:
                builder.refer(Role.SOURCE, sources)
                _write(builder, summary)
                builder.set_text(names.REASON, reason)

    def transition(
        self,
        id: Any,
        to: str,
        *,
        reason: str | None = None,
        evidence: Iterable[Any] = (),
        approved_by: str | None = None,
        error: Error = None,
    ) -> None:
        """A memory's status changed. `evidence` names memories; `approved_by` a person."""
        if builder := self._span_builder(Kind.TRANSITION, error):
            with builder:
                builder.refer(Role.SUBJECT, id)
                builder.refer(Role.EVIDENCE, evidence)
                builder.set(names.STATUS, to)
                builder.set(names.APPROVED_BY, approved_by)
                builder.set_text(names.REASON, reason)

    def link(
        self,
        id: Any,
        relation: Literal["supports", "contradicts", "duplicates"],
        target: Any,
        *,
        error: Error = None,
    ) -> None:
        """One memory supports, contradicts or duplicates `target`."""
        if builder := self._span_builder(Kind.LINK, error):
            with builder:
                builder.refer(Role.SUBJECT, id)
                builder.refer(Role.TARGET, target)
                if relation in names.RELATIONS:
                    builder.set(names.RELATION, relation)
                else:
                    builder.gap(f"the relation must be one of {', '.join(names.RELATIONS)}")

    def forget(self, ids: Iterable[Any], *, reason: str | None = None, error: Error = None) -> None:
        """Memories were deleted. Their history stays, under a tombstone."""
        if builder := self._span_builder(Kind.FORGET, error):
            with builder:
                builder.refer(Role.SUBJECT, ids)
                builder.set_text(names.REASON, reason)


def _as_record(builder: SpanBuilder, value: object) -> Record | None:
    if isinstance(value, Record):
        return value
    if isinstance(value, Mapping) and "id" in value and value.keys() <= _RECORD_FIELDS:
        return Record(**value)
    builder.gap(f"expected a memspan.Record, not a {type(value).__name__}")
    return None


def _write(builder: SpanBuilder, value: object) -> None:
    if record := _as_record(builder, value):
        builder.describe(Role.WRITTEN, record)


def _describe_hits(builder: SpanBuilder, hits: Any, selected: Any, dropped: Any) -> None:
    ranks, records = _ranked_records(builder, list(builder.each(hits)))
    chosen: list[bool | None] = []
    if selected is not None or dropped is not None:
        chosen = _choices(builder, list(map(builder.introduce, records)), selected, dropped)
    builder.describe_hits(RecordBatch.of(records), rank=ranks, selected=chosen)


def _ranked_records(builder: SpanBuilder, hits: list[Any]) -> tuple[Sequence[int], list[Record]]:
    """Return the hits that can be read, and their ranks among all the hits."""
    if {Record}.issuperset(map(type, hits)):
        return range(1, len(hits) + 1), hits
    ranks, records = [], []
    for rank, hit in enumerate(hits, 1):
        if isinstance(hit, str):
            for id_ in builder.resolve(hit):
                ranks.append(rank)
                records.append(Record(id_))
        elif record := _as_record(builder, hit):
            ranks.append(rank)
            records.append(record)
    return ranks, records


def _choices(
    builder: SpanBuilder, ids: list[str], selected: Any, dropped: Any
) -> list[bool | None]:
    """Return whether the app kept each hit, and record its reasons for dropping any."""
    kept = None if selected is None else set(builder.resolve(selected))
    if isinstance(selected, Iterator) and not kept:
        kept = None  # `each` may have refused to consume the iterator
    if not isinstance(dropped, Mapping):
        dropped = dict.fromkeys(builder.resolve(dropped))
    reasons = {id_: reason for key, reason in dropped.items() for id_ in builder.resolve(key)}
    builder.set_drop_reasons(reasons)
    return [False if id_ in reasons else None if kept is None else id_ in kept for id_ in ids]


_for_current_turn = Verbs()
store = _for_current_turn.store
update = _for_current_turn.update
retrieve = _for_current_turn.retrieve
load = _for_current_turn.load
supersede = _for_current_turn.supersede
summarize = _for_current_turn.summarize
transition = _for_current_turn.transition
link = _for_current_turn.link
forget = _for_current_turn.forget
