"""Finds turns and memories by their words, and the turns in which a memory appeared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import orjson

from memspan_collector.history.dependencies import FOREVER
from memspan_collector.history.selection import Selection, partition_key
from memspan_collector.history.source import Appearance, EarlierTurn, Loads
from memspan_collector.history.text_search import Query
from memspan_collector.index.database import Database, hashed
from memspan_collector.index.scene_rows import LOADED, RETRIEVED, UNDECIDED
from memspan_collector.index.selection_sql import where
from memspan_collector.model import TurnSummary
from memspan_collector.queries.turns import (
    LAST_CHARACTER,
    SUMMARY,
    TURNS,
    TurnQueries,
    summary,
)

CANDIDATES = 200
"""How many of the best full-text matches are loaded and scored exactly."""

_HAS_TEXT = "(instr(lower(output), lower(?)) OR instr(lower(input), lower(?))) IS TRUE"
USES = "memories CROSS JOIN uses ON memory = memories.n CROSS JOIN scenes ON scenes.n = uses.scene"


def matching(table: str, beginnings: Sequence[str]) -> tuple[str, list[str]]:
    """Return a subquery of rows `n` and their `score` (word prefixes matched), and its values."""
    one = f"SELECT rowid AS n FROM {table} WHERE {table} MATCH ?"
    every = " UNION ALL ".join([one] * len(beginnings)) or "SELECT 0 AS n WHERE 0"
    prefixes = [f'"{beginning}"*' for beginning in beginnings]
    return f"(SELECT n, count(*) AS score FROM ({every}) GROUP BY n)", prefixes


def quoting(table: str, query: Query) -> Iterator[tuple[str, list[str]]]:
    """Yield subqueries of the rows `n` that may quote the query, each with its values.

    A paste may stop in the middle of its last word. The second subquery is for one that also
    begins in the middle of its first.
    """
    terms = [f'"{word}"' for word in query.words[:-1]] + [f'"{w}"*' for w in query.words[-1:]]
    for wanted in filter(None, (terms, terms[1:])):
        expression = " ".join(dict.fromkeys(wanted))
        yield f"(SELECT rowid AS n FROM {table} WHERE {table} MATCH ?)", [expression]


class SearchQueries:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._totals: Counter[str] | None = None

    def totals(self) -> Counter[str]:
        if self._totals is None:
            self._totals = TurnQueries(self._database).totals()
        return self._totals

    def memory_ids_starting(self, prefix: str, limit: int) -> list[str]:
        """Return the memory ids with this prefix, sorted, so an exact match comes first."""
        query = "SELECT id FROM memories WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?"
        return self._database.column(query, prefix, prefix + LAST_CHARACTER, limit)

    def appearances(self, id_: str) -> list[Appearance]:
        query = f"SELECT key, user, finished, how & {RETRIEVED} FROM {USES} WHERE id = ? AND how"
        rows = self._database.rows(query, id_)
        return [Appearance(key, user, ended, bool(found)) for key, user, ended, found in rows]

    def loads(self, id_: str, version: int | None, until: int | None) -> Loads:
        loaded = f"how & {LOADED} AND version IS ?2"
        query = (
            f"SELECT total({loaded}), total({loaded} AND judged_bad_at <= ?3),"
            f" total(how & {UNDECIDED} > 0) FROM {USES}"
            f" WHERE id = ?1 AND how & {LOADED | UNDECIDED} AND finished <= ?3"
        )
        return Loads(*map(int, self._database.rows(query, id_, version, until or FOREVER)[0]))

    def last_turn_using(self, id_: str, session: str | None = None) -> TurnSummary | None:
        """Return the newest turn that loaded a memory, or else the newest that names it."""
        query = (
            f"SELECT {SUMMARY} FROM {USES} JOIN turns ON turns.scene = scenes.n"
            " WHERE id = ?1 AND session_key = coalesce(?2, session_key)"
            f" ORDER BY how & {LOADED} DESC, started DESC LIMIT 1"
        )
        return next(map(summary, self._database.rows(query, id_, session)), None)

    def turns_that_loaded(self, ids: Collection[str], until: int | None) -> list[str]:
        query = (
            f"SELECT started, key FROM {USES}"
            f" WHERE how & {LOADED} AND finished <= ? AND id IN (...)"
        )
        rows = dict.fromkeys(self._database.among(query, ids, until or FOREVER))
        return [key[1:] for _, key in sorted(rows)]

    def reached(self, id_: str, descendants: Collection[str]) -> list[str]:
        """Return the turns that retrieved a memory, or loaded it or a descendant, newest first."""
        query = f"SELECT started, key FROM {USES} WHERE how & ? AND id IN (...)"
        own = self._database.among(query, [id_], RETRIEVED | LOADED | UNDECIDED)
        found = dict.fromkeys([*own, *self._database.among(query, descendants, LOADED)])
        return [key for _, key in sorted(found, reverse=True)]

    def memories_like(self, beginnings: Sequence[str], user: str | None) -> list[str]:
        scored, prefixes = matching("memory_words", beginnings)
        best = f"SELECT id FROM {scored} JOIN memories USING (n) JOIN tallies ON memory = n"
        newest = "SELECT id FROM tallies CROSS JOIN memories ON n = memory"
        found = []
        for whose in (f"partition_key = {hashed(partition_key(user, None))}", "1"):
            query = f"{best} WHERE {whose} ORDER BY score DESC, n DESC LIMIT {CANDIDATES}"
            found += self._database.column(query, *prefixes)
            # Prefix search misses a typo at the start of a word, so add the newest memories too.
            query = f"{newest} WHERE {whose} ORDER BY memory DESC LIMIT {CANDIDATES}"
            found += self._database.column(query)
        return found

    def memories_open_to(self, user: str | None, limit: int | None) -> tuple[list[str], int]:
        anothers = "SELECT 1 FROM scenes WHERE partition_key = t.partition_key AND user != ?1"
        query = (
            "SELECT id, count(*) OVER () FROM tallies AS t CROSS JOIN memories ON n = memory"
            f" WHERE for_everyone OR partition_key = ?2 OR NOT EXISTS ({anothers})"
            " ORDER BY memory DESC LIMIT ?3"
        )
        rows = self._database.rows(query, user, hashed(partition_key(user, None)), limit or -1)
        return [id_ for id_, _ in rows], rows[0][1] if rows else 0

    def turns_like(
        self, beginnings: Sequence[str], user: str | None, until: int
    ) -> list[TurnSummary]:
        own = ("user IS NULL", []) if user is None else where(Selection(user=user))
        chosen, values = f"{own[0]} AND finished <= ?", [*own[1], until]
        newest = f"SELECT {SUMMARY} FROM {TURNS} WHERE {chosen} ORDER BY ended DESC LIMIT ?"
        found = set(map(summary, self._database.rows(newest, *values, CANDIDATES)))
        found.update(self._best_turns(beginnings, chosen, values))
        return sorted(found, key=lambda turn: (turn.started, turn.id), reverse=True)

    def session_before(self, turn: TurnSummary, limit: int) -> tuple[int, list[EarlierTurn]]:
        found = self._turns_before(turn, "session_key = ?", [turn.session], limit)
        if len(found) < limit:
            return 0, found
        return TurnQueries(self._database).number(found[0].turn) - 1, found

    def sessionless_before(self, turn: TurnSummary, limit: int) -> list[EarlierTurn]:
        own = ("user IS NULL", []) if turn.user is None else where(Selection(user=turn.user))
        chosen = f"{own[0]} AND (session IS NULL OR inferred_ids LIKE '%session%')"
        return self._turns_before(turn, chosen, own[1], limit)

    def _turns_before(
        self, turn: TurnSummary, chosen: str, values: Sequence[object], limit: int
    ) -> list[EarlierTurn]:
        query = (
            f"SELECT {SUMMARY}, side_replies FROM {TURNS} WHERE {chosen} AND started < ?"
            " ORDER BY started DESC LIMIT ?"
        )
        rows = self._database.rows(query, *values, turn.started, limit)
        return [EarlierTurn(summary(row), orjson.loads(row[-1] or "[]")) for row in rows[::-1]]

    def turns_saying(self, query: Query, selection: Selection) -> list[TurnSummary]:
        """Return the turns that are likeliest to quote the query, or to retell it."""
        chosen, values = where(selection)
        found = self._best_turns(query.beginnings, chosen, values)
        # Thousands of turns may have all the words of "You love it.", so sort by the text itself.
        order = f"(output = ? OR input = ?) IS TRUE DESC, {_HAS_TEXT} DESC, n DESC"
        for rows, terms in quoting("turn_words", query):
            joined = f"{rows} CROSS JOIN scenes USING (n) CROSS JOIN turns ON scene = n"
            best = f"SELECT {SUMMARY} FROM {joined} WHERE {chosen} ORDER BY {order} LIMIT ?"
            asked = (*terms, *values, *[query.text] * 4, CANDIDATES)
            found += map(summary, self._database.rows(best, *asked))
        return found

    def turns_containing(self, text: str, selection: Selection) -> list[TurnSummary]:
        """Read every turn, for text that the index has no word for: a sign, or part of a word."""
        chosen, values = where(selection)
        query = f"SELECT {SUMMARY} FROM {TURNS} WHERE {chosen} AND {_HAS_TEXT} ORDER BY n DESC"
        rows = self._database.rows(f"{query} LIMIT {CANDIDATES}", *values, text, text)
        return list(map(summary, rows))

    def newest_turns_loading(self, ids: Collection[str], selection: Selection) -> list[str]:
        chosen, values = where(selection)
        query = (
            f"SELECT DISTINCT started, key FROM {USES} WHERE {chosen} AND how & {LOADED}"
            f" AND id IN (...) ORDER BY started DESC LIMIT {CANDIDATES}"
        )
        return [key for _, key in self._database.among(query, ids, *values)]

    def _best_turns(
        self, beginnings: Sequence[str], chosen: str, values: list[object]
    ) -> list[TurnSummary]:
        scored, prefixes = matching("turn_words", beginnings)
        narrowed = "" if chosen == "1" else f"CROSS JOIN scenes USING (n) WHERE {chosen}"
        best = f"SELECT n FROM {scored} {narrowed} ORDER BY score DESC, n DESC LIMIT {CANDIDATES}"
        query = f"SELECT {SUMMARY} FROM {TURNS} WHERE n IN ({best})"
        return list(map(summary, self._database.rows(query, *prefixes, *values)))
