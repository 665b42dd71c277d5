"""LangChain: every subclass of `VectorStore`, sync and async. Retrievers call these methods."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from memspan._instrument.adapter import Adapter, Target
from memspan._instrument.provider_calls import Call, Method, Unexpected
from memspan._lru import LruCache
from memspan.conventions import Kind
from memspan.integrations.memory._vector_store import (
    Collection,
    VectorEntry,
    content_id,
    is_ascending,
    owner_in_filter,
    owner_in_metadata,
)

_PROVIDER = "langchain"
# Chroma's and Qdrant's own adapters record the stores that are built on these modules' classes.
_BACKENDS = (
    "chromadb.api.models.",
    "qdrant_client.qdrant_client",
    "qdrant_client.async_qdrant_client",
)
# `VectorStore` leaves it to each subclass to name these attributes and arguments.
_COLLECTION_NAMES = ("collection_name", "index_name", "_index_name", "table_name")
_FILTERS = ("filter", "filters", "pre_filter", "where")
_FAISS_L2_METRIC = 1

# Maps `_content_key` to the id from a write, because some stores return hits without ids.
_written_ids: LruCache[object] = LruCache(10_000)


def _add_texts(call: Call) -> None:
    texts, metadatas = list(call.arguments["texts"]), list(call.arguments.get("metadatas") or ())
    metadatas += [None] * (len(texts) - len(metadatas))
    _write(call, [VectorEntry(None, *pair) for pair in zip(texts, metadatas, strict=False)])


def _add_documents(call: Call) -> None:
    _write(call, [_entry(document) for document in call.arguments["documents"]])


def _write(call: Call, entries: Sequence[VectorEntry]) -> None:
    ids = call.result
    if not isinstance(ids, list):
        ids = list(call.arguments.get("ids") or [entry.id for entry in entries])
        ids += [None] * (len(entries) - len(ids))
    elif len(ids) != len(entries):
        raise Unexpected("it did not return one id for each document")
    path = _path(call)

    def read(position: int) -> VectorEntry:
        entry, id_ = entries[position], ids[position]
        if id_ is None:
            return _with_id(path, entry)
        if call.error is None:
            _written_ids.put(_content_key(path, entry), id_)
        return entry._replace(id=id_)

    Collection(call, *path).write(Kind.STORE, ids[: len(entries)], read)


def _search(call: Call, *, ranked_by_score: bool = True) -> None:
    results = [] if call.error is not None else call.result
    if not isinstance(results, list | tuple):
        raise Unexpected("it returned no list of documents")
    path, given = _path(call), call.arguments
    hits = []
    for result in results:
        document, score = result[:2] if isinstance(result, tuple | list) else (result, None)
        score = float(score) if score is not None and ranked_by_score else None
        hits.append(_with_id(path, _entry(document))._replace(score=score, hit=document))
    # The base class declares some searches as `(*args, **kwargs)`.
    query = given.get("query", next(iter(given.get("args", ())), None))
    owners = (owner_in_filter(given.get(name)) for name in _FILTERS)
    Collection(call, *path).search(
        hits,
        len(hits),
        query=query if isinstance(query, str) else None,
        owner=next((owner for owner in owners if owner is not None), None),
        filters=next((given[name] for name in _FILTERS if given.get(name) is not None), None),
        lower_is_better=_scores_are_distances(call, hits),
    )


def _mmr_search(call: Call) -> None:
    """Record a search without scores. MMR also ranks by diversity, so they look out of order."""
    _search(call, ranked_by_score=False)


def _scores_are_distances(call: Call, hits: Sequence[VectorEntry]) -> bool:
    scores = [hit.score for hit in hits if hit.score is not None]
    if (ascending := is_ascending(scores)) is not None:
        return ascending
    if not scores or call.name.endswith("search_with_relevance_scores"):
        return False
    return getattr(_attributes(call.instance).get("index"), "metric_type", None) == _FAISS_L2_METRIC


def _delete(call: Call) -> None:
    given, collection = call.arguments, Collection(call, *_path(call))
    if call.result is False:
        call.error = "the store reported that the delete failed"
    ids = given.get("ids")
    filter_ = next((given[name] for name in _FILTERS if given.get(name) is not None), None)
    if ids is None or filter_ is not None:
        collection.delete_unnamed("a delete by filter", owner_in_filter(filter_))
    else:
        collection.delete([ids] if isinstance(ids, str) else list(ids))


def _backends(store: object) -> list[object]:
    """Return the Chroma collection or Qdrant clients that hold the store's documents."""
    held = _attributes(store).values()
    return [value for value in held if type(value).__module__.startswith(_BACKENDS)]


def _method(translate: Callable[[Call], None], iterable: str | None = None) -> Method:
    return Method(
        translate,
        needs=[iterable] if iterable else [],
        iterable=iterable,
        ignore=lambda store: bool(_backends(store)),
    )


_SEARCHES = ("", "_by_vector", "_with_score", "_with_score_by_vector")
_SYNC_METHODS = {
    "add_texts": _method(_add_texts, "texts"),
    "add_embeddings": _method(_add_texts, "texts"),
    "add_documents": _method(_add_documents, "documents"),
    **{f"similarity_search{kind}": _method(_search) for kind in _SEARCHES},
    **{f"max_marginal_relevance_search{kind}": _method(_mmr_search) for kind in _SEARCHES},
    "similarity_search_with_relevance_scores": _method(_search),
    "similarity_search_by_vector_with_score": _method(_search),
    "similarity_search_by_vector_with_relevance_scores": _method(_search),
    "get_by_ids": _method(_search),
    "delete": _method(_delete),
}
_METHODS = {
    **_SYNC_METHODS,
    **{f"a{name}": method for name, method in _SYNC_METHODS.items()},
    # `from_texts` returns no ids. Most stores call `add_texts` from it, but FAISS calls `__add`.
    "_FAISS__add": _method(_add_texts, "texts"),
}

ADAPTER = Adapter(
    "langchain-vectorstore",
    [Target("langchain_core.vectorstores.base", "VectorStore", _METHODS, subclasses=True)],
    package="langchain-core",
    versions=("0.3", "2"),
    sees="adds, searches with any scores, retrievers, and deletes by id, in every vector store",
    misses="whom a filter function selects, what a filter deleted, and most of a bulk load",
    parts=_backends,
)


def _path(call: Call) -> tuple[str, ...]:
    # A subclass of a library's store reads the same documents, so it has the same name.
    classes = [cls for cls in type(call.instance).__mro__ if hasattr(cls, "similarity_search")]
    classes = [cls for cls in classes if cls.__module__ != "langchain_core.vectorstores.base"]
    cls = next((cls for cls in classes if cls.__module__.startswith("langchain")), classes[0])
    attributes = _attributes(call.instance)
    names = (attributes.get(name) for name in _COLLECTION_NAMES)
    collection = next((name for name in names if isinstance(name, str)), None)
    namespace = call.arguments.get("namespace") or attributes.get("_namespace")
    labels = (_PROVIDER, cls.__name__, collection, namespace)
    return tuple(label for label in labels if label and isinstance(label, str))


def _attributes(store: object) -> Mapping[str, Any]:
    """Return the store's plain attributes. Reading a property could send a request."""
    return getattr(store, "__dict__", {})


def _entry(document: Any) -> VectorEntry:
    if not hasattr(document, "page_content"):
        raise Unexpected("it holds something other than a Document")
    return VectorEntry(getattr(document, "id", None), document.page_content, document.metadata)


def _with_id(path: tuple[str, ...], entry: VectorEntry) -> VectorEntry:
    if entry.id is not None:
        return entry
    id_ = _written_ids.get(_content_key(path, entry))
    if id_ is None:
        id_ = content_id([owner_in_metadata(entry.metadata), entry.content])
    return entry._replace(id=id_)


def _content_key(path: tuple[str, ...], entry: VectorEntry) -> tuple[object, ...]:
    return (path, owner_in_metadata(entry.metadata), hash(str(entry.content)))
