"""Runs the index's queries on the derived tables in ClickHouse."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Iterable, Sequence

from memspan._lru import LruCache
from memspan_collector.batching import batched
from memspan_collector.errors import MemspanError
from memspan_collector.index.shared import schema
from memspan_collector.index.tables import AMONG, Row, Sql, Tables, WordsTable, hashed
from memspan_collector.storage import Storage
from memspan_collector.store.clickhouse.builds import Build, Builds

_PARAMETER = re.compile(r"\?(\d*)")
_RELATION = re.compile(r"\b(?:FROM|JOIN) (\w+)")
# To SQLite, a plus before a column means "use no index for this".
_INDEX_HINT = re.compile(r"(?<=[ (])\+(?=\w)")
_CHARACTERS_PER_PARAMETER = 25_000  # a server takes at most 128 KiB in one parameter
_MAX_CACHED_ROWS = 5_000
_CACHE_SECONDS = 5  # short, so that an answer from a replica that lags is soon replaced
_SETTINGS = (
    # The values of parameters are users' words and ids, which `erase` could not take out of a log.
    "log_queries = 0,"
    " distributed_product_mode = 'global', do_not_merge_across_partitions_select_final = 1,"
    " join_use_nulls = 0"
)
_HAS_PREFIX = "position(concat(' ', words), concat(' ', ?)) > 0"


class SharedTables(Tables):
    """The rows of one build for each share."""

    first_page = 16  # a query costs far more than a few rows do

    def __init__(self, storage: Storage, builds: Sequence[Build]) -> None:
        self._storage, self._builds = storage, builds
        self._intact_until = 0.0
        self._results: LruCache[list[Row]] = LruCache(_MAX_CACHED_ROWS)
        self._relations = schema.relations([build.id for build in builds])
        self._revision = hashed(repr([(build.id, build.batch) for build in builds]))

    def rows(self, query: str, *values: object) -> list[Row]:
        """Results are cached, because the parts of one page repeat each other's queries."""
        key = (query, repr(values), time.monotonic() // _CACHE_SECONDS)
        if (rows := self._results.get(key)) is None:
            rows = self._run(query, *values)
            if len(rows) < _MAX_CACHED_ROWS:
                self._results.put(key, rows, 1 + len(rows))
        return list(rows)

    def _run(self, query: str, *values: object) -> list[Row]:
        # ClickHouse's own `instr` ignores case.
        query = _INDEX_HINT.sub("", query).replace(AMONG, "IN ?").replace("instr(", "position(")
        named = dict.fromkeys(_RELATION.findall(query))
        relations = ", ".join(f"{name} AS ({self._relations[name]})" for name in named)
        query, parameters = _bound(query, values)
        statement = f"WITH {relations} {query} SETTINGS {_SETTINGS}"
        rows = self._storage.connection().rows(statement, **parameters)
        self._confirm()
        return list(map(tuple, rows))

    def _confirm(self) -> None:
        """Raise if the builds may have been dropped, which would look like an empty recording."""
        if (now := time.monotonic()) > self._intact_until:
            if not Builds(self._storage.connection()).are_intact(self._builds):
                raise MemspanError(
                    "The workers' tables were cleared while they were being read, by `erase`, "
                    "`prune` or the end of a day. Try again."
                )
            self._intact_until = now + Builds.notice_seconds

    def among(self, query: str, listed: Iterable[object], *values: object) -> list[Row]:
        listed = list(listed)
        return self._run(query.replace("(...)", "?"), *values, listed) if listed else []

    def counts(self, table: str, conditions: Sequence[Sql]) -> list[int]:
        if not conditions:
            return []
        counts = ", ".join(f"countIf({condition})" for condition, _ in conditions)
        any_met = " OR ".join(f"({condition})" for condition, _ in conditions)
        values = [value for _, own in conditions for value in own]
        return list(self.rows(f"SELECT {counts} FROM {table} WHERE {any_met}", *values, *values)[0])

    def revision(self) -> int:
        return self._revision

    def with_any_prefix(self, table: WordsTable, prefixes: Sequence[str]) -> Sql:
        score = " + ".join([f"({_HAS_PREFIX})"] * len(prefixes)) or "0"
        return f"(SELECT rowid AS matched, {score} AS score FROM {table} WHERE score > 0)", [
            *prefixes
        ]

    def with_all_words(self, table: WordsTable, words: Sequence[str], prefix: str) -> Sql:
        # The first test is quick, and leaves few rows to split.
        has_all = f"{_HAS_PREFIX} AND hasAll(splitByChar(' ', words), ?)"
        return f"(SELECT rowid AS matched FROM {table} WHERE {has_all})", [prefix, list(words)]

    def memories_named_in(self, scenes: Sql) -> Sql:
        return f"memory IN (SELECT memory FROM uses_in_scenes WHERE {scenes[0]})", scenes[1]


def _bound(query: str, values: Sequence[object]) -> tuple[str, dict[str, object]]:
    """Replace SQLite's parameters by ClickHouse's, which have names and types."""
    parameters: dict[str, object] = {}
    numbers = itertools.count(1)

    def named(value: object, type_: str) -> str:
        parameters[name := f"p{len(parameters)}"] = value
        return f"{{{name}:{type_}}}"

    def placeholder(found: re.Match[str]) -> str:
        value = values[int(found[1] or next(numbers)) - 1]
        if value is None:
            return "NULL"
        if not isinstance(value, list):
            return named(_encodable(value), _type(value))
        if not value:
            return "[]"
        size = max(1, _CHARACTERS_PER_PARAMETER // max(len(str(each)) + 3 for each in value))
        type_ = f"Array({_type(value[0])})"
        parts = [named(list(map(_encodable, part)), type_) for part in batched(value, size)]
        return parts[0] if len(parts) == 1 else f"arrayConcat({', '.join(parts)})"

    return _PARAMETER.sub(placeholder, query), parameters


def _type(value: object) -> str:
    return "String" if isinstance(value, str) else "Int64"


def _encodable(value: object) -> object:
    """Replace what UTF-8 cannot encode, as in a command's argument. Make booleans integers."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else int(value)  # type: ignore[call-overload]
