"""Adds operations to the SQLite tables, removes them, and keeps the caches in step."""

import hashlib
import sqlite3
from typing import Any

import orjson

from memspan.conventions import Kind
from memspan_collector.model import Arrival, Form, Operation
from memspan_collector.store import claims, copies, rows
from memspan_collector.store.copies import Copy

# min() and the latest answer do not depend on which span came first.
_UPSERT_TURN = """
    INSERT INTO turns VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
        session = coalesce(min(session, excluded.session), session, excluded.session),
        user = coalesce(min(user, excluded.user), user, excluded.user),
        started = min(started, excluded.started),
        input = coalesce(input, excluded.input),
        output = CASE WHEN excluded.answered > coalesce(answered, -1)
                 THEN excluded.output ELSE output END,
        answered = coalesce(max(answered, excluded.answered), answered, excluded.answered),
        inferred = coalesce(inferred, excluded.inferred)
"""
_COUNT_IN_PROCESS = """
    INSERT INTO processes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id, service) DO UPDATE SET
        spans = spans + excluded.spans,
        last_sequence = max(last_sequence, excluded.last_sequence),
        trimmed = trimmed + excluded.trimmed,
        masked = masked + excluded.masked
"""
_COUNT_GAP = """
    INSERT INTO gaps VALUES (?, ?) ON CONFLICT (message) DO UPDATE SET
        count = count + excluded.count
"""
_UPSERT_TRACE = """
    INSERT INTO foreign_traces VALUES (?, ?, ?, 1) ON CONFLICT (id) DO UPDATE SET
        started = min(started, excluded.started), ended = max(ended, excluded.ended)
"""
_COPY = "span = ? AND (form = 'foreign') = ?"


class Writer:
    """Lives for one transaction, which ends with `finish`: a rollback voids what it remembers."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._run = connection.execute
        self._run_many = connection.executemany
        self._text_ids: dict[bytes, int] = {}
        self._memory_ids: dict[str, int] = {}
        self._any_pruned = self._run("SELECT 1 FROM pruned").fetchone() is not None
        self._arrived: list[Operation] = []
        self._shrunk_turns: set[str | None] = set()

    def add(self, operation: Operation, merit: int = 0) -> Arrival:
        """Store the operation, unless as good a copy of its span is stored already."""
        merit |= copies.merit_of(operation)
        query = f"SELECT id, form, merit FROM operations WHERE {_COPY}"
        if stored := self._run(query, _key(operation)).fetchone():
            row, form, stored_merit = stored
            if form != Form.ASSEMBLED and copies.may_improve(stored_merit, merit):
                self._merge(row, stored_merit, operation, merit)
            return Arrival.KNOWN
        if self._any_pruned and self._was_pruned(operation):
            return Arrival.PRUNED
        self.insert(operation, merit)
        self._arrived.append(operation)
        return Arrival.NEW

    def insert(self, op: Operation, merit: int = 0) -> None:
        op = claims.applied(self._connection, op)
        claims.add(self._connection, op)
        packed = rows.pack(op, self._text_id)
        row = self._run(
            "INSERT INTO operations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(bytes.fromhex(op.span), op.form.value, merit, op.kind.value),
                *(op.started, op.ended, op.turn, packed),
            ),
        ).lastrowid
        self._run_many(
            "INSERT INTO mentions VALUES (?, ?, ?, ?, ?)",
            [
                (row, position, self._memory_id(m.id), m.role.value, rows.pack(m, self._text_id))
                for position, m in enumerate(op.mentions)
            ],
        )
        if op.form is not Form.FOREIGN:
            self._count(op, 1)
            self._update_turn(op)

    def remove(self, operation: Operation) -> Operation | None:
        """Remove the stored copy of this operation's span, and return it."""
        for row, stored in rows.load(self._connection, _COPY, *_key(operation)).items():
            self._run("DELETE FROM operations WHERE id = ?", (row,))
            self._run("DELETE FROM mentions WHERE operation = ?", (row,))
            claims.remove(self._connection, stored)
            if stored.form is not Form.FOREIGN:
                self._count(stored, -1)
                self._run("INSERT INTO revisions VALUES (NULL, ?, ?)", (stored.scene, stored.ended))
                self._shrunk_turns.add(stored.turn)
            return stored
        return None

    def finish(self) -> None:
        self._mark_stale_traces()
        if not self._shrunk_turns:
            return
        for turn in filter(None, self._shrunk_turns):
            self._run("DELETE FROM turns WHERE id = ?", (turn,))
            for op in rows.load(self._connection, "turn = ? AND form != 'foreign'", turn).values():
                self._update_turn(op)
        self._run("DELETE FROM gaps WHERE count = 0")
        self._run("DELETE FROM processes WHERE spans = 0")

    def _merge(self, row: int, stored_merit: int, offered: Operation, merit: int) -> None:
        stored = rows.load(self._connection, "id = ?", row)[row]
        best, merit = copies.merge(Copy(stored, stored_merit), Copy(offered, merit))
        if best == stored:
            self._run("UPDATE operations SET merit = ? WHERE id = ?", (merit, row))
        else:
            self.remove(stored)
            self.insert(best, merit)
            self._arrived.append(best)

    def _was_pruned(self, op: Operation) -> bool:
        query = "SELECT last FROM pruned WHERE process = ? AND first <= ? ORDER BY first DESC"
        run = self._run(query + " LIMIT 1", (op.process, op.sequence)).fetchone()
        return run is not None and op.sequence <= run[0]

    def _mark_stale_traces(self) -> None:
        self._run_many(
            _UPSERT_TRACE,
            [
                (bytes.fromhex(op.trace_id), op.started, op.ended)
                for op in self._arrived
                if op.form is Form.FOREIGN and not op.is_context
            ],
        )
        mark = "UPDATE foreign_traces SET stale = 1 WHERE "
        traces = {op.trace_id for op in self._arrived}
        self._run_many(mark + "id = ?", [(bytes.fromhex(trace),) for trace in traces])
        # A native span may record the same call as a foreign one in another trace.
        if native := [op for op in self._arrived if op.form is Form.NATIVE]:
            period = (min(op.started for op in native), max(op.ended for op in native))
            self._run(mark + "ended >= ? AND started <= ?", period)

    def _count(self, op: Operation, step: int) -> None:
        losses = (step * (op.trimmed or 0), step * (op.masked or 0))
        self._run(_COUNT_IN_PROCESS, (op.process, op.service or "", step, op.sequence, *losses))
        self._run_many(_COUNT_GAP, [(gap, step) for gap in op.gaps or ()])

    def _update_turn(self, op: Operation) -> None:
        if op.turn is not None:
            is_turn = op.kind in (Kind.TURN_START, Kind.TURN)
            input_ = self._text_id(op.input) if is_turn and op.input is not None else None
            output = None if op.output is None else self._text_id(op.output)
            answered = None if output is None else op.ended
            inferred = op.inferred if is_turn else None
            self._run(
                _UPSERT_TURN,
                (op.turn, op.session, op.user, op.started, input_, output, answered, inferred),
            )

    def _text_id(self, value: Any) -> int:
        json = orjson.dumps(value)
        if json not in self._text_ids:
            digest = hashlib.sha256(json).digest()[:16]
            self._text_ids[json] = self._find_or_add(
                "SELECT id FROM texts WHERE hash = ?",
                "INSERT INTO texts VALUES (NULL, ?, ?)",
                (digest, json.decode()),
            )
        return self._text_ids[json]

    def _memory_id(self, name: str) -> int:
        if name not in self._memory_ids:
            self._memory_ids[name] = self._find_or_add(
                "SELECT id FROM memories WHERE name = ?",
                "INSERT INTO memories VALUES (NULL, ?)",
                (name,),
            )
        return self._memory_ids[name]

    def _find_or_add(self, find: str, add: str, values: tuple[Any, ...]) -> int:
        found = self._run(find, values[:1]).fetchone()
        return int(found[0] if found else self._run(add, values).lastrowid or 0)


def _key(operation: Operation) -> tuple[bytes, bool]:
    return bytes.fromhex(operation.span), operation.form is Form.FOREIGN
