"""Lists and counts memories by how often they were retrieved and loaded."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import orjson

from memspan.conventions import Word
from memspan_collector.history.memory import Memory, Version
from memspan_collector.history.selection import Selection, Slice, first_of_page, partition_key
from memspan_collector.history.status import Standing, Status
from memspan_collector.history.text_search import Query
from memspan_collector.index.database import Database, Row, hashed
from memspan_collector.index.selection_sql import where
from memspan_collector.model import TurnSummary
from memspan_collector.queries.latency import Latency
from memspan_collector.queries.search import CANDIDATES, matching, quoting

OFTEN = 3
"""A memory counts as often retrieved from this many turns on."""

_LISTED = "SELECT id, retrieved, loaded, undecided FROM tallies CROSS JOIN memories ON n = memory"
_AMONG = "IN (SELECT value FROM json_each(?))"
_MOST_SCENES = 0.5
_NEARBY_TURNS = 1_000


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
    Order.LOADED: "loaded DESC, retrieved DESC, named, memory",
    Order.RETRIEVED: "retrieved DESC, loaded DESC, named, memory",
    Order.NEWEST: "changed DESC, named, memory",
    Order.OLDEST: "named, memory",
}


@dataclass(frozen=True, slots=True)
class Usage:
    """Statistics on the memories that the selected turns touched, and on their operations."""

    funnel: Funnel
    passed_over: Slice[Tally]
    never_retrieved: Slice[Tally]
    latencies: Slice[Latency]
    timed_all: bool
    """False if the latencies cover only the newest `SCENES_TIMED` scenes."""


class MemoryQueries:
    """Covers the memories in the selected scenes. A row is (id, retrieved, loaded, undecided)."""

    def __init__(
        self, database: Database, selection: Selection, classify: Callable[[str], Status]
    ) -> None:
        self._database, self._classify = database, classify
        self._chosen, self._values = "1", list[object]()
        if selection != Selection():
            self._chosen, self._values = f"memory {_AMONG}", [_named_in(database, selection)]

    def funnel(self) -> Funnel:
        query = (
            "SELECT count(*), total(retrieved OR loaded), total(loaded > 0),"
            " total(undecided AND NOT loaded) FROM tallies WHERE (stored OR loaded) AND "
        )
        return Funnel(*map(int, self._database.rows(query + self._chosen, *self._values)[0]))

    def page(
        self, group: MemoryGroup, order: Order, now: int, start: int, limit: int
    ) -> Slice[Row]:
        chosen, values = self._in_group(group, now)
        total = self._database.value(f"SELECT count(*) FROM tallies WHERE {chosen}", *values)
        start = first_of_page(total, limit, start)
        ordered = f"ORDER BY {_ORDERS[order]}"
        page = f"SELECT memory FROM tallies WHERE {chosen} {ordered} LIMIT ? OFFSET ?"
        query = f"{_LISTED} WHERE memory IN ({page}) {ordered}"
        return Slice(self._database.rows(query, *values, limit, start), start, total)

    def like(
        self, query: Query, ids: Collection[str], group: MemoryGroup, order: Order, now: int
    ) -> list[Row]:
        """Return the memories with these ids, and those likeliest to quote or retell the query."""
        chosen, values = self._in_group(group, now)

        def best(rows: str, terms: Sequence[str], first: str, *more: str) -> list[int]:
            return self._database.column(
                f"SELECT n FROM {rows} CROSS JOIN tallies ON memory = n WHERE +{chosen}"
                f" ORDER BY {first}, {_ORDERS[order]} LIMIT {CANDIDATES}",
                *(*terms, *values, *more),
            )

        found = best(*matching("memory_words", query.beginnings), "score DESC")
        phrase = " ".join(query.words)
        words = "(SELECT words FROM memory_words WHERE rowid = n)"
        for rows, terms in quoting("memory_words", query):
            found += best(rows, terms, f"{words} = ? DESC, instr({words}, ?) = 0", phrase, phrase)
        if phrase and not found:  # the query may be the middle of a word
            inside = "(SELECT rowid AS n FROM memory_words WHERE instr(words, ?))"
            found = best(inside, [phrase], "n DESC")
        named = self._database.among("SELECT n FROM memories WHERE id IN (...)", ids)
        listed = f"{_LISTED} WHERE memory {_AMONG} AND +{chosen} ORDER BY {_ORDERS[order]}"
        numbers = orjson.dumps([*found, *(n for (n,) in named)]).decode()
        return self._database.rows(listed, numbers, *values)

    def _in_group(self, group: MemoryGroup, now: int) -> tuple[str, list[object]]:
        has_status, is_current = f"coalesce(status {_AMONG}, 0)", "coalesce(expires_at > ?, 1)"
        values: list[object] = []
        if group is MemoryGroup.ALL:
            condition = "1"
        elif group is MemoryGroup.PASSED_OVER:
            condition = f"retrieved >= {OFTEN} AND NOT loaded AND NOT undecided"
        elif group is MemoryGroup.NEVER_RETRIEVED:
            condition = f"stored AND NOT retrieved AND NOT loaded AND NOT {has_status}"
            values = [self._statuses(Standing.RETIRED)]
        elif group is MemoryGroup.DISPUTED:
            condition = f"{has_status} AND {is_current}"
            values = [self._statuses(Standing.DISPUTED), now]
        else:
            condition = f"(NOT {has_status} AND {is_current}) = {int(group is MemoryGroup.LIVE)}"
            values = [self._statuses(Standing.RETIRED), now]
        return f"{self._chosen} AND {condition}", [*self._values, *values]

    def _statuses(self, standing: Standing) -> str:
        used = self._database.column("SELECT DISTINCT status FROM tallies WHERE status NOT NULL")
        return orjson.dumps([s for s in used if self._classify(s).standing is standing]).decode()


def _named_in(database: Database, selection: Selection) -> str:
    """Return the row numbers of the memories in the selected scenes, as a JSON array."""
    chosen, values = where(selection)
    scenes = f"SELECT n FROM scenes WHERE {chosen}"
    query = f"SELECT json_group_array(DISTINCT memory) FROM uses WHERE scene IN ({scenes})"
    share = f"SELECT 1.0 * count(*) / (SELECT count(*) FROM scenes) FROM ({scenes})"
    # If most scenes are selected, it is quicker to stop at each memory's first selected use.
    if (database.value(share, *values) or 0) > _MOST_SCENES:
        used = f"SELECT 1 FROM uses CROSS JOIN scenes ON n = scene WHERE memory = m AND {chosen}"
        every = "SELECT json_group_array(m) FROM (SELECT memory AS m FROM tallies)"
        query = f"{every} WHERE EXISTS ({used})"
    return str(database.value(query, *values))


def within_reach(database: Database, turn: TurnSummary, ended: int, limit: int) -> Slice[str]:
    """Return the newest memories of the turn's user, of everyone, or used in nearby turns."""
    nearby = f"SELECT n FROM scenes WHERE partition_key = ?1 AND ended {{}} LIMIT {_NEARBY_TURNS}"
    named = "SELECT memory FROM uses WHERE scene IN"
    known = f"""
        FROM tallies WHERE named <= ?2 AND memory IN (
            SELECT memory FROM tallies WHERE partition_key = ?1 AND ?3
            UNION SELECT memory FROM tallies WHERE for_everyone
            UNION {named} ({nearby.format("<= ?2 ORDER BY ended DESC")})
            UNION {named} ({nearby.format("> ?2 ORDER BY ended")})
        )
    """
    values = (hashed(partition_key(turn.user, turn.session)), ended, turn.user is not None)
    numbers = database.column(f"SELECT memory {known} ORDER BY named DESC", *values)
    ids = database.among("SELECT id FROM memories WHERE n IN (...)", numbers[:limit])
    return Slice([id_ for (id_,) in ids], 0, len(numbers))
