"""Retention by TTL, and which sequence numbers are gone on purpose."""

from collections import defaultdict
from collections.abc import Iterator

from memspan_collector.model import Pruned
from memspan_collector.store.clickhouse.connection import Connection, chunks
from memspan_collector.store.clickhouse.notes import Note, Notes

DAY = 86_400
_PROCESSES_PER_QUERY = 500


def first_day_kept(settings: dict[str, str], today: int) -> int:
    """Reads go by this, so spans vanish all at once, and before ClickHouse deletes them."""
    by_age = today - int(settings["keep_days"]) if "keep_days" in settings else 0
    return max(by_age, int(settings.get("first_day", 0)))


def keep(connection: Connection, days: int, settings: dict[str, str], today: int) -> None:
    """Keep today and that many days before it; 0 keeps all."""
    if days == int(settings.get("keep_days", 0)):
        return
    notes = Notes(connection)
    # What has expired may be half deleted, so a longer time does not bring it back.
    notes.write([Note("setting", "first_day", str(first_day_kept(settings, today)))])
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
    notes.write([Note("setting", "keep_days", str(days or ""))])


def before(connection: Connection, first_day: int) -> Iterator[Pruned]:
    """The numbers of spans from before that day, and of any that were lost among them."""
    if not first_day:
        return
    processes = connection.rows(
        "SELECT process, cityHash64(process), maxIf(last, day < {day:UInt16}) AS gone,"
        " minIf(first, day >= {day:UInt16}) FROM numbers GROUP BY process HAVING gone > 0",
        day=first_day,
    )
    # Around midnight, or when a clock is set back, a span that stays may precede one that went.
    mixed = {key: gone for _, key, gone, lowest in processes if 0 < lowest <= gone}
    staying: dict[str, list[int]] = defaultdict(list)
    for chunk in chunks(mixed, _PROCESSES_PER_QUERY):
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
