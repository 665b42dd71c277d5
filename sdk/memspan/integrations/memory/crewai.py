"""CrewAI: `Memory` and its scoped views; and each kickoff of a crew or an agent as a turn."""

from collections.abc import Iterable
from datetime import timezone
from typing import Any

from memspan import conventions as names
from memspan._core.record import Record
from memspan._core.span_builder import SpanBuilder
from memspan._instrument.adapter import Adapter, Target
from memspan._instrument.patching import Function, PatchTarget
from memspan._instrument.paths import present_fields
from memspan._instrument.provider_calls import Call, Listener, Method
from memspan._instrument.provider_spans import (
    SearchHit,
    expect_list,
    record_reset,
    record_search,
    start_span,
)
from memspan._instrument.runs import QUESTION_FIELDS, Run, RunInput
from memspan._lru import LruCache
from memspan._text.times import utc_text
from memspan.conventions import Kind, Role

_PROVIDER = "crewai"
_FILTERS = ("scope", "categories", "older_than", "metadata_filter")
_CONSOLIDATED = "consolidated with what was being remembered"

# Maps CrewAI's ids to memspan's, which begin with the scope. A delete does not name the scope.
_scoped_ids: LruCache[str] = LruCache(50_000)


def _recall(call: Call) -> None:
    given = call.arguments
    matches = expect_list(
        call, call.result, "a list of matches", lambda m: hasattr(_stored(m), "scope")
    )
    store = _path(call.instance.root_scope, given.get("scope")) or None
    query, first_rank = given.get("query"), 1 + given.get("offset", 0)
    record_search(call, map(_hit, matches), query=query, store=store, first_rank=first_rank)


def _hit(match: Any) -> SearchHit:
    stored = _stored(match)
    record = _record(stored)
    record.score = getattr(match, "score", None)
    return SearchHit(record, match, stored.id, utc_text(stored.created_at, assume=timezone.utc))


def _encode(call: Call) -> None:
    """Record the work of `remember` and `remember_many`, which runs on a background thread."""
    returned = expect_list(call, call.result, "a list of records")
    similar, rewritten = _noted(call, "read"), _noted(call, "update")
    if deleted := _noted(call, "delete"):
        with start_span(call, Kind.FORGET, reason=_CONSOLIDATED, succeeded=True) as builder:
            _describe(builder, Role.SUBJECT, [similar[id_] for id_ in deleted if id_ in similar])
    for id_, stored in rewritten.items():
        with start_span(call, Kind.UPDATE, reason=_CONSOLIDATED, succeeded=True) as builder:
            _describe(builder, Role.PREVIOUS, [similar[id_]] if id_ in similar else [])
            _describe(builder, Role.WRITTEN, [stored])
    # With nothing to insert, the result is the most similar record, even a record just deleted.
    kept = {s.id: s for s in returned if s.id not in rewritten and s.id not in deleted}
    if kept or call.error is not None or not rewritten:
        text = "\n".join(map(str, call.arguments["contents"]))
        with start_span(call, Kind.STORE, input=text, upsert=True) as builder:
            builder.set(names.METHOD, "remember")
            _describe(builder, Role.WRITTEN, kept.values())


def _update(call: Call) -> None:
    id_, stored = call.arguments["record_id"], call.result
    if call.error is None and call.instance.read_only:
        call.error = "CrewAI ignored it, because the memory is read-only"
    old = _noted(call, "read").get(id_)
    old_id = _scoped_ids.get(id_) if old is None else _record(old).id
    if call.error is not None:
        with call.span_builder(Kind.UPDATE) as builder:
            builder.describe(Role.WRITTEN, Record(old_id or id_, call.arguments.get("content")))
    elif old_id in (None, _record(stored).id):
        with call.span_builder(Kind.UPDATE) as builder:
            _describe(builder, Role.PREVIOUS, [] if old is None else [old])
            _describe(builder, Role.WRITTEN, [stored])
    else:
        with start_span(call, Kind.SUPERSEDE, reason="moved to another scope") as builder:
            builder.refer(Role.SUBJECT, old_id)
            _describe(builder, Role.WRITTEN, [stored])


def _forget(call: Call) -> None:
    given, count = call.arguments, call.result
    filtered = any(given.get(name) for name in _FILTERS)
    ids = [] if filtered or count == 0 else given.get("record_ids") or []
    known = list(filter(None, map(_scoped_ids.get, ids)))
    with call.span_builder(Kind.FORGET) as builder:
        builder.refer(Role.SUBJECT, known)
        if count and count > len(known):
            builder.gap("CrewAI's forget() removed memories without naming them", log=False)


def _reset(call: Call) -> None:
    scope = _path(call.instance.root_scope, call.arguments.get("scope")) or None
    record_reset(
        call, "CrewAI's reset() removed memories without naming them", store=scope, log=False
    )


def _describe(builder: SpanBuilder, role: Role, records: Iterable[Any]) -> None:
    for stored in records:
        builder.describe(role, _record(stored), alias=stored.id, hit=stored)


def _record(stored: Any) -> Record:
    id_ = _path(stored.scope, stored.id)
    _scoped_ids.put(stored.id, id_)
    # Only a private memory has an owner. Any recall in the scope may return the others.
    owner = stored.source if stored.private else None
    return Record(
        id_,
        stored.content,
        store=_PROVIDER,
        owner=owner,
        scope=None if owner is None else "user",
        importance=stored.importance,
        metadata={**stored.metadata, **present_fields(stored, ("categories", "source"))} or None,
    )


def _stored(hit: Any) -> Any:
    return getattr(hit, "record", hit)


def _path(*scopes: str | None) -> str:
    return "/".join(label for scope in scopes for label in (scope or "").split("/") if label)


def _storage_listener(what: str, by_id: Function) -> Listener:
    def hear(call: Call, given: dict[str, Any], result: Any) -> None:
        if call.method in (_ENCODE, _UPDATE):
            call.notes.append((what, by_id(given, result)))

    return Listener(hear)


def _noted(call: Call, what: str) -> dict[str, Any]:
    return {id_: each for name, note in call.notes if name == what for id_, each in note.items()}


def _run_input(given: dict[str, Any]) -> RunInput:
    inputs = given.get("inputs") or {}
    asked = (inputs[name] for name in QUESTION_FIELDS if isinstance(inputs.get(name), str))
    question = given.get("messages") or next(asked, None)
    return RunInput(question, inputs.get("session_id"), inputs.get("user_id"))


class _UnlessStreaming(PatchTarget):
    def is_recorded(self, args: tuple[Any, ...]) -> bool:
        return super().is_recorded(args) and not (args and getattr(args[0], "stream", False))


class _Kickoff(Run):
    """Skips a streaming crew's kickoff, which returns at once and calls kickoff again to work."""

    def replacement(self, original: Function, target: PatchTarget) -> Function:
        return super().replacement(original, _UnlessStreaming(*target))


_ENCODE = Method(_encode, needs=["contents"])
_UPDATE = Method(_update)
# The async methods, and the views of a scope, call these methods.
_MEMORY = {
    "_encode_batch": _ENCODE,
    "recall": Method(_recall),
    "list_records": Method(_recall),
    "update": _UPDATE,
    "forget": Method(_forget),
    "reset": Method(_reset),
    "reset_all": Method(_reset),
    "extract_memories": Method(),
}
# Only the storage shows what consolidation deleted and rewrote.
_STORAGE = {
    "search": _storage_listener(
        "read", lambda given, hits: {stored.id: stored for stored, _ in hits}
    ),
    "get_record": _storage_listener("read", lambda given, stored: {given["record_id"]: stored}),
    "update": _storage_listener("update", lambda given, _: {given["record"].id: given["record"]}),
    "delete": _storage_listener(
        "delete", lambda given, _: dict.fromkeys(given.get("record_ids") or ())
    ),
}
_KICKOFF = _Kickoff("a CrewAI kickoff", _run_input, lambda output: getattr(output, "raw", None))

ADAPTER = Adapter(
    _PROVIDER,
    [
        Target("crewai.memory.unified_memory", "Memory", _MEMORY),
        Target("crewai.memory.storage.lancedb_storage", "LanceDBStorage", _STORAGE),
        Target("crewai.memory.storage.qdrant_edge_storage", "QdrantEdgeStorage", _STORAGE),
        Target("crewai.crew", "Crew", {"kickoff": _KICKOFF, "akickoff": _KICKOFF}),
        Target("crewai.agent.core", "Agent", {"kickoff": _KICKOFF, "kickoff_async": _KICKOFF}),
    ],
    package="crewai",
    versions=("1.15", "2"),
    sees="writes, recalls with scores, consolidation and deletes by id; each kickoff as a turn",
    misses="what reset() or a filtered forget() removed, and a custom storage's consolidation",
    parts=lambda holder: filter(None, (getattr(holder, n, None) for n in ("memory", "_memory"))),
)
