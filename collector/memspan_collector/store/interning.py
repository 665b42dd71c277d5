"""Keeps each distinct text, and each distinct description of a memory, once, under a number."""

import hashlib
import sqlite3
from collections.abc import Collection, Iterable
from operator import attrgetter
from typing import Any

import orjson

from memspan.conventions import Role
from memspan_collector.model import Mention
from memspan_collector.store import database

NONE = 0
"""The number of a text that is None."""

# What a mention says of the memory itself, which repeats from search to search. These are the
# first fields of `Mention`, and their order is part of the store's format.
_description = attrgetter(
    *("id", "role", "content", "fingerprint", "metadata", "store", "owner", "scope", "tier"),
    *("status", "origin", "source", "key", "derived_from", "restates", "importance"),
    *("expires_at", "written_at", "never_expires", "trimmed", "masked"),
)
_ROLES = {role.value: role for role in Role}
_LISTED = "json_each(?) AS listed CROSS JOIN"


def number_texts(connection: sqlite3.Connection, values: Iterable[Any]) -> list[int]:
    """The number of each JSON value. Those that are new are stored."""
    encoded = list(map(orjson.dumps, values))
    distinct = dict.fromkeys(encoded)
    distinct.pop(b"null", None)
    numbers, new = _look_up(connection, "texts", distinct)
    connection.executemany("INSERT INTO texts VALUES (?, ?, ?)", new)
    numbers[b"null"] = NONE
    return [numbers[json] for json in encoded]


def number_descriptions(connection: sqlite3.Connection, mentions: Iterable[Mention]) -> list[int]:
    encoded = list(map(orjson.dumps, map(_description, mentions)))
    numbers, new = _look_up(connection, "descriptions", dict.fromkeys(encoded))
    # The content goes with the texts, or metadata that changes at every hit would repeat it.
    fields = [orjson.loads(json) for _, _, json in new]
    contents = number_texts(connection, [each.pop(2) for each in fields])
    connection.executemany(
        "INSERT INTO descriptions VALUES (?, ?, ?, ?)",
        [
            (number, digest, orjson.dumps(each), content)
            for (number, digest, _), each, content in zip(new, fields, contents, strict=True)
        ],
    )
    return [numbers[json] for json in encoded]


def texts(connection: sqlite3.Connection, numbers: Collection[int]) -> dict[int, Any]:
    query = f"SELECT texts.id, texts.json FROM {_LISTED} texts ON texts.id = listed.value"
    found = connection.execute(query, _in_order(numbers))
    return {NONE: None} | {number: orjson.loads(json) for number, json in found}


def descriptions(
    connection: sqlite3.Connection, numbers: Collection[int]
) -> dict[int, tuple[Any, ...]]:
    """Each as the first arguments of `Mention`."""
    query = (
        f"SELECT d.id, d.json, texts.json FROM {_LISTED} descriptions AS d ON d.id = listed.value"
        " LEFT JOIN texts ON texts.id = content"
    )
    found = {}
    for number, json, content in connection.execute(query, _in_order(numbers)):
        fields = orjson.loads(json)
        fields[1:2] = _ROLES[fields[1]], content and orjson.loads(content)
        found[number] = tuple(fields)
    return found


def keep_only(connection: sqlite3.Connection, texts: set[int], descriptions: set[int]) -> None:
    listed = "SELECT value FROM json_each(?)"
    connection.execute(
        f"DELETE FROM descriptions WHERE id NOT IN ({listed})", _in_order(descriptions)
    )
    connection.execute(
        f"DELETE FROM texts WHERE id NOT IN ({listed} UNION SELECT content FROM descriptions)",
        _in_order(texts),
    )


def _look_up(
    connection: sqlite3.Connection, table: str, values: Iterable[bytes]
) -> tuple[dict[bytes, int], list[tuple[int, bytes, bytes]]]:
    """Each value's number; and the number, hash and value of those that the table lacks."""
    by_hash = {hashlib.sha256(value).digest()[:16]: value for value in values}
    query = f"SELECT hash, id FROM {table} WHERE hash IN ({{}})"
    found = database.select_among(connection, query, by_hash)
    numbers = {by_hash.pop(digest): number for digest, number in found}
    (last,) = connection.execute(f"SELECT coalesce(max(id), 0) FROM {table}").fetchone()
    new = [(number, *item) for number, item in enumerate(by_hash.items(), last + 1)]
    return numbers | {value: number for number, _, value in new}, new


def _in_order(numbers: Collection[int]) -> tuple[str]:
    """As a parameter. Neighbours share a page."""
    return (orjson.dumps(sorted(numbers)).decode(),)
