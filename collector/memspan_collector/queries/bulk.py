"""Queries that go through the whole index without holding their results in memory."""

from collections.abc import Iterator

from memspan_collector.history.dependencies import FOREVER
from memspan_collector.history.selection import partition_key
from memspan_collector.index.database import Database, hashed


class BulkQueries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def scene_keys(self, ended_before: int = FOREVER) -> Iterator[str]:
        """Yield the keys in the order in which the scenes started."""
        query = "SELECT key FROM scenes WHERE ended < ? ORDER BY started"
        return (key for (key,) in self._database.stream(query, ended_before))

    def turns_ended_since(self, time: int) -> int:
        query = "SELECT count(*) FROM scenes JOIN turns ON scene = n WHERE ended >= ?"
        return int(self._database.value(query, time))

    def memories(self, named_since: int) -> Iterator[tuple[str, bool]]:
        """Yield each memory's id, and whether a scene that ended at that time or later names it."""
        query = """
            SELECT id, EXISTS (
                SELECT 1 FROM uses JOIN scenes ON scenes.n = scene
                WHERE memory = memories.n AND ended >= ?
            ) FROM memories
        """
        return ((id_, bool(named)) for id_, named in self._database.stream(query, named_since))

    def memories_of(self, user: str) -> set[str]:
        """Return the ids of the memories that a user owns, or else was the first to write."""
        query = "SELECT id FROM tallies JOIN memories ON n = memory WHERE partition_key = ?"
        return set(self._database.column(query, hashed(partition_key(user, None))))

    def spans_of_process(self, process: str) -> int:
        query = "SELECT total(last - first + 1) FROM runs WHERE process = ?"
        return int(self._database.value(query, process))

    def losses(self) -> dict[tuple[str, int], int]:
        """Return the size of each gap, by the process and the sequence number after it."""
        rows = self._database.rows("SELECT process, first, lost FROM runs WHERE lost > 0")
        return {(process, first): lost for process, first, lost in rows}
