"""Removes what nothing refers to any more, from the tables and then from the files."""

import sqlite3

from memspan_collector.errors import MemspanError
from memspan_collector.store import database, rows

_TEXT_FIELDS = ", ".join(f"'{name}'" for name in sorted(rows.TEXTS))
_UNUSED = (
    f"""
    DELETE FROM texts WHERE id NOT IN (
        SELECT value FROM operations, json_each(details) WHERE key IN ({_TEXT_FIELDS})
        UNION SELECT value FROM mentions, json_each(details) WHERE key IN ({_TEXT_FIELDS})
        UNION SELECT json_extract(value, '$[1]') FROM operations, json_each(details, '$.messages')
    )
    """,
    "DELETE FROM memories WHERE id NOT IN (SELECT memory FROM mentions)",
    "DELETE FROM foreign_traces WHERE id NOT IN"
    " (SELECT substr(span, 1, 16) FROM operations WHERE form = 'foreign')",
)


def compact(connection: sqlite3.Connection) -> None:
    with database.transaction(connection):
        for statement in _UNUSED:
            connection.execute(statement)
    # Deleted rows linger in free pages until a vacuum, and in the log until it is truncated.
    connection.execute("VACUUM")
    busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if busy:
        raise MemspanError(
            "Another program is in the middle of reading the store, so its files still hold the "
            "old bytes. Close that program and run this command again."
        )
