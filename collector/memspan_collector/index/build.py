"""Brings the index up to date with the store, a batch of whole scenes at a time.

Scenes may arrive in any order. A scene that changes a memory's past requeues the later scenes that
mention that memory, since a hit that showed nothing new may now show a change.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection, Mapping
from functools import partial

from memspan_collector.errors import MemspanError
from memspan_collector.gc_control import gc_paused
from memspan_collector.history.dependencies import GAPS
from memspan_collector.history.history import RETRY_WINDOW, History
from memspan_collector.history.inquiry import Inquiry
from memspan_collector.history.memory import Memory
from memspan_collector.history.settings import Settings
from memspan_collector.history.source import Past
from memspan_collector.index import sequence_runs
from memspan_collector.index.database import Database
from memspan_collector.index.history_source import IndexHistorySource, fetch_scenes
from memspan_collector.index.invalidation import Invalidation
from memspan_collector.index.memory_rows import MemoryRows
from memspan_collector.index.scene_rows import SceneRows
from memspan_collector.index.share import Share
from memspan_collector.index.tables import hashed
from memspan_collector.progress import Progress
from memspan_collector.store.interface import Store
from memspan_collector.store.ranges import PrunedNumbers

SCENES_PER_BATCH = 2_000
_MEMORIES_CACHED = 50_000
_ATTEMPTS = 5
_PAGES_PER_REPORT = 10
_ANY_PENDING = "SELECT 1 FROM pending LIMIT 1"
_LATER_SCENES = """
    SELECT key, ended FROM uses JOIN scenes ON n = scene WHERE memory = ? AND ended >= ?
"""


class _RecordingSource(IndexHistorySource):
    """Keeps the pasts that it returns, so that rebuilt memories can be compared with them."""

    def __init__(self, database: Database, store: Store) -> None:
        super().__init__(database, partial(fetch_scenes, database, store))
        self.given: dict[str, Past] = {}

    def pasts(self, ids: Collection[str]) -> Mapping[str, Past]:
        self.given.update(found := super().pasts(ids))
        return found


def update(database: Database, store: Store, progress: Progress, share: Share | None) -> int:
    """Update the index and return its reset id. `share` is given for a worker's index."""
    store_epoch = store.epoch()
    for _ in range(_ATTEMPTS):
        reset_id = database.prepare(store_epoch)
        pages = 0
        while _queue_changes(database, store):
            if (pages := pages + 1) % _PAGES_PER_REPORT == 0 and database.value(_ANY_PENDING):
                progress("Indexing", 0, 1)
        _index_pending(database, store, progress, share)
        if store_epoch == (store_epoch := store.epoch()) and reset_id == database.reset_id():
            return reset_id
    raise MemspanError(
        f"The index {database.path} keeps being emptied while it is built. Wait for any `erase` or "
        "`prune` to end, and stop any collector or viewer run by another version of memspan."
    )


def _index_pending(
    database: Database, store: Store, progress: Progress, share: Share | None
) -> None:
    if not database.value(_ANY_PENDING):
        return
    batches, done = _Indexer(database, store, share), 0
    while waiting := database.value("SELECT count(*) FROM pending"):
        progress("Indexing", done, done + waiting)
        with database.writing(), gc_paused():
            oldest = "SELECT key FROM pending ORDER BY ended LIMIT ?"
            keys = database.column(oldest, SCENES_PER_BATCH)
            batches.index(keys)
        done += len(keys)
    progress("Indexing", done, done)


def _queue_changes(database: Database, store: Store) -> bool:
    """Queue one page of the store's changed scenes; return False if there was none."""
    cursor = database.value("SELECT cursor FROM state")
    changes = store.changes(cursor)
    if changes.cursor == cursor:
        return False
    with database.writing():
        if database.value("SELECT cursor FROM state") == cursor:  # or another process did
            database.many("INSERT OR REPLACE INTO pending VALUES (?, ?)", changes.scenes.items())
            database.rows("DELETE FROM recent_rows WHERE until <= ?", changes.now)
            database.many("INSERT OR IGNORE INTO recent_rows VALUES (?, ?, ?)", changes.recent)
            database.rows("UPDATE state SET cursor = ?", changes.cursor)
    return True


class _Indexer:
    def __init__(self, database: Database, store: Store, share: Share | None = None) -> None:
        self._database, self._store, self._share = database, store, share
        self._pruned = PrunedNumbers(store.pruned())
        # Rebuilding a memory costs more than all its hits, and batches share many memories.
        self._cache: OrderedDict[str, Memory] = OrderedDict()
        self._revision = 0

    def index(self, keys: list[str]) -> None:
        database = self._database
        database.among("DELETE FROM pending WHERE key IN (...)", keys)
        invalidation, source = Invalidation(database), _RecordingSource(database, self._store)
        scenes = SceneRows(database, keys, invalidation, self._share)
        if database.revision() != self._revision:  # another process has changed the index
            self._cache.clear()
        for id_ in scenes.named_before:
            self._cache.pop(id_, None)
        # Default settings will do: they affect how the index is read, not what it holds.
        history = History(source.operations(keys), None, source, keys, self._cache)
        inquiry = Inquiry(history, Settings())
        memories = MemoryRows(database, history, source.given, invalidation)
        memories.write(history.own_memories | scenes.named_before)
        for memory, since in memories.changed_since.items():
            database.rows(f"INSERT OR IGNORE INTO pending {_LATER_SCENES}", memory, since)
        scenes.write(inquiry.scenes, memories.numbers)
        gaps = sequence_runs.add(database, history.operations, self._pruned)
        for run in gaps:
            invalidation.add(hashed(GAPS), min(run.lost_since, run.began) - RETRY_WINDOW)
        invalidation.add_clocks({op.clock for op in history.operations if op.clock})
        invalidation.apply([*keys, *(run.scene for run in gaps)])
        database.new_revision()
        self._revision = database.revision()
        self._cache_memories(history)

    def _cache_memories(self, history: History) -> None:
        for id_ in history.own_memories:
            self._cache[id_] = history.memories[id_]
            self._cache.move_to_end(id_)
        while len(self._cache) > _MEMORIES_CACHED:
            self._cache.popitem(last=False)
