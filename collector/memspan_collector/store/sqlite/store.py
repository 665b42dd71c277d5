"""The SQLite store. `interface.Store` documents its methods."""

import contextlib
import json
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import astuple
from pathlib import Path

from memspan_collector.errors import MemspanError
from memspan_collector.model import (
    ALONE,
    IN_TURN,
    Arrival,
    Bookmark,
    Form,
    Mention,
    Operation,
    Pruned,
    Rejection,
    TextPair,
)
from memspan_collector.store.copies import FROM_SPOOL, SEALED
from memspan_collector.store.filters import SpanFilter
from memspan_collector.store.interface import NATIVE_SPAN_LAG, Assembler, Changes, RecentRow
from memspan_collector.store.sqlite import codec, database, scan
from memspan_collector.store.sqlite.writer import Writer

_TRACES_PER_COMMIT = 500
_ROWS_PER_READ = 20_000
_IN_TURNS = "turn IN (...) AND form != 'foreign'"
_ALONE = "span IN (...) AND +turn IS NULL AND form != 'foreign'"
_DELETE_EMPTY_TRACES = """
    DELETE FROM foreign_traces
    WHERE id NOT IN (SELECT substr(span, 1, 16) FROM operations WHERE form = 'foreign')
"""
_NEW_EPOCH = "UPDATE edition SET token = random()"


class SqliteStore:
    def __init__(self, path: Path | None, timeout: float = database.BUSY_SECONDS) -> None:
        """`timeout` is how many seconds to wait for another writer."""
        self._connection: sqlite3.Connection = database.connect(path, timeout)
        self._run = self._connection.execute

    def close(self) -> None:
        self._connection.close()

    def add(
        self, operations: Iterable[Operation], rejections: Iterable[Rejection] = ()
    ) -> Counter[Arrival]:
        with self._writer() as writer:
            arrivals = writer.add(operations)
            self._reject(rejections)
        return arrivals

    def add_from_file(
        self,
        operations: Iterable[Operation],
        rejections: Iterable[Rejection],
        start: Bookmark,
        end: Bookmark,
    ) -> None:
        with self._writer() as writer:
            writer.add(operations, FROM_SPOOL)
            # A line that was rejected as cut off may have been completed since.
            self._run(
                "DELETE FROM rejections WHERE file = ? AND line BETWEEN ? AND ?",
                (start.file, start.line + 1, end.line + 1),
            )
            self._reject(rejections)
            self._bookmark(end)

    def assemble(self, assembler: Assembler) -> None:
        stale = "SELECT id, started, ended FROM foreign_traces WHERE stale LIMIT ?"
        more = self._run(stale, (1,)).fetchall()
        while more:
            with self._writer() as writer:
                traces = self._run(stale, (_TRACES_PER_COMMIT,)).fetchall()
                for trace in traces:
                    self._assemble(writer, assembler, *trace)
            more = traces[_TRACES_PER_COMMIT - 1 :]

    def _assemble(
        self, writer: Writer, assembler: Assembler, trace: bytes, started: int, ended: int
    ) -> None:
        bounds = (trace + b"\x00" * 8, trace + b"\xff" * 8)
        within = codec.load(self._connection, "span BETWEEN ? AND ?", *bounds)
        period = "ended BETWEEN ? AND ? + ? AND form = 'native'"
        nearby = codec.load(self._connection, period, started, ended, NATIVE_SPAN_LAG)
        found = within + [op for op in nearby if op.trace_id != trace.hex()]
        foreign, native, old = (
            [op for op in found if op.form is form]
            for form in (Form.FOREIGN, Form.NATIVE, Form.ASSEMBLED)
        )
        new = {op.span: op for op in assembler(foreign, native)}
        for op in old:
            if new.get(op.span) == op:
                del new[op.span]
            else:
                writer.remove(op)
        for op in new.values():
            writer.insert(op)
        self._run("UPDATE foreign_traces SET stale = 0 WHERE id = ?", (trace,))

    def rewrite(self, changed: Iterable[Operation], removed: Iterable[Operation] = ()) -> None:
        with self._writer() as writer:
            for op in removed:
                writer.remove(op)
            for op in changed:
                if writer.remove(op):
                    writer.insert(op, SEALED)
            self._run("DELETE FROM revisions")
            self._run(_NEW_EPOCH)

    def set_pruned(self, runs: Iterable[Pruned], read: Bookmark) -> None:
        with database.transaction(self._connection):
            self._run("DELETE FROM pruned")
            self._connection.executemany("INSERT OR REPLACE INTO pruned VALUES (?, ?, ?)", runs)
            self._run(_NEW_EPOCH)
            self._bookmark(read)

    def forget_inputs(self, keep: Iterable[str]) -> None:
        others = "WHERE file NOT IN (SELECT value FROM json_each(?))"
        names = json.dumps(list(keep))
        with database.transaction(self._connection):
            for table in ("rejections", "bookmarks"):
                self._run(f"DELETE FROM {table} {others}", (names,))

    def compact(self) -> None:
        with database.transaction(self._connection):
            codec.delete_unreferenced(self._connection)
            self._run(_DELETE_EMPTY_TRACES)
        # Deleted rows linger in free pages until a vacuum, and in the log until it is truncated.
        self._run("VACUUM")
        busy, _, _ = self._run("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            raise MemspanError(
                "Another program is in the middle of reading the store, so its files still hold "
                "the old bytes. Close that program and run this command again."
            )

    @contextlib.contextmanager
    def _writer(self) -> Iterator[Writer]:
        with database.transaction(self._connection):
            writer = Writer(self._connection)
            yield writer
            writer.flush()

    def _reject(self, rejections: Iterable[Rejection]) -> None:
        insert = "INSERT OR IGNORE INTO rejections VALUES (?, ?, ?)"
        self._connection.executemany(insert, map(astuple, rejections))

    def _bookmark(self, bookmark: Bookmark) -> None:
        self._run("INSERT OR REPLACE INTO bookmarks VALUES (?, ?, ?, ?)", astuple(bookmark))

    def bookmarks(self) -> dict[str, Bookmark]:
        return {row[0]: Bookmark(*row) for row in self._run("SELECT * FROM bookmarks")}

    def epoch(self) -> str:
        return str(self._run("SELECT token FROM edition").fetchone()[0])

    def changes(self, since: str | None) -> Changes:
        # A cursor is the last row read of `operations` and of `revisions`, and that row's span.
        *numbers, last_span = (since or "0 0 -").split()
        row, revision = map(int, numbers)
        if row and self._was_rewound(row, last_span):
            self._run(_NEW_EPOCH)
            return Changes({}, since or "")
        with database.snapshot(self._connection):
            query = "SELECT id, turn, span, ended, form FROM operations WHERE id > ? LIMIT ?"
            added = self._run(query, (row, _ROWS_PER_READ)).fetchall()
            query = "SELECT id, scene, ended FROM revisions WHERE id > ? LIMIT ?"
            revised = self._run(query, (revision, _ROWS_PER_READ)).fetchall()
        scenes = {scene: ended for _, scene, ended in revised}
        for _, turn, span, ended, form in added:
            if form != "foreign":
                scenes[ALONE + span.hex() if turn is None else IN_TURN + turn] = ended
        row, last_span = (added[-1][0], added[-1][2].hex()) if added else (row, last_span)
        return Changes(scenes, f"{row} {revised[-1][0] if revised else revision} {last_span}")

    def _was_rewound(self, row: int, span: str) -> bool:
        """Return whether a backup has replaced the file since a reader saw this row."""
        newest, found = self._run(
            "SELECT (SELECT seq FROM sqlite_sequence WHERE name = 'operations'),"
            " (SELECT span FROM operations WHERE id = ?)",
            (row,),
        ).fetchone()
        return row > (newest or 0) or (found is not None and found.hex() != span)

    def scenes(self, keys: Collection[str], recent: Collection[RecentRow] = ()) -> list[Operation]:
        # Sorted, because neighbours in an index share a page.
        turns = sorted({key[1:] for key in keys if key[0] == IN_TURN})
        spans = sorted({bytes.fromhex(key[1:]) for key in keys if key[0] == ALONE})
        with database.snapshot(self._connection):
            rows = database.select_among(self._run, codec.SELECT + _IN_TURNS, turns)
            rows += database.select_among(self._run, codec.SELECT + _ALONE, spans)
            return codec.decode(self._connection, rows)

    def rejections(self, limit: int) -> tuple[int, list[Rejection]]:
        (count,) = self._run("SELECT count(*) FROM rejections").fetchone()
        first = self._run("SELECT * FROM rejections LIMIT ?", (limit,))
        return count, [Rejection(*row) for row in first]

    def pruned(self) -> list[Pruned]:
        return [Pruned(*run) for run in self._run("SELECT * FROM pruned ORDER BY process, first")]

    def spans(self) -> Iterator[Operation]:
        with database.snapshot(self._connection):
            (last,) = self._run("SELECT coalesce(max(id), 0) FROM operations").fetchone()
            for start in range(0, last, _ROWS_PER_READ):
                page = (start + 1, start + _ROWS_PER_READ)
                yield from codec.load(self._connection, "id BETWEEN ? AND ?", *page)

    def find(self, wanted: SpanFilter) -> Iterator[Operation]:
        return scan.find(self._connection, wanted)

    def descriptions(self) -> Iterator[Mention]:
        return scan.descriptions(self._connection)

    def users(self) -> set[str]:
        return scan.users(self._connection)

    def verdicts(self, model: str | None = None) -> dict[TextPair, bool]:
        query = "SELECT old, new, corrects FROM verdicts WHERE model = coalesce(?, model)"
        query += " ORDER BY rowid"
        return {TextPair(old, new): bool(yes) for old, new, yes in self._run(query, (model,))}

    def add_verdict(self, pair: TextPair, model: str, corrects: bool) -> None:
        self._run("INSERT OR IGNORE INTO verdicts VALUES (?, ?, ?, ?)", (*pair, model, corrects))
