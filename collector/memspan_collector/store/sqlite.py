"""The SQLite store. An instance belongs to one thread; any number may share a file."""

import sqlite3
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any, Literal

import orjson

from memspan_collector.model import (
    Bookmark,
    Conversation,
    Health,
    Operation,
    Rejection,
    TextPair,
    TurnSummary,
)
from memspan_collector.store import database, rows
from memspan_collector.store.writer import Writer

_REJECTIONS_LISTED = 20
_AFTER_EVERY_CHARACTER = "\U0010ffff"
_TURNS = """
    SELECT turns.id, session, user, asked.json, said.json, started, inferred FROM turns
    LEFT JOIN texts AS asked ON asked.id = input LEFT JOIN texts AS said ON said.id = output
"""


class SqliteStore:
    def __init__(self, path: Path | None) -> None:
        self._connection: sqlite3.Connection = database.connect(path)
        self._run = self._connection.execute

    def close(self) -> None:
        self._connection.close()

    def add(self, operations: Iterable[Operation]) -> None:
        """Store operations. Adding one again changes nothing."""
        with database.transaction(self._connection):
            self._write(operations)

    def add_from_file(
        self,
        operations: Iterable[Operation],
        rejections: Iterable[Rejection],
        start: Bookmark,
        end: Bookmark,
    ) -> None:
        """Store what lies between two places in a file, and remember the later one."""
        with database.transaction(self._connection):
            self._write(operations)
            # What was wrong with these lines when they were last read may have been completed.
            self._run(
                "DELETE FROM rejections WHERE file = ? AND line BETWEEN ? AND ?",
                (start.file, start.line + 1, end.line + 1),
            )
            self._connection.executemany(
                "INSERT OR IGNORE INTO rejections VALUES (?, ?, ?)", map(astuple, rejections)
            )
            self._run("INSERT OR REPLACE INTO bookmarks VALUES (?, ?, ?, ?)", astuple(end))

    def _write(self, operations: Iterable[Operation]) -> None:
        writer = Writer(self._connection)
        for operation in operations:
            writer.add(operation)

    def bookmarks(self) -> dict[str, Bookmark]:
        return {row[0]: Bookmark(*row) for row in self._run("SELECT * FROM bookmarks")}

    def conversations(self) -> list[Conversation]:
        """The most recently active first."""
        query = "SELECT session, count(*) FROM turns GROUP BY session ORDER BY max(started) DESC"
        return [Conversation(*row) for row in self._run(query)]

    def newest_turns(self, limit: int | None) -> list[TurnSummary]:
        """Oldest first."""
        clause = "ORDER BY started DESC, turns.id DESC LIMIT ?"
        return self._turns(clause, -1 if limit is None else limit)[::-1]

    def turns_in(self, session: str | None) -> list[TurnSummary]:
        return self._turns("WHERE session IS ? ORDER BY started, turns.id", session)

    def turn(self, id_: str) -> TurnSummary:
        return self._turns("WHERE turns.id = ?", id_)[0]

    def _turns(self, clause: str, parameter: object) -> list[TurnSummary]:
        return [
            TurnSummary(id_, session, user, _loads(asked), _loads(said), *rest)
            for id_, session, user, asked, said, *rest in self._run(_TURNS + clause, (parameter,))
        ]

    def ids_starting(self, what: Literal["turn", "memory"], prefix: str, limit: int) -> list[str]:
        """In order, so an exact match comes first."""
        table, column = ("turns", "id") if what == "turn" else ("memories", "name")
        query = f"SELECT {column} FROM {table} WHERE {column} BETWEEN ? AND ? ORDER BY 1 LIMIT ?"
        return [
            id_ for (id_,) in self._run(query, (prefix, prefix + _AFTER_EVERY_CHARACTER, limit))
        ]

    def revision(self) -> tuple[object, ...]:
        """Changes whenever `operations` or `verdicts` would."""
        newest = self._run("SELECT id, span FROM operations ORDER BY id DESC LIMIT 1").fetchone()
        return (newest, self._run("SELECT max(rowid) FROM verdicts").fetchone())

    def operations(self) -> list[Operation]:
        with database.snapshot(self._connection):
            texts = {
                id_: orjson.loads(json) for id_, json in self._run("SELECT id, json FROM texts")
            }
            names = dict(self._run("SELECT id, name FROM memories"))
            operations = {
                row[0]: rows.unpack_operation(row[1:], texts)
                for row in self._run("SELECT * FROM operations")
            }
            for operation, memory, role, details in self._run(
                "SELECT operation, memory, role, details FROM mentions ORDER BY operation, position"
            ):
                mention = rows.unpack_mention(names[memory], role, details, texts)
                operations[operation].mentions.append(mention)
        return list(operations.values())

    def verdicts(self, model: str | None = None) -> dict[TextPair, bool]:
        """Whether the newer text corrects the older: by this model, or by the last one asked."""
        query = "SELECT old, new, corrects FROM verdicts WHERE model = coalesce(?, model)"
        query += " ORDER BY rowid"
        return {TextPair(old, new): bool(yes) for old, new, yes in self._run(query, (model,))}

    def add_verdict(self, pair: TextPair, model: str, corrects: bool) -> None:
        self._run("INSERT OR IGNORE INTO verdicts VALUES (?, ?, ?, ?)", (*pair, model, corrects))

    def health(self) -> Health:
        totals = self._run(
            "SELECT total(spans), total(max(last_sequence - spans, 0)), total(trimmed),"
            " total(masked), (SELECT count(*) FROM turns), (SELECT count(*) FROM rejections)"
            " FROM processes"
        ).fetchone()
        spans, lost, trimmed, masked, turns, rejected = map(int, totals)
        services = self._run("SELECT DISTINCT coalesce(service, '') FROM processes ORDER BY 1")
        rejections = self._run("SELECT * FROM rejections LIMIT ?", (_REJECTIONS_LISTED,))
        return Health(
            spans=spans,
            turns=turns,
            services=[service for (service,) in services],
            lost_spans=lost,
            trimmed_values=trimmed,
            masked_secrets=masked,
            gaps=dict(self._run("SELECT * FROM gaps ORDER BY count DESC, message")),
            rejected=rejected,
            rejections=[Rejection(*row) for row in rejections],
        )


def _loads(json: str | None) -> Any:
    return None if json is None else orjson.loads(json)
