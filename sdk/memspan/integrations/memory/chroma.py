"""Chroma: `Collection` and `AsyncCollection`, embedded or remote."""

from collections.abc import Mapping, Sequence
from typing import Any

from memspan._instrument.adapter import Adapter, Target
from memspan._instrument.provider_calls import Call, Method, Unexpected
from memspan.conventions import Kind
from memspan.integrations.memory._vector_store import Collection, VectorEntry, owner_in_filter

_PROVIDER = "chroma"
_DEFAULT_LOCATION = ("default_tenant", "default_database")
_COLUMNS = ("ids", "documents", "metadatas", "distances")


def _write(kind: Kind) -> Method:
    def translate(call: Call) -> None:
        columns = [_as_list(call.arguments.get(name)) for name in _COLUMNS]
        _collection(call).write(kind, columns[0], lambda position: _entry(columns, position))

    return Method(translate)


def _query(call: Call) -> None:
    """Record one search for each query text or vector in the call."""
    texts = _as_list(call.arguments.get("query_texts"))
    columns = _columns(call)
    if not all(isinstance(ids, list) for ids in columns[0]):
        raise Unexpected("it returned no list of ids for each query")
    for number in range(len(columns[0]) or 1):
        hits = [_at(column, number) or [] for column in columns]
        _search(call, hits, query=_at(texts, number), lower_is_better=True)


def _get(call: Call) -> None:
    given = call.arguments
    is_scan = all(given.get(name) is None for name in ("ids", "where", "where_document"))
    _search(call, _columns(call), first_rank=(given.get("offset") or 0) + 1, is_scan=is_scan)


def _search(call: Call, columns: Sequence[Sequence[Any]], **facts: Any) -> None:
    count = len(columns[0])
    hits = (_entry(columns, position) for position in range(count))
    where = call.arguments.get("where")
    _collection(call).search(hits, count, owner=owner_in_filter(where), filters=where, **facts)


def _delete(call: Call) -> None:
    given = call.arguments
    # With both ids and a filter, only the records that fit both are removed.
    if all(given.get(name) is None for name in ("where", "where_document")):
        _collection(call).delete(_as_list(given.get("ids")))
    else:
        _collection(call).delete_unnamed("a delete by filter", owner_in_filter(given.get("where")))


def _drop(call: Call) -> None:
    # Programs delete a collection in case it exists, and ignore the error.
    if call.error is None:
        _collection(call, call.arguments["name"]).drop("deleting a collection")


def _reset(call: Call) -> None:
    Collection(call, _PROVIDER).drop("reset()")


_COLLECTION = {
    "add": _write(Kind.STORE),
    "upsert": _write(Kind.STORE),
    "update": _write(Kind.UPDATE),
    "query": Method(_query),
    "get": Method(_get),
    "peek": Method(_get),
    "delete": Method(_delete),
}
_CLIENT = {"delete_collection": Method(_drop), "reset": Method(_reset)}

ADAPTER = Adapter(
    _PROVIDER,
    [
        Target("chromadb.api.models.Collection", "Collection", _COLLECTION),
        Target("chromadb.api.models.AsyncCollection", "AsyncCollection", _COLLECTION),
        Target("chromadb.api.client", "Client", _CLIENT),
        Target("chromadb.api.async_client", "AsyncClient", _CLIENT),
    ],
    package="chromadb",
    versions=("1", "2"),
    sees="adds, upserts, updates, queries with distances, gets, and deletes by id",
    misses="writes that Chroma ignores, what a filter deleted, most of a bulk load, and search()",
)


def _collection(call: Call, name: str | None = None) -> Collection:
    location = (call.instance.tenant, call.instance.database)
    path = () if location == _DEFAULT_LOCATION else location
    return Collection(call, _PROVIDER, *path, name or call.instance.name)


def _columns(call: Call) -> list[Sequence[Any]]:
    result = {"ids": []} if call.error is not None else call.result
    if not isinstance(result, Mapping) or not isinstance(result.get("ids"), list):
        raise Unexpected('it returned something other than {"ids": [...]}')
    return [result.get(name) or [] for name in _COLUMNS]


def _entry(columns: Sequence[Sequence[Any]], position: int) -> VectorEntry:
    return VectorEntry(*(_at(column, position) for column in columns))


def _at(column: Sequence[Any], position: int) -> Any:
    return column[position] if position < len(column) else None


def _as_list(given: Any) -> Sequence[Any]:
    """Chroma takes one value wherever it takes a list."""
    return given if isinstance(given, list) else [] if given is None else [given]
