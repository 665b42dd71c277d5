"""Keeps the assembled operations equal to what the foreign spans add up to.

Any number of readers may do this at once, with no lock. What each one writes comes up in the feed
and is checked again, so a reader that worked from less than another is corrected.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from memspan_collector.model import Form, Operation
from memspan_collector.store.clickhouse import feed, rows
from memspan_collector.store.clickhouse.connection import chunks
from memspan_collector.store.clickhouse.log import KEYS_PER_QUERY, SHOWN, SHOWN_WEEKS, Log
from memspan_collector.store.clickhouse.rows import FIRST_SEALED, Identity, Row
from memspan_collector.store.interface import TWIN_LAG, Assembler

_TRACES_PER_INSERT = 500


def is_needed(log: Log) -> bool:
    query = f"SELECT count() FROM spans WHERE {SHOWN_WEEKS} AND form = 'foreign'"
    return bool(log.ask(query)[0][0])


def catch_up(log: Log, assembler: Assembler, page: feed.Page) -> None:
    for traces in map(set, chunks(_stale_traces(log, page), _TRACES_PER_INSERT)):
        stored = log.having("trace_key", traces)
        outlines = rows.by_span(stored)
        within: dict[str, list[Operation]] = defaultdict(list)
        for op in log.claims_applied(rows.operations(stored).values()):
            within[op.trace_id].append(op)
        periods = {
            trace: period
            for trace, ops in within.items()
            if rows.key(trace) in traces and (period := _period(ops))
        }
        nearby = _natives(log, list(periods.values()))
        ends = [op.ended for op in nearby]
        written: list[tuple[Any, ...]] = []
        for trace, (first, last) in periods.items():
            others = nearby[bisect_left(ends, first) : bisect_right(ends, last)]
            ops = within[trace] + [op for op in others if op.trace_id != trace]
            written += _corrections(assembler, ops, outlines)
        log.append(written)


def _stale_traces(log: Log, page: feed.Page) -> list[int]:
    """Those with a foreign memory span that the page bears on. Erasing makes none stale."""
    entries = [entry for entry in page.entries if entry.version < FIRST_SEALED]
    foreign = "SELECT DISTINCT trace_key FROM spans WHERE form = 'foreign' AND "
    found: list[Any] = []
    for chunk in chunks({entry.trace_key for entry in entries}, KEYS_PER_QUERY):
        found += log.ask(f"{foreign}{SHOWN} AND trace_key IN {{keys:Array(UInt64)}}", keys=chunk)
    # A native span may record the same call as a foreign one in another trace.
    if native := [entry for entry in entries if entry.form == Form.NATIVE]:
        found += log.ask(
            f"{foreign}{SHOWN_WEEKS} AND ended >= {{first:Int64}} AND started <= {{last:Int64}}",
            first=min(entry.started for entry in native),
            last=max(entry.ended for entry in native),
        )
    return list({trace: None for (trace,) in found})


def _period(ops: list[Operation]) -> tuple[int, int] | None:
    if work := [op for op in ops if op.form is Form.FOREIGN and not op.is_context]:
        last = max(op.ended for op in work) + TWIN_LAG
        return min(op.started for op in work), min(last, 2**63 - 1)
    return None


def _natives(log: Log, periods: list[tuple[int, int]]) -> list[Operation]:
    """Those that ended in any of the periods, by that time."""
    if not periods:
        return []
    firsts, lasts = map(list, zip(*periods, strict=True))
    found = log.around(
        "form = 'native' AND ended BETWEEN {first:Int64} AND {last:Int64} AND arrayExists("
        "(a, b) -> ended BETWEEN a AND b, {firsts:Array(Int64)}, {lasts:Array(Int64)})",
        first=min(firsts),
        last=max(lasts),
        firsts=firsts,
        lasts=lasts,
    )
    natives = (op for op in rows.operations(found).values() if op.form is Form.NATIVE)
    return sorted(natives, key=lambda op: op.ended)


def _corrections(
    assembler: Assembler, ops: list[Operation], outlines: dict[Identity, list[Row]]
) -> Iterator[tuple[Any, ...]]:
    def version(who: Identity) -> int:
        return max((row.version for row in outlines.get(who, ())), default=0)

    foreign, native, assembled = (
        [op for op in ops if op.form is form]
        for form in (Form.FOREIGN, Form.NATIVE, Form.ASSEMBLED)
    )
    old = {rows.identity(op): op for op in assembled}
    sealed = {op.span for who, op in old.items() if version(who) >= FIRST_SEALED}
    new = {rows.identity(op): op for op in assembler(foreign, native)}
    for who in old.keys() | new.keys():
        op = new.get(who) or old[who]
        if old.get(who) != new.get(who) and op.span not in sealed and version(who) < FIRST_SEALED:
            yield from rows.written(op, version=version(who) + 1, removed=who not in new)
