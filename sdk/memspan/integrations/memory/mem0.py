"""mem0 0.1, 1.x and 2.x: `Memory` and `AsyncMemory`.

The public functions read mem0's memories and owner ids, for the hosted client's adapter too.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from typing import Any, NamedTuple

from memspan._core.record import Record
from memspan._instrument.adapter import Adapter, Target
from memspan._instrument.provider_calls import Call, Listener, Method
from memspan._instrument.provider_spans import (
    SearchHit,
    expect_list,
    messages_text,
    record_reset,
    record_search,
    start_span,
)
from memspan._signals import reraise_signal
from memspan._text.times import utc_text
from memspan.conventions import Kind, Role
from memspan.integrations.memory._vector_store import content_id, is_ascending

_PROVIDER = "mem0"
_SCOPES = {"user_id": "user", "agent_id": "agent", "run_id": "session"}
_MAPPING = (dict, Mapping)  # `isinstance` is much faster for dict than for Mapping
_DETAILS = ("agent_id", "app_id", "run_id", "actor_id", "role", "attributed_to", "categories")
_STORES_THAT_SCORE_BY_DISTANCE = ("chroma", "pgvector")


class _HistoryRow(NamedTuple):
    memory_id: str
    old_text: str | None


def _on_history_row(call: Call, row: dict[str, Any], result: None) -> None:
    """Only mem0's history log tells what an update replaced and what `delete_all` removed."""
    call.notes.append(_HistoryRow(str(row["memory_id"]), row["old_memory"]))


def _add(call: Call) -> None:
    given, results = call.arguments, results_of(call)
    set_user_and_session(call, given)
    old_texts, relations = dict(call.notes), _relations_in(call.result) or {}
    forgotten = [Record(id_, old_texts.get(id_), store=_PROVIDER) for id_ in deleted_by(results)]
    added_relations = list(_relations(relations.get("added_entities"), given))
    # mem0 deletes relations before it adds them, so a relation in both lists still exists.
    deleted_relations = _relations(relations.get("deleted_entities"), given)
    forgotten += (record for record in deleted_relations if record not in added_relations)
    # An add that fails or extracts nothing leaves no trace of a fact other than its input.
    text, owner = messages_text(given["messages"]), owner_of(given)[0]
    with start_span(call, Kind.STORE, owner=owner, input=text, upsert=True) as builder:
        for item in written_by(results):
            if item.get("event") == "UPDATE":
                # `previous_memory` is only what mem0's model quoted, so the log is preferred.
                old_text = old_texts.get(item["id"], item.get("previous_memory"))
                builder.describe(Role.PREVIOUS, Record(item["id"], old_text, store=_PROVIDER))
            record = record_of({**given, **item})
            if given.get("memory_type") == "procedural_memory" and given.get("agent_id"):
                record.tier = "procedural"
            builder.describe(Role.WRITTEN, record, hit=item)
        for record in added_relations:
            builder.describe(Role.WRITTEN, record)
    if forgotten:
        with call.span_builder(Kind.FORGET) as builder:
            for record in forgotten:
                builder.describe(Role.SUBJECT, record)


def _search(call: Call) -> None:
    given, results = call.arguments, results_of(call)
    filters = given.get("filters")
    ids = {name: given.get(name) for name in _SCOPES}  # before 2.0, each id was an argument
    ids.update(filters if isinstance(filters, Mapping) else {})
    set_user_and_session(call, ids)
    query, owner = given.get("query"), owner_of(ids)[0]
    hits, are_distances = map(hit_of, results), _scores_are_distances(call, results)
    others = conditions_beside_owner(ids)
    record_search(
        call, hits, query=query, owner=owner, filters=others, lower_is_better=are_distances
    )
    # The graph store ranks its relations apart from the other hits.
    if relations := list(_relations(_relations_in(call.result), ids)):
        record_search(call, map(SearchHit, relations), query=query, owner=owner)


def _scores_are_distances(call: Call, results: list[Mapping[str, Any]]) -> bool:
    """Before 2.0, when `search` had a `user_id`, mem0 passed on its vector store's raw scores."""
    if "user_id" not in call.defaults or any("rerank_score" in item for item in results):
        return False
    scores = [item["score"] for item in results if item.get("score") is not None]
    if (ascending := is_ascending(scores)) is not None:
        return ascending
    store = call.instance.config.vector_store
    is_euclidean = getattr(store.config, "distance_strategy", None) == "euclidean"
    return bool(scores) and (is_euclidean or store.provider in _STORES_THAT_SCORE_BY_DISTANCE)


def _relations_in(result: Any) -> Any:
    """Before 2.0, a `Memory` with a graph store returns relations beside its results."""
    return result.get("relations") if isinstance(result, Mapping) else None


def _relations(rows: Any, ids: Mapping[str, Any]) -> Iterator[Record]:
    """Yield graph relations. They have no ids, so each id is a hash of the owner and the text."""
    owner, scope = owner_of(ids)
    for row in rows or ():
        if isinstance(row, list):  # an add returns nested lists
            yield from _relations(row, ids)
        else:
            content = {name: row[name] for name in ("source", "relationship")}
            content["destination"] = row.get("destination", row.get("target"))
            id_ = f"relation/{content_id([owner, content])}"
            yield Record(id_, content, store=_PROVIDER, owner=owner, scope=scope)


def _get(call: Call) -> None:
    found = [] if call.result is None else [call.result]
    record_search(call, map(hit_of, found), query=call.arguments["memory_id"])


def _update(call: Call) -> None:
    given = call.arguments
    with call.span_builder(Kind.UPDATE) as builder:
        for row in call.notes:
            builder.describe(Role.PREVIOUS, Record(row.memory_id, row.old_text, store=_PROVIDER))
        text = given.get("data") if given.get("text") is None else given["text"]
        # mem0 merges `metadata` into what it has, so the result is known only from the next hit.
        record = record_of({**given, "id": given["memory_id"], "memory": text, "metadata": None})
        cleared = "expiration_date" in given and given["expiration_date"] is None
        builder.describe(Role.WRITTEN, record, never_expires=cleared or None)


def _delete(call: Call) -> None:
    owner, _ = owner_of(call.arguments)
    if call.notes or call.error is None:
        with start_span(call, Kind.FORGET, owner=owner, succeeded=True) as builder:
            for id_, text in call.notes:
                builder.describe(Role.SUBJECT, Record(id_, text, store=_PROVIDER))
            if not call.notes:
                builder.refer(Role.SUBJECT, call.arguments.get("memory_id"))
            if call.name == "delete_all" and getattr(call.instance, "enable_graph", False):
                builder.gap("mem0's delete_all() removed relations without naming them", log=False)
    if call.error is not None:
        with start_span(call, Kind.FORGET, owner=owner) as builder:
            builder.refer(Role.SUBJECT, call.arguments.get("memory_id"))


def _reset(call: Call) -> None:
    record_reset(call, "mem0's reset() removed every memory without naming them")


_METHODS = {
    "__init__": Method(),  # hides the calls that set up the vector store
    "add": Method(_add),
    "search": Method(_search),
    "get_all": Method(_search),
    "get": Method(_get),
    "update": Method(_update),
    "delete": Method(_delete),
    "delete_all": Method(_delete),
    "reset": Method(_reset),
}

ADAPTER = Adapter(
    _PROVIDER,
    [
        Target("mem0.memory.main", "Memory", _METHODS),
        Target("mem0.memory.main", "AsyncMemory", _METHODS),
        Target("mem0.memory.storage", "SQLiteManager", {"add_history": Listener(_on_history_row)}),
    ],
    package="mem0ai",
    versions=("0.1.100", "3"),
    sees="adds, searches with scores, updates with the old text, deletes, owners and expiry",
    misses="which memory a correction replaces, and what reset() removed",
)


def set_user_and_session(call: Call, ids: Any) -> None:
    owner, scope = owner_of(ids)
    call.user = owner if scope == "user" else None
    run = ids.get("run_id") if isinstance(ids, Mapping) else None
    call.session = run if isinstance(run, str) and run != "*" else None


def hit_of(item: Mapping[str, Any]) -> SearchHit:
    written_at = utc_text(item.get("updated_at") or item.get("created_at"))
    return SearchHit(record_of(item), item, written_at=written_at)


def results_of(call: Call) -> list[Mapping[str, Any]]:
    # mem0 0.1 can return a bare list.
    results = call.result.get("results") if isinstance(call.result, Mapping) else call.result
    return expect_list(call, results, '{"results": [...]}', lambda item: isinstance(item, _MAPPING))


def written_by(results: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Return the written results. Before 2.0, an add also lists deleted and unchanged memories."""
    return [item for item in results if item.get("event") not in ("DELETE", "NONE", "NOOP")]


def deleted_by(results: Sequence[Mapping[str, Any]]) -> list[str]:
    return [str(item["id"]) for item in results if item.get("event") == "DELETE"]


def record_of(item: Mapping[str, Any]) -> Record:
    owner, scope = owner_of(item)
    details = {name: item[name] for name in _DETAILS if item.get(name)}
    score = item.get("score")
    if item.get("rerank_score") is not None:  # the reranker's score decided the order
        details["score_before_rerank"], score = score, item["rerank_score"]
    metadata = item.get("metadata")
    if metadata is not None and isinstance(metadata, _MAPPING):
        details = {**metadata, **details}
    return Record(
        item.get("id", ""),
        item.get("memory"),
        store=_PROVIDER,
        owner=owner,
        scope=scope,
        score=score,
        expires_at=_end_of_day(item.get("expiration_date")),
        metadata=details or None,
    )


def owner_of(ids: Any) -> tuple[str | None, str | None]:
    """Return the owner and scope: the user, else the agent, else the run. mem0 trims the ids."""
    for name, scope in _SCOPES.items() if isinstance(ids, _MAPPING) else ():
        if (value := ids.get(name)) is not None:
            # A filter such as {"in": [...]} or "*" does not name a single owner.
            is_one = isinstance(value, (str, int)) and value != "*"
            return (str(value).strip(), scope) if is_one else (None, None)
    return None, None


def conditions_beside_owner(ids: Mapping[str, Any]) -> dict[str, Any]:
    owners_scope = owner_of(ids)[1]
    return {
        name: value
        for name, value in ids.items()
        if value is not None and _SCOPES.get(name, "") != owners_scope
    }


def _end_of_day(day: Any) -> datetime | None:
    """Return when a memory expires. mem0 shows it through its expiration date, in UTC."""
    if day is None:
        return None
    try:
        last = day if isinstance(day, date) else date.fromisoformat(day)
        return datetime.combine(last, time(), timezone.utc) + timedelta(days=1)
    except (TypeError, ValueError, OverflowError) as fault:
        reraise_signal(fault)
        return None
