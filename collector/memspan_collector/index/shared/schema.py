"""The derived tables in ClickHouse, and how each is filled from a worker's local index.

ClickHouse cannot update a row cheaply. So a changed row is inserted again with a higher `batch`, a
removed row is inserted with `deleted` set, and a read keeps the last of each key.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from memspan_collector.index.database import VERSION
from memspan_collector.store.clickhouse import schema
from memspan_collector.store.clickhouse.builds import TABLE_PREFIX

BOOKKEEPING = {"build": "UInt64", "batch": "UInt64", "deleted": "UInt8", "expires": "UInt32"}
_INT, _FLAG, _TEXT = "Int64", "UInt8", "String"
_MAYBE_INT, _MAYBE_TEXT = "Nullable(Int64)", "Nullable(String)"


class DerivedTable(NamedTuple):
    short_name: str
    key: Mapping[str, str]
    """The columns that identify a row, in sort order, with their types."""
    others: Mapping[str, str]
    source: str
    """What to select the columns from in SQLite, ending in a condition. It has a column `unit`."""
    computed: Mapping[str, str] = {}
    """SQLite expressions for the columns that `source` does not have as they are."""
    searched_by: tuple[str, ...] = ()
    """Columns beside the key that queries look a value up in."""
    is_append_only: bool = False
    expires: str = "expires"

    @property
    def name(self) -> str:
        """The index's version is in the name, so that two releases can run side by side."""
        return f"{TABLE_PREFIX}v{VERSION}_{self.short_name}"

    @property
    def columns(self) -> dict[str, str]:
        return {**self.key, **self.others}


class Unit(NamedTuple):
    """A kind of thing, such as a scene, whose rows are always published together."""

    name: str
    every: str
    """An SQLite query for all the units that there are."""
    changed_by: Mapping[str, str]
    """For each event on a local table, as a trigger names it, the unit that it changes."""
    tables: tuple[DerivedTable, ...]
    is_divided: bool = True
    """If false, only the worker of the first share publishes the unit."""


# In the SQL below, {own} is the share's condition on scenes. {number} and {of} describe the share,
# and make row numbers that no other share has.
_NUMBERED = {name: f"{name} * {{of}} + {{number}}" for name in ("n", "counter")}
_SELECTED_BY = {
    "session_key": _MAYBE_TEXT,
    "partition_key": _INT,
    "started": _INT,
    "counter": _INT,
}
_SCENE = {
    **_SELECTED_BY,
    "key": _TEXT,
    "user": _MAYBE_TEXT,
    "finished": _INT,
    "ended": _INT,
    "judged_bad_at": _MAYBE_INT,
}
_TURN = dict.fromkeys(
    (
        "session",
        "input",
        "output",
        "inferred",
        "inferred_ids",
        "error",
        "complaint",
        "side_replies",
    ),
    _MAYBE_TEXT,
)
_USE_COUNTS = ("retrieved", "loaded", "undecided")
_RULESET = {**_NUMBERED, "ruleset": "ruleset_digest(ruleset)"}

_SCENES = DerivedTable(
    "scenes",
    {"started": _INT, "n": _INT},
    {
        **{name: type_ for name, type_ in _SCENE.items() if name != "started"},
        **_TURN,
        "words": _TEXT,
    },
    "(SELECT n AS unit, * FROM scenes LEFT JOIN turns ON scene = n) WHERE {own}",
    {**_NUMBERED, "words": "tokens(input, output)", "side_replies": "CAST(side_replies AS TEXT)"},
    ("key", "session_key", "partition_key", "n"),
)
_USES = DerivedTable(
    "uses",
    {"id": _TEXT, "n": _INT},
    {**_SCENE, **dict.fromkeys(_USE_COUNTS, _FLAG), "version": _MAYBE_INT},
    "(SELECT scenes.n AS unit, id, how, version, scenes.* FROM scenes"
    " CROSS JOIN uses ON scene = scenes.n CROSS JOIN memories ON memories.n = memory) WHERE {own}",
    {**_NUMBERED, **{name: f"how >> {bit} & 1" for bit, name in enumerate(_USE_COUNTS)}},
    ("session_key", "partition_key"),
)
_ACTIVITIES = DerivedTable(
    "activities",
    {"topic": _INT, "time": _INT, "n": _INT},
    {"key": _TEXT},
    "(SELECT n AS unit, * FROM scenes CROSS JOIN activities ON scene = n) WHERE {own}",
    _NUMBERED,
)
_TIMINGS = DerivedTable(
    "timings",
    {"n": _INT, "place": _INT},
    {
        **_SELECTED_BY,
        **dict.fromkeys(("key", "kind", "provider"), _TEXT),
        "duration": _INT,
        "failed_at": _MAYBE_INT,
        "failure": _MAYBE_TEXT,
    },
    "(SELECT n AS unit, * FROM timing_rows) WHERE {own}",
    _NUMBERED,
)
_RECENT_ROWS = DerivedTable(
    "recent_rows",
    {"scene_key": _TEXT, "row_key": _INT},
    {"until": _INT},
    "(SELECT n AS unit, * FROM scenes CROSS JOIN recent_rows ON scene_key = key) WHERE {own}",
    is_append_only=True,
    expires="until",
)
_FINDINGS = DerivedTable(
    "findings",
    {"ruleset": _INT, "n": _INT, "rank": _TEXT},
    {
        **_SELECTED_BY,
        **dict.fromkeys(("key", "problem", "memories", "finding"), _TEXT),
        "hidden_by": _MAYBE_INT,
    },
    "(SELECT scene AS unit, * FROM finding_rows) WHERE {own}",
    {**_RULESET, "finding": "CAST(finding AS TEXT)"},
)
_SUSPECTS = DerivedTable(
    "suspects",
    {"ruleset": _INT, "n": _INT},
    {**_SELECTED_BY, "key": _TEXT, "rank": _TEXT},
    "(SELECT scene AS unit, * FROM suspect_rows) WHERE {own}",
    _RULESET,
)
_MEMORIES = DerivedTable(
    "memories",
    {"id": _TEXT},
    {
        **dict.fromkeys(("n", "owner_key", "partition_key", "named", "changed"), _INT),
        **dict.fromkeys(("for_everyone", "stored", "untainted"), _FLAG),
        **dict.fromkeys(("past", "words"), _TEXT),
        "status": _MAYBE_TEXT,
        "expires_at": _MAYBE_INT,
    },
    "(SELECT id AS unit, * FROM memories CROSS JOIN tallies ON memory = n) WHERE 1",
    {"words": "(SELECT words FROM memory_words WHERE rowid = n)"},
)
_LABELS = DerivedTable(
    "labels",
    {"label": _INT, "written_at": _INT, "id": _TEXT},
    {},
    "(SELECT id AS unit, * FROM label_rows) WHERE 1",
)
_LINKS = DerivedTable(
    "links",
    {"source": _INT, "id": _TEXT, "relation": _TEXT},
    {"named": _INT},
    "(SELECT id AS unit, * FROM link_rows) WHERE 1",
)
_USAGE = DerivedTable(
    "usage",
    {"id": _TEXT},
    dict.fromkeys(_USE_COUNTS, _INT),
    "(SELECT id AS unit, * FROM memory_rows) WHERE retrieved + loaded + undecided > 0",
)
_EVENTS = DerivedTable(
    "memory_events",
    {"span": _TEXT},
    {"operation": _TEXT},
    "(SELECT span AS unit, * FROM memory_events) WHERE 1",
    {"operation": "CAST(operation AS TEXT)"},
    is_append_only=True,
)
_COUNTERS = DerivedTable(
    "counters",
    {"n": _INT},
    {"counts": _TEXT, "scenes": _INT, "memories": _INT},
    "(SELECT n AS unit, * FROM counters) WHERE 1",
    {**_NUMBERED, "memories": "memories * ({number} = 1)"},
    is_append_only=True,
)
_RUNS = DerivedTable(
    "runs",
    {"process": _TEXT, "first": _INT},
    {**dict.fromkeys(("last", "began", "lost", "lost_since"), _INT), "span": _TEXT},
    "(SELECT process AS unit, * FROM runs) WHERE 1",
)
_CLOCKS = DerivedTable(
    "clocks",
    {"clock": _TEXT},
    {},
    "(SELECT clock AS unit, * FROM clocks) WHERE 1",
    is_append_only=True,
)

# Units are published in this order, so within one build a scene appears after what it refers to.
# Another share's scene may appear a moment before the first share has published its memories.
UNITS = (
    Unit("clock", "SELECT clock FROM clocks", {"INSERT ON clocks": "new.clock"}, (_CLOCKS,), False),
    Unit("process", "SELECT process FROM runs", {"INSERT ON runs": "new.process"}, (_RUNS,), False),
    Unit(
        "event",
        "SELECT span FROM memory_events",
        {"INSERT ON memory_events": "new.span"},
        (_EVENTS,),
        is_divided=False,
    ),
    Unit(
        "memory",
        "SELECT id FROM memories",
        {
            "INSERT ON memories": "new.id",
            "UPDATE ON memories": "new.id",
            "DELETE ON memories": "old.id",
        },
        (_MEMORIES, _LABELS, _LINKS),
        is_divided=False,
    ),
    Unit(
        "usage",
        "SELECT id FROM memories",
        {
            "UPDATE OF retrieved ON tallies": "(SELECT id FROM memories WHERE n = new.memory)",
            "DELETE ON memories": "old.id",
        },
        (_USAGE,),
    ),
    Unit(
        "check",
        "SELECT scene FROM findings UNION SELECT scene FROM suspects",
        {
            "INSERT ON findings": "new.scene",
            "DELETE ON findings": "old.scene",
            "INSERT ON suspects": "new.scene",
            "DELETE ON suspects": "old.scene",
            "DELETE ON scenes": "old.n",
        },
        (_FINDINGS, _SUSPECTS),
    ),
    Unit(
        "counter",
        "SELECT n FROM counters",
        {"UPDATE ON counters": "new.n"},
        (_COUNTERS,),
    ),
    Unit(
        "scene",
        "SELECT n FROM scenes",
        {"INSERT ON scenes": "new.n", "DELETE ON scenes": "old.n"},
        (_RECENT_ROWS, _USES, _ACTIVITIES, _TIMINGS, _SCENES),
    ),
)


def create_statements(database: str, cluster: str | None) -> list[str]:
    """Return the CREATE statements, which are safe to run again, and from many workers."""
    tables = {table.name: _definition(table) for unit in UNITS for table in unit.tables}
    return schema.table_statements(database, cluster, tables)


def _definition(table: DerivedTable) -> schema.Table:
    columns = {**table.columns, **BOOKKEEPING}
    return schema.Table(
        ", ".join(f"`{name}` {type_} CODEC(ZSTD)" for name, type_ in columns.items()),
        "ReplacingMergeTree",
        # With the build in the key, one build's rows never replace another's.
        f"PARTITION BY build ORDER BY ({', '.join(table.key)}, build)"
        f" TTL toDateTime({table.expires}, 'UTC')",
        f"cityHash64({', '.join(table.key)})",
        "".join(f", INDEX by_{name} {name} TYPE bloom_filter(0.001)" for name in table.searched_by),
        ", index_granularity = 1024",
        ("batch",),
    )


def relations(builds: list[int]) -> dict[str, str]:
    """Return a query on these builds for each table and view of `schema.sql` that readers use."""

    def current(table: DerivedTable, columns: str = "*") -> str:
        ids = ", ".join(map(str, builds))
        return f"SELECT {columns} FROM {table.name} FINAL WHERE build IN ({ids}) AND NOT deleted"

    # Queries only compare one `memory` with another, so the id serves for the local row number.
    uses, memories = current(_USES, "*, id AS memory"), current(_MEMORIES, "*, id AS memory")
    sums = ", ".join(f"sum({name}) AS {name}" for name in _USE_COUNTS)
    usage = f"{current(_USAGE, f'id AS used, {sums}')} GROUP BY used"
    tallies = f"SELECT * FROM ({memories}) AS known LEFT JOIN ({usage}) AS counted ON id = used"
    timings = current(_TIMINGS, "*, 1 AS calls")
    return {
        "scenes": current(_SCENES),
        "turn_rows": f"{current(_SCENES)} AND session_key IS NOT NULL",
        "turn_words": f"{current(_SCENES, 'n AS rowid, words')} AND session_key IS NOT NULL",
        "uses_of_memories": uses,
        "uses_in_scenes": uses,
        "activity_rows": current(_ACTIVITIES),
        "timing_rows": timings,
        "timing_buckets": timings,
        "failure_rows": f"{timings} AND failure IS NOT NULL",
        "recent_rows": current(_RECENT_ROWS),
        "finding_rows": current(_FINDINGS, "*, n AS scene"),
        "suspect_rows": current(_SUSPECTS, "*, n AS scene"),
        "unchecked_rows": "SELECT 0 AS ruleset, '' AS key WHERE 0",  # workers check, then publish
        "memory_rows": memories,
        "memory_words": current(_MEMORIES, "n AS rowid, words"),
        "status_rows": f"{current(_MEMORIES, 'status')} AND status IS NOT NULL",
        "tallies": tallies,
        "tally_rows": tallies,
        "label_rows": current(_LABELS),
        "link_rows": current(_LINKS),
        "memory_events": current(_EVENTS),
        "counters": current(_COUNTERS),
        "runs": current(_RUNS),
        "clocks": current(_CLOCKS),
    }
