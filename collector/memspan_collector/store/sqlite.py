"""The SQLite store. An instance belongs to one thread; any number may share a file."""

import functools
import sqlite3
from collections.abc import Callable, Collection, Iterable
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
    TurnSummary,
)
from memspan_collector.store import database, rows
from memspan_collector.store.writer import Writer

_REJECTIONS_LISTED = 20
_AFTER_EVERY_CHARACTER = "\U0010ffff"
_TURNS = """
    SELECT turns.id, session, user, asked.json, said.json, started FROM turns
    LEFT JOIN texts AS asked ON asked.id = input LEFT JOIN texts AS said ON said.id = output
"""
_NAMED = "SELECT id FROM memories WHERE name IN (SELECT value FROM json_each(:names))"
_IN_TURNS = "SELECT id FROM operations WHERE turn IN (SELECT value FROM json_each(:names))"
_ABOUT = f"SELECT DISTINCT operation FROM mentions WHERE memory IN ({_NAMED})"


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
        query = "SELECT session, count(*), max(started) FROM turns GROUP BY session ORDER BY 3 DESC"
        return [Conversation(*row) for row in self._run(query)]

    def newest_turns(self, limit: int | None) -> list[TurnSummary]:
        """Oldest first."""
        clause = "ORDER BY started DESC, turns.id DESC LIMIT ?"
        return self._turns(clause, -1 if limit is None else limit)[::-1]

    def turns_in(self, session: str | None) -> list[TurnSummary]:
        return self._turns("WHERE session IS ? ORDER BY started, turns.id", session)

    def turns_named(self, ids: Collection[str]) -> list[TurnSummary]:
        clause = "WHERE turns.id IN (SELECT value FROM json_each(?)) ORDER BY started, turns.id"
        return self._turns(clause, _json_list(ids))

    def _turns(self, clause: str, parameter: object) -> list[TurnSummary]:
        return [
            TurnSummary(id_, session, user, _loads(asked), _loads(said), started)
            for id_, session, user, asked, said, started in self._run(_TURNS + clause, (parameter,))
        ]

    def ids_starting(self, what: Literal["turn", "memory"], prefix: str, limit: int) -> list[str]:
        """In order, so an exact match comes first."""
        table, column = ("turns", "id") if what == "turn" else ("memories", "name")
        query = f"SELECT {column} FROM {table} WHERE {column} BETWEEN ? AND ? ORDER BY 1 LIMIT ?"
        return [
            id_ for (id_,) in self._run(query, (prefix, prefix + _AFTER_EVERY_CHARACTER, limit))
        ]

    def operations_in(self, turns: Collection[str]) -> list[Operation]:
        return self._operations(_IN_TURNS, "1", turns)

    def operations_about(self, memories: Collection[str]) -> list[Operation]:
        """Every operation that names one of them. Searches and prompts list only these."""
        only_these = f"(role NOT IN ('hit', 'checked') OR memory IN ({_NAMED}))"
        return self._operations(_ABOUT, only_these, memories)

    def _operations(self, chosen: str, mentioned: str, names: Collection[str]) -> list[Operation]:
        parameters = {"names": _json_list(names)}
        text = self._text_reader()
        operations = {
            id_: rows.unpack_operation(tuple(row), text)
            for id_, *row in self._run(
                f"SELECT * FROM operations WHERE id IN ({chosen})", parameters
            )
        }
        for operation, name, role, details in self._run(
            "SELECT operation, name, role, details FROM mentions"
            " CROSS JOIN memories ON memories.id = memory"
            f" WHERE operation IN ({chosen}) AND {mentioned} ORDER BY operation, position",
            parameters,
        ):
            if operation in operations:  # or it arrived between the two queries
                operations[operation].mentions.append(
                    rows.unpack_mention(name, role, details, text)
                )
        return sorted(operations.values(), key=lambda operation: operation.position)

    def _text_reader(self) -> Callable[[int], Any]:
        @functools.cache
        def text(id_: int) -> Any:
            return _loads(self._run("SELECT json FROM texts WHERE id = ?", (id_,)).fetchone()[0])

        return text

    def linked(self, memories: Collection[str], side: Literal["source", "target"]) -> set[str]:
        """The sources of links that lead to these memories, or the targets of links from them."""
        other = "target" if side == "source" else "source"
        query = (
            f"SELECT name FROM links CROSS JOIN memories ON memories.id = {side}"
            f" WHERE {other} IN ({_NAMED})"
        )
        return {name for (name,) in self._run(query, {"names": _json_list(memories)})}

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


def _json_list(names: Collection[str]) -> str:
    """Bound as one value, because SQLite limits the number of parameters."""
    return orjson.dumps(list(names)).decode()


def _loads(json: str | None) -> Any:
    return None if json is None else orjson.loads(json)
