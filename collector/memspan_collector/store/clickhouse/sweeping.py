"""Deletes the rows that no longer count, from the table and then from the disk."""

import time

from memspan_collector.errors import MemspanError
from memspan_collector.store.clickhouse.connection import Connection, chunks
from memspan_collector.store.clickhouse.rows import FIRST_SEALED

_ROWS_PER_MUTATION = 2_000
# ClickHouse does waiting mutations in one pass, but refuses more than a thousand of them.
_MUTATIONS_PER_PASS = 100
_DISK_SECONDS = 600
_OUTDATED = f"""
    SELECT ended, span_key, arrayJoin(arrayFilter(
        v -> v < newest AND (v > 0 OR newest >= {FIRST_SEALED}), versions
    ))
    FROM (
        SELECT ended, span_key, groupUniqArray(version) AS versions, max(version) AS newest
        FROM spans WHERE ended GLOBAL IN (SELECT ended FROM spans WHERE version > 0)
        GROUP BY ended, span_key
    )
"""


def newest_version(connection: Connection) -> int:
    return int(connection.rows("SELECT max(version) FROM spans")[0][0])


def sweep(connection: Connection) -> bool:
    """True if it deleted any. Going by the table alone, it finishes a rewrite that was cut off."""
    newest = newest_version(connection)
    batches = list(chunks(map(tuple, connection.rows(_OUTDATED)), _ROWS_PER_MUTATION))
    for number, batch in enumerate(batches, 1):
        connection.alter(
            "spans",
            "DELETE WHERE (ended, span_key, version) IN {rows:Array(Tuple(Int64, UInt64, UInt32))}",
            wait=number == len(batches) or number % _MUTATIONS_PER_PASS == 0,
            rows=batch,
        )
    # Last, or the rows that these hide would show again meanwhile.
    marks = "form = 'removed' AND version <= {bound:UInt32}"
    return _delete(connection, marks, newest) or bool(batches)


def clear_disk(connection: Connection, first_day: int) -> None:
    # An erasure cannot see expired spans, which may be waiting for their merge.
    _delete(connection, "day < {bound:UInt32}", first_day)
    replaced = _replaced_parts(connection)
    deadline = time.monotonic() + _DISK_SECONDS
    while replaced := replaced and replaced & _replaced_parts(connection):
        if time.monotonic() > deadline:
            raise MemspanError(
                f"{connection.address} has not yet deleted the files that hold the old bytes; a "
                "long query or a backup may be reading them. Run this command again later."
            )
        time.sleep(0.1)


def _delete(connection: Connection, condition: str, bound: int) -> bool:
    found = connection.rows(f"SELECT 1 FROM spans WHERE {condition} LIMIT 1", bound=bound)
    if found:
        connection.alter("spans", f"DELETE WHERE {condition}", bound=bound)
    return bool(found)


def _replaced_parts(connection: Connection) -> set[tuple[str, ...]]:
    # Only a query that names `_state` is shown the parts that are being deleted.
    query = (
        "SELECT hostName() AS host, path FROM system.parts WHERE database = {database:String}"
        " AND table IN ('spans', 'spans_local', 'notes', 'notes_local') AND _state != 'Active'"
    )
    if connection.cluster:
        query = f"SELECT * FROM clusterAllReplicas('{connection.cluster}', view({query}))"
    return set(map(tuple, connection.rows(query, database=connection.address.database)))
