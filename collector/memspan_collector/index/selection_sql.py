"""Translates a `Selection` to an SQL condition."""

import orjson

from memspan_collector.history.counts import Named
from memspan_collector.history.selection import Selection, partition_key
from memspan_collector.index.tables import Sql, hashed

_HAS_COUNT = "counter IN (SELECT n FROM counters WHERE instr(counts, ?) > 0)"


def has_count(name: str) -> Sql:
    """Return an SQL condition that keeps the scenes which add to this total."""
    return _HAS_COUNT, [f"[{orjson.dumps(name).decode()},"]


def where(selection: Selection) -> Sql:
    """Return an SQL condition on the columns of `scenes`."""
    user, provider = selection.user, selection.provider
    conditions: dict[str, object] = {
        "session_key = ?": selection.session,
        "partition_key = ?": None if user is None else hashed(partition_key(user, None)),
        "started >= ?": selection.since,
        "started < ?": selection.until,
        _HAS_COUNT: None if provider is None else has_count(Named.PROVIDER + provider)[1][0],
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    return " AND ".join(given) or "1", list(given.values())
