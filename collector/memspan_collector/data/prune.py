"""Removes old turns, and keeps of them only what shaped the memories that still matter."""

import contextlib
import os
import pickle
import sqlite3
import time
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from memspan._otlp import datadir
from memspan_collector.batching import batched
from memspan_collector.data import encoding, spool_editing
from memspan_collector.data.export import write_file
from memspan_collector.data.related_history import named_in, neighbours, state_changes
from memspan_collector.errors import cannot
from memspan_collector.history.dependencies import FOREVER
from memspan_collector.history.memory import Memory
from memspan_collector.history.status import is_retired
from memspan_collector.ingest import pruned
from memspan_collector.model import Form, Operation, Pruned
from memspan_collector.queries.dataset import Dataset
from memspan_collector.store.filters import SpanFilter
from memspan_collector.store.ranges import merge_pruned
from memspan_collector.store.sqlite.database import select_among
from memspan_collector.whatif import branch_store

# A running agent may still append to a spool file that was written this recently.
_IN_USE_SECONDS = 60
_SCENES_PER_BATCH, _MEMORIES_PER_BATCH = 500, 1_000
_PLAN_TABLES = """
    CREATE TABLE needed (id TEXT UNIQUE);  -- the memories whose history is kept
    CREATE TABLE turns (id TEXT);  -- the turns that go
    CREATE TABLE traces (id TEXT UNIQUE);  -- other senders' traces that lose a turn
    CREATE TABLE numbers (process TEXT, first INTEGER, last INTEGER);  -- pruned sequence numbers
    CREATE TABLE edits (span TEXT, is_foreign, removed, operation BLOB, UNIQUE (span, is_foreign));
"""


class PrunePlan:
    """What pruning would remove. Nothing changes until `carry_out` is called.

    The plan is kept in a temporary SQLite database, since it may list millions of spans.
    """

    def __init__(self, dataset: Dataset, before: datetime) -> None:
        self._storage, self._index = dataset.storage, dataset.index
        self._queries = dataset.local_queries()
        self._cutoff = max(0, min(int(before.timestamp() * 1e9), FOREVER))
        self._plan = sqlite3.connect("")
        weakref.finalize(self, self._plan.close)
        self._plan.executescript(_PLAN_TABLES)
        self.turns = self.spans = self.spans_kept = 0
        self.turns_left = self._queries.bulk.turns_ended_since(self._cutoff)
        self.memories = self._find_needed_memories()
        self._plan_old_scenes()
        self._plan_foreign_traces()

    def _find_needed_memories(self) -> int:
        """Fill the table `needed`, and return how many memories are left out of it."""
        total, now = 0, time.time_ns()
        for batch in batched(self._queries.bulk.memories(self._cutoff), _MEMORIES_PER_BATCH):
            total += len(batch)
            unnamed = self._queries.view.inquiry().history.fetch(
                m for m, named in batch if not named
            )
            self._need(id_ for id_, named in batch if named)
            self._need(memory.id for memory in unnamed if _is_still_stored(memory, now))
        unread = "SELECT rowid, id FROM needed WHERE rowid > ? ORDER BY rowid LIMIT ?"
        last = 0
        while rows := self._plan.execute(unread, (last, _MEMORIES_PER_BATCH)).fetchall():
            last, history = rows[-1][0], self._queries.view.inquiry().history
            self._need(list(neighbours(history, (id_ for _, id_ in rows))))
        return total - last

    def _need(self, ids: Iterable[str]) -> None:
        self._plan.executemany("INSERT OR IGNORE INTO needed VALUES (?)", zip(ids))

    def _plan_old_scenes(self) -> None:
        losses = self._queries.bulk.losses()
        for keys in batched(self._queries.bulk.scene_keys(self._cutoff), _SCENES_PER_BATCH):
            inquiry = self._queries.view.inquiry()
            scenes = inquiry.load(keys)
            query = "SELECT id FROM needed WHERE id IN (...)"
            needed = {id_ for (id_,) in select_among(self._plan.execute, query, named_in(scenes))}
            for scene in scenes:
                changes = state_changes(scene, needed, inquiry.confirmations, FOREVER)
                kept = {op.span: op for op in changes}
                self.spans_kept += len(kept)
                self.spans += len(scene.operations) - len(kept)
                for op in scene.operations:
                    self._plan_operation(op, kept.get(op.span), losses)
                if scene.turn is not None:
                    self.turns += 1
                    self._plan.execute("INSERT INTO turns VALUES (?)", (scene.turn.id,))

    def _plan_operation(
        self, op: Operation, kept: Operation | None, losses: dict[tuple[str, int], int]
    ) -> None:
        self._edit(op, kept)
        if op.form is Form.ASSEMBLED:
            self._plan.execute("INSERT OR IGNORE INTO traces VALUES (?)", (op.trace_id,))
        # A span that was lost among pruned ones would have been pruned too.
        first = op.sequence - losses.get((op.process, op.sequence), 0)
        last = op.sequence - (kept is not None or op.form is not Form.NATIVE)
        if op.process and first <= last:
            self._plan.execute("INSERT INTO numbers VALUES (?, ?, ?)", (op.process, first, last))

    def _plan_foreign_traces(self) -> None:
        """Remove other senders' spans by whole traces, since a part cannot be assembled again."""
        with self._storage.open_to_read() as store:
            foreign = store.find(SpanFilter(foreign=True))
            for batch in batched(foreign, _SCENES_PER_BATCH):
                traces = {op.trace_id for op in batch}
                operations = list(store.find(SpanFilter(traces=traces)))
                query = "SELECT id FROM traces WHERE id IN (...)"
                closed = {id_ for (id_,) in select_among(self._plan.execute, query, traces)}
                closed |= traces - {op.trace_id for op in operations if op.ended >= self._cutoff}
                for op in operations:
                    if op.trace_id in closed and op.form is not Form.NATIVE:
                        self._edit(op, None if op.form is Form.FOREIGN else op)

    def _edit(self, op: Operation, kept: Operation | None) -> None:
        """Plan to replace a span by `kept`, or to remove it. An earlier decision on it stands."""
        if kept is None:
            planned = replace(op, mentions=[]).without_content()
        elif (planned := replace(kept, form=Form.NATIVE)) == op:
            return
        row = (op.span, op.form is Form.FOREIGN, kept is None, pickle.dumps(planned))
        self._plan.execute("INSERT OR IGNORE INTO edits VALUES (?, ?, ?, ?)", row)

    def _operations(self, *, removed: bool) -> Iterator[Operation]:
        query = "SELECT operation FROM edits WHERE removed = ? ORDER BY rowid"
        return (pickle.loads(packed) for (packed,) in self._plan.execute(query, (removed,)))

    @property
    def is_empty(self) -> bool:
        return self._plan.execute("SELECT 1 FROM edits").fetchone() is None

    def carry_out(self) -> None:
        """Prune the spool first, so that a second run after a crash finds the same work."""
        spool = self._storage.spool
        try:
            datadir.prepare(self._storage.folder)
            numbers = self._plan.execute("SELECT * FROM numbers ORDER BY process, first")
            batches = batched(map(Pruned._make, numbers), _SCENES_PER_BATCH)
            pruned.extend(spool, (run for batch in batches for run in merge_pruned(batch)))
            self._prune_spool(spool)
        except OSError as error:
            raise cannot(f"change {spool}", error) from error
        branches = branch_store.BranchStore(self._storage.folder)
        for turns in batched(self._plan.execute("SELECT id FROM turns"), _MEMORIES_PER_BATCH):
            branch_store.remove(branches.files(id_ for (id_,) in turns))
        with self._storage.open() as store:
            store.rewrite(self._operations(removed=False), self._operations(removed=True))
            store.forget_inputs(keep=os.listdir(spool))
        self.compact()

    def compact(self) -> None:
        with self._storage.open() as store:
            store.compact()
        self._index.wipe()

    def _prune_spool(self, spool: Path) -> None:
        paths = sorted(spool.glob("*.jsonl"))
        if paths and any(self._operations(removed=False)):
            name = f"{time.strftime('%Y%m%dT%H%M%S')}-kept-{os.urandom(4).hex()}.jsonl"
            write_file(spool / name, encoding.lines(self._operations(removed=False)))

        def edit(span: spool_editing.RawSpan) -> spool_editing.RawSpan | None:
            name = f"{span.get('traceId')}{span.get('spanId')}".lower()
            is_outdated = self._plan.execute("SELECT 1 FROM edits WHERE span = ?", (name,))
            return None if is_outdated.fetchone() else span

        for path in paths:
            spool_editing.overwrite(path, [edit], blank_torn=False)
            with contextlib.suppress(FileNotFoundError):
                if _is_blank(path) and time.time() - path.stat().st_mtime > _IN_USE_SECONDS:
                    path.unlink()


def _is_still_stored(memory: Memory, now: int) -> bool:
    """A later turn may retrieve a live memory, or be asked why it did not."""
    is_written = any(event.is_write for event in memory.events)
    return is_written and not is_retired(memory.state.status_at(now))


def _is_blank(path: Path) -> bool:
    with path.open("rb") as file:
        return all(line.isspace() for line in file)
