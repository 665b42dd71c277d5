"""Removes spans: by age through a TTL, and the rows that `erase` or `prune` made obsolete."""

import time
from collections import defaultdict
from collections.abc import Iterator

from memspan_collector.batching import batched
from memspan_collector.errors import MemspanError
from memspan_collector.model import Pruned
from memspan_collector.store.clickhouse.builds import TABLE_PREFIX, Builds
from memspan_collector.store.clickhouse.connection import Connection
from memspan_collector.store.clickhouse.notes import NoteRow, Notes
from memspan_collector.store.clickhouse.rows import FIRST_SEALED

DAY = 86_400
_PROCESSES_PER_QUERY = 500
_ROWS_PER_MUTATION = 2_000
# ClickHouse runs queued mutations in one pass, but refuses more than a thousand of them.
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


def first_day_kept(settings: dict[str, str], today: int) -> int:
    """Return the oldest day to read. A day thus vanishes whole, before the TTL deletes it."""
    by_age = today - int(settings["keep_days"]) if "keep_days" in settings else 0
    return max(by_age, int(settings.get("first_day", 0)))


def keep(connection: Connection, days: int, settings: dict[str, str], today: int) -> None:
    """Set the TTL to keep today and `days` days before it; 0 keeps everything."""
    if days == int(settings.get("keep_days", 0)):
        return
    notes, builds = Notes(connection), Builds(connection)
    # Expired days may be half deleted, so a longer retention must not bring them back.
    notes.write([NoteRow("setting", "first_day", str(first_day_kept(settings, today)))])
    if days:
        # An hour late, in case the clock of the server that deletes is ahead.
        ttl = f"toDateTime((day + {days + 1:d}) * {DAY} + 3600, 'UTC')"
        connection.alter("spans", f"MODIFY TTL {ttl}", wait=False)
    else:
        query = (
            "SELECT 1 FROM system.tables WHERE database = currentDatabase()"
            " AND name IN ('spans', 'spans_local') AND engine_full LIKE '% TTL %'"
        )
        if connection.rows(query):  # another collector may have been first
            connection.alter("spans", "REMOVE TTL", wait=False)
    notes.write([NoteRow("setting", "keep_days", str(days or ""))])
    builds.drop(builds.all())  # their rows would expire by the old setting


def expired_numbers(connection: Connection, first_day: int) -> Iterator[Pruned]:
    """Yield the sequence numbers of spans before `first_day`, including spans lost among them."""
    if not first_day:
        return
    processes = connection.rows(
        "SELECT process, cityHash64(process), maxIf(last, day < {day:UInt16}) AS gone,"
        " minIf(first, day >= {day:UInt16}) FROM numbers GROUP BY process HAVING gone > 0",
        day=first_day,
    )
    # Around midnight, or when a clock is set back, a span that stays may precede an expired span.
    mixed = {key: gone for _, key, gone, lowest in processes if 0 < lowest <= gone}
    staying: dict[str, list[int]] = defaultdict(list)
    for chunk in batched(mixed, _PROCESSES_PER_QUERY):
        for name, number in connection.rows(
            "SELECT DISTINCT process, sequence FROM spans WHERE day >= {day:UInt16}"
            " AND sequence BETWEEN 1 AND"
            " {lasts:Array(Int64)}[indexOf({keys:Array(UInt64)}, cityHash64(process))]"
            " ORDER BY sequence",
            day=first_day,
            keys=chunk,
            lasts=[mixed[key] for key in chunk],
        ):
            staying[name].append(number)
    for name, _, gone, _ in processes:
        first = 1
        for number in (*staying[name], gone + 1):
            if first < number:
                yield Pruned(name, first, number - 1)
            first = number + 1


def newest_version(connection: Connection) -> int:
    return int(connection.rows("SELECT max(version) FROM spans")[0][0])


def sweep(connection: Connection) -> bool:
    """Delete obsolete rows, even an interrupted rewrite's, and return whether there were any."""
    newest = newest_version(connection)
    batches = list(batched(map(tuple, connection.rows(_OUTDATED)), _ROWS_PER_MUTATION))
    for number, batch in enumerate(batches, 1):
        connection.alter(
            "spans",
            "DELETE WHERE (ended, span_key, version) IN {rows:Array(Tuple(Int64, UInt64, UInt32))}",
            wait=number == len(batches) or number % _MUTATIONS_PER_PASS == 0,
            rows=batch,
        )
    # Tombstones go last, or the rows that they hide would reappear meanwhile.
    tombstones = "form = 'removed' AND version <= {bound:UInt32}"
    return _delete(connection, tombstones, newest) or bool(batches)


def clear_disk(connection: Connection, first_day: int) -> None:
    """Wait until the server has deleted the files of replaced parts."""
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
        f" AND match(table, '^((spans|notes)(_local)?$|{TABLE_PREFIX})') AND _state != 'Active'"
    )
    if connection.cluster:
        query = f"SELECT * FROM clusterAllReplicas('{connection.cluster}', view({query}))"
    return set(map(tuple, connection.rows(query, database=connection.address.database)))
