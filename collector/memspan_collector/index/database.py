"""The index's SQLite file. It has no migrations: an index of another version is rebuilt."""

from __future__ import annotations

import contextlib
import os
import shutil
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from memspan_collector.errors import MemspanError
from memspan_collector.index.tables import AMONG, Row, Sql, Tables, WordsTable
from memspan_collector.store.sqlite.database import select_among, statements, use_wal

VERSION = 6
"""Raise this when the same spans would fill the tables differently; test_version.py notices."""

# A writer holds the lock for about a second at a time, but may take it again at once.
_TIMEOUT = 600.0
_CACHE_KIB = 64 * 1024
_MOST_SCENES = 0.5


class _ThreadConnection:
    """Closes a thread's connection when the thread or the `Database` is freed."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        weakref.finalize(self, connection.close)


class Database(Tables):
    """Without a writable path, the index goes in a temporary folder."""

    def __init__(self, path: Path | None) -> None:
        self._local = threading.local()
        if path is not None:
            self.path = path
            with contextlib.suppress(OSError, MemspanError):
                os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
                self._open_or_replace()
                return
        self._folder = tempfile.mkdtemp(prefix="memspan-index-")
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self.path = Path(self._folder, "index")

    def rows(self, query: str, *values: object) -> list[Row]:
        try:
            return self._connection.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error
        except UnicodeEncodeError:  # a command line's bytes that are not UTF-8
            encodable = (
                v.encode(errors="replace").decode() if type(v) is str else v for v in values
            )
            return self._connection.execute(query, tuple(encodable)).fetchall()

    def among(self, query: str, listed: Iterable[object], *values: object) -> list[Row]:
        return select_among(lambda sql, bound: self.rows(sql, *bound), query, listed, *values)

    def stream(self, query: str, *values: object) -> Iterator[Row]:
        try:
            yield from self._connection.execute(query, values)
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    def with_any_prefix(self, table: WordsTable, prefixes: Sequence[str]) -> Sql:
        one = f"SELECT rowid AS matched FROM {table} WHERE {table} MATCH ?"
        every = " UNION ALL ".join([one] * len(prefixes)) or "SELECT 0 AS matched WHERE 0"
        query = f"(SELECT matched, count(*) AS score FROM ({every}) GROUP BY matched)"
        return query, [f'"{prefix}"*' for prefix in prefixes]

    def with_all_words(self, table: WordsTable, words: Sequence[str], prefix: str) -> Sql:
        terms = [*(f'"{word}"' for word in words), f'"{prefix}"*']
        return f"(SELECT rowid AS matched FROM {table} WHERE {table} MATCH ?)", [" ".join(terms)]

    def memories_named_in(self, scenes: Sql) -> Sql:
        chosen, values = scenes
        selected = f"SELECT n FROM scenes WHERE {chosen}"
        query = f"SELECT json_group_array(DISTINCT memory) FROM uses WHERE scene IN ({selected})"
        share = f"SELECT 1.0 * count(*) / (SELECT count(*) FROM scenes) FROM ({selected})"
        # If most scenes are selected, it is quicker to stop at each memory's first selected use.
        if (self.value(share, *values) or 0) > _MOST_SCENES:
            used = "SELECT 1 FROM uses CROSS JOIN scenes ON n = scene WHERE memory = m"
            every = "SELECT json_group_array(m) FROM (SELECT memory AS m FROM tallies)"
            query = f"{every} WHERE EXISTS ({used} AND {chosen})"
        return f"memory {AMONG}", [self.value(query, *values)]

    def define(self, name: str, function: Callable[..., str | int]) -> None:
        """Let this thread's queries call a Python function."""
        self._connection.create_function(name, -1, function)

    def many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            self._connection.executemany(statement, rows)
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        self.rows("BEGIN IMMEDIATE")
        try:
            yield
            self.rows("COMMIT")
        finally:
            self._connection.rollback()

    def revision(self) -> int:
        return int(self.value("SELECT revision FROM state"))

    def new_revision(self) -> None:
        self.rows("UPDATE state SET revision = random()")

    def reset_id(self) -> int:
        """Return a number that changes whenever any process empties the index."""
        return int(self.value("SELECT reset_id FROM state"))

    def prepare(self, store_epoch: str) -> int:
        """Return the reset id, after emptying an index of another version or store epoch."""
        if (reset_id := self._reset_id_from(store_epoch)) is not None:
            return reset_id
        with self.writing():
            if (reset_id := self._reset_id_from(store_epoch)) is not None:
                return reset_id
            # A virtual table comes before its shadow tables, and takes them with it.
            names = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rootpage > 0"
            tables = [name for name in self.column(names) if not name.startswith("sqlite_")]
            for view in self.column("SELECT name FROM sqlite_master WHERE type = 'view'"):
                self.rows(f'DROP VIEW "{view}"')
            for table in tables:
                self.rows(f'DROP TABLE IF EXISTS "{table}"')
            for statement in statements(Path(__file__).with_name("schema.sql").read_text("utf-8")):
                self.rows(statement)
            start = "INSERT INTO state VALUES (?, ?, NULL, random(), random())"
            self.rows(start, VERSION, store_epoch)
            reset_id = self.reset_id()
        if tables:
            self.shrink()
        return reset_id

    def shrink(self) -> bool:
        """Purge dropped rows from the files; return False if a reader still holds them."""
        self.rows("VACUUM")
        return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def _reset_id_from(self, store_epoch: str) -> int | None:
        if not self.value("SELECT 1 FROM sqlite_master WHERE name = 'state'"):
            return None
        (state,) = self.rows("SELECT * FROM state")  # another version may have other columns
        return int(state[-1]) if state[:2] == (VERSION, store_epoch) else None

    def _open_or_replace(self) -> None:
        try:
            self.rows("SELECT count(*) FROM sqlite_master")
        except MemspanError as error:
            if isinstance(error.__cause__, sqlite3.OperationalError):
                raise
            self._local = threading.local()
            os.truncate(self.path, 0)  # the file is damaged
            self.rows("SELECT count(*) FROM sqlite_master")

    @property
    def _connection(self) -> sqlite3.Connection:
        held: _ThreadConnection | None = getattr(self._local, "held", None)
        if held is None:
            connection = sqlite3.connect(
                self.path, timeout=_TIMEOUT, isolation_level=None, check_same_thread=False
            )
            held = _ThreadConnection(connection)
            use_wal(connection, _TIMEOUT)
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            self._local.held = held
        return held.connection

    def _explain(self, error: sqlite3.DatabaseError) -> MemspanError:
        return MemspanError(
            f"Cannot use the index {self.path}: {error}. The index is only a cache of the "
            "store, so it is safe to delete, and is then built again."
        )
