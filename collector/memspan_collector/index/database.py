"""The index's SQLite file. It has no migrations: an index of another version is rebuilt."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import shutil
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from memspan_collector.errors import MemspanError
from memspan_collector.store.sqlite.database import select_among, statements, use_wal

Row = tuple[Any, ...]

VERSION = 4
"""Raise this when the same spans would fill the tables differently; test_version.py notices."""

# A writer holds the lock for about a second at a time, but may take it again at once.
_TIMEOUT = 600.0
_CACHE_KIB = 64 * 1024


@functools.lru_cache(maxsize=50_000)
def hashed(name: str) -> int:
    digest = hashlib.blake2b(name.encode("utf-8", "replace"), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)


class _ThreadConnection:
    """Closes a thread's connection when the thread or the `Database` is freed."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        weakref.finalize(self, connection.close)


class Database:
    """Thread-safe. Without a writable path, the index goes in a temporary folder."""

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

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def value(self, query: str, *values: object) -> Any:
        return next(iter(self.column(query, *values)), None)

    def among(self, query: str, listed: Iterable[object], *values: object) -> list[Row]:
        """Run a query whose last parameter is `IN (...)`, for any number of `listed` values."""
        return select_among(lambda sql, bound: self.rows(sql, *bound), query, listed, *values)

    def paged(self, query: str, *values: object) -> Iterator[Row]:
        """Yield rows in growing pages, with no open cursor, for a caller that may stop early."""
        start, size = 0, 1
        while True:
            yield from (page := self.rows(f"{query} LIMIT ? OFFSET ?", *values, size, start))
            if len(page) < size:
                return
            start, size = start + size, size * 16

    def stream(self, query: str, *values: object) -> Iterator[Row]:
        """Yield rows from an open cursor, for a caller that reads them all."""
        try:
            yield from self._connection.execute(query, values)
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error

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

    def build_id(self) -> int:
        """Return a number that changes whenever any process empties the index."""
        return int(self.value("SELECT build_id FROM state"))

    def prepare(self, store_epoch: str) -> int:
        """Return the build id, after emptying an index of another version or store epoch."""
        if (build_id := self._build_id_from(store_epoch)) is not None:
            return build_id
        with self.writing():
            if (build_id := self._build_id_from(store_epoch)) is not None:
                return build_id
            # A virtual table comes before its shadow tables, and takes them with it.
            names = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rootpage > 0"
            tables = [name for name in self.column(names) if not name.startswith("sqlite_")]
            for table in tables:
                self.rows(f'DROP TABLE IF EXISTS "{table}"')
            for statement in statements(Path(__file__).with_name("schema.sql").read_text("utf-8")):
                self.rows(statement)
            start = "INSERT INTO state VALUES (?, ?, NULL, random(), random())"
            self.rows(start, VERSION, store_epoch)
            build_id = self.build_id()
        if tables:
            self.shrink()
        return build_id

    def shrink(self) -> bool:
        """Purge dropped rows from the files; return False if a reader still holds them."""
        self.rows("VACUUM")
        return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def _build_id_from(self, store_epoch: str) -> int | None:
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
