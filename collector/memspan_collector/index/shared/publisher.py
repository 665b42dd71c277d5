"""Copies the changes of a worker's local index to the derived tables.

A unit is a scene, a memory or another item whose rows are published together. Triggers queue each
changed unit until ClickHouse has its rows. The rows' keys are saved before they are sent, so a
worker that is killed and restarted can still delete the rows that are out of date.
"""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import orjson

from memspan_collector.gc_control import gc_paused
from memspan_collector.history import text_search
from memspan_collector.index.database import Database
from memspan_collector.index.share import Share
from memspan_collector.index.shared.schema import BOOKKEEPING, UNITS, DerivedTable, Unit
from memspan_collector.index.tables import AMONG, Row, ValueList
from memspan_collector.progress import Progress
from memspan_collector.store.clickhouse.connection import Connection

UNITS_PER_BATCH = 10_000
_LOCAL_TABLES = {
    "publication": "(build INTEGER NOT NULL, batch INTEGER NOT NULL)",
    "unpublished": "(kind TEXT NOT NULL, unit NOT NULL, PRIMARY KEY (kind, unit)) WITHOUT ROWID",
    "published": "(name TEXT NOT NULL, unit NOT NULL, keys BLOB NOT NULL, UNIQUE (name, unit))",
}
_BLANKS = {"Int64": 0, "UInt8": 0, "String": ""}

_Keys = dict[object, set[Row]]
"""The keys of each unit's rows in one table."""


class Publisher:
    """Only one process at a time may publish from one index."""

    def __init__(self, database: Database, connection: Connection, share: Share) -> None:
        self._database, self._connection, self._share = database, connection, share
        self._units = [unit for unit in UNITS if unit.is_divided or share.number == 1]

    def position(self) -> tuple[int | None, int]:
        """Return the id of the build that this index publishes to, if any, and its last batch."""
        if not self._database.value("SELECT 1 FROM sqlite_master WHERE name = 'publication'"):
            return None, 0
        ((build, batch),) = self._database.rows("SELECT build, batch FROM publication")
        return build, batch

    def start_build(self) -> int:
        """Start an empty build, to which the whole index is to be published. Return its id."""
        run, build = self._database.rows, secrets.randbits(53)
        with self._database.writing():
            for name, columns in _LOCAL_TABLES.items():
                run(f"CREATE TABLE IF NOT EXISTS {name} {columns}")
                run(f"DELETE FROM {name}")
            run("INSERT INTO publication VALUES (?, 0)", build)
            for unit in self._units:
                run(f"INSERT OR IGNORE INTO unpublished SELECT ?, * FROM ({unit.every})", unit.name)
                for number, (event, changed) in enumerate(unit.changed_by.items()):
                    run(
                        f"CREATE TRIGGER IF NOT EXISTS {unit.name}_changed_{number} AFTER {event}"
                        f" BEGIN INSERT INTO unpublished VALUES ('{unit.name}', {changed})"
                        " ON CONFLICT DO NOTHING; END"
                    )
        return build

    def publish(self, rulesets: Mapping[int, int], expires: int, progress: Progress) -> int:
        """Publish every changed unit, and return the number of the last batch.

        `rulesets` gives the digest of each local ruleset. ClickHouse deletes the rows at the second
        `expires`.
        """
        database = self._database
        database.define("ruleset_digest", rulesets.__getitem__)
        database.define("tokens", lambda *texts: text_search.tokens(texts))
        # A commit that a power cut undid would make the next batch reuse a number.
        database.rows("PRAGMA synchronous = FULL")
        done, total = 0, database.value("SELECT count(*) FROM unpublished")
        waiting = "SELECT unit FROM unpublished WHERE kind = ? ORDER BY unit LIMIT ?"
        for unit in self._units if total else ():
            while ids := ValueList(database.column(waiting, unit.name, UNITS_PER_BATCH)):
                progress("Publishing", done, total)
                self._publish_batch(unit, ids, expires)
                done += len(ids)
        database.rows("PRAGMA synchronous = NORMAL")
        if total:
            progress("Publishing", total, total)
        return self.position()[1]

    @gc_paused()
    def _publish_batch(self, unit: Unit, ids: ValueList, expires: int) -> None:
        database, changes = self._database, []
        with database.writing():
            database.rows("UPDATE publication SET batch = batch + 1")
            build, batch = self.position()
            for table in unit.tables:
                rows, keys = self._current(table, ids)
                changes.append((table, rows, keys, self._record_keys(table, ids, keys)))
        for table, rows, _, removed in changes:
            blank = tuple(map(_BLANKS.get, table.others.values()))
            kept, deleted = (build, batch, 0, expires), (*blank, build, batch, 1, expires)
            inserted = [row[1:] + kept for row in rows]
            inserted += (key + deleted for gone in removed.values() for key in gone)
            self._connection.insert(table.name, {**table.columns, **BOOKKEEPING}, inserted)
        with database.writing():
            for table, _, keys, removed in changes:
                self._save_keys(table, {id_: keys[id_] for id_ in removed})
            database.rows(
                f"DELETE FROM unpublished WHERE kind = ? AND unit {AMONG}", unit.name, ids
            )

    def _current(self, table: DerivedTable, ids: ValueList) -> tuple[list[Row], _Keys]:
        """Return the units' rows, each with its unit in front, and the rows' keys."""
        share, columns = self._share, (table.computed.get(name, name) for name in table.columns)
        query = f"SELECT unit, {', '.join(columns)} FROM {table.source} AND unit {AMONG}"
        rows = self._database.rows(query.format(own=share.sql, **share._asdict()), ids)
        keys: _Keys = defaultdict(set)
        end = 1 + len(table.key)
        for row in () if table.is_append_only else rows:
            keys[row[0]].add(row[1:end])
        return rows, keys

    def _record_keys(self, table: DerivedTable, ids: ValueList, keys: _Keys) -> _Keys:
        """Save the keys about to be sent, and return those sent before that are now outdated."""
        query = f"SELECT unit, keys FROM published WHERE name = ? AND unit {AMONG}"
        sent: dict[Any, set[Row]] = {
            id_: set(map(tuple, orjson.loads(listed)))
            for id_, listed in self._database.rows(query, table.short_name, ids)
        }
        nothing: set[Row] = set()
        grown = {
            id_: own | old for id_, own in keys.items() if own - (old := sent.get(id_, nothing))
        }
        self._save_keys(table, grown)
        return {id_: gone for id_, old in sent.items() if (gone := old - keys.get(id_, nothing))}

    def _save_keys(self, table: DerivedTable, keys: _Keys) -> None:
        self._database.many(
            "INSERT OR REPLACE INTO published VALUES (?, ?, ?)",
            ((table.short_name, id_, orjson.dumps(list(own))) for id_, own in keys.items()),
        )
