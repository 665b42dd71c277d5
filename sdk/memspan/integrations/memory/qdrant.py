"""Qdrant: `QdrantClient` and `AsyncQdrantClient`, local or remote."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from memspan._instrument import paths
from memspan._instrument.adapter import Adapter, Target
from memspan._instrument.paths import field, first_field
from memspan._instrument.provider_calls import Call, Method, Unexpected
from memspan.conventions import Kind
from memspan.integrations.memory._vector_store import (
    OWNER_FIELD,
    Collection,
    VectorEntry,
    is_ascending,
)

_PROVIDER = "qdrant"
_TEXT_FIELDS = ("page_content", "text", "document", "content", "memory", "data")
_LLAMA_INDEX_NODE = "_node_content"
_DISTANCES = ("Euclid", "Manhattan")
# Query types whose scores are placeholders or a loss value, and so say nothing about relevance.
_UNSCORED = ("NoneType", "OrderByQuery", "SampleQuery", "ContextQuery")

# For each client, whether a collection's named vector is scored by distance.
_by_distance: weakref.WeakKeyDictionary[Any, dict[tuple[str, str], bool]] = (
    weakref.WeakKeyDictionary()
)


def _upsert(call: Call, request: Any) -> None:
    points = field(request, "points") or field(request, "batch") or []
    if (ids := field(points, "ids")) is not None:
        _write(call, request, ids, field(points, "payloads"))
    elif isinstance(points, Sequence):
        _write(
            call, request, [field(p, "id") for p in points], [field(p, "payload") for p in points]
        )
    else:
        _write(call, request, None, None)


def _upload_collection(call: Call) -> None:
    _write(call, call.arguments, call.arguments.get("ids"), call.arguments.get("payload"))


def _write(call: Call, request: Any, ids: Any, payloads: Any) -> None:
    collection, mode = _collection(call), field(request, "update_mode")
    if not isinstance(ids, Sequence) or not isinstance(payloads, Sequence | None):
        # Keeping what an iterator yields would hold a whole index in memory.
        collection.gap("an upload from an iterator, or without ids, does not name its points")
    elif field(request, "update_filter") is not None or mode not in (None, "upsert"):
        collection.gap("a conditional write does not say which points it changed")
    else:
        named, given = [_id(id_) for id_ in ids], payloads or ()
        collection.write(
            Kind.STORE, named, lambda n: _entry(named[n], given[n] if n < len(given) else None)
        )


def _change_payload(call: Call, request: Any) -> None:
    selector = field(request, "points") or field(request, "points_selector")
    if (ids := _selected(selector)) is None:
        _collection(call).gap("a change by filter does not say which points it changed")
        return
    payload = None if field(request, "key") else field(request, "payload")
    _collection(call).write(Kind.UPDATE, ids, lambda n: _entry(ids[n], payload, is_whole=False))


def _delete(call: Call, request: Any) -> None:
    selector = field(request, "points_selector", request)
    if (ids := _selected(selector)) is None:
        owner = _owner_asked_for(field(selector, "filter", selector))
        _collection(call).delete_unnamed("a delete by filter", owner)
    else:
        _collection(call).delete(ids)


def _selected(selector: Any) -> list[str] | None:
    ids = field(selector, "points", selector)
    return [_id(id_) for id_ in ids] if isinstance(ids, Sequence) else None


_PAYLOAD_CHANGES = ("set_payload", "overwrite_payload", "delete_payload", "clear_payload")
_UPDATES = {
    "upsert": _upsert,
    "delete": _delete,
    **dict.fromkeys(_PAYLOAD_CHANGES, _change_payload),
}


def _batch_update(call: Call) -> None:
    for operation in call.arguments["update_operations"]:
        for name, translate in _UPDATES.items():
            if (request := field(operation, name)) is not None:
                translate(call, request)


def _query(call: Call) -> None:
    _search(call, call.arguments, field(call.result, "points"))


def _query_batch(call: Call) -> None:
    requests = call.arguments["requests"]
    responses = [None] * len(requests) if call.error else _listed(call.result)
    for request, response in zip(requests, responses, strict=True):
        _search(call, request, field(response, "points"))


def _vector_search(call: Call) -> None:
    _search(call, _as_query(call.arguments, "query_vector"), call.result)


def _vector_search_batch(call: Call) -> None:
    requests = call.arguments["requests"]
    responses = [None] * len(requests) if call.error else _listed(call.result)
    for request, points in zip(requests, responses, strict=True):
        _search(call, _as_query(dict(request), "vector"), points)


def _vector_search_groups(call: Call) -> None:
    call.arguments = _as_query(call.arguments, "query_vector")
    _query_groups(call)


def _as_query(request: Mapping[str, Any], vector_name: str) -> dict[str, Any]:
    """Convert the arguments of an older client's `search` to the arguments of `query_points`."""
    vector = request[vector_name]
    is_pair = isinstance(vector, tuple) and isinstance(vector[0], str)
    return {**request, "query": vector, "using": vector[0] if is_pair else field(vector, "name")}


def _query_groups(call: Call) -> None:
    """Record each group as a separate search, because scores are in order only within a group."""
    groups = [] if call.error else _listed(field(call.result, "groups"))
    for hits in [field(group, "hits") for group in groups] or [[]]:
        _search(call, call.arguments, hits)


def _scroll(call: Call) -> None:
    points = None if call.error else _listed(call.result)[0]
    _search(call, call.arguments, points, is_scan=call.arguments.get("scroll_filter") is None)


def _search(call: Call, request: Any, points: Any, *, is_scan: bool = False) -> None:
    points = [] if call.error else _listed(points)
    query = field(request, "query")
    is_scored = type(query).__name__ not in _UNSCORED
    is_whole = field(request, "with_payload") is True or field(request, "with_payload") is None
    hits = (
        _entry(_id(field(p, "id")), p.payload, is_whole=is_whole)._replace(
            score=p.score if is_scored else None, hit=p
        )
        for p in points
    )
    text = field(field(query, "nearest", query), "text")
    _collection(call).search(
        hits,
        len(points),
        query=text if isinstance(text, str) else None,
        owner=_owner_asked_for(first_field(request, "query_filter", "scroll_filter", "filter")),
        # A scroll's offset is a point's id.
        first_rank=1 + ((query is not None and field(request, "offset")) or 0),
        lower_is_better=is_scored and _lower_is_better(call, request, points),
        is_scan=is_scan,
    )


def _lower_is_better(call: Call, request: Any, points: Sequence[Any]) -> bool:
    """Return whether the scores are distances. A result does not name its metric.

    The first hit is the best, so the order of the scores usually tells. If they tie, use the
    collection's metric, known from an earlier search or from creating or describing the collection.
    """
    scores = [field(point, "score", 0) for point in points]
    known = _by_distance.setdefault(call.instance, {})
    vector = (call.arguments["collection_name"], field(request, "using") or "")
    kind = type(field(request, "query")).__name__
    # Fusions, formulas and most recommendations have scores of their own.
    uses_metric = kind == "NearestQuery" or not kind.endswith("Query")
    if (ascends := is_ascending(scores)) is None:
        return uses_metric and known.get(vector, False)
    if uses_metric:
        known[vector] = ascends
    return ascends


def _note_metrics(call: Call, vectors: Any) -> None:
    if call.error is None:
        known = _by_distance.setdefault(call.instance, {})
        is_named = isinstance(vectors, Mapping) and "distance" not in vectors
        for name, parameters in vectors.items() if is_named else [("", vectors)]:
            vector = (call.arguments["collection_name"], name)
            known[vector] = field(parameters, "distance") in _DISTANCES


def _create(call: Call) -> None:
    _note_metrics(call, call.arguments.get("vectors_config"))


def _describe(call: Call) -> None:
    _note_metrics(call, field(field(field(call.result, "config"), "params"), "vectors"))


def _drop(call: Call) -> None:
    if call.result:
        _collection(call).drop("deleting a collection")


def _recreate(call: Call) -> None:
    _drop(call)
    _create(call)


def _single(name: str) -> Method:
    return Method(lambda call: _UPDATES[name](call, call.arguments))


_METHODS = {
    **{name: _single(name) for name in _UPDATES},
    "upload_points": _single("upsert"),
    "upload_collection": Method(_upload_collection),
    "batch_update_points": Method(_batch_update),
    "query_points": Method(_query),
    "query_batch_points": Method(_query_batch),
    "query_points_groups": Method(_query_groups),
    # Only clients before 1.16 have the next three methods.
    "search": Method(_vector_search),
    "search_batch": Method(_vector_search_batch),
    "search_groups": Method(_vector_search_groups),
    "retrieve": Method(lambda call: _search(call, call.arguments, call.result)),
    "scroll": Method(_scroll),
    "create_collection": Method(_create),
    "recreate_collection": Method(_recreate),
    "get_collection": Method(_describe),
    "delete_collection": Method(_drop),
    "migrate": Method(),  # hides the bulk reads and writes of a migration
}

ADAPTER = Adapter(
    _PROVIDER,
    [
        Target("qdrant_client.qdrant_client", "QdrantClient", _METHODS),
        Target("qdrant_client.async_qdrant_client", "AsyncQdrantClient", _METHODS),
    ],
    package="qdrant-client",
    versions=("1.10", "2"),
    sees="upserts, payload changes, queries with scores and their direction, and deletes by id",
    misses="a query's words, what a filter changed, and most of a bulk load",
)


def _collection(call: Call) -> Collection:
    return Collection(call, _PROVIDER, call.arguments["collection_name"])


def _entry(id_: str, payload: Any, *, is_whole: bool = True) -> VectorEntry:
    """Convert a point. A partial payload is left out, so as not to look like a new version."""
    if not isinstance(payload, Mapping) or not payload:
        return VectorEntry(id_)
    name = next((name for name in _TEXT_FIELDS if isinstance(payload.get(name), str)), None)
    if name is not None:
        text = payload[name]
    elif text := field(paths.decoded(payload.get(_LLAMA_INDEX_NODE)), "text"):
        name = _LLAMA_INDEX_NODE
    else:
        return VectorEntry(id_, payload if is_whole else None)
    return VectorEntry(
        id_, text, {k: v for k, v in payload.items() if k != name} if is_whole else None
    )


def _id(given: Any) -> str:
    """Normalise a point's id. A server accepts several UUID spellings, but returns hyphens."""
    if not isinstance(given, str | int) and not hasattr(given, "hex"):
        raise Unexpected("a point's id is neither a number nor a UUID")
    digits = str(given).lower().removeprefix("urn:uuid:").replace("-", "")
    if len(digits) != 32:
        return str(given)
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def _owner_asked_for(filter_: Any) -> object:
    required = field(filter_, "must") or []
    for condition in required if isinstance(required, list) else [required]:
        if field(condition, "key") in (OWNER_FIELD, f"metadata.{OWNER_FIELD}"):
            return field(field(condition, "match"), "value")
    return None


def _listed(value: Any) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise Unexpected("it returned no list of points")
    return value
