"""Queries on turns and sessions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

from memspan_collector.history.counts import Count, Named
from memspan_collector.history.selection import (
    Choices,
    Selection,
    session_key,
)
from memspan_collector.index import counters
from memspan_collector.index.database import Database, Row
from memspan_collector.index.selection_sql import where
from memspan_collector.model import IN_TURN, TurnSummary

SUMMARY = "key, session, user, input, output, started, inferred, inferred_ids"
TURNS = "scenes JOIN turns ON turns.scene = scenes.n"
LAST_CHARACTER = "\U0010ffff"


def summary(row: Row) -> TurnSummary:
    """Make a TurnSummary from a row that starts with the columns of `SUMMARY`."""
    return TurnSummary(row[0][1:], *row[1:8])


class TurnQueries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def totals(self, selection: Selection | None = None) -> Counter[str]:
        """Sum the counters of the selected scenes and of all memories."""
        rows = self._database.rows
        if selection is None or selection == Selection():
            return counters.summed(rows("SELECT counts, scenes + memories FROM counters"))
        chosen, values = where(selection)
        grouped = f"SELECT counter, count(*) AS times FROM scenes WHERE {chosen} GROUP BY counter"
        own = rows(f"SELECT counts, times FROM ({grouped}) JOIN counters ON n = counter", *values)
        return counters.summed(
            [*own, *rows("SELECT counts, memories FROM counters WHERE memories")]
        )

    def ids_starting(self, prefix: str, limit: int) -> list[str]:
        """Return the turn ids with this prefix, sorted, so an exact match comes first."""
        query = f"SELECT key FROM {TURNS} WHERE key BETWEEN ? AND ? ORDER BY key LIMIT ?"
        keys = self._database.column(query, key := IN_TURN + prefix, key + LAST_CHARACTER, limit)
        return [key[1:] for key in keys]

    def turns(self, ids: Collection[str]) -> list[TurnSummary]:
        query = f"SELECT {SUMMARY} FROM {TURNS} WHERE key IN (...)"
        return list(map(summary, self._database.among(query, (IN_TURN + id_ for id_ in ids))))

    def newest_turns(
        self, selection: Selection, limit: int | None, start: int = 0
    ) -> list[TurnSummary]:
        chosen, values = where(selection)
        query = f"SELECT {SUMMARY} FROM {TURNS} WHERE {chosen} ORDER BY started DESC, key DESC"
        page = (-1 if limit is None else limit, start)
        return list(map(summary, self._database.rows(query + " LIMIT ? OFFSET ?", *values, *page)))

    def with_input(self, selection: Selection) -> Iterator[TurnSummary]:
        """Yield the selected turns whose question was captured, in no particular order."""
        chosen, values = where(selection)
        query = f"SELECT {SUMMARY} FROM {TURNS} WHERE {chosen} AND input IS NOT NULL"
        return map(summary, self._database.stream(query, *values))

    def unended(self, limit: int) -> list[TurnSummary]:
        """Return the newest turns that have a start and no end."""
        unended = "SELECT n FROM counters WHERE instr(counts, ?)"
        query = f"SELECT {SUMMARY} FROM {TURNS} WHERE counter IN ({unended}) ORDER BY started DESC"
        rows = self._database.rows(query + " LIMIT ?", f'["{Count.UNENDED}",', limit)
        return list(map(summary, rows))

    def is_selected(self, id_: str, selection: Selection) -> bool:
        chosen, values = where(selection)
        query = f"SELECT count(*) FROM scenes WHERE key = ? AND {chosen}"
        return bool(self._database.value(query, IN_TURN + id_, *values))

    def newest_keys(self, selection: Selection, limit: int | None) -> list[str]:
        """Return the keys of the newest scenes, including work outside any turn."""
        chosen, values = where(selection)
        query = f"SELECT key FROM scenes WHERE {chosen} ORDER BY started DESC LIMIT ?"
        return self._database.column(query, *values, -1 if limit is None else limit)

    def sessions(self, selection: Selection) -> list[str]:
        """Return the sessions of the selected turns, the most recent first."""
        chosen, values = where(selection)
        query = f"SELECT session_key FROM scenes WHERE session_key IS NOT NULL AND {chosen}"
        order = "GROUP BY session_key ORDER BY max(started) DESC"
        return self._database.column(f"{query} {order}", *values)

    def choices(self) -> Choices:
        users = (
            "SELECT user FROM (SELECT n, max(ended) AS latest FROM scenes GROUP BY partition_key)"
            " JOIN scenes USING (n) WHERE user IS NOT NULL ORDER BY latest DESC"
        )
        providers = list(Named.PROVIDER.among(self.totals()))
        return Choices(self.sessions(Selection()), self._database.column(users), providers)

    def length(self, session: str) -> int:
        query = "SELECT count(*) FROM scenes WHERE session_key = ?"
        return int(self._database.value(query, session))

    def number(self, turn: TurnSummary) -> int:
        """Return the turn's position in its session, from 1."""
        count = "(SELECT count(*) FROM scenes WHERE session_key = ?1 AND"
        query = f"SELECT {count} started < ?2) + {count} started = ?2 AND +key <= ?3)"
        values = (session_key(turn), turn.started, IN_TURN + turn.id)
        return int(self._database.value(query, *values))

    def in_session(self, session: str, start: int, limit: int) -> list[TurnSummary]:
        page = "SELECT n FROM scenes WHERE session_key = ? ORDER BY started, key LIMIT ? OFFSET ?"
        query = f"SELECT {SUMMARY} FROM {TURNS} WHERE n IN ({page}) ORDER BY started, key"
        return list(map(summary, self._database.rows(query, session, limit, start)))
