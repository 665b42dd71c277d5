"""Locates a project's data, and opens its store, after loading the spool into it."""

from __future__ import annotations

import contextlib
import copy
import os
import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from memspan._otlp import datadir
from memspan_collector import formatting
from memspan_collector.errors import MemspanError, remedy
from memspan_collector.ingest import assembly, pruned, spool
from memspan_collector.progress import Progress, no_progress
from memspan_collector.store.clickhouse import address
from memspan_collector.store.clickhouse.connection import Connection
from memspan_collector.store.clickhouse.store import ClickHouseStore, ConnectionPool
from memspan_collector.store.interface import Store
from memspan_collector.store.sqlite.database import BUSY_SECONDS, is_damaged
from memspan_collector.store.sqlite.store import SqliteStore

PathLike = str | os.PathLike[str]

_RECOVERY = (
    " The file is damaged. Stop `memspan collect` and the viewer, and move the file to another"
    " folder, with its -wal and -shm files if there are any. Put a backup in its place if you have"
    " one. The next command then builds the store from the spool. Spans that were imported or"
    " collected are not in the spool, and must be imported or sent again."
)


class Storage:
    def __init__(
        self, dir: PathLike | None = None, db: str | None = None, *, window: bool = True
    ) -> None:
        """With `window=False`, the `?days=` of a ClickHouse URL is ignored."""
        self.folder = datadir.locate(dir)
        if os.path.isfile(self.folder):
            raise MemspanError(f"{self.folder} is a file. Name the data folder.")
        self.spool = self.folder / datadir.SPOOL
        self._target = _target(db, self.spool, window) if db else self.folder / datadir.DATABASE
        if isinstance(self._target, ConnectionPool):
            name, days = str(self._target.address), self._target.address.days
            index = self.folder / f"{_index_stem(self._target)}{f'-{days}d' if days else ''}.index"
        else:
            name, days = str(self._target), None
            # One index under whichever name the file is opened, so that `erase` finds it.
            index = Path(f"{os.path.realpath(self._target)}.index")
        self.name = name
        """The store's path or URL, for messages."""
        self.where = f"the last {formatting.count(days, 'day')} of {name}" if days else name
        """What queries look at, for messages: the data folder, unless --db named a store."""
        if not db:
            self.where = str(self.folder)
        self.index = index
        """The path of this machine's index of the store."""

    @property
    def has_data(self) -> bool:
        """Whether a store or a spool exists. ClickHouse is assumed to have data."""
        if isinstance(self._target, ConnectionPool):
            return True
        return os.path.exists(self._target) or os.path.exists(self.spool)

    @property
    def is_a_file(self) -> bool:
        return isinstance(self._target, Path)

    def indexes(self) -> list[Path]:
        """Return this machine's index files for the store: one for each window, and workers'."""
        if isinstance(self._target, ConnectionPool):
            return sorted(self.folder.glob(f"{_index_stem(self._target)}*.index"))
        return [self.index] if self.index.is_file() else []

    @contextlib.contextmanager
    def open(self, progress: Progress = no_progress) -> Iterator[Store]:
        """Open the store and load the spool. Call it per query: a store belongs to one thread."""
        advice = " Pass --db with a new file in a writable folder to build a store from the spool."
        with self._opened(create=os.path.exists(self.spool), advice=advice) as store:
            if isinstance(self._target, ConnectionPool):
                datadir.prepare(self.folder)  # for the index
            self._sync_pruned(store)
            for batch in spool.new_batches(self.spool, store.bookmarks()):
                store.add_from_file(batch.operations, batch.rejections, batch.start, batch.end)
                progress("Reading the spool", batch.done, batch.total)
            store.assemble(assembly.assemble)
            yield store

    def open_to_read(self) -> contextlib.AbstractContextManager[Store]:
        """Open the store as it is, for a query that has already loaded the spool."""
        return self._opened(create=False)

    @contextlib.contextmanager
    def open_to_add(self, timeout: float = BUSY_SECONDS) -> Iterator[Store]:
        """Open the store, creating it if need be, and leave the spool to the next reader."""
        if isinstance(self._target, Path) and self._target.parent == self.folder:
            with self._explain_errors():
                datadir.prepare(self.folder)
        with self._opened(create=True, timeout=timeout) as store:
            self._sync_pruned(store)
            yield store

    def as_of(self, day: int) -> Storage:
        """Return a ClickHouse store as it will be read on a later day, counted from 1970 in UTC."""
        assert isinstance(self._target, ConnectionPool)
        later = copy.copy(self)
        later._target = pool = copy.copy(self._target)
        pool.as_of_day = day
        return later

    def connection(self) -> Connection:
        """Return the connection to a ClickHouse store, which threads may share."""
        assert isinstance(self._target, ConnectionPool)
        return self._target.connection(None)

    def keep(self, days: int) -> None:
        """Have the store delete the spans older than `days` days; 0 keeps everything."""
        if not isinstance(self._target, ConnectionPool):
            raise MemspanError("--keep-days needs ClickHouse. With SQLite, run `memspan prune`.")
        ClickHouseStore(self._target).keep(days)

    def close(self) -> None:
        """Release ClickHouse's connections and an embedded engine's lock, until the next use."""
        if isinstance(self._target, ConnectionPool):
            self._target.close()

    @contextlib.contextmanager
    def _opened(
        self, *, create: bool, timeout: float | None = None, advice: str = ""
    ) -> Iterator[Store]:
        with self._explain_errors(advice if isinstance(self._target, Path) else ""):
            store: Store
            if isinstance(self._target, ConnectionPool):
                store = ClickHouseStore(self._target, timeout)
            else:
                # Looking at a project with no data must not leave files behind.
                path = self._target if create or os.path.exists(self._target) else None
                store = SqliteStore(path, BUSY_SECONDS if timeout is None else timeout)
            with contextlib.closing(store):
                yield store

    def _sync_pruned(self, store: Store) -> None:
        is_listed = os.path.exists(self.spool / pruned.FILE)
        if is_listed and (update := pruned.read_if_changed(self.spool, store.bookmarks())):
            store.set_pruned(*update)

    @contextlib.contextmanager
    def _explain_errors(self, advice: str = "") -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            cause = getattr(error, "strerror", None) or error
            what = f"the store {self.name}" if isinstance(self._target, Path) else self.folder
            if isinstance(error, sqlite3.DatabaseError) and "malformed" in str(error):
                advice = _RECOVERY
            elif not advice and isinstance(error, OSError):
                advice = f" {remedy(error)}"
            raise MemspanError(f"Cannot use {what}: {cause}.{advice}") from error
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            # SQLite has no checksums, so it may return a damaged row, which then fails to decode.
            if isinstance(self._target, Path) and is_damaged(self._target):
                message = f"Cannot use the store {self.name}: a row is unreadable.{_RECOVERY}"
                raise MemspanError(message) from error
            raise


def _index_stem(pool: ConnectionPool) -> str:
    """Return a file name that starts like the SQLite file's, so that git ignores it too."""
    return f"{datadir.DATABASE}.{pool.address.label}"


def _target(url: str, spool_folder: Path, window: bool) -> Path | ConnectionPool:
    scheme, is_url, _ = url.partition("://")
    if is_url and scheme.lower() in address.SCHEMES:
        parsed = address.parse(url)
        return ConnectionPool(parsed if window else replace(parsed, days=None), spool_folder)
    if is_url and not url.startswith("sqlite:///"):
        raise MemspanError(
            "--db takes a file, sqlite:///FILE, clickhouse://, clickhouses:// or chdb://; "
            f"{scheme}:// is not supported."
        )
    return Path(os.path.expanduser(url.removeprefix("sqlite:///")))
