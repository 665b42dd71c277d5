"""Follows the table of spans, in whatever order its rows become visible.

An insert is stamped when it starts and seen when it ends, a replica may lag by any time, and
servers' clocks differ, so no position in the table is ever safely past. A cursor therefore says
how many rows it has read in each stretch of arrival time. Rows are only ever added, so a stretch
whose count differs holds one that was missed, and reading goes back to its start.
"""

from collections import Counter
from typing import NamedTuple

import orjson

from memspan_collector.store.clickhouse.log import SHOWN_WEEKS, Log
from memspan_collector.store.clickhouse.notes import json

PAGE_ROWS = 20_000
"""A page ends with the second in which it reaches this many."""
IN_PAGE = "arrived > {after:UInt32} AND arrived <= {until:UInt32}"


class Stretch(NamedTuple):
    until: int
    """Its last second. It starts after the stretch before it."""
    rows: int


class Entry(NamedTuple):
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
    entries: list[Entry]
    cursor: str


def next_page(log: Log, cursor: str | None) -> Page | None:
    """None if the cursor has read all that there is."""
    read = [Stretch(*stretch) for stretch in orjson.loads(cursor or "[]")]
    starts = [0, *(stretch.until + 1 for stretch in read)]
    query = (
        "SELECT roundDown(arrived, {starts:Array(UInt32)}) AS start, count() FROM spans"
        f" WHERE {SHOWN_WEEKS} GROUP BY start"
    )
    counts = dict(log.ask(query, starts=starts))
    expected = [*(stretch.rows for stretch in read), 0]
    wrong = [at for at, start in enumerate(starts) if counts.get(start, 0) != expected[at]]
    if not wrong:
        return None
    read = read[: wrong[0]]
    after = read[-1].until if read else 0
    until = end_of_page(log, after)
    query = f"SELECT {', '.join(Entry._fields)} FROM spans WHERE {SHOWN_WEEKS} AND {IN_PAGE}"
    entries = list(map(Entry._make, log.ask(query, after=after, until=until)))
    # Counted from the rows in hand: more may have appeared since the queries above.
    read += map(Stretch._make, sorted(Counter(entry.arrived for entry in entries).items()))
    return Page(after, until, entries, json(list(map(tuple, _thinned(read)))))


def end_of_page(log: Log, after: int) -> int:
    """`after` itself if nothing has arrived since."""
    query = (
        f"SELECT arrived, count() FROM spans WHERE {SHOWN_WEEKS} AND arrived > {{after:UInt32}}"
        " GROUP BY arrived ORDER BY arrived LIMIT {most:UInt32}"
    )
    until, total = after, 0
    for second, count in log.ask(query, after=after, most=PAGE_ROWS):
        until, total = second, total + count
        if total >= PAGE_ROWS:
            break
    return until


def _thinned(stretches: list[Stretch]) -> list[Stretch]:
    """Joins stretches that together hold no more rows than all later ones.

    A billion rows take some sixty, and going back costs about twice what came after the late row.
    """
    kept: list[Stretch] = []
    later = 0
    for stretch in reversed(stretches):
        if kept and kept[-1].rows + stretch.rows <= later:
            kept[-1] = Stretch(kept[-1].until, kept[-1].rows + stretch.rows)
        else:
            later += kept[-1].rows if kept else 0
            kept.append(stretch)
    return kept[::-1]
