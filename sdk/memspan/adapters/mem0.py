"""mem0 2.x: `Memory` and `AsyncMemory`."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, timezone
from typing import Any, NamedTuple

from memspan import conventions as names
from memspan._draft import Draft
from memspan._matching.messages import Prompt
from memspan._record import Record
from memspan.adapters._adapter import Adapter, Target
from memspan.adapters._calls import Call, Listener, Method, Unexpected
from memspan.conventions import Kind, Role
from memspan.times import utc_text

_PROVIDER = "mem0"
_SCOPES = {"user_id": "user", "agent_id": "agent", "run_id": "session"}
_DETAILS = ("agent_id", "run_id", "actor_id", "role", "attributed_to")


class _HistoryRow(NamedTuple):
    memory_id: str
    old_text: str | None


def _hear_history(call: Call, row: dict[str, Any], result: None) -> None:
    """Only mem0's history log tells what an update replaced and what `delete_all` removed."""
    call.notes.append(_HistoryRow(str(row["memory_id"]), row["old_memory"]))


def _name_asker(call: Call, ids: Any) -> None:
    owner, scope = _owner(ids)
    call.user = owner if scope == "user" else None
    run = ids.get("run_id") if isinstance(ids, Mapping) else None
    call.session = run if isinstance(run, str) and run != "*" else None


def _add(call: Call) -> None:
    given, results = call.arguments, _results(call)
    _name_asker(call, given)
    with call.draft(Kind.STORE) as draft:
        draft.set(names.OPERATION_NAME, names.UPSERT_MEMORY)
        draft.set(names.OWNER, _owner(given)[0])
        # Kept because an add that fails or extracts nothing leaves no other trace of the fact.
        messages = Prompt(given["messages"]).messages
        draft.set_text(names.INPUT, "\n".join(message.text for message in messages))
        for item in results:
            record = _record({**given, **item})
            if given.get("memory_type") == "procedural_memory" and given.get("agent_id"):
                record.tier = "procedural"
            draft.describe(Role.WRITTEN, record, hit=item)


def _search(call: Call) -> None:
    results = _results(call)
    _name_asker(call, call.arguments.get("filters"))
    with call.draft(Kind.RETRIEVE) as draft:
        draft.set_text(names.QUERY, call.arguments.get("query"))
        draft.set(names.OWNER, _owner(call.arguments.get("filters"))[0])
        for rank, item in enumerate(results, 1):
            _describe_hit(draft, item, rank)


def _get(call: Call) -> None:
    with call.draft(Kind.RETRIEVE) as draft:
        draft.set_text(names.QUERY, call.arguments["memory_id"])
        if call.result is not None:
            _describe_hit(draft, call.result, 1)


def _describe_hit(draft: Draft, item: Mapping[str, Any], rank: int) -> None:
    written_at = utc_text(item.get("updated_at") or item.get("created_at"))
    draft.describe(Role.HIT, _record(item), hit=item, rank=rank, written_at=written_at)


def _update(call: Call) -> None:
    given = call.arguments
    with call.draft(Kind.UPDATE) as draft:
        for row in call.notes:
            draft.describe(Role.PREVIOUS, Record(row.memory_id, row.old_text, store=_PROVIDER))
        text = given.get("data") if given.get("text") is None else given["text"]
        # mem0 merges `metadata` into what it has, so the result is known only from the next hit.
        record = _record({**given, "id": given["memory_id"], "memory": text, "metadata": None})
        cleared = "expiration_date" in given and given["expiration_date"] is None
        draft.describe(Role.WRITTEN, record, never_expires=cleared or None)


def _delete(call: Call) -> None:
    owner, _ = _owner(call.arguments)
    if call.notes or call.error is None:
        with call.draft(Kind.FORGET, succeeded=True) as draft:
            draft.set(names.OWNER, owner)
            for id_, text in call.notes:
                record = Record(id_, text, store=_PROVIDER)
                draft.describe(Role.SUBJECT, record)
            if not call.notes:
                draft.refer(Role.SUBJECT, call.arguments.get("memory_id"))
    if call.error is not None:
        with call.draft(Kind.FORGET) as draft:
            draft.set(names.OWNER, owner)
            draft.refer(Role.SUBJECT, call.arguments.get("memory_id"))


def _reset(call: Call) -> None:
    with call.draft(Kind.FORGET) as draft:
        draft.set(names.OPERATION_NAME, "delete_memory_store")
        if call.error is None:
            draft.gap("mem0's reset() removed every memory without naming them")


_METHODS = {
    "__init__": Method(),  # it sets up its vector store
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
        Target("mem0.memory.storage", "SQLiteManager", {"add_history": Listener(_hear_history)}),
    ],
    package="mem0ai",
    versions=("2", "3"),
    sees="adds, searches with scores, updates with the old text, deletes, owners and expiry",
    misses="which memory a correction replaces, and what reset() removed",
)


def _results(call: Call) -> list[Mapping[str, Any]]:
    if call.error is not None:
        return []
    results = call.result.get("results") if isinstance(call.result, Mapping) else None
    if isinstance(results, list) and all(isinstance(item, Mapping) for item in results):
        return results
    raise Unexpected('it returned something other than {"results": [...]}')


def _record(item: Mapping[str, Any]) -> Record:
    owner, scope = _owner(item)
    details = {name: item[name] for name in _DETAILS if item.get(name)}
    score = item.get("score")
    if item.get("rerank_score") is not None:  # then this is the score that set the order
        details["score_before_rerank"], score = score, item["rerank_score"]
    metadata = item.get("metadata")
    return Record(
        item.get("id", ""),
        item.get("memory"),
        store=_PROVIDER,
        owner=owner,
        scope=scope,
        score=score,
        expires_at=_end_of_day(item.get("expiration_date")),
        metadata={**(metadata if isinstance(metadata, Mapping) else {}), **details} or None,
    )


def _owner(ids: Any) -> tuple[str | None, str | None]:
    """The user if there is one, else the agent, else the run; trimmed, as mem0 trims them."""
    for name, scope in _SCOPES.items():
        value = ids.get(name) if isinstance(ids, Mapping) else None
        if value is not None:
            # A filter such as {"in": [...]} or "*" names no one owner.
            is_one = isinstance(value, str | int) and value != "*"
            return (str(value).strip(), scope) if is_one else (None, None)
    return None, None


def _end_of_day(day: Any) -> datetime | None:
    """mem0 keeps a memory visible through its expiration date, in UTC."""
    try:
        last = day if isinstance(day, date) else date.fromisoformat(day)
        return datetime.combine(last, time(), timezone.utc) + timedelta(days=1)
    except (TypeError, ValueError, OverflowError):
        return None
