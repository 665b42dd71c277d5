"""Where a project's data is, and opening its store with the spool taken in."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from memspan import datadir
from memspan_collector.errors import MemspanError
from memspan_collector.ingest import assembly, pruned, spool
from memspan_collector.progress import Progress, unseen
from memspan_collector.store.database import BUSY_SECONDS
from memspan_collector.store.sqlite import SqliteStore

PathLike = str | os.PathLike[str]


class Storage:
    def __init__(self, dir: PathLike | None = None, db: str | None = None) -> None:
        self.folder = datadir.locate(dir)
        if os.path.isfile(self.folder):
            raise MemspanError(f"{self.folder} is a file. Name the data folder.")
        self.database = _database_path(db) if db else self.folder / datadir.DATABASE
        self.spool = self.folder / datadir.SPOOL
        self.index = self.database.with_name(f"{self.database.name}.index")
        """Where this machine keeps what it has worked out from the store."""

    @property
    def has_data(self) -> bool:
        return os.path.exists(self.database) or os.path.exists(self.spool)

    @contextlib.contextmanager
    def open(self, progress: Progress = unseen) -> Iterator[SqliteStore]:
        """Opened for each question, because a SQLite connection belongs to one thread."""
        # Looking at a project with no data must not leave files behind.
        has_data = self.has_data
        advice = " Pass --db with a new file in a writable folder to build a store from the spool."
        with (
            self._explaining(advice),
            contextlib.closing(SqliteStore(self.database if has_data else None)) as store,
        ):
            self._learn_of_pruning(store)
            for batch in spool.new_batches(self.spool, store.bookmarks()):
                store.add_from_file(batch.operations, batch.rejections, batch.start, batch.end)
                progress("Reading the spool", batch.done, batch.total)
            store.assemble(assembly.assemble)
            yield store

    @contextlib.contextmanager
    def open_to_read(self) -> Iterator[SqliteStore]:
        """The store as it is, for a question that has already taken in the spool."""
        path = self.database if os.path.exists(self.database) else None
        with self._explaining(), contextlib.closing(SqliteStore(path)) as store:
            yield store

    @contextlib.contextmanager
    def open_to_add(self, patience: float = BUSY_SECONDS) -> Iterator[SqliteStore]:
        """Creates the store if need be, and leaves the spool to the next reader."""
        with self._explaining():
            if self.database.parent == self.folder:
                datadir.prepare(self.folder)
            with contextlib.closing(SqliteStore(self.database, patience)) as store:
                self._learn_of_pruning(store)
                yield store

    def _learn_of_pruning(self, store: SqliteStore) -> None:
        if news := pruned.news(self.spool, store.bookmarks()):
            store.set_pruned(*news)

    @contextlib.contextmanager
    def _explaining(self, advice: str = "") -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            cause = getattr(error, "strerror", None) or error
            raise MemspanError(f"Cannot use the store {self.database}: {cause}.{advice}") from error


def _database_path(url: str) -> Path:
    if "://" in url and not url.startswith("sqlite:///"):
        raise MemspanError(
            f"--db takes a file or sqlite:///FILE; {url.partition('://')[0]}:// is not supported."
        )
    return Path(os.path.expanduser(url.removeprefix("sqlite:///")))
