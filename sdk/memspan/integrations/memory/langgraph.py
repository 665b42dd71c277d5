"""LangGraph: every subclass of `BaseStore`, sync and async; and each invocation as a turn."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from memspan._core.record import Record
from memspan._core.turn_context import current_task
from memspan._instrument.adapter import Adapter, Target
from memspan._instrument.paths import field
from memspan._instrument.provider_calls import Call, Method
from memspan._instrument.provider_spans import SearchHit, record_search, start_span
from memspan._instrument.runs import QUESTION_FIELDS, Run, RunInput
from memspan._text.messages import read_prompt
from memspan._text.times import utc_text
from memspan.conventions import Kind, Role

_PROVIDER = "langgraph"

_Arguments = Mapping[str, Any]


def _put(call: Call, given: _Arguments, result: Any) -> None:
    if given["value"] is None:
        _delete(call, given, result)
        return
    # A cancelled put may already be queued, and then commits all the same.
    cancelled = call.error is not None and not isinstance(call.error, Exception)
    with start_span(
        call, Kind.STORE, upsert=True, pending=cancelled, succeeded=cancelled
    ) as builder:
        record = _record(given["namespace"], given["key"], given["value"])
        config = getattr(call.instance, "ttl_config", None) or {}
        minutes = given.get("ttl", config.get("default_ttl"))
        if isinstance(minutes, int | float):
            record.metadata = {"ttl_minutes": minutes}
            # By default every read extends the time to live, so the expiry is not known.
            if not config.get("refresh_on_read", True):
                record.expires_at = datetime.now(timezone.utc) + timedelta(minutes=minutes)
        builder.describe(
            Role.WRITTEN, record, alias=str(given["key"]), never_expires=minutes is None or None
        )


def _delete(call: Call, given: _Arguments, result: Any) -> None:
    with call.span_builder(Kind.FORGET) as builder:
        record = _record(given["namespace"], given["key"])
        builder.describe(Role.SUBJECT, record, alias=str(given["key"]))


def _get(call: Call, given: _Arguments, item: Any) -> None:
    hits = map(_hit, [] if item is None else [item])
    record_search(call, hits, query=given["key"], store=_path(given["namespace"]))


def _search(call: Call, given: _Arguments, items: Any) -> None:
    store, first = _path(given["namespace_prefix"]), (given.get("offset") or 0) + 1
    hits, query, filters = map(_hit, items or []), given.get("query"), given.get("filter") or {}
    record_search(call, hits, query=query, store=store, filters=filters, first_rank=first)


def _hit(item: Any) -> SearchHit:
    record = _record(item.namespace, item.key, item.value)
    record.score = getattr(item, "score", None)
    # SQLite gives its times in UTC, without a zone.
    return SearchHit(record, item, str(item.key), utc_text(item.updated_at, assume=timezone.utc))


def _batch(call: Call) -> None:
    operations = list(call.arguments["ops"])
    results = call.result or [None] * len(operations)
    # Record the reads first, because they see the store as it was before the batch's writes.
    for translators in ({"GetOp": _get, "SearchOp": _search}, {"PutOp": _put}):
        for operation, result in zip(operations, results, strict=False):
            if translate := translators.get(type(operation).__name__):
                translate(call, operation._asdict(), result)


def _is_batching_task(store: Any) -> bool:
    """Return whether this is the store's own task, which re-sends calls already recorded."""
    task = getattr(store, "_task", None)
    return task is not None and task is current_task()


def _single(translate: Callable[[Call, _Arguments, Any], None]) -> Callable[[Call], None]:
    return lambda call: translate(call, call.arguments, call.result)


_SINGLE = {
    "put": (_put, ("namespace", "key", "value")),
    "delete": (_delete, ("namespace", "key")),
    "get": (_get, ("namespace", "key")),
    "search": (_search, ("namespace_prefix",)),
}
_METHODS = {
    **{
        prefix + name: Method(_single(translate), needs=needs)
        for name, (translate, needs) in _SINGLE.items()
        for prefix in ("", "a")
    },
    "batch": Method(_batch, needs=["ops"], iterable="ops"),
    "abatch": Method(_batch, needs=["ops"], iterable="ops", ignore=_is_batching_task),
}


def _run_input(given: _Arguments) -> RunInput:
    state, config = given.get("input"), given.get("config") or {}
    holders = (config.get("configurable"), given.get("context"), config.get("metadata"), state)

    def first(*fields: str) -> object:
        values = (field(holder, name) for name in fields for holder in holders)
        return next((value for value in values if value is not None), None)

    texts = (state, *(field(state, name) for name in QUESTION_FIELDS))
    question = _last_message(state, "user") or next((t for t in texts if isinstance(t, str)), None)
    return RunInput(question, first("thread_id"), first("user_id"))


def _answer(chunk: Any) -> str | None:
    """Return the answer in a chunk, which is the whole state or one node's update to the state."""
    if isinstance(chunk, tuple):  # the stream mode comes first
        chunk = chunk[-1]
    elif isinstance(chunk, Mapping) and chunk.get("type") == "values":
        chunk = chunk.get("data")
    if isinstance(chunk, Mapping) and len(chunk) == 1 and "messages" not in chunk:
        (chunk,) = chunk.values()
    return _last_message(chunk, "assistant")


def _answer_in_event(event: Any) -> str | None:
    is_last = event["event"] == "on_chain_end" and not event.get("parent_ids")
    return _answer(event["data"].get("output")) if is_last else None


def _last_message(state: Any, role: str) -> str | None:
    messages = field(state, "messages")
    listed = messages if isinstance(messages, list) else [messages] if messages else []
    prompt = read_prompt(listed[-1:])
    usable = prompt.complete and not any(m.call_texts for m in prompt.messages)
    return next((m.text for m in prompt.messages if usable and m.role == role), None)


_RUN = Run("a LangGraph invocation", _run_input, _answer)
# `astream_events` runs `astream` in a task and cancels the task if the reader stops, which must not
# fail the turn. Version 3 returns before the run is over, so there `astream` makes the turn.
_EVENTS = Run(_RUN.what, _run_input, _answer_in_event, lambda given: given.get("version") != "v3")
_RUNS = {"stream": _RUN, "astream": _RUN, "astream_events": _EVENTS}

ADAPTER = Adapter(
    _PROVIDER,
    [
        Target("langgraph.store.base", "BaseStore", _METHODS, subclasses=True),
        # `invoke` and the other streams all call these methods.
        Target("langgraph.pregel.main", "Pregel", _RUNS),
    ],
    package="langgraph",
    versions=("0.6", "2"),
    sees="puts, gets, searches with scores and deletes of every store; each invocation as a turn",
    misses="whose a namespace is, whether a deleted key existed, and checkpoints",
)


def _record(namespace: Any, key: Any, value: Any = None) -> Record:
    return Record(f"{_path(namespace)}/{_path([key])}", value, store=_PROVIDER)


def _path(labels: Any) -> str:
    """Slashes inside a label are escaped, so that two namespaces never share a path."""
    labels = labels if isinstance(labels, Iterable) else [labels]
    return "/".join(str(label).replace("%", "%25").replace("/", "%2F") for label in labels)
