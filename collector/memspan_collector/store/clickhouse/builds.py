"""Keeps track of the builds in the derived tables, and drops those that are out of date.

A build is the set of rows that one worker has published from one local index. Each is a partition
of every derived table, and has a single writer, so workers need no locks and no agreement.
"""

from collections.abc import Collection

import msgspec

from memspan_collector.store.clickhouse.connection import Connection
from memspan_collector.store.clickhouse.notes import NoteRow, Notes

TABLE_PREFIX = "derived_"
_FORGOTTEN_SECONDS = 2 * 86_400
_BUILD, _RETIRED = "build", "retired build"
_LISTED = f"""
    SELECT argMaxIf(value, written, topic = '{_BUILD}') AS latest,
        toInt64(now() - toDateTime(maxIf(written, topic = '{_BUILD}'))), max(topic = '{_RETIRED}')
    FROM notes WHERE topic IN ('{_BUILD}', '{_RETIRED}') GROUP BY key HAVING latest != ''
"""


class Build(msgspec.Struct, frozen=True):
    """A worker's report on its build. It is stored as JSON, so a new field needs a default."""

    id: int
    epoch: str
    index_version: int
    share: tuple[int, int]
    """Which of how many shares of the scenes the build holds, from 1."""
    days: int | None
    """The worker's `?days=` window."""
    rulesets: tuple[int, ...]
    """The digest of each policy that is checked, with its rules and settings."""
    rows: int = -1
    """How many rows of `spans` are derived and published; -1 until the first complete pass."""
    verdicts: int = 0
    """A digest of the judge's verdicts that the findings reflect."""
    batch: int = 0
    """The number of the last batch of rows that a complete pass published."""
    read_at: int = 0
    """When the last complete pass began, in seconds by the server's clock."""
    is_running: bool = True
    silent_seconds: int = 0
    """Set when the report is read: how long ago it was written."""
    is_retired: bool = False
    """Set when the report is read: whether the build's rows are dropped, or about to be."""


class Builds:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._notes = connection, Notes(connection)

    def all(self) -> list[Build]:
        return [
            msgspec.structs.replace(
                msgspec.json.decode(report, type=Build),
                silent_seconds=silent_seconds,
                is_retired=bool(is_retired),
            )
            for report, silent_seconds, is_retired in self._connection.rows(_LISTED)
        ]

    def report(self, build: Build) -> None:
        self._notes.write([NoteRow(_BUILD, str(build.id), msgspec.json.encode(build).decode())])

    def drop(self, builds: Collection[Build]) -> None:
        """Drop the builds' rows. The mark comes first, and outlasts any later report."""
        if not builds:
            return
        self._notes.write([NoteRow(_RETIRED, str(b.id)) for b in builds if not b.is_retired])
        query = (
            "SELECT name FROM system.tables WHERE database = currentDatabase()"
            " AND startsWith(name, {prefix:String}) AND NOT endsWith(name, '_local')"
            " AND comment = 'memspan'"
        )
        partitions = ", ".join(f"DROP PARTITION {build.id:d}" for build in builds)
        for (table,) in self._connection.rows(query, prefix=TABLE_PREFIX):
            self._connection.alter(table, partitions)

    def forget_silent(self, builds: Collection[Build]) -> None:
        """Drop, and stop listing, those of the builds whose workers are long gone."""
        silent = [build for build in builds if build.silent_seconds > _FORGOTTEN_SECONDS]
        self.drop(silent)
        self._notes.write([NoteRow(_BUILD, str(build.id), "") for build in silent])
