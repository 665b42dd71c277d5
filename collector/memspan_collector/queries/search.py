"""Finds turns and memories by their words, and the turns in which a memory appeared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import orjson

from memspan_collector.history.dependencies import FOREVER
from memspan_collector.history.selection import Selection, partition_key
from memspan_collector.history.source import Appearance, EarlierTurn, Loads
from memspan_collector.history.text_search import Query
from memspan_collector.index.selection_sql import where
from memspan_collector.index.tables import NO_LIMIT, Sql, Tables, WordsTable, hashed
from memspan_collector.model import TurnSummary
from memspan_collector.queries.turns import (
    IS_LATEST,
    LAST_CHARACTER,
    SUMMARY,
    TurnQueries,
    summary,
)

CANDIDATES = 200
"""How many of the best full-text matches are loaded and scored exactly."""

_HAS_TEXT = "coalesce(instr(lower(output), lower(?)) > 0 OR instr(lower(input), lower(?)) > 0, 0)"
_USES = "uses_of_memories"
_IS_USED = "(retrieved OR loaded OR undecided)"


def quoting(tables: Tables, table: WordsTable, query: Query) -> Iterator[Sql]:
    """Yield subqueries of the rows `matched` that may quote the query.

    A paste may stop in the middle of its last word. The second subquery is for one that also
    begins in the middle of its first.
    """
    for words in filter(None, (query.words, query.words[1:])):
        yield tables.with_all_words(table, list(dict.fromkeys(words[:-1])), words[-1])


class SearchQueries:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._totals: Counter[str] | None = None
        self._is_user: dict[str, bool] = {}

    def totals(self) -> Counter[str]:
        if self._totals is None:
            self._totals = TurnQueries(self._tables).totals()
        return self._totals

    def users_among(self, names: Collection[str]) -> set[str]:
        unknown = {hashed(partition_key(n, None)): n for n in names if n not in self._is_user}
        query = "SELECT DISTINCT partition_key FROM scenes WHERE partition_key IN (...)"
        found = {key for (key,) in self._tables.among(query, unknown)}
        self._is_user.update((name, key in found) for key, name in unknown.items())
        return {name for name in names if self._is_user[name]}

    def memory_ids_starting(self, prefix: str, limit: int) -> list[str]:
        """Return the memory ids with this prefix, sorted, so an exact match comes first."""
        query = "SELECT id FROM memory_rows WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?"
        return self._tables.column(query, prefix, prefix + LAST_CHARACTER, limit)

    def appearances(self, id_: str) -> list[Appearance]:
        query = f"SELECT key, user, finished, retrieved FROM {_USES} WHERE id = ? AND {_IS_USED}"
        rows = self._tables.rows(query, id_)
        return [Appearance(key, user, ended, bool(found)) for key, user, ended, found in rows]

    def loads(self, id_: str, version: int | None, until: int | None) -> Loads:
        loaded = "loaded AND coalesce(version, 0) = ?2"
        query = (
            f"SELECT sum({loaded}), sum({loaded} AND judged_bad_at <= ?3), sum(undecided)"
            f" FROM {_USES} WHERE id = ?1 AND (loaded OR undecided) AND finished <= ?3"
        )
        (counts,) = self._tables.rows(query, id_, version or 0, until or FOREVER)
        return Loads(*(count or 0 for count in counts))

    def last_turn_using(self, id_: str, session: str | None = None) -> TurnSummary | None:
        """Return the newest turn that loaded a memory, or else the newest that names it."""
        query = (
            f"SELECT key FROM {_USES} WHERE id = ?1 AND session_key = coalesce(?2, session_key)"
            " ORDER BY loaded DESC, started DESC LIMIT 1"
        )
        ids = [key[1:] for key in self._tables.column(query, id_, session)]
        return next(iter(TurnQueries(self._tables).turns(ids)), None)

    def turns_that_loaded(self, ids: Collection[str], until: int | None) -> list[str]:
        query = f"SELECT started, key FROM {_USES} WHERE loaded AND finished <= ? AND id IN (...)"
        rows = dict.fromkeys(self._tables.among(query, ids, until or FOREVER))
        return [key[1:] for _, key in sorted(rows)]

    def reached(self, id_: str, descendants: Collection[str]) -> list[str]:
        """Return the turns that retrieved a memory, or loaded it or a descendant, newest first."""
        query = f"SELECT started, key FROM {_USES} WHERE "
        own = self._tables.rows(query + f"{_IS_USED} AND id = ?", id_)
        others = self._tables.among(query + "loaded AND id IN (...)", descendants)
        return [key for _, key in sorted({*own, *others}, reverse=True)]

    def memories_like(self, beginnings: Sequence[str], user: str | None) -> list[str]:
        scored, prefixes = self._tables.with_any_prefix("memory_words", beginnings)
        best = f"SELECT id FROM {scored} AS scored CROSS JOIN memory_rows WHERE n = matched"
        found = []
        for whose in (f"partition_key = {hashed(partition_key(user, None))}", "1"):
            query = f"{best} AND {whose} ORDER BY score DESC, n DESC LIMIT {CANDIDATES}"
            found += self._tables.column(query, *prefixes)
            # Prefix search misses a typo at the start of a word, so add the newest memories too.
            query = f"SELECT id FROM memory_rows WHERE {whose} ORDER BY n DESC LIMIT {CANDIDATES}"
            found += self._tables.column(query)
        return found

    def memories_open_to(self, user: str | None, limit: int | None) -> tuple[list[str], int]:
        others = f"SELECT partition_key FROM scenes WHERE {IS_LATEST} AND user != ?1"
        query = (
            "SELECT id, count(*) OVER () FROM memory_rows"
            f" WHERE for_everyone OR partition_key = ?2 OR partition_key NOT IN ({others})"
            " ORDER BY n DESC LIMIT ?3"
        )
        rows = self._tables.rows(query, user, hashed(partition_key(user, None)), limit or NO_LIMIT)
        return [id_ for id_, _ in rows], rows[0][1] if rows else 0

    def turns_like(
        self, beginnings: Sequence[str], user: str | None, until: int
    ) -> list[TurnSummary]:
        own = ("user IS NULL", []) if user is None else where(Selection(user=user))
        chosen, values = f"{own[0]} AND finished <= ?", [*own[1], until]
        newest = f"SELECT {SUMMARY} FROM turn_rows WHERE {chosen} ORDER BY ended DESC LIMIT ?"
        found = set(map(summary, self._tables.rows(newest, *values, CANDIDATES)))
        found.update(self._best_turns(beginnings, chosen, values))
        return sorted(found, key=lambda turn: (turn.started, turn.id), reverse=True)

    def session_before(self, turn: TurnSummary, limit: int) -> tuple[int, list[EarlierTurn]]:
        found = self._turns_before(turn, "session_key = ?", [turn.session], limit)
        if len(found) < limit:
            return 0, found
        return TurnQueries(self._tables).number(found[0].turn) - 1, found

    def sessionless_before(self, turn: TurnSummary, limit: int) -> list[EarlierTurn]:
        own = ("user IS NULL", []) if turn.user is None else where(Selection(user=turn.user))
        chosen = f"{own[0]} AND (session IS NULL OR inferred_ids LIKE '%session%')"
        return self._turns_before(turn, chosen, own[1], limit)

    def _turns_before(
        self, turn: TurnSummary, chosen: str, values: Sequence[object], limit: int
    ) -> list[EarlierTurn]:
        query = (
            f"SELECT {SUMMARY}, side_replies FROM turn_rows WHERE {chosen} AND started < ?"
            " ORDER BY started DESC LIMIT ?"
        )
        rows = self._tables.rows(query, *values, turn.started, limit)
        return [EarlierTurn(summary(row), orjson.loads(row[-1] or "[]")) for row in rows[::-1]]

    def turns_saying(self, query: Query, selection: Selection) -> list[TurnSummary]:
        """Return the turns that are likeliest to quote the query, or to retell it."""
        chosen, values = where(selection)
        found = self._best_turns(query.beginnings, chosen, values)
        # Thousands of turns may have all the words of "You love it.", so sort by the text itself.
        order = f"coalesce(output = ? OR input = ?, 0) DESC, {_HAS_TEXT} DESC, n DESC"
        for rows, terms in quoting(self._tables, "turn_words", query):
            joined = f"{rows} AS found CROSS JOIN turn_rows WHERE n = matched"
            best = f"SELECT {SUMMARY} FROM {joined} AND {chosen} ORDER BY {order} LIMIT ?"
            asked = (*terms, *values, *[query.text] * 4, CANDIDATES)
            found += map(summary, self._tables.rows(best, *asked))
        return found

    def turns_containing(self, text: str, selection: Selection) -> list[TurnSummary]:
        """Read every turn, for text that the index has no word for: a sign, or part of a word."""
        chosen, values = where(selection)
        query = f"SELECT {SUMMARY} FROM turn_rows WHERE {chosen} AND {_HAS_TEXT} ORDER BY n DESC"
        rows = self._tables.rows(f"{query} LIMIT {CANDIDATES}", *values, text, text)
        return list(map(summary, rows))

    def newest_turns_loading(self, ids: Collection[str], selection: Selection) -> list[str]:
        chosen, values = where(selection)
        query = (
            f"SELECT DISTINCT started, key FROM {_USES} WHERE {chosen} AND loaded"
            f" AND id IN (...) ORDER BY started DESC LIMIT {CANDIDATES}"
        )
        return [key for _, key in self._tables.among(query, ids, *values)]

    def _best_turns(
        self, beginnings: Sequence[str], chosen: str, values: list[object]
    ) -> list[TurnSummary]:
        scored, prefixes = self._tables.with_any_prefix("turn_words", beginnings)
        narrowed = "" if chosen == "1" else f"CROSS JOIN scenes WHERE n = matched AND {chosen}"
        best = (
            f"SELECT matched FROM {scored} AS scored {narrowed}"
            f" ORDER BY score DESC, matched DESC LIMIT {CANDIDATES}"
        )
        query = f"SELECT {SUMMARY} FROM turn_rows WHERE n IN ({best})"
        return list(map(summary, self._tables.rows(query, *prefixes, *values)))
