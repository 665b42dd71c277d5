"""Creates the tables, on one server or on a cluster, and checks their format."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from memspan_collector.errors import MemspanError
from memspan_collector.store.clickhouse import rows
from memspan_collector.store.clickhouse.connection import Connection
from memspan_collector.store.clickhouse.notes import NoteRow, Notes

FORMAT = 3
"""Raise this with any change to the tables or to `store/codec.py`, and have `prepare` upgrade.
Formats 2 and 3 only add optional keys to a row's body, so the first write just records the number.
"""
_COMMENT = "memspan"
_SETTINGS = (
    "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,"
    # Replaced parts are otherwise kept for many minutes, and `erase` waits until they are gone.
    " old_parts_lifetime = 0, cleanup_delay_period = 1, cleanup_delay_period_random_add = 0,"
    " max_cleanup_delay_period = 1, materialize_ttl_recalculate_only = 1"
)


class Table(NamedTuple):
    columns: str
    engine: str
    layout: str
    sharding_key: str
    derived: str = ""
    """Indexes and projections, which only the tables that hold the rows can have."""
    settings: str = ""
    engine_arguments: tuple[str, ...] = ()


_TABLES = {
    # In order of arrival, so that the feed is a range and a session compresses together.
    # The server sets `arrived`, in seconds. A span dated ahead expires as if it ended on arrival.
    "spans": Table(
        f"""
        arrived UInt32 DEFAULT toUnixTimestamp(now()) CODEC(Delta, ZSTD),
        day UInt16 DEFAULT least(intDiv(ended, 86400000000000), intDiv(arrived, 86400)) CODEC(ZSTD),
        {", ".join(f"{name} {type_} CODEC(ZSTD(3))" for name, type_ in rows.COLUMNS.items())}
        """,
        "MergeTree",
        "PARTITION BY intDiv(arrived, 604800) ORDER BY (arrived, ended)",
        # Every copy of a span has the same trace, which is not true of its turn or its user.
        "trace_key",
        """,
        INDEX by_end_roughly ended TYPE minmax GRANULARITY 256,
        INDEX by_end ended TYPE minmax GRANULARITY 1,
        INDEX by_start started TYPE minmax GRANULARITY 4,
        PROJECTION by_scene (SELECT scene_key, ended, day ORDER BY scene_key),
        PROJECTION by_trace (SELECT trace_key, ended, day, form ORDER BY trace_key),
        PROJECTION tally (SELECT arrived, day, form, count() GROUP BY arrived, day, form)
        """,
        ", index_granularity = 256",
    ),
    # This table outlives the spans, to tell expired sequence numbers from lost ones.
    "numbers": Table(
        """
        process String, day UInt16,
        first SimpleAggregateFunction(min, Int64), last SimpleAggregateFunction(max, Int64)
        """,
        "AggregatingMergeTree",
        "ORDER BY (process, day)",
        "cityHash64(process)",
    ),
    "notes": Table(
        """
        topic String, spool String, file String, key String, value String,
        written DateTime64(9, 'UTC') DEFAULT now64(9)
        """,
        "ReplacingMergeTree",
        "ORDER BY (topic, spool, file, key)",
        "cityHash64(topic, spool, file, key)",
        engine_arguments=("written",),
    ),
}


def statements(database: str, cluster: str | None) -> list[str]:
    """Return the CREATE statements, which are safe to run again, and from many collectors."""
    on, local = (f" ON CLUSTER `{cluster}`", "_local") if cluster else ("", "")
    db = f"`{database}`"
    result = table_statements(database, cluster, _TABLES)
    # The view copies sequence numbers from each insert into `spans`. It is created before the
    # `Distributed` tables that take the inserts, or it could miss the first ones.
    result.insert(
        len(_TABLES),
        f"CREATE MATERIALIZED VIEW IF NOT EXISTS {db}.numbering{on} TO {db}.numbers{local} AS"
        " SELECT process, day, min(sequence) AS first, max(sequence) AS last"
        f" FROM {db}.spans{local} WHERE sequence > 0 GROUP BY process, day COMMENT '{_COMMENT}'",
    )
    return result


def table_statements(database: str, cluster: str | None, tables: Mapping[str, Table]) -> list[str]:
    on, local = (f" ON CLUSTER `{cluster}`", "_local") if cluster else ("", "")
    db = f"`{database}`"
    result = []
    for name, table in tables.items():
        arguments = list(table.engine_arguments)
        if cluster:
            arguments[:0] = [f"'/clickhouse/tables/{{shard}}/{database}/{name}'", "'{replica}'"]
        result.append(
            f"CREATE TABLE IF NOT EXISTS {db}.{name}{local}{on} ({table.columns}{table.derived})"
            f" ENGINE = {'Replicated' * bool(cluster)}{table.engine}({', '.join(arguments)})"
            f" {table.layout} SETTINGS {_SETTINGS}{table.settings} COMMENT '{_COMMENT}'"
        )
    for name, table in tables.items() if cluster else ():
        result.append(
            f"CREATE TABLE IF NOT EXISTS {db}.{name}{on} ({table.columns}) ENGINE ="
            f" Distributed('{cluster}', '{database}', '{name}_local', {table.sharding_key})"
            f" COMMENT '{_COMMENT}'"
        )
    return result


def prepare(connection: Connection) -> None:
    """Create missing tables. The format is recorded last, so an interrupted creation resumes."""
    address = connection.address
    query = "SELECT name, comment FROM system.tables WHERE database = {name:String}"
    tables = dict(connection.rows(query, name=address.database))
    for name, comment in tables.items():
        if name.removesuffix("_local") in (*_TABLES, "numbering") and comment != _COMMENT:
            raise MemspanError(
                f"{address} has a table called {name} that is not memspan's. Name another database."
            )
    settings = {}
    if "notes" in tables:
        connection.use_database()
        settings = Notes(connection).values("setting")
    if "format" in settings:
        check_format(connection, settings)
        connection.cluster = settings.get("cluster")
    elif "spans_local" in tables and not address.cluster:
        raise MemspanError(f"{address} was being made on a cluster. Add ?cluster=NAME to go on.")
    else:
        _create(connection)
    if address.cluster and address.cluster != connection.cluster:
        made_for = f"the cluster {connection.cluster}" if connection.cluster else "one server"
        raise MemspanError(
            f"{address} was made for {made_for}. Leave out ?cluster=, or name another database."
        )


def check_format(connection: Connection, settings: dict[str, str]) -> None:
    if (found := int(settings.get("format", FORMAT))) > FORMAT:
        raise MemspanError(
            f"{connection.address} was written by a newer memspan, in store format {found}; this "
            f"one reads up to format {FORMAT}. Upgrade memspan to open it. Nothing was changed."
        )


def _create(connection: Connection) -> None:
    database, cluster = connection.address.database, connection.address.cluster
    # A user who may only create tables is refused CREATE DATABASE, even if the database exists.
    if not connection.rows("SELECT 1 FROM system.databases WHERE name = {n:String}", n=database):
        on = f" ON CLUSTER `{cluster}`" if cluster else ""
        connection.run(f"CREATE DATABASE IF NOT EXISTS `{database}`{on}")
    for statement in statements(database, cluster):
        connection.run(statement)
    connection.use_database()
    connection.cluster = cluster
    notes = Notes(connection)
    notes.write(
        [NoteRow("edition", os.urandom(8).hex()), NoteRow("setting", "cluster", cluster or "")]
    )
    notes.write([NoteRow("setting", "format", str(FORMAT))])
