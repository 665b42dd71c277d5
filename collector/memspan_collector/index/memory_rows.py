"""Writes the memories that a batch of scenes has changed."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import orjson

from memspan_collector.history import corrections, counts, taint_sources, text_search
from memspan_collector.history.dependencies import subject
from memspan_collector.history.history import History
from memspan_collector.history.lineage import OUTSIDE_ORIGINS
from memspan_collector.history.memory import Change, Memory
from memspan_collector.history.selection import partition_key
from memspan_collector.history.source import Past
from memspan_collector.index.counters import Counters
from memspan_collector.index.database import Database
from memspan_collector.index.invalidation import Invalidation
from memspan_collector.index.tables import hashed
from memspan_collector.model import Operation, Relation
from memspan_collector.store import codec

_ANY = frozenset(Relation)
_DESCRIBE = """
    INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0, 0)
    ON CONFLICT (memory) DO UPDATE
    SET (owner_key, partition_key, for_everyone, stored, untainted, status, expires_at, named,
        changed, counter) = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
"""
_STORED = """
    SELECT id, n, state_digest, owner_key, counter, named FROM memories JOIN tallies ON memory = n
    WHERE id IN (...)
"""


class _Stored(NamedTuple):
    n: int
    state_digest: int
    owner_key: int
    counter: int
    named: int


class MemoryRows:
    """Serves one transaction. `pasts` holds the memories as the index had them before."""

    def __init__(
        self,
        database: Database,
        history: History,
        pasts: Mapping[str, Past],
        invalidation: Invalidation,
    ) -> None:
        self._database, self._history, self._pasts, self._invalidation = (
            database,
            history,
            pasts,
            invalidation,
        )
        self._counters = Counters(database, "memories")
        self.numbers: dict[str, int] = {}
        self.changed_since: dict[int, int] = {}
        """For each changed memory that was already indexed, the earliest time of a change."""

    def write(self, ids: Collection[str]) -> None:
        among = self._database.among
        self.numbers = dict(among("SELECT id, n FROM memories WHERE id IN (...)", ids))
        changed = []
        rebuilt = self._history.fetch(id_ for id_ in ids if id_ not in self._history.unchanged)
        for memory in sorted(rebuilt, key=lambda memory: memory.first_named):
            past = self._past(memory)
            if past != (old := self._pasts.get(memory.id, Past([], []))):
                changed.append((memory, past, _first_difference(old, past)))
        known = {id_: _Stored(*rest) for id_, *rest in among(_STORED, (c[0].id for c in changed))}
        self._clear([row.n for row in known.values()])
        for memory, past, since in changed:
            self._write(memory, past, since, known.get(memory.id))
        self._describe([memory for memory, *_ in changed if memory.operations])
        self._counters.save()

    def _past(self, memory: Memory) -> Past:
        edges = self._history.edges_into(memory.id, [Relation.RESTATED])
        edges.sort(key=lambda edge: edge.position)
        return Past(memory.operations, [(edge.source, edge.operation.span) for edge in edges])

    def _clear(self, numbers: list[int]) -> None:
        among = self._database.among
        for (label,) in among("SELECT label FROM labels WHERE memory IN (...)", numbers):
            self._invalidation.add(label)
        among("DELETE FROM labels WHERE memory IN (...)", numbers)
        among("DELETE FROM links WHERE target IN (...)", numbers)
        among("DELETE FROM memory_words WHERE rowid IN (...)", numbers)

    def _write(self, memory: Memory, past: Past, since: int, old: _Stored | None) -> None:
        run, state_digest = self._database.rows, _state_digest(memory)
        text = orjson.dumps([[op.span for op in past.operations], past.restated]).decode()
        if old is None:
            run("INSERT INTO memories VALUES (NULL, ?, ?, ?)", memory.id, text, state_digest)
            self.numbers[memory.id] = self._database.value("SELECT last_insert_rowid()")
        else:
            since = since if state_digest == old.state_digest else min(since, old.named)
            self.changed_since[old.n] = since
            self._counters.remove(old.counter)
            self._invalidation.add(old.owner_key, since)
            run(
                "UPDATE memories SET past = ?, state_digest = ? WHERE n = ?",
                text,
                state_digest,
                old.n,
            )
            if not memory.operations:
                run("DELETE FROM memories WHERE n = ?", old.n)
                run("DELETE FROM tallies WHERE memory = ?", old.n)
        if self._invalidation.is_needed:
            self._invalidate(memory, past, since)

    def _invalidate(self, memory: Memory, past: Past, since: int) -> None:
        """Invalidate what depends on the memory, or on the source of a link that came or went."""
        old = self._pasts.get(memory.id, Past([], []))
        differing = _differing(old, past)
        linked = {
            link.source for op in differing for link in op.links() if link.target == memory.id
        }
        linked |= {source for source, _ in set(old.restated) ^ set(past.restated)}
        for each in (memory, *self._history.fetch(linked)):
            place = corrections.owner_key(each)
            texts = (corrections.text_key(place, version) for version in each.versions)
            for name in (place, subject("memory", each.id), *texts):
                self._invalidation.add(hashed(name), since)

    def _describe(self, memories: list[Memory]) -> None:
        numbered = [(self.numbers[memory.id], memory) for memory in memories]
        many, own = self._database.many, self._history.own_scenes
        memory_events = {op.span: op for m in memories for op in m.operations if op.scene in own}
        many(
            "INSERT OR REPLACE INTO memory_events VALUES (?, ?)",
            ((span, codec.encode(op)) for span, op in memory_events.items()),
        )
        many(_DESCRIBE, [(n, *self._tally(memory)) for n, memory in numbered])
        many(
            "INSERT OR IGNORE INTO labels VALUES (?, ?, ?)",
            (
                (n, hashed(label), time)
                for n, m in numbered
                for label, time in corrections.lookup_keys(m)
            ),
        )
        many(
            "INSERT OR IGNORE INTO links VALUES (?, ?, ?)",
            (
                (n, hashed(edge.source), edge.relation.value)
                for n, memory in numbered
                for edge in self._history.edges_into(memory.id, _ANY)
            ),
        )
        many(
            "INSERT INTO memory_words (rowid, words) VALUES (?, ?)",
            ((n, text_search.tokens(v.content for v in m.versions)) for n, m in numbered),
        )

    def _tally(self, memory: Memory) -> tuple[object, ...]:
        state, events = memory.state, memory.events
        return (
            hashed(corrections.owner_key(memory)),
            hashed(partition_key(state.owner or next(iter(memory.writers), None), None)),
            state.is_for_everyone,
            any(event.change is not Change.FAILED for event in events),
            taint_sources.is_untainted(memory, self._history),
            None if state.status is None else str(state.status),
            state.expires_at,
            memory.operations[0].ended,
            events[-1].operation.ended if events else 0,
            self._counters.add(counts.of_memory(memory)),
        )


def _state_digest(memory: Memory) -> int:
    """Hash the parts of a memory's latest state that rules see even in earlier scenes."""
    first = memory.first_with_text
    is_outside = memory.state.likely_origin in OUTSIDE_ORIGINS
    seen = (
        corrections.owner_key(memory),
        is_outside,
        memory.texts_filled_in,
        first and first.fingerprint,
    )
    return hashed(repr(seen))


def _differing(old: Past, new: Past) -> list[Operation]:
    before, after = ({op.span: op for op in past.operations} for past in (old, new))
    inferred = {span for _, span in set(old.restated) ^ set(new.restated)}
    return [
        op
        for span, op in (*before.items(), *after.items())
        if span in inferred or before.get(span) != after.get(span)
    ]


def _first_difference(old: Past, new: Past) -> int:
    return min((op.ended for op in _differing(old, new)), default=0)
