"""Queries that go through the whole index without holding their results in memory."""

from collections.abc import Iterator

from memspan_collector.history.dependencies import FOREVER
from memspan_collector.history.selection import partition_key
from memspan_collector.index.tables import Tables, hashed


class BulkQueries:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def scene_keys(self, ended_before: int = FOREVER) -> Iterator[str]:
        """Yield the keys in the order in which the scenes started."""
        query = "SELECT key FROM scenes WHERE ended < ? ORDER BY started"
        return (key for (key,) in self._tables.stream(query, ended_before))

    def turns_ended_since(self, time: int) -> int:
        query = "SELECT count(*) FROM turn_rows WHERE ended >= ?"
        return int(self._tables.value(query, time))

    def memories(self, named_since: int) -> Iterator[tuple[str, bool]]:
        """Yield each memory's id, and whether a scene that ended at that time or later names it."""
        named = "SELECT memory FROM uses_in_scenes WHERE ended >= ?"
        query = f"SELECT id, memory IN ({named}) FROM memory_rows"
        return ((id_, bool(named)) for id_, named in self._tables.stream(query, named_since))

    def memories_of(self, user: str) -> set[str]:
        """Return the ids of the memories that a user owns, or else was the first to write."""
        query = "SELECT id FROM memory_rows WHERE partition_key = ?"
        return set(self._tables.column(query, hashed(partition_key(user, None))))

    def spans_of_process(self, process: str) -> int:
        query = "SELECT coalesce(sum(last - first + 1), 0) FROM runs WHERE process = ?"
        return int(self._tables.value(query, process))

    def losses(self) -> dict[tuple[str, int], int]:
        """Return the size of each gap, by the process and the sequence number after it."""
        rows = self._tables.rows("SELECT process, first, lost FROM runs WHERE lost > 0")
        return {(process, first): lost for process, first, lost in rows}
