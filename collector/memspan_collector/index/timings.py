"""Writes the duration of each call of a scene, and keeps a histogram of all the durations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from memspan_collector.formatting import shorten
from memspan_collector.history.scene import Scene
from memspan_collector.history.timing import calls
from memspan_collector.index.database import Database
from memspan_collector.index.tables import Row

# Durations keep as many significant digits as the viewer shows, so the histogram has few rows.
_DIGITS = 3
_FAILURE_KEPT = 200
_ADD_TO_TOTALS = """
    INSERT INTO timing_totals VALUES (?, ?, ?, ?)
    ON CONFLICT (kind, provider, duration) DO UPDATE SET calls = calls + excluded.calls
"""


def add(database: Database, scenes: Iterable[tuple[int, Scene]]) -> None:
    """Insert the calls of scenes, which are given with their row numbers."""
    rows = [
        (
            *(n, place, op.kind.value, provider or "", _rounded(took or 0), op.ended),
            op.failure and shorten(op.failure, _FAILURE_KEPT),
        )
        for n, scene in scenes
        for place, (op, provider, took) in enumerate(calls(scene.operations))
    ]
    database.many("INSERT INTO timings VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    _count(database, (row[2:5] for row in rows), 1)


def remove(database: Database, scenes: Collection[int]) -> None:
    query = "SELECT kind, provider, duration FROM timings WHERE scene IN (...)"
    _count(database, database.among(query, scenes), -1)
    database.among("DELETE FROM timings WHERE scene IN (...)", scenes)


def _count(database: Database, timed: Iterable[Row], sign: int) -> None:
    database.many(_ADD_TO_TOTALS, [(*key, sign * times) for key, times in Counter(timed).items()])


def _rounded(nanoseconds: int) -> int:
    return round(nanoseconds, _DIGITS - len(str(nanoseconds)))
