"""Pages through new rows of the `spans` table, in whatever order they become visible.

An insert is stamped when it starts and seen when it ends, a replica may lag by any time, and
servers' clocks differ, so no position in the table is ever safely past. A cursor therefore says
how many rows it has read in each bucket of arrival time. Rows are only ever added, so a bucket
whose count differs holds a row that was missed, and reading goes back to that bucket's start.
"""

from collections import Counter
from typing import NamedTuple

import orjson

from memspan_collector.store.clickhouse.notes import json
from memspan_collector.store.clickhouse.spans import VISIBLE_WEEKS, SpanTable

PAGE_ROWS = 20_000
"""A page ends with the second in which it reaches this many rows."""
IN_PAGE = "arrived > {after:UInt32} AND arrived <= {until:UInt32}"


class Bucket(NamedTuple):
    until: int
    """The bucket's last second. A bucket starts where the previous bucket ends."""
    rows: int


class FeedRow(NamedTuple):
    arrived: int
    scene: str
    started: int
    ended: int
    span_key: int
    trace_key: int
    form: str
    version: int


class Page(NamedTuple):
    after: int
    until: int
    entries: list[FeedRow]
    cursor: str


def next_page(table: SpanTable, cursor: str | None) -> Page | None:
    """Return the rows after a cursor, or None if there are no more."""
    read = [Bucket(*bucket) for bucket in orjson.loads(cursor or "[]")]
    starts = [0, *(bucket.until + 1 for bucket in read)]
    query = (
        "SELECT roundDown(arrived, {starts:Array(UInt32)}) AS start, count() FROM spans"
        f" WHERE {VISIBLE_WEEKS} GROUP BY start"
    )
    counts = dict(table.query(query, starts=starts))
    expected = [*(bucket.rows for bucket in read), 0]
    wrong = [at for at, start in enumerate(starts) if counts.get(start, 0) != expected[at]]
    if not wrong:
        return None
    read = read[: wrong[0]]
    after = read[-1].until if read else 0
    until = end_of_page(table, after)
    query = f"SELECT {', '.join(FeedRow._fields)} FROM spans WHERE {VISIBLE_WEEKS} AND {IN_PAGE}"
    entries = list(map(FeedRow._make, table.query(query, after=after, until=until)))
    # Counted from the rows just read, because more may have appeared since the queries above.
    read += map(Bucket._make, sorted(Counter(entry.arrived for entry in entries).items()))
    return Page(after, until, entries, json(list(map(tuple, _coarsened(read)))))


def rows_read(cursor: str | None) -> int:
    return sum(Bucket(*bucket).rows for bucket in orjson.loads(cursor or "[]"))


def end_of_page(table: SpanTable, after: int) -> int:
    """Return the last second of the page that follows `after`, or `after` if there is no page."""
    query = (
        f"SELECT arrived, count() FROM spans WHERE {VISIBLE_WEEKS} AND arrived > {{after:UInt32}}"
        " GROUP BY arrived ORDER BY arrived LIMIT {most:UInt32}"
    )
    until, total = after, 0
    for second, count in table.query(query, after=after, most=PAGE_ROWS):
        until, total = second, total + count
        if total >= PAGE_ROWS:
            break
    return until


def _coarsened(buckets: list[Bucket]) -> list[Bucket]:
    """Join neighbouring buckets that together hold no more rows than all later buckets.

    A billion rows then take about sixty buckets, and a late row causes about twice the rows that
    arrived after it to be read again.
    """
    kept: list[Bucket] = []
    later = 0
    for bucket in reversed(buckets):
        if kept and kept[-1].rows + bucket.rows <= later:
            kept[-1] = Bucket(kept[-1].until, kept[-1].rows + bucket.rows)
        else:
            later += kept[-1].rows if kept else 0
            kept.append(bucket)
    return kept[::-1]
