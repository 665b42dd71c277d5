"""Adds operations to the SQLite tables."""

import hashlib
import sqlite3
from typing import Any

import orjson

from memspan.conventions import Kind
from memspan_collector.model import Operation
from memspan_collector.store import rows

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
_UPSERT_PROCESS = """
    INSERT INTO processes VALUES (?, ?, 1, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
        spans = spans + 1,
        last_sequence = max(last_sequence, excluded.last_sequence),
        trimmed = trimmed + excluded.trimmed,
        masked = masked + excluded.masked
"""
_UPSERT_GAP = "INSERT INTO gaps VALUES (?, 1) ON CONFLICT (message) DO UPDATE SET count = count + 1"


class Writer:
    """Lives for one transaction: the ids that it remembers are void after a rollback."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute
        self._run_many = connection.executemany
        self._text_ids: dict[bytes, int] = {}
        self._memory_ids: dict[str, int] = {}

    def add(self, operation: Operation) -> None:
        """Store the operation, unless its span is stored already."""
        span = bytes.fromhex(operation.trace_id + operation.span_id)
        if self._run("SELECT 1 FROM operations WHERE span = ?", (span,)).fetchone():
            return
        row = self._run(
            "INSERT INTO operations VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (
                span,
                operation.kind.value,
                operation.started,
                operation.ended,
                operation.turn,
                rows.pack(operation, self._text_id),
            ),
        ).lastrowid
        self._run_many(
            "INSERT INTO mentions VALUES (?, ?, ?, ?, ?)",
            [
                (row, position, self._memory_id(m.id), m.role.value, rows.pack(m, self._text_id))
                for position, m in enumerate(operation.mentions)
            ],
        )
        self._update_caches(operation)

    def _update_caches(self, op: Operation) -> None:
        self._run(
            _UPSERT_PROCESS, (op.process, op.service, op.sequence, op.trimmed or 0, op.masked or 0)
        )
        self._run_many(_UPSERT_GAP, [(gap,) for gap in op.gaps or ()])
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
