"""What the adapters of vector stores share: ids, owners, and a bound on bulk work."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from memspan._core import active, turn_context
from memspan._core.record import Record
from memspan._core.span_builder import MAX_RECORDS
from memspan._instrument.provider_calls import Call
from memspan._instrument.provider_spans import (
    SearchHit,
    record_reset,
    record_search,
    record_unnamed_delete,
    start_span,
)
from memspan._text.capture import Capture
from memspan.conventions import Kind, Role

OWNER_FIELD = "user_id"
# An agent writes a few memories at a time; more in one call, outside a turn, is indexing.
MAX_NOT_BULK = 16
# The most records described for one call, and for all of a collection's bulk calls together.
MAX_DESCRIBED = 1_000

_CUT = f"only the first {MAX_DESCRIBED:,} records of bulk work on a collection were recorded"


class VectorEntry(NamedTuple):
    """A record as its store has it, without the vector."""

    id: object
    content: Any = None
    metadata: Any = None
    score: float | None = None
    hit: object = None


@dataclass
class _CollectionState:
    bulk_budget: int = MAX_DESCRIBED
    cut_noted: bool = False
    deleted: set[str] = field(default_factory=set)


_states: weakref.WeakKeyDictionary[Any, dict[str, _CollectionState]] = weakref.WeakKeyDictionary()


class Collection:
    """Records one call's work on one collection."""

    def __init__(self, call: Call, *path: object) -> None:
        self._call = call
        self._name = "/".join(map(str, path))
        states = {} if active.recorder is None else _states.setdefault(active.recorder, {})
        self._state = states.setdefault(self._name, _CollectionState())

    def write(self, kind: Kind, ids: Sequence[Any], read: Callable[[int], VectorEntry]) -> None:
        """Record a write. `read` maps a position in `ids` to its entry, and is called lazily."""
        limit, deleted = self._limit(len(ids)), self._state.deleted
        positions = list(range(limit))
        if deleted:  # record every rewrite of a deleted id, or it would seem to be still deleted
            positions += (n for n in range(limit, len(ids)) if str(ids[n]) in deleted)
        entries = [read(position) for position in positions]
        if not entries:
            return
        if self._call.error is None:
            deleted.difference_update(str(entry.id) for entry in entries)
        records = [self._record(entry) for entry in entries]
        owners = {record.owner for record in records}
        self._call.user = owners.pop() if len(owners) == 1 else None
        with start_span(self._call, kind, store=self._name, upsert=kind is Kind.STORE) as builder:
            for entry, record in zip(entries, records, strict=True):
                if kind is Kind.UPDATE:  # the store merges metadata into fields that we cannot see
                    record.metadata = None
                builder.describe(Role.WRITTEN, record, alias=str(entry.id))

    def search(
        self,
        hits: Iterable[VectorEntry],
        count: int,
        *,
        query: str | None = None,
        owner: object = None,
        filters: object = None,
        first_rank: int = 1,
        lower_is_better: bool = False,
        is_scan: bool = False,
    ) -> None:
        """Record a search. `is_scan` means that it pages through the whole collection."""
        entries = list(islice(hits, self._limit(count, may_be_bulk=is_scan)))
        if count and not entries:
            return
        self._call.user = owner
        record_search(
            self._call,
            (SearchHit(self._record(entry), entry.hit, str(entry.id)) for entry in entries),
            query=query,
            owner=owner,
            store=self._name,
            filters=filters if isinstance(filters, Mapping) and filters else None,
            first_rank=first_rank,
            lower_is_better=lower_is_better,
        )

    def delete(self, ids: Sequence[Any]) -> None:
        named = [str(id_) for id_ in ids[: self._limit(len(ids))]]
        if not named:
            return
        if self._call.error is None and len(self._state.deleted) < MAX_RECORDS:
            self._state.deleted.update(named)
        with start_span(self._call, Kind.FORGET, store=self._name) as builder:
            for id_ in named:
                builder.describe(Role.SUBJECT, self._record(VectorEntry(id_)), alias=id_)

    def delete_unnamed(self, how: str, owner: object = None) -> None:
        gap = f"{how} does not say which records it removed"
        record_unnamed_delete(self._call, gap, owner, self._name)

    def drop(self, how: str) -> None:
        gap = f"{how} does not say which records it removed"
        record_reset(self._call, gap, store=self._name, log=False)

    def gap(self, what: str) -> None:
        with start_span(self._call, Kind.GAP, store=self._name) as builder:
            builder.gap(what, log=False)

    def _limit(self, count: int, *, may_be_bulk: bool = True) -> int:
        """Return how many of a call's records to describe, and record a gap if that is not all."""
        state, limit = self._state, min(count, MAX_DESCRIBED)
        if may_be_bulk and count > MAX_NOT_BULK and turn_context.current() is None:
            limit = max(min(limit, state.bulk_budget), 0)
            state.bulk_budget -= limit
            if limit < count and not state.cut_noted:
                state.cut_noted = True
                self.gap(_CUT)
        elif limit < count:
            self.gap(_CUT)
        return limit

    def _record(self, entry: VectorEntry) -> Record:
        owner = owner_in_metadata(entry.metadata) or owner_in_metadata(entry.content)
        return Record(
            f"{self._name}/{entry.id}",
            entry.content,
            store=self._name,
            owner=owner,
            scope=None if owner is None else "user",
            score=entry.score,
            metadata=entry.metadata or None,
        )


def owner_in_metadata(fields: Any) -> str | None:
    """Return the owner's id. LangChain nests a document's own fields under `metadata`."""
    if not isinstance(fields, Mapping):
        return None
    value = fields.get(OWNER_FIELD)
    return str(value) if isinstance(value, str | int) else owner_in_metadata(fields.get("metadata"))


def owner_in_filter(where: Any) -> object:
    """Return the owner that a MongoDB-style filter requires, as Chroma and LangChain write it."""
    if not isinstance(where, Mapping):
        return None
    wanted = where.get(OWNER_FIELD)
    wanted = wanted.get("$eq") if isinstance(wanted, Mapping) else wanted
    if isinstance(wanted, str | int):
        return wanted
    parts = where.get("$and")
    owners = map(owner_in_filter, parts if isinstance(parts, list) else ())
    return next((owner for owner in owners if owner is not None), None)


def is_ascending(scores: Sequence[float]) -> bool | None:
    """Return whether the first hit has the lowest score, or None if all scores tie."""
    return None if len(set(scores)) < 2 else bool(scores[0] == min(scores))


def content_id(content: object) -> str:
    """Return an id for a memory that has none: a hash, taken after secrets are masked."""
    return Capture().content(content).fingerprint()
