"""Writes the duration of each call of a scene, and keeps a histogram of all the durations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from memspan_collector.formatting import shorten
from memspan_collector.history.scene import Scene
from memspan_collector.history.timing import calls
from memspan_collector.index.database import Database
from memspan_collector.model import Operation

# Durations keep as many significant digits as the viewer shows, so the histogram has few rows.
_DIGITS = 3
_FAILURE_KEPT = 200
_COUNT = """
    INSERT INTO timing_buckets VALUES (NULL, ?, ?, ?, ?)
    ON CONFLICT (kind, provider, duration) DO UPDATE SET calls = calls + excluded.calls
"""
_INSERT = """
    INSERT INTO timings SELECT ?4, ?5, n, ?6, ?7 FROM timing_buckets
    WHERE (kind, provider, duration) = (?1, ?2, ?3)
"""


def add(database: Database, scenes: Iterable[tuple[int, Scene]]) -> None:
    """Store how long each call took. `scenes` pairs each scene's row number with the scene."""
    rows = [
        (op.kind.value, provider or "", _rounded(took or 0), n, place, *_failure(op))
        for n, scene in scenes
        for place, (op, provider, took) in enumerate(calls(scene.operations))
    ]
    buckets = Counter(row[:3] for row in rows)
    database.many(_COUNT, [(*bucket, times) for bucket, times in buckets.items()])
    database.many(_INSERT, rows)


def remove(database: Database, scenes: Collection[int]) -> None:
    buckets = database.among("SELECT bucket FROM timings WHERE scene IN (...)", scenes)
    database.many("UPDATE timing_buckets SET calls = calls - 1 WHERE n = ?", buckets)
    database.among("DELETE FROM timings WHERE scene IN (...)", scenes)


def _failure(op: Operation) -> tuple[int | None, str | None]:
    return (op.ended, shorten(op.failure, _FAILURE_KEPT)) if op.failure else (None, None)


def _rounded(nanoseconds: int) -> int:
    return round(nanoseconds, _DIGITS - len(str(nanoseconds)))
