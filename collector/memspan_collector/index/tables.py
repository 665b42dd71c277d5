"""Read access to an index's tables, which are in a local SQLite file or in ClickHouse.

Every query on `Tables` must run on both engines. It reads one table or view of `schema.sql` at a
time, because ClickHouse holds each view as a table and joins slowly. `shared/schema.py` lists the
columns that ClickHouse has.
"""

from __future__ import annotations

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import orjson

Row = tuple[Any, ...]
Sql = tuple[str, list[object]]
"""A part of a query, with the values of its parameters."""
WordsTable = Literal["turn_words", "memory_words"]

AMONG = "IN (SELECT value FROM json_each(?))"
"""A test for membership in a list. Its parameter is a `ValueList`."""
NO_LIMIT = 2**62


@functools.lru_cache(maxsize=50_000)
def hashed(name: str) -> int:
    digest = hashlib.blake2b(name.encode("utf-8", "replace"), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)


class ValueList(list[Any]):
    def __conform__(self, protocol: object) -> str:
        """Tell sqlite3 how to bind the list."""
        return orjson.dumps(self).decode()


class Tables(ABC):
    """Thread-safe. A query's parameters are written `?`, or `?1`, `?2` and so on."""

    first_page = 1
    """How many rows `paged` asks for at first."""

    @abstractmethod
    def rows(self, query: str, *values: object) -> list[Row]: ...

    @abstractmethod
    def among(self, query: str, listed: Iterable[object], *values: object) -> list[Row]:
        """Run a query whose last parameter is `IN (...)`, for any number of `listed` values."""

    @abstractmethod
    def revision(self) -> int:
        """Return a number that changes whenever a scene changes."""

    @abstractmethod
    def with_any_prefix(self, table: WordsTable, prefixes: Sequence[str]) -> Sql:
        """Return a subquery of rows `matched`, with how many prefixes each has as its `score`."""

    @abstractmethod
    def with_all_words(self, table: WordsTable, words: Sequence[str], prefix: str) -> Sql:
        """Return a subquery of the rows `matched` that have all the words, and the prefix."""

    @abstractmethod
    def memories_named_in(self, scenes: Sql) -> Sql:
        """Return an SQL condition that keeps the memories which the matching scenes name."""

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def value(self, query: str, *values: object) -> Any:
        return next(iter(self.column(query, *values)), None)

    def counts(self, table: str, conditions: Sequence[Sql]) -> list[int]:
        """Return how many of the table's rows meet each condition."""
        query = f"SELECT count(*) FROM {table} WHERE "
        return [self.value(query + condition, *values) for condition, values in conditions]

    def paged(self, query: str, *values: object) -> Iterator[Row]:
        """Yield rows in growing pages, with no open cursor, for a caller that may stop early."""
        start, size = 0, self.first_page
        while True:
            yield from (page := self.rows(f"{query} LIMIT ? OFFSET ?", *values, size, start))
            if len(page) < size:
                return
            start, size = start + size, size * 16

    def stream(self, query: str, *values: object) -> Iterator[Row]:
        """Yield rows, for a caller that reads them all."""
        return iter(self.rows(query, *values))
