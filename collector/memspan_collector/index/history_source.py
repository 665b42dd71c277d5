"""Answers the history's look-ups from the index, and fetches scenes from the store."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import orjson

from memspan_collector.history.selection import Selection
from memspan_collector.history.source import Activity, Gap, HistorySource, Meaning, Past
from memspan_collector.index.selection_sql import where
from memspan_collector.index.tables import Row, Tables, hashed
from memspan_collector.model import Operation, Relation
from memspan_collector.store import codec
from memspan_collector.store.interface import RecentRow, Store

Fetch = Callable[[Collection[str]], list[Operation]]
"""Fetches the operations of scenes from the store, by the scenes' keys."""


def fetch_scenes(tables: Tables, store: Store, keys: Collection[str]) -> list[Operation]:
    """Fetch scenes from a replica that has every row of theirs that the index has been told of."""
    query = "SELECT scene_key, row_key, until FROM recent_rows WHERE scene_key IN (...)"
    recent = tables.among(query, keys)
    return store.scenes(keys, list(map(RecentRow._make, recent)))


class IndexHistorySource(HistorySource):
    """An instance caches the gaps, so use it for only one query or one batch."""

    def __init__(
        self, tables: Tables, fetch: Fetch, meaning: Callable[[], Meaning | None] | None = None
    ) -> None:
        self._tables, self._fetch, self._meaning = tables, fetch, meaning
        self.owners_consulted: set[int] = set()
        """The owner keys of memories that `untainted` vouched for without rebuilding them."""
        self._gaps: dict[str, Gap] | None = None

    def meaning(self) -> Meaning | None:
        return self._meaning() if self._meaning else None

    def operations(self, scenes: Collection[str]) -> list[Operation]:
        return self._fetch(scenes)

    def pasts(self, ids: Collection[str]) -> Mapping[str, Past]:
        listed = {id_: orjson.loads(past) for id_, past in self._past_rows(ids)}
        spans = {span for events, _ in listed.values() for span in events}
        found = {span: codec.decode(op) for span, op in self._event_rows(spans)}
        return {
            id_: Past([found[span] for span in events if span in found], list(map(tuple, inferred)))
            for id_, (events, inferred) in listed.items()
        }

    def _past_rows(self, ids: Collection[str]) -> list[Row]:
        return self._tables.among("SELECT id, past FROM memories WHERE id IN (...)", ids)

    def _event_rows(self, spans: Collection[str]) -> list[Row]:
        query = "SELECT span, operation FROM memory_events WHERE span IN (...)"
        return self._tables.among(query, spans)

    def targets(self, id_: str) -> Sequence[tuple[Relation, str]]:
        query = "SELECT relation, id FROM link_rows WHERE source = ? ORDER BY named, id, relation"
        return [(Relation(name), to) for name, to in self._tables.rows(query, hashed(id_))]

    def with_key(self, lookup_key: str) -> Sequence[tuple[int, str]]:
        query = "SELECT written_at, id FROM label_rows WHERE label = ?"
        return self._tables.rows(query, hashed(lookup_key))

    def untainted(self, ids: Collection[str]) -> Collection[str]:
        query = "SELECT id, owner_key FROM memory_rows WHERE untainted AND id IN (...)"
        owners: dict[str, int] = dict(self._tables.among(query, ids))
        self.owners_consulted.update(owners.values())
        return owners.keys()

    def clocks(self) -> Collection[str]:
        return self._tables.column("SELECT clock FROM clocks")

    def gaps(self) -> Mapping[str, Gap]:
        if self._gaps is None:
            query = "SELECT span, lost, lost_since, began FROM runs WHERE lost > 0"
            self._gaps = {span: Gap(*gap) for span, *gap in self._tables.rows(query)}
        return self._gaps

    def activities(self, topic: str, since: int, until: int) -> Iterator[Activity]:
        query = (
            "SELECT time, key FROM activity_rows"
            " WHERE topic = ? AND time BETWEEN ? AND ? ORDER BY time DESC, key DESC"
        )
        return map(Activity._make, self._tables.paged(query, hashed(topic), since, until))

    def turns_of(self, user: str | None, session: str | None) -> Iterator[str]:
        chosen, values = where(Selection(session, user))
        order = "ended" if session is None else "started"  # as the SQLite indexes are sorted
        query = f"SELECT key FROM scenes WHERE {chosen} ORDER BY {order}, n"
        return (key for (key,) in self._tables.paged(query, *values))

    def mentioning(self, id_: str, user: str | None, since: int) -> Iterator[str]:
        query = (
            "SELECT key FROM uses_of_memories"
            " WHERE id = ? AND ended >= ? AND (user IS NULL OR user = ?) ORDER BY n"
        )
        return (key for (key,) in self._tables.paged(query, id_, since, user))
