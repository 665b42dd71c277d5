"""mem0's hosted platform: `MemoryClient` and `AsyncMemoryClient`."""

from collections.abc import Mapping
from typing import Any

from memspan import conventions as names
from memspan._core.span_builder import SpanBuilder
from memspan._instrument.adapter import Adapter, Target
from memspan._instrument.mapping import Verb
from memspan._instrument.provider_calls import Call, Method, Unexpected
from memspan._instrument.provider_spans import (
    SearchHit,
    record_search,
    record_unnamed_delete,
    start_span,
)
from memspan._text.messages import read_prompt
from memspan.conventions import Kind, Role
from memspan.integrations.memory.mem0 import (
    conditions_beside_owner,
    deleted_by,
    hit_of,
    owner_of,
    record_of,
    results_of,
    set_user_and_session,
    written_by,
)

_ENTITIES = ("user_id", "agent_id", "app_id", "run_id")
_LIFECYCLE_DETAILS = ("replaced_by", "synthesized")


def _all_arguments(call: Call) -> dict[str, Any]:
    """Merge the keyword arguments, the `options` object and the ids in `filters`."""
    options = call.arguments.get("options")
    given = {**(options.model_dump(exclude_unset=True) if options else {}), **call.arguments}
    return {**_required_ids(given.get("filters")), **given}


def _required_ids(filters: Any) -> dict[str, Any]:
    """Return the ids that a filter requires of every match. An OR of several requires none."""
    if not isinstance(filters, Mapping):
        return {}
    found = {name: filters[name] for name in _ENTITIES if name in filters}
    either = filters.get("OR")
    for group in (
        filters.get("AND"),
        either if isinstance(either, list) and len(either) == 1 else [],
    ):
        for part in group if isinstance(group, list) else ():
            found |= _required_ids(part)
    return found


def _add(call: Call) -> None:
    given, reply = _all_arguments(call), call.result
    set_user_and_session(call, given)
    items = reply.get("results") if isinstance(reply, Mapping) else reply
    if isinstance(reply, Mapping) and reply.get("status") == "FAILED":
        call.error = "the service reported the add as FAILED"
    # The receipt for a queued add is the whole reply, or the reply's only result.
    receipt = items[0] if isinstance(items, list) and items else reply
    is_queued = call.error is None and _is_receipt(receipt)
    results = [] if is_queued else results_of(call)
    prompt, owner = read_prompt(given["messages"]), owner_of(given)[0]
    messages, text = prompt.messages, prompt.conversation
    with start_span(call, Kind.STORE, owner=owner, input=text, upsert=True) as builder:
        builder.set_flag(names.PENDING, is_queued)
        if is_queued:
            # The model's reply repeats loaded memories, and would look like a duplicate of them.
            said = [message.text for message in messages if message.role == "user"]
            memory = "\n".join(said) if said else text
            record = record_of({**given, "id": receipt["event_id"], "memory": memory})
            record.tier, record.origin = "episodic", "user" if said else None
            builder.describe(Role.WRITTEN, record)
        for item in written_by(results):
            data = item["data"] if isinstance(item.get("data"), Mapping) else {}
            builder.describe(Role.WRITTEN, record_of({**given, **data, **item}), hit=item)
    if deleted := deleted_by(results):
        with call.span_builder(Kind.FORGET) as builder:
            builder.refer(Role.SUBJECT, deleted)


def _is_receipt(reply: Any) -> bool:
    if not isinstance(reply, Mapping) or not reply.get("event_id") or "id" in reply:
        return False
    return reply.get("status") != "SUCCEEDED" or "results" not in reply


def _hit(item: Mapping[str, Any]) -> SearchHit:
    """Read a memory with the fields that only the hosted service has."""
    # `get` and `get_all` call the run `session_id`, and `search` calls it `run_id`.
    hit = hit_of({**item, "run_id": item.get("run_id") or item.get("session_id")})
    hit.native, record = item, hit.record
    record.status = item.get("lifecycle_state")
    if record.status is None and "replaced_by" in item:
        record.status = "superseded" if item["replaced_by"] else "active"
    if item.get("synthesized"):
        record.origin = "model"
    if details := {name: item[name] for name in _LIFECYCLE_DETAILS if item.get(name)}:
        record.metadata = {**(record.metadata or {}), **details}
    return hit


def _search(call: Call) -> None:
    given, hits = _all_arguments(call), map(_hit, results_of(call))
    set_user_and_session(call, given)
    page, size = given.get("page") or 1, given.get("page_size")
    first = 1 if page == 1 else (page - 1) * size + 1 if isinstance(size, int) else None
    # The service has further conditions as arguments, so having no filter here proves nothing.
    owner, filters = owner_of(given)[0], conditions_beside_owner(_ids_in(given)) or None
    record_search(
        call, hits, query=given.get("query"), owner=owner, filters=filters, first_rank=first
    )


def _ids_in(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in _ENTITIES if name in given}


def _get(call: Call) -> None:
    if call.error is None and not (isinstance(call.result, Mapping) and "id" in call.result):
        raise Unexpected("it returned something other than a memory")
    found = [call.result] if call.error is None else []
    record_search(call, map(_hit, found), query=call.arguments["memory_id"])


def _update(call: Call) -> None:
    with call.span_builder(Kind.UPDATE) as builder:
        _describe_change(builder, _all_arguments(call))


def _batch_update(call: Call) -> None:
    with call.span_builder(Kind.UPDATE) as builder:
        for change in call.arguments["memories"]:
            _describe_change(builder, change)


def _describe_change(builder: SpanBuilder, change: Mapping[str, Any]) -> None:
    fields = {"id": change.get("memory_id"), "memory": change.get("text")}
    record = record_of({**fields, "expiration_date": change.get("expiration_date")})
    cleared = "expiration_date" in change and change["expiration_date"] is None
    builder.describe(Role.WRITTEN, record, never_expires=cleared or None)


def _delete(call: Call) -> None:
    with call.span_builder(Kind.FORGET) as builder:
        builder.refer(Role.SUBJECT, call.arguments["memory_id"])
        if call.arguments.get("delete_linked") and call.error is None:
            builder.gap("delete_linked also removed older memories, without naming them", log=False)


def _delete_many(call: Call) -> None:
    given = _all_arguments(call)
    named = {name: given[name] for name in _ENTITIES if given.get(name)}
    conditions = given.keys() - {"self", "options", "kwargs", "filters", *_ENTITIES}
    # Name the owner only if all of the owner's memories were deleted, with no further condition.
    is_whole = len(named) == 1 and not conditions and given.get("filters") in (None, named)
    owner = owner_of(named)[0] if is_whole else None
    record_unnamed_delete(call, "mem0 removed memories without naming them", owner)


_METHODS: dict[str, Method | Verb] = {
    "add": Method(_add),
    "search": Method(_search),
    "get_all": Method(_search),
    "get": Method(_get),
    "update": Method(_update),
    "batch_update": Method(_batch_update),
    "delete": Method(_delete),
    "batch_delete": Verb("forget", id=lambda call: [m.get("memory_id") for m in call.memories]),
    **dict.fromkeys(("delete_all", "delete_users", "reset"), Method(_delete_many)),
}

ADAPTER = Adapter(
    "mem0-hosted",
    [Target("mem0.client.main", cls, _METHODS) for cls in ("MemoryClient", "AsyncMemoryClient")],
    package="mem0ai",
    versions=("0.1.100", "3"),
    sees="adds (queued ones as pending), searches with scores, updates, deletes, status and expiry",
    misses="what a queued add became, which memories a bulk delete removed, and profiles",
)
