"""Lists what each worker has published to ClickHouse, and drops what is out of date.

A build is the set of rows that one worker has published from one local index. Each is a partition
of every derived table, and has a single writer, so workers need no locks and no agreement.
"""

import time
from collections.abc import Collection

import msgspec

from memspan_collector.store.clickhouse.connection import Connection
from memspan_collector.store.clickhouse.notes import NoteRow, Notes

TABLE_PREFIX = "derived_"
REPORT_SECONDS = 10
"""How often a worker tells readers that it is running."""
SILENT_SECONDS = 6 * REPORT_SECONDS
"""A worker that has not reported for this long is taken to have died."""
_EXPIRY_MARGIN, _NEVER = 3600, 2**32 - 1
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
    """Identifies the visible history. It changes after `erase` or `prune`, and as days expire."""
    ends: int | None
    """The midnight from which the build is out of date, in seconds; None if no day expires."""
    index_version: int
    share: tuple[int, int]
    """The share's number and the number of shares: (2, 4) for `--share 2/4`."""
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

    @property
    def is_alive(self) -> bool:
        """Whether the build's worker is running. If the build is out of date, it starts another."""
        return self.is_running and self.silent_seconds < SILENT_SECONDS

    @property
    def expires(self) -> int:
        """The second at which ClickHouse may delete the rows."""
        return _NEVER if self.ends is None else self.ends + _EXPIRY_MARGIN


class Builds:
    notice_seconds = 2.0
    """How long a retired build keeps its rows, so that readers need not ask after each query."""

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

    def are_intact(self, builds: Collection[Build]) -> bool:
        """Return whether the builds have all their rows, and will for `notice_seconds` more."""
        ((retired, now),) = self._connection.rows(
            f"SELECT count(), toUnixTimestamp(now()) FROM notes WHERE topic = '{_RETIRED}'"
            " AND key IN {ids:Array(String)}",
            ids=[str(build.id) for build in builds],
        )
        return not retired and all(
            now + self.notice_seconds + 1 < build.expires for build in builds
        )

    def drop(self, builds: Collection[Build]) -> None:
        """Mark the builds as retired, and then drop their rows.

        The mark is a note of its own, so a worker's later report cannot undo it.
        """
        if not builds:
            return
        self._notes.write([NoteRow(_RETIRED, str(b.id)) for b in builds if not b.is_retired])
        time.sleep(self.notice_seconds)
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
