"""The memories that one operation names, as its span will list them."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from types import FrameType
from typing import Any

from memspan._core.record import Record
from memspan._core.record_batch import PER_HIT_FIELDS, RecordBatch
from memspan._core.session_cache import SessionCache, UnclearReference
from memspan._guard import warn_once
from memspan._signals import reraise_signal
from memspan._text.capture import (
    MAX_LABEL,
    MAX_VALUE,
    Capture,
    bounded_id,
    is_plain,
    is_plain_label,
)
from memspan._text.match.candidate import Candidate
from memspan._text.serialize import fingerprint, printed
from memspan._text.times import utc_text
from memspan.conventions import Kind, Role

MAX_RECORDS = 10_000

Error = BaseException | str | None
Entry = dict[str, Any]

# Looking a member up on its enum is slow before Python 3.12.
_HIT, _WRITTEN = Role.HIT, Role.WRITTEN
_LABELS = frozenset(["store", "owner", "scope", "tier", "status", "origin", "source", "key"])


class RecordList:
    """The base of `SpanBuilder`."""

    def __init__(
        self, kind: Kind, error: Error, cache: SessionCache, *, with_content: bool
    ) -> None:
        self._kind = kind
        self._error = error
        self._cache = cache
        self._with_content = with_content
        self._records: list[Entry] = []
        self._contents: list[Entry] = []
        self._hits: list[Candidate] = []
        self._gaps: dict[str, None] = {}
        self._capture = Capture()

    def gap(self, message: str, *, log: bool = True) -> None:
        """Note something that could not be recorded. `message` must hold no user's text."""
        self._gaps[message] = None
        if log:
            warn_once(message if self._kind is Kind.GAP else f"{self._kind}: {message}")

    def each(self, given: Any) -> Iterable[Any]:
        """Return an argument's memories. A string, a dict or a hit object is a single memory."""
        if type(given) is list:
            return given
        if isinstance(given, Iterator) and _caller_holds(given):
            self.gap("reading an iterator would take its items from your code; pass a list")
            return []
        if given is None:
            return []
        is_one = isinstance(given, str | bytes | Mapping) or hasattr(given, "id")
        return given if isinstance(given, Iterable) and not is_one else [given]

    def resolve(self, references: Any) -> list[str]:
        """Return the ids that one or several references stand for."""
        if isinstance(references, Mapping) and isinstance(references.get("results"), list):
            references = references["results"]
        ids = []
        for reference in self.each(references):
            try:
                ids.append(self._cache.resolve(reference))
            except UnclearReference as unclear:
                self.gap(str(unclear))
        return ids

    def refer(self, role: Role, references: Any) -> None:
        """Name memories without describing them."""
        for id_ in self.resolve(references):
            self.mention(role, id_)
            if self._kind is Kind.LOAD and self._error is None:
                self._cache.note_load(id_)

    def mention(self, role: Role, id_: str, **facts: object) -> None:
        self._add(role, id_, facts)

    def introduce(self, record: Record) -> str:
        """Register and return the record's id, so that it is not mistaken for an alias."""
        id_ = str.__str__(record.id) if isinstance(record.id, str) else printed(record.id)
        self._cache.note_names([id_])
        return id_

    def describe(
        self,
        role: Role,
        record: Record,
        *,
        alias: str | None = None,
        hit: object = None,
        version: str | None = None,
        **facts: object,
    ) -> None:
        """Record a memory's fields. `alias` and `hit` are the provider's own id and object.

        `version` replaces the content's fingerprint, where one version has several spellings.
        """
        id_, text = record.id, record.content
        if id_ is None or id_ == "":
            self.gap("a Record has no id; give it one")
            return
        if type(id_) is not str:
            id_ = self.introduce(record)
        entry = self._add(role, id_, facts)
        if entry is None:
            return
        self._describe_fields(entry, record)
        self._describe_content(entry, record)
        if version is not None:
            entry["fingerprint"] = version
        self._cache.note_names([id_], [alias], [hit])
        if self._error is None:
            if role is _HIT:
                self._hits.append(Candidate(id_, text, entry.get("fingerprint")))
            elif role is _WRITTEN and text is not None:
                self._cache.note_write(Candidate(id_, text, entry["fingerprint"]))

    def describe_hits(
        self,
        hits: RecordBatch,
        natives: Sequence[object] = (),
        aliases: Sequence[str | None] = (),
        **facts: Sequence[object],
    ) -> None:
        """Do as `describe` does for each hit.

        `natives`, `aliases` and each of `facts` list one value for each hit, or are empty.

        The hits of most searches are plain text with the same labels. They are searched for secrets
        together, and their labels are read once.
        """
        if not self._are_plain(hits):
            rows: Iterable[Any] = zip_longest(hits.records(), natives, aliases, *facts.values())
            for record, native, alias, *own in rows:
                named: dict[str, Any] = dict(zip(facts, own, strict=True))
                self.describe(_HIT, record, alias=alias, hit=native, **named)
            return
        ids, texts = hits.columns["id"], hits.columns["content"]
        fingerprints, common = list(map(fingerprint, texts)), hits.common
        entries = [
            {"id": id_, "role": "hit", **common, "fingerprint": digest}
            for id_, digest in zip(ids, fingerprints, strict=True)
        ]
        for name, values in facts.items():
            for entry, value in zip(entries, values, strict=False):
                if value is not None:
                    entry[name] = value
        for entry, score in zip(entries, hits.columns.get("score", ()), strict=False):
            if type(score) is float and math.isfinite(score):  # the usual case, spared a call
                entry["score"] = score
            elif score is not None:
                self._describe_number(entry, "score", score)
        self._capture.room -= sum(map(len, texts))
        if self._with_content:
            for entry, text, metadata in zip_longest(
                entries, texts, hits.columns.get("metadata", ())
            ):
                if self._capture.room > 0:
                    self._add_content(entry, text, metadata)
                else:  # metadata has filled the span
                    self._capture.trimmed += 1
        self._records += entries
        self._cache.note_names(ids, aliases, natives)
        self._hits += map(Candidate, ids, texts, fingerprints)

    def _are_plain(self, hits: RecordBatch) -> bool:
        ids, texts = hits.columns["id"], hits.columns.get("content")
        return (
            self._error is None
            and texts is not None
            and 0 < len(ids) <= MAX_RECORDS - len(self._records)
            and hits.columns.keys() <= PER_HIT_FIELDS
            and hits.common.keys() <= _LABELS
            and {str}.issuperset(map(type, chain(ids, texts, hits.common.values())))
            and all(map(is_plain_label, hits.common.values()))
            and all(ids)
            and "".join(ids).isascii()
            and max(map(len, ids)) <= MAX_LABEL
            and is_plain("\n".join(texts), MAX_VALUE)
        )

    def _add(self, role: Role, id_: str, facts: Mapping[str, object]) -> Entry | None:
        if len(self._records) >= MAX_RECORDS:
            self.gap(f"only the first {MAX_RECORDS:,} memories of the operation were recorded")
            return None
        entry: Entry = {"id": bounded_id(id_), "role": role._value_}
        for name in facts:
            if facts[name] is not None:
                entry[name] = facts[name]
        self._records.append(entry)
        return entry

    def _describe_fields(self, entry: Entry, record: Record) -> None:
        """Written out, because a loop over the field names takes several times as long."""
        label = self._capture.label
        if record.store is not None:
            entry["store"] = label(record.store)
        if record.owner is not None:
            entry["owner"] = label(record.owner)
        if record.scope is not None:
            entry["scope"] = label(record.scope)
        if record.tier is not None:
            entry["tier"] = label(record.tier)
        if record.status is not None:
            entry["status"] = label(record.status)
        if record.origin is not None:
            entry["origin"] = label(record.origin)
        if record.source is not None:
            entry["source"] = label(record.source)
        if record.key is not None:
            entry["key"] = label(record.key)
        if record.score is not None:
            self._describe_number(entry, "score", record.score)
        if record.importance is not None:
            self._describe_number(entry, "importance", record.importance)
        if record.expires_at is not None:
            self._describe_expiry(entry, record.expires_at)
        if record.derived_from is not None:
            entry["derived_from"] = [bounded_id(id_) for id_ in self.resolve(record.derived_from)]

    def _describe_content(self, entry: Entry, record: Record) -> None:
        capture, value = self._capture, record.content
        full = capture.room <= 0
        if is_plain(value, MAX_VALUE):
            capture.room -= len(value)
            entry["fingerprint"] = fingerprint(value)
        elif value is not None:
            snapshot = capture.content(value)
            value, entry["fingerprint"] = snapshot.value, snapshot.fingerprint()
            if snapshot.trimmed:
                entry["trimmed"] = True
            if snapshot.masked:
                entry["masked"] = True
        elif record.metadata is None:
            return
        if not self._with_content:
            return
        if full:
            capture.trimmed += "trimmed" not in entry
            return
        self._add_content(entry, value, record.metadata)

    def _add_content(self, entry: Entry, value: Any, metadata: Any) -> None:
        content = {"id": entry["id"], "content": value}
        if metadata is not None:
            metadata = self._capture.value(metadata, MAX_VALUE).value
            content["metadata"] = metadata if isinstance(metadata, dict) else {"value": metadata}
        if "score" in entry:
            content["score"] = entry["score"]
        entry["content_index"] = len(self._contents)
        self._contents.append(content)

    def _describe_number(self, entry: Entry, name: str, value: Any) -> None:
        try:
            if math.isfinite(number := float(value)):
                entry[name] = number
                return
        except (TypeError, ValueError, OverflowError) as fault:
            reraise_signal(fault)
        self.gap(f"a memory's {name} is not a finite number, and was left out")

    def _describe_expiry(self, entry: Entry, value: object) -> None:
        if text := utc_text(value):
            entry["expires_at"] = text
        else:
            self.gap("a memory's expires_at is not a datetime or ISO 8601, and was left out")


def _caller_holds(iterator: object) -> bool:
    """Return whether the verb's caller has the iterator in a variable, and may still need it."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    variables = [] if frame is None else [*frame.f_locals.values(), *frame.f_globals.values()]
    return any(value is iterator for value in variables)
