"""What a monitor has counted and sent, in a SQLite file that holds ids, hashes and numbers only.

The index cannot serve for this. Its totals fall after `prune`, which Prometheus would read as a
restart followed by a burst, and it is rebuilt from time to time, which would send everything again.
"""

from __future__ import annotations

import bisect
import contextlib
import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from memspan._otlp import datadir
from memspan_collector.errors import MemspanError, cannot
from memspan_collector.index.database import Database
from memspan_collector.monitor import metrics
from memspan_collector.monitor.metrics import Sample
from memspan_collector.storage import Storage

_TABLES = (
    "progress (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    # Scenes to look at when they are `due`. Times are seconds since the epoch.
    "waiting (scene TEXT PRIMARY KEY, arrived REAL, due REAL, is_held INTEGER) WITHOUT ROWID",
    # The hash of each span, turn, load and finding that is in the totals.
    "counted (id INTEGER PRIMARY KEY)",
    # A histogram has a row for each bucket, whose `total` is the sum of its values.
    "totals (metric TEXT, labels BLOB, bucket INTEGER, samples INTEGER, total REAL,"
    " PRIMARY KEY (metric, labels, bucket)) WITHOUT ROWID",
    "unsent (id INTEGER PRIMARY KEY, scene TEXT, attempts INTEGER)",
)
_INDEXES = ("waiting_by_due ON waiting (due)", "unsent_by_attempts ON unsent (attempts, scene)")
_ADD = """
    INSERT INTO totals VALUES (?, ?, ?, ?, ?) ON CONFLICT (metric, labels, bucket)
    DO UPDATE SET samples = samples + excluded.samples, total = total + excluded.total
"""
CHECKED_UNTIL, LOST_SPANS, HAS_CAUGHT_UP = "checked until", "lost spans", "has caught up"


class _Database(Database):
    def _explain(self, error: sqlite3.DatabaseError) -> MemspanError:
        return MemspanError(
            f"Cannot use {self.path}: {error}. If you delete it, the metrics are counted again "
            "and all findings are sent again."
        )


class State:
    """Thread-safe. One process may read the file while another writes it."""

    def __init__(self, storage: Storage, command: str) -> None:
        """Each command has a file of its own, since it may check with other rules."""
        try:
            if storage.index.parent == storage.folder.resolve() or not storage.is_a_file:
                datadir.prepare(storage.folder)
        except OSError as error:
            raise cannot(f"write to {storage.folder}", error) from error
        self.path: Path = storage.index.with_suffix(f".{command}")
        self._database = database = _Database(self.path)
        if database.path != self.path:
            raise MemspanError(f"Cannot write {self.path}. Check its folder's permissions.")
        self._started = time.time()
        with database.writing():
            for table in _TABLES:
                database.rows(f"CREATE TABLE IF NOT EXISTS {table}")
            for index in _INDEXES:
                database.rows(f"CREATE INDEX IF NOT EXISTS {index}")

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._database.writing()

    def get(self, name: str) -> Any:
        return self._database.value("SELECT value FROM progress WHERE name = ?", name)

    def put(self, name: str, value: str | float) -> None:
        self._database.rows("REPLACE INTO progress VALUES (?, ?)", name, value)

    def wait(self, arrivals: Mapping[str, float], delay: float, *, restart: bool) -> None:
        """Queue scenes, by when each arrived. Only `restart` delays one that already waits."""
        row = "INTO waiting VALUES (?, ?, ?, 0)"
        sooner = "ON CONFLICT (scene) DO UPDATE SET due = min(due, excluded.due)"
        self._database.many(
            f"REPLACE {row}" if restart else f"INSERT {row} {sooner}",
            ((scene, arrived, arrived + delay) for scene, arrived in arrivals.items()),
        )

    def due(self, now: float, limit: int) -> dict[str, float]:
        """Return when each scene arrived, for the scenes that have waited long enough."""
        query = "SELECT scene, arrived FROM waiting WHERE due <= ? ORDER BY due LIMIT ?"
        return dict(self._database.rows(query, now, limit))

    def hold(self, scenes: Collection[str], delay: float) -> None:
        """Keep scenes waiting on purpose, which does not count as lag."""
        update = "UPDATE waiting SET due = arrived + ?, is_held = 1 WHERE scene IN (...)"
        self._database.among(update, scenes, delay)

    def release(self, scenes: Collection[str]) -> None:
        self._database.among("DELETE FROM waiting WHERE scene IN (...)", scenes)

    def oldest_arrival(self) -> float | None:
        query = "SELECT arrived FROM waiting WHERE NOT is_held ORDER BY due LIMIT 1"
        arrived: float | None = self._database.value(query)
        return arrived

    def count(self, samples: Mapping[int, list[Sample]]) -> dict[int, list[Sample]]:
        """Add to the totals the samples whose ids were not counted before, and return those."""
        known = self._database.among("SELECT id FROM counted WHERE id IN (...)", samples)
        new = {id_: samples[id_] for id_ in sorted(samples.keys() - {id_ for (id_,) in known})}
        self._database.many("INSERT INTO counted VALUES (?)", ((id_,) for id_ in new))
        values = defaultdict(list)
        for metric, value, labels in (sample for group in new.values() for sample in group):
            bucket = bisect.bisect_left(metrics.BUCKETS, value) if metric.kind == "histogram" else 0
            values[metric.name, orjson.dumps(labels), bucket].append(value)
        self._database.many(_ADD, ((*key, len(each), sum(each)) for key, each in values.items()))
        return new

    def totals(self) -> Iterator[tuple[str, tuple[str, ...], int, int, float]]:
        """Yield a metric's name and labels, a bucket, and its samples' number and sum."""
        for name, labels, bucket, samples, total in self._database.rows("SELECT * FROM totals"):
            yield name, tuple(orjson.loads(labels)), bucket, samples, total

    def gauges(self, sends_findings: bool) -> Iterator[Sample]:
        """The lag is worked out now, so that it grows when checking has stopped altogether."""
        checked_until = self.get(CHECKED_UNTIL) or self._started
        yield Sample(metrics.CHECK_LAG, round(max(time.time() - checked_until, 0), 3))
        if (lost := self.get(LOST_SPANS)) is not None:
            yield Sample(metrics.LOST_SPANS, lost)
        if sends_findings:
            yield Sample(
                metrics.UNSENT_FINDINGS, self._database.value("SELECT count(*) FROM unsent")
            )

    def add_unsent(self, scenes: Iterable[tuple[int, str]]) -> None:
        """Queue findings for the endpoint, each as its id and its scene's key."""
        self._database.many("INSERT OR IGNORE INTO unsent VALUES (?, ?, 0)", scenes)

    def unsent(self, limit: int) -> dict[int, str]:
        query = "SELECT id, scene FROM unsent ORDER BY attempts, scene LIMIT ?"
        return dict(self._database.rows(query, limit))

    def move_back(self, ids: Collection[int]) -> None:
        self._database.among("UPDATE unsent SET attempts = attempts + 1 WHERE id IN (...)", ids)

    def mark_sent(self, ids: Collection[int]) -> None:
        self._database.among("DELETE FROM unsent WHERE id IN (...)", ids)
