"""The ClickHouse store. `interface.Store` documents its methods."""

import hashlib
import os
import socket
import threading
import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from memspan_collector.batching import batched
from memspan_collector.errors import MemspanError
from memspan_collector.model import (
    ALONE,
    IN_TURN,
    Arrival,
    Bookmark,
    Mention,
    Operation,
    Pruned,
    Rejection,
    TextPair,
)
from memspan_collector.store import copies, ranges
from memspan_collector.store.clickhouse import assembly, cleanup, feed, rows, schema
from memspan_collector.store.clickhouse.address import Address
from memspan_collector.store.clickhouse.builds import Builds
from memspan_collector.store.clickhouse.connection import Connection
from memspan_collector.store.clickhouse.notes import NoteRow, Notes, json
from memspan_collector.store.clickhouse.rows import FIRST_SEALED, SpanRow
from memspan_collector.store.clickhouse.spans import KEYS_PER_QUERY, VISIBLE_WEEKS, SpanTable
from memspan_collector.store.filters import SpanFilter
from memspan_collector.store.interface import Assembler, Changes, RecentRow

_EDITS_PER_INSERT = 20_000
_TIMEOUT = 600.0  # long, because deleting rows rewrites whole parts
_INSERT_SECONDS = 4.0  # added to a caller's timeout, which only covers waiting for its turn
# Twice as long as ClickHouse lets a replica lag before it stops reading from it.
_REPLICATING_SECONDS = 600
_REPLICA_WAIT_SECONDS = 10
_MAX_LIVE_PAGES = 5
_STATE = """
    SELECT topic, key, argMax(value, written), toUnixTimestamp(now()) FROM notes
    WHERE topic IN ('setting', 'edition') GROUP BY topic, key ORDER BY key
"""


class ConnectionPool:
    """A process's connections to one store, opened on first use. Threads may share the pool."""

    def __init__(self, address: Address, spool: Path) -> None:
        self.address = address
        here = os.fsencode(f"{socket.gethostname()} {os.path.realpath(spool)}")
        self.spool = hashlib.sha256(here).hexdigest()[:16]
        """Identifies this machine's spool among all the spools that feed the store."""
        self.pruned: tuple[str, list[Pruned]] = ("", [])
        """A cache of the pruned runs, with its epoch. Every insert is checked against the runs."""
        self.as_of_day = 0
        """If this day is still to come, reads show what will be visible on it."""
        self._connections: dict[float, Connection] = {}
        self._lock = threading.Lock()

    def connection(self, timeout: float | None) -> Connection:
        seconds = _TIMEOUT if timeout is None else timeout + _INSERT_SECONDS
        with self._lock:
            if seconds not in self._connections:
                connection = Connection(self.address, seconds)
                try:
                    schema.prepare(connection)
                except BaseException:
                    connection.close()
                    raise
                self._connections[seconds] = connection
            return self._connections[seconds]

    def close(self) -> None:
        with self._lock:
            while self._connections:
                self._connections.popitem()[1].close()


def _row_key(row: SpanRow | feed.FeedRow) -> int:
    """Return a key for one arrival of a span, which fits a signed 64-bit integer."""
    return (row.span_key >> 1) ^ row.arrived


def edition_of(epoch: str) -> str:
    """Return the part of an epoch that `erase` and `prune` change, and that midnight does not."""
    return epoch.partition(" ")[0]


class ClickHouseStore:
    def __init__(self, pool: ConnectionPool, timeout: float | None = None) -> None:
        self._pool = pool
        self.connection = pool.connection(timeout)
        self._notes = Notes(self.connection, pool.spool)
        self.builds = Builds(self.connection)
        self._live_pages = 0
        self._refresh()

    def _refresh(self) -> None:
        found = self.connection.rows(_STATE)
        if not found:
            raise MemspanError(
                f"{self.connection.address} has lost the rows of its table notes. Restore that "
                "table from a backup, or name another database."
            )
        self._settings = {
            key: value for topic, key, value, _ in found if topic == "setting" and value
        }
        schema.check_format(self.connection, self._settings)
        self.now: int = found[0][3]
        """The second by the server's clock at which the epoch was last read."""
        today, days = self.now // cleanup.DAY, self.connection.address.days
        self._first_kept = cleanup.first_day_kept(self._settings, today)
        self.day = day = max(today, self._pool.as_of_day)
        """The day, counted from 1970 in UTC, whose window and retention reads follow."""
        first_kept = cleanup.first_day_kept(self._settings, day)
        self._first_visible = max(first_kept, day - days if days else 0)
        self._all = SpanTable(self.connection, self._first_kept)
        self._visible = SpanTable(self.connection, self._first_visible)
        # Each change of epoch is a note of its own, so that a slow clock cannot hide a change.
        tokens = "".join(key for topic, key, _, _ in found if topic == "edition")
        self._epoch = f"{hashlib.sha256(tokens.encode()).hexdigest()[:16]} {self._first_visible}"

    def close(self) -> None:
        """Leave the connection open in the pool, for the next instance."""

    def keep(self, days: int) -> None:
        """Have ClickHouse delete the spans older than `days` days; 0 keeps everything."""
        cleanup.keep(self.connection, days, self._settings, self.now // cleanup.DAY)
        self._refresh()

    def add(
        self, operations: Iterable[Operation], rejections: Iterable[Rejection] = ()
    ) -> Counter[Arrival]:
        arrivals = self._add(operations, 0)
        self._notes.reject(list(rejections))
        return arrivals

    def add_from_file(
        self,
        operations: Iterable[Operation],
        rejections: Iterable[Rejection],
        start: Bookmark,
        end: Bookmark,
    ) -> None:
        self._add(operations, copies.FROM_SPOOL)
        self._notes.advance(list(rejections), start, end)

    def _add(self, operations: Iterable[Operation], least_priority: int) -> Counter[Arrival]:
        """Append new and better copies. If two collectors append one span, reads merge both."""
        offered = [(rows.identity(op), op) for op in operations]
        if not offered:
            return Counter()
        if self._settings.get("format") != str(schema.FORMAT):
            # Only a writer raises the format, so a user who may only read still can.
            self._notes.write([NoteRow("setting", "format", str(schema.FORMAT))])
            self._settings["format"] = str(schema.FORMAT)
        stored = self._all.headers(identity for identity, _ in offered)
        taken: dict[rows.Identity, list[int]] = defaultdict(list)
        arrivals: Counter[Arrival] = Counter()
        written: list[tuple[Any, ...]] = []
        for identity, op in offered:
            priority = least_priority | copies.priority_of(op)
            current = rows.current(stored.get(identity, []))
            if current or identity in taken:
                arrival = Arrival.KNOWN
                priorities = [*taken.get(identity, ()), *self._priorities(current)]
                is_wanted = all(copies.may_improve(each, priority) for each in priorities)
            elif op.ended < self._first_kept * cleanup.DAY * 10**9:
                arrival, is_wanted = Arrival.PRUNED, op.sequence > 0  # only its number is kept
            else:
                is_wanted = not self._was_pruned(op)
                arrival = Arrival.NEW if is_wanted else Arrival.PRUNED
            if is_wanted and arrival is Arrival.PRUNED:
                written += rows.encode(op, removed=True)
            elif is_wanted:
                written += rows.encode(op, priority)
                taken[identity].append(priority)
            if not op.is_context:
                arrivals[arrival] += 1
        self._all.append(written)
        self._live_pages = 0
        return arrivals

    def _priorities(self, current: list[SpanRow]) -> Iterator[int]:
        for row in current:
            if row.version:  # assembled or rewritten, so no copy replaces it
                yield copies.SEALED
            elif not self._is_replicating(row.arrived):  # a newer row may still lack a quorum
                yield row.merit

    def _is_replicating(self, arrived: int) -> bool:
        return bool(self.connection.cluster) and arrived > self.now - _REPLICATING_SECONDS

    def _was_pruned(self, op: Operation) -> bool:
        runs = self._pruned_by_command()
        at = bisect_right(runs, (op.process, op.sequence + 1))
        return at > 0 and runs[at - 1].process == op.process and op.sequence <= runs[at - 1].last

    def bookmarks(self) -> dict[str, Bookmark]:
        return self._notes.bookmarks()

    def assemble(self, assembler: Assembler) -> None:
        # A later day's window counts rows differently, so it cannot share the readers' cursor.
        if self.day > self.now // cleanup.DAY or not assembly.is_needed(self._visible):
            return
        self._refresh()
        # Readers with the same window share their progress. Any of their cursors is valid.
        window = str(self.connection.address.days or "")
        cursor = self._notes.values("assembled").get(window)
        while page := feed.next_page(self._visible, cursor):
            assembly.catch_up(self._all, assembler, page)
            cursor = page.cursor
            self._notes.write([NoteRow("assembled", window, cursor)])
            if page.until >= self.now:
                break  # on a busy store the feed never ends

    def epoch(self) -> str:
        """Return the epoch, which also changes when a day expires or leaves the window."""
        self._refresh()
        return self._epoch

    @property
    def epoch_ends(self) -> int | None:
        """The midnight at which a window or a TTL will end the epoch, if any, in seconds."""
        is_daily = self.connection.address.days or "keep_days" in self._settings
        return (self.day + 1) * cleanup.DAY if is_daily else None

    def count_rows(self) -> int:
        """Return what `feed.rows_read` gives for a reader that has caught up."""
        return int(self._visible.query(f"SELECT count() FROM spans WHERE {VISIBLE_WEEKS}")[0][0])

    def changes(self, since: str | None) -> Changes:
        # Under steady traffic there is always another row, and a reader must get to its query.
        has_read_enough = self._live_pages >= _MAX_LIVE_PAGES
        page = None if has_read_enough else feed.next_page(self._visible, since)
        if page is None:
            self._live_pages = 0
            return Changes({}, since or "[]")
        self._live_pages += page.until >= self.now
        scenes = {entry.scene: entry.ended for entry in page.entries}
        # A new copy may take a span out of another scene, and a claim puts it into another.
        others = self._visible.all_copies(
            feed.IN_PAGE, bodies=False, after=page.after, until=page.until
        )
        spans = {(entry.ended, entry.span_key) for entry in page.entries}
        scenes |= {row.scene: row.ended for row in others if (row.ended, row.span_key) in spans}
        alone = {scene for scene in scenes if scene.startswith(ALONE)}
        others = self._visible.in_scenes(alone, bodies=False)
        spans = {(row.ended, row.span_key) for row in others if row.scene in alone}
        scenes |= {row.scene: row.ended for row in others if (row.ended, row.span_key) in spans}
        scenes.pop("", None)
        # Recent rows are listed even without `?cluster=`, since the host may be a load balancer.
        recent = [
            RecentRow(entry.scene, _row_key(entry), until)
            for entry in page.entries
            if entry.scene and (until := entry.arrived + _REPLICATING_SECONDS) > self.now
        ]
        return Changes(scenes, page.cursor, recent, self.now)

    def scenes(self, keys: Collection[str], recent: Collection[RecentRow] = ()) -> list[Operation]:
        """Return the operations, waiting if this replica lags the replica that `changes` read."""
        reported = {row.row_key for row in recent if row.until > self.now}
        deadline = time.monotonic() + _REPLICA_WAIT_SECONDS
        while time.monotonic() < deadline:
            operations, read = self._visible.scenes(keys)
            if not reported or reported <= set(map(_row_key, read)):
                return operations
            time.sleep(0.2)
        raise MemspanError(
            f"A replica of {self.connection.address} lacks spans that another has. Try again."
        )

    def spans(self) -> Iterator[Operation]:
        """Yield every operation, even outside the window, because erasing must see everything."""
        after = 0
        while (until := feed.end_of_page(self._all, after)) > after:
            found = rows.by_span(self._all.all_copies(feed.IN_PAGE, after=after, until=until))
            first_here = (
                row
                for group in found.values()
                if after < min(each.arrived for each in group) <= until
                for row in group
            )
            yield from self._all.apply_claims(rows.decode(first_here).values())
            after = until

    def find(self, wanted: SpanFilter) -> Iterator[Operation]:
        if wanted.needs_scan:
            yield from filter(wanted.matches, self.spans())
            return
        for turns in batched(wanted.turns, KEYS_PER_QUERY):
            yield from self._all.scenes([IN_TURN + turn for turn in turns])[0]
        for traces in map(set, batched(wanted.traces, KEYS_PER_QUERY)):
            found = rows.decode(self._all.by_keys("trace_key", map(rows.key, traces))).values()
            yield from (op for op in self._all.apply_claims(found) if op.trace_id in traces)

    def descriptions(self) -> Iterator[Mention]:
        return (mention for op in self.spans() for mention in op.mentions)

    def users(self) -> set[str]:
        return {user for op in self.spans() if (user := op.user or op.owner)}

    def rejections(self, limit: int) -> tuple[int, list[Rejection]]:
        return self._notes.rejections(limit)

    def rewrite(self, changed: Iterable[Operation], removed: Iterable[Operation] = ()) -> None:
        version = max(cleanup.newest_version(self.connection) + 1, FIRST_SEALED)
        edits = chain(((op, False) for op in changed), ((op, True) for op in removed))
        for batch in batched(edits, _EDITS_PER_INSERT):
            stored = self._all.headers(rows.identity(op) for op, _ in batch)
            self._all.append(
                [
                    row
                    for op, is_removed in batch
                    if rows.current(stored.get(rows.identity(op), []))
                    for row in rows.encode(op, copies.SEALED, version, removed=is_removed)
                ]
            )
        self._new_epoch()
        self._sweep()

    def _sweep(self) -> None:
        if cleanup.sweep(self.connection):
            self._new_epoch()  # cursors count rows, and a deleted row could mask a late row

    def pruned(self) -> list[Pruned]:
        gone = cleanup.expired_numbers(self.connection, self._first_visible)
        return ranges.merge_pruned([*self._pruned_by_command(), *gone])

    def _pruned_by_command(self) -> list[Pruned]:
        epoch, runs = self._pool.pruned
        if epoch != self._epoch:
            lists = (orjson.loads(note.value) for note in self._notes.read("pruned"))
            runs = ranges.merge_pruned(Pruned(*run) for listed in lists for run in listed)
            self._pool.pruned = self._epoch, runs
        return runs

    def set_pruned(self, runs: Iterable[Pruned], read: Bookmark) -> None:
        """Replace this machine's list of pruned runs. Other machines' lists stay in force."""
        self._notes.write([NoteRow("pruned", "", json(list(map(tuple, runs))), self._pool.spool)])
        self._new_epoch()
        self._notes.write([self._notes.bookmark(read)])

    def _new_epoch(self) -> None:
        self._notes.write([NoteRow("edition", os.urandom(8).hex())])
        self._refresh()

    def forget_inputs(self, keep: Iterable[str]) -> None:
        self._notes.forget_inputs(set(keep))

    def compact(self) -> None:
        self._sweep()
        edition = edition_of(self.epoch())
        self.builds.drop([b for b in self.builds.all() if edition_of(b.epoch) != edition])
        cleanup.clear_disk(self.connection, self._first_kept)

    def verdicts(self, model: str | None = None) -> dict[TextPair, bool]:
        return self._notes.verdicts(model)

    def add_verdict(self, pair: TextPair, model: str, corrects: bool) -> None:
        self._notes.add_verdict(pair, model, corrects)
