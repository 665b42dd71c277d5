"""Reads memories from ClickHouse ahead of need, because each query takes about 10 ms.

A chain of summaries is followed one link at a time, and may have a thousand links. Its memories
nearly always have one owner, so after a few reads of one owner's memories, the rest of
them are fetched in one query.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence

import orjson

from memspan_collector.history.source import Meaning
from memspan_collector.index.history_source import Fetch, IndexHistorySource
from memspan_collector.index.tables import Row, Tables, hashed
from memspan_collector.model import Relation

_READS_BEFORE_WHOLE_OWNER = 4
_MOST_PER_OWNER = 20_000


class ReadAheadSource(IndexHistorySource):
    def __init__(
        self, tables: Tables, fetch: Fetch, meaning: Callable[[], Meaning | None] | None = None
    ) -> None:
        super().__init__(tables, fetch, meaning)
        self._pasts: dict[str, str] = {}
        self._events: dict[str, str] = {}
        self._targets: dict[str, list[tuple[Relation, str]]] = {}
        self._reads_by_owner: Counter[int] = Counter()

    def targets(self, id_: str) -> Sequence[tuple[Relation, str]]:
        if id_ not in self._targets:
            self._read_memories([id_])
            sources = {hashed(each): each for each in {id_, *self._pasts} - self._targets.keys()}
            query = (
                "SELECT source, relation, id FROM link_rows WHERE source IN (...)"
                " ORDER BY named, id, relation"
            )
            links = self._tables.among(query, sources)
            self._targets.update((each, []) for each in sources.values())
            for source, relation, target in links:
                self._targets[sources[source]].append((Relation(relation), target))
            self._read_memories([target for _, target in self._targets[id_]])
        return self._targets[id_]

    def _past_rows(self, ids: Collection[str]) -> list[Row]:
        self._read_memories(ids)
        return [(id_, self._pasts[id_]) for id_ in ids if id_ in self._pasts]

    def _event_rows(self, spans: Collection[str]) -> list[Row]:
        return [(span, self._events[span]) for span in spans if span in self._events]

    def _read_memories(self, ids: Collection[str]) -> None:
        query = "SELECT id, past, owner_key FROM memory_rows WHERE "
        rows = self._tables.among(query + "id IN (...)", set(ids) - self._pasts.keys())
        self._reads_by_owner.update(owners := {owner for _, _, owner in rows})
        busy = [each for each in owners if self._reads_by_owner[each] == _READS_BEFORE_WHOLE_OWNER]
        newest = f"owner_key IN (...) ORDER BY n DESC LIMIT {_MOST_PER_OWNER}"
        rows += self._tables.among(query + newest, busy)
        new = {id_: past for id_, past, _ in rows if id_ not in self._pasts}
        spans = {span for past in new.values() for span in orjson.loads(past)[0]}
        self._events.update(super()._event_rows(spans - self._events.keys()))
        self._pasts |= new
