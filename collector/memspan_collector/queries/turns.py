"""Queries on turns and sessions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from memspan_collector.history.counts import Count, Named
from memspan_collector.history.selection import (
    Choices,
    Selection,
    session_key,
)
from memspan_collector.index import counters
from memspan_collector.index.selection_sql import has_count, where
from memspan_collector.index.tables import NO_LIMIT, Row, Sql, Tables
from memspan_collector.model import IN_TURN, TurnSummary

SUMMARY = "key, session, user, input, output, started, inferred, inferred_ids"
IS_LATEST = """(partition_key, ended) IN (
    SELECT * FROM (SELECT partition_key, max(ended) FROM scenes GROUP BY partition_key)
)"""
"""Keeps the last scene of each user, which SQLite finds without reading the others."""
LAST_CHARACTER = "\U0010ffff"


def summary(row: Row) -> TurnSummary:
    """Make a TurnSummary from a row that starts with the columns of `SUMMARY`."""
    return TurnSummary(row[0][1:], *row[1:8])


class TurnQueries:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._numbers: dict[str, int] = {}

    def totals(self, selection: Selection | None = None) -> Counter[str]:
        """Sum the counters of the selected scenes and of all memories."""
        rows = self._tables.rows
        if selection is None or selection == Selection():
            return counters.summed(rows("SELECT counts, scenes + memories FROM counters"))
        chosen, values = where(selection)
        grouped = f"SELECT counter, count(*) AS times FROM scenes WHERE {chosen} GROUP BY counter"
        query = (
            f"SELECT counts, times FROM ({grouped}) AS selected JOIN counters ON n = counter"
            " UNION ALL SELECT counts, memories FROM counters WHERE memories > 0"
        )
        return counters.summed(rows(query, *values))

    def ids_starting(self, prefix: str, limit: int) -> list[str]:
        """Return the turn ids with this prefix, sorted, so an exact match comes first."""
        query = "SELECT key FROM turn_rows WHERE key BETWEEN ? AND ? ORDER BY key LIMIT ?"
        keys = self._tables.column(query, key := IN_TURN + prefix, key + LAST_CHARACTER, limit)
        return [key[1:] for key in keys]

    def turns(self, ids: Collection[str]) -> list[TurnSummary]:
        query = f"SELECT {SUMMARY} FROM turn_rows WHERE key IN (...)"
        return list(map(summary, self._tables.among(query, (IN_TURN + id_ for id_ in ids))))

    def newest_turns(
        self, selection: Selection, limit: int | None, start: int = 0
    ) -> list[TurnSummary]:
        chosen, values = where(selection)
        query = f"SELECT {SUMMARY} FROM turn_rows WHERE {chosen} ORDER BY started DESC, key DESC"
        page = (NO_LIMIT if limit is None else limit, start)
        return list(map(summary, self._tables.rows(query + " LIMIT ? OFFSET ?", *values, *page)))

    def with_input(self, selection: Selection) -> Iterator[TurnSummary]:
        """Yield the selected turns whose question was captured, in no particular order."""
        chosen, values = where(selection)
        query = f"SELECT {SUMMARY} FROM turn_rows WHERE {chosen} AND input IS NOT NULL"
        return map(summary, self._tables.stream(query, *values))

    def unended(self, limit: int) -> list[TurnSummary]:
        """Return the newest turns that have a start and no end."""
        chosen, values = has_count(Count.UNENDED)
        query = f"SELECT {SUMMARY} FROM turn_rows WHERE {chosen} ORDER BY started DESC LIMIT ?"
        return list(map(summary, self._tables.rows(query, *values, limit)))

    def is_selected(self, id_: str, selection: Selection) -> bool:
        chosen, values = where(selection)
        query = f"SELECT count(*) FROM scenes WHERE key = ? AND {chosen}"
        return bool(self._tables.value(query, IN_TURN + id_, *values))

    def newest_keys(self, selection: Selection, limit: int | None) -> list[str]:
        """Return the keys of the newest scenes, including work outside any turn."""
        chosen, values = where(selection)
        query = f"SELECT key FROM scenes WHERE {chosen} ORDER BY started DESC LIMIT ?"
        return self._tables.column(query, *values, NO_LIMIT if limit is None else limit)

    def sessions(self, selection: Selection) -> list[str]:
        """Return the sessions of the selected turns, the most recent first."""
        chosen, values = where(selection)
        query = f"SELECT session_key FROM scenes WHERE session_key IS NOT NULL AND {chosen}"
        order = "GROUP BY session_key ORDER BY max(started) DESC"
        return self._tables.column(f"{query} {order}", *values)

    def choices(self) -> Choices:
        query = (
            f"SELECT user FROM scenes WHERE {IS_LATEST} AND user IS NOT NULL ORDER BY ended DESC"
        )
        users = list(dict.fromkeys(self._tables.column(query)))
        providers = list(Named.PROVIDER.among(self.totals()))
        return Choices(self.sessions(Selection()), users, providers)

    def length(self, session: str) -> int:
        query = "SELECT count(*) FROM scenes WHERE session_key = ?"
        return int(self._tables.value(query, session))

    def number(self, turn: TurnSummary) -> int:
        """Return the turn's position in its session, from 1."""
        self.prefetch_numbers([turn])
        return self._numbers[turn.id]

    def prefetch_numbers(self, turns: Iterable[TurnSummary]) -> None:
        """Read the numbers of a list's turns together, which on ClickHouse takes one query."""
        up_to_turn = "session_key = ? AND started <= ? AND (started < ? OR +key <= ?)"
        conditions: dict[str, Sql] = {
            turn.id: (
                up_to_turn,
                [session_key(turn), turn.started, turn.started, IN_TURN + turn.id],
            )
            for turn in turns
            if turn.id not in self._numbers
        }
        numbers = self._tables.counts("scenes", list(conditions.values()))
        self._numbers.update(zip(conditions, numbers, strict=True))

    def in_session(self, session: str, start: int, limit: int) -> list[TurnSummary]:
        page = "SELECT n FROM scenes WHERE session_key = ? ORDER BY started, key LIMIT ? OFFSET ?"
        query = f"SELECT {SUMMARY} FROM turn_rows WHERE n IN ({page}) ORDER BY started, key"
        return list(map(summary, self._tables.rows(query, session, limit, start)))
