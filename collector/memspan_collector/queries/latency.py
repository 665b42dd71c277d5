"""How long each kind of operation takes, and how often it fails."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from memspan.conventions import Kind
from memspan_collector.history.selection import Selection
from memspan_collector.index.selection_sql import where
from memspan_collector.index.tables import Tables
from memspan_collector.model import IN_TURN

_ORDER = [Kind.TURN, Kind.RETRIEVE, Kind.LOAD, Kind.PROMPT, Kind.ANSWER, *Kind]


class Failures(NamedTuple):
    total: int
    last_turn: str | None
    """None if the last failure was outside any turn."""
    last_message: str


@dataclass(frozen=True, slots=True)
class Latency:
    """Times are nanoseconds, to three significant digits; None if no call was timed."""

    kind: Kind
    provider: str | None
    calls: int
    failures: Failures | None
    median: int | None
    p95: int | None
    slowest: int | None


def latencies(tables: Tables, selection: Selection) -> list[Latency]:
    """Return a row for each kind of operation and provider in the selected scenes."""
    chosen, values = where(selection)
    source = "timing_buckets" if selection == Selection() else "timing_rows"
    query = (
        f"SELECT kind, provider, duration, sum(calls) FROM {source} WHERE calls > 0 AND {chosen}"
        " GROUP BY kind, provider, duration ORDER BY kind, provider, duration"
    )
    histograms: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    for kind, provider, duration, calls in tables.rows(query, *values):
        histograms[kind, provider][duration] = calls
    failures = _failures(tables, selection)
    rows = [
        Latency(
            Kind(kind),
            provider or None,
            sum(histogram.values()),
            failures.get((kind, provider)),
            *(_percentile(histogram, share) for share in (0.5, 0.95, 1)),
        )
        for (kind, provider), histogram in histograms.items()
    ]
    return sorted(rows, key=lambda row: (_ORDER.index(row.kind), -row.calls))


def _failures(tables: Tables, selection: Selection) -> dict[tuple[str, str], Failures]:
    chosen, values = where(selection)
    query = f"""
        SELECT kind, provider, total, key, failure FROM (
            SELECT kind, provider, key, failure,
                count(*) OVER (PARTITION BY kind, provider) AS total,
                row_number() OVER (
                    PARTITION BY kind, provider ORDER BY failed_at DESC, key, place DESC
                ) AS recency
            FROM failure_rows WHERE {chosen}
        ) WHERE recency = 1
    """
    return {
        (kind, provider): Failures(total, key[1:] if key.startswith(IN_TURN) else None, message)
        for kind, provider, total, key, message in tables.rows(query, *values)
    }


def _percentile(histogram: dict[int, int], share: float) -> int | None:
    """`histogram` counts the calls of each duration, shortest first. 0 stands for not timed."""
    if not (durations := list(filter(None, histogram))):
        return None
    so_far = list(accumulate(histogram[duration] for duration in durations))
    return durations[bisect_left(so_far, math.ceil(share * so_far[-1]))]
