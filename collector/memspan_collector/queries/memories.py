"""Lists and counts memories by how often they were retrieved and loaded."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from memspan.conventions import Word
from memspan_collector.history.memory import Memory, Version
from memspan_collector.history.selection import Selection, Slice, first_of_page, partition_key
from memspan_collector.history.status import Standing, Status
from memspan_collector.history.text_search import Query
from memspan_collector.index.selection_sql import where
from memspan_collector.index.tables import AMONG, Row, Sql, Tables, ValueList, hashed
from memspan_collector.model import TurnSummary
from memspan_collector.queries.latency import Latency
from memspan_collector.queries.search import CANDIDATES, quoting

OFTEN = 3
"""A memory counts as often retrieved from this many turns on."""

_LISTED = "SELECT id, retrieved, loaded, undecided FROM tally_rows"
_NEARBY_TURNS = 1_000
# For each field of `Funnel`, in order, the SQL condition on the memories that it counts.
_FUNNEL = (
    "stored OR loaded > 0",
    "(stored AND retrieved > 0) OR loaded > 0",
    "loaded > 0",
    "stored AND undecided > 0 AND loaded = 0",
)


@dataclass(frozen=True, slots=True)
class Tally:
    """In how many turns of the whole recording a memory was retrieved and loaded."""

    memory: Memory
    retrieved: int
    loaded: int
    undecided: int
    """Turns that retrieved the memory, and may or may not have loaded it."""
    old_version: Version | None = None
    """In a search, the version that matched, if the present one does not match as well."""
    excerpt: str | None = None
    """In a search, the telling part of the text that matched."""


@dataclass(frozen=True, slots=True)
class Funnel:
    """Counts of memories. A memory that was loaded with no search counts as retrieved too."""

    stored: int
    retrieved: int
    loaded: int
    undecided: int
    """Memories that were retrieved, and may or may not ever have been loaded."""


class MemoryGroup(Word):
    """A filter on the list of memories."""

    ALL = "all"
    LIVE = "live"
    DISPUTED = "disputed"
    RETIRED = "retired"
    PASSED_OVER = "passed-over"
    """Often retrieved, and known never to have been loaded."""
    NEVER_RETRIEVED = "never-retrieved"
    """Live, and in no turn's hits or prompt."""


class Order(Word):
    LOADED = "loaded"
    RETRIEVED = "retrieved"
    NEWEST = "newest"
    OLDEST = "oldest"


_ORDERS = {
    Order.LOADED: "loaded DESC, retrieved DESC, named, n",
    Order.RETRIEVED: "retrieved DESC, loaded DESC, named, n",
    Order.NEWEST: "changed DESC, named, n",
    Order.OLDEST: "named, n",
}


@dataclass(frozen=True, slots=True)
class Usage:
    """Statistics on the memories that the selected turns touched, and on their operations."""

    funnel: Funnel
    passed_over: Slice[Tally]
    never_retrieved: Slice[Tally]
    latencies: Slice[Latency]


class MemoryQueries:
    """Covers the memories in the selected scenes. A row is (id, retrieved, loaded, undecided)."""

    def __init__(
        self, tables: Tables, selection: Selection, classify: Callable[[str], Status]
    ) -> None:
        self._tables, self._classify = tables, classify
        self._chosen, self._values = "1", list[object]()
        if selection != Selection():
            self._chosen, self._values = tables.memories_named_in(where(selection))

    def usage(self, now: int, limit: int) -> tuple[Funnel, Slice[Row], Slice[Row]]:
        """Return the funnel, and the first page of the groups `PASSED_OVER` and `NEVER_RETRIEVED`.

        One query counts all three, because each would take a join on ClickHouse.
        """
        passed_over = self._condition(MemoryGroup.PASSED_OVER, now)
        unused = self._condition(MemoryGroup.NEVER_RETRIEVED, now)
        sums = ", ".join(f"sum({each})" for each in (*_FUNNEL, passed_over[0], unused[0]))
        query = f"SELECT {sums} FROM tallies WHERE {self._chosen}"
        (row,) = self._tables.rows(query, *passed_over[1], *unused[1], *self._values)
        *funnel, passed_over_total, unused_total = (count or 0 for count in row)
        return (
            Funnel(*funnel),
            self._page(self._selected(passed_over), Order.RETRIEVED, passed_over_total, 0, limit),
            self._page(self._selected(unused), Order.OLDEST, unused_total, 0, limit),
        )

    def page(
        self, group: MemoryGroup, order: Order, now: int, start: int, limit: int
    ) -> Slice[Row]:
        chosen = self._in_group(group, now)
        total = self._tables.value(f"SELECT count(*) FROM tallies WHERE {chosen[0]}", *chosen[1])
        return self._page(chosen, order, total, start, limit)

    def _page(self, chosen: Sql, order: Order, total: int, start: int, limit: int) -> Slice[Row]:
        start = first_of_page(total, limit, start)
        query = f"{_LISTED} WHERE {chosen[0]} ORDER BY {_ORDERS[order]} LIMIT ? OFFSET ?"
        rows = self._tables.rows(query, *chosen[1], limit, start) if total else []
        return Slice(rows, start, total)

    def like(
        self, query: Query, ids: Collection[str], group: MemoryGroup, order: Order, now: int
    ) -> list[Row]:
        """Return the memories with these ids, and those likeliest to quote or retell the query."""
        chosen, values = self._in_group(group, now)

        def best(matches: Sql, first: str, *more: str) -> list[str]:
            return self._tables.column(
                f"SELECT id FROM {matches[0]} AS found CROSS JOIN tally_rows WHERE n = matched"
                f" AND +{chosen} ORDER BY {first}, {_ORDERS[order]} LIMIT {CANDIDATES}",
                *(*matches[1], *values, *more),
            )

        found = best(self._tables.with_any_prefix("memory_words", query.beginnings), "score DESC")
        phrase = " ".join(query.words)
        for matches in quoting(self._tables, "memory_words", query):
            found += best(matches, "words = ? DESC, instr(words, ?) = 0", phrase, phrase)
        if phrase and not found:  # the query may be the middle of a word
            inside = "(SELECT rowid AS matched FROM memory_words WHERE instr(words, ?) > 0)"
            found = best((inside, [phrase]), "n DESC")
        listed = f"{_LISTED} WHERE id {AMONG} AND +{chosen} ORDER BY {_ORDERS[order]}"
        return self._tables.rows(listed, ValueList([*found, *ids]), *values)

    def _in_group(self, group: MemoryGroup, now: int) -> Sql:
        return self._selected(self._condition(group, now))

    def _selected(self, condition: Sql) -> Sql:
        """Narrow a condition to the memories that the selected scenes name."""
        return f"{self._chosen} AND {condition[0]}", [*self._values, *condition[1]]

    def _condition(self, group: MemoryGroup, now: int) -> Sql:
        has_status, is_current = f"coalesce(status {AMONG}, 0)", "coalesce(expires_at > ?, 1)"
        values: list[object] = []
        if group is MemoryGroup.ALL:
            condition = "1"
        elif group is MemoryGroup.PASSED_OVER:
            condition = f"retrieved >= {OFTEN} AND loaded = 0 AND undecided = 0"
        elif group is MemoryGroup.NEVER_RETRIEVED:
            condition = f"stored AND retrieved = 0 AND loaded = 0 AND NOT {has_status}"
            values = [self._statuses(Standing.RETIRED)]
        elif group is MemoryGroup.DISPUTED:
            condition = f"{has_status} AND {is_current}"
            values = [self._statuses(Standing.DISPUTED), now]
        else:
            condition = f"(NOT {has_status} AND {is_current}) = {int(group is MemoryGroup.LIVE)}"
            values = [self._statuses(Standing.RETIRED), now]
        return condition, values

    def _statuses(self, standing: Standing) -> ValueList:
        used = self._tables.column("SELECT DISTINCT status FROM status_rows")
        return ValueList(each for each in used if self._classify(each).standing is standing)


def within_reach(tables: Tables, turn: TurnSummary, ended: int, limit: int) -> Slice[str]:
    """Return the newest memories of the turn's user, of everyone, or used in nearby turns."""
    nearby = f"SELECT n FROM scenes WHERE partition_key = ?1 AND ended {{}} LIMIT {_NEARBY_TURNS}"
    named = "SELECT memory FROM uses_in_scenes WHERE +partition_key = ?1 AND n IN"
    query = f"""
        SELECT id, count(*) OVER () FROM memory_rows WHERE named <= ?2 AND memory IN (
            SELECT memory FROM memory_rows WHERE partition_key = ?1 AND ?3
            UNION ALL SELECT memory FROM memory_rows WHERE for_everyone
            UNION ALL {named} ({nearby.format("<= ?2 ORDER BY ended DESC")})
            UNION ALL {named} ({nearby.format("> ?2 ORDER BY ended")})
        ) ORDER BY named DESC, n LIMIT ?4
    """
    partition = hashed(partition_key(turn.user, turn.session))
    rows = tables.rows(query, partition, ended, turn.user is not None, limit)
    return Slice([id_ for id_, _ in rows], 0, rows[0][1] if rows else 0)
