"""LangGraph stores: every subclass of `BaseStore`, sync and async."""

import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta, timezone
from types import ModuleType
from typing import Any

from memspan import conventions as names
from memspan._guard import Guard
from memspan._record import Record
from memspan.adapters._patching import Call, Method
from memspan.conventions import Kind, Role
from memspan.times import utc_text

MODULE = "langgraph.store.base"
CLASSES = ("BaseStore",)

_PROVIDER = "langgraph"

_Arguments = Mapping[str, Any]


def install(module: ModuleType) -> None:
    base = module.BaseStore

    def observe_later_subclass(cls: type, /, **kwargs: Any) -> None:
        super(base, cls).__init_subclass__(**kwargs)
        with Guard("instrument a LangGraph store"):
            _observe(cls)

    base.__init_subclass__ = classmethod(observe_later_subclass)
    _observe(base)


def _observe(cls: type) -> None:
    for method in _METHODS:
        method.observe(cls)
    subclass: type
    for subclass in cls.__subclasses__():
        _observe(subclass)


def _put(call: Call, given: _Arguments, result: Any) -> None:
    if given["value"] is None:
        _delete(call, given, result)
        return
    # A cancelled put may already be queued, and then commits all the same.
    cancelled = call.error is not None and not isinstance(call.error, Exception)
    with call.draft(Kind.STORE, succeeded=cancelled) as draft:
        draft.set_flag(names.PENDING, cancelled)
        draft.set(names.OPERATION_NAME, names.UPSERT_MEMORY)
        record = _record(given["namespace"], given["key"], given["value"])
        config = getattr(call.instance, "ttl_config", None) or {}
        minutes = given.get("ttl", config.get("default_ttl"))
        if isinstance(minutes, int | float):
            record.metadata = {"ttl_minutes": minutes}
            # By default every read extends the time to live, so the expiry is not known.
            if not config.get("refresh_on_read", True):
                record.expires_at = datetime.now(timezone.utc) + timedelta(minutes=minutes)
        draft.describe(
            Role.WRITTEN, record, alias=str(given["key"]), never_expires=minutes is None or None
        )


def _delete(call: Call, given: _Arguments, result: Any) -> None:
    with call.draft(Kind.FORGET) as draft:
        record = _record(given["namespace"], given["key"])
        draft.describe(Role.SUBJECT, record, alias=str(given["key"]))


def _get(call: Call, given: _Arguments, item: Any) -> None:
    items = [] if item is None else [item]
    _retrieve(call, given["namespace"], given["key"], items, first_rank=1)


def _search(call: Call, given: _Arguments, items: Any) -> None:
    first_rank = (given.get("offset") or 0) + 1
    _retrieve(call, given["namespace_prefix"], given.get("query"), items or [], first_rank)


def _retrieve(call: Call, namespace: Any, query: Any, items: list[Any], first_rank: int) -> None:
    with call.draft(Kind.RETRIEVE) as draft:
        draft.set_text(names.QUERY, query)
        draft.set(names.STORE_ID, _path(namespace))
        for rank, item in enumerate(items, first_rank):
            record = _record(item.namespace, item.key, item.value)
            record.score = getattr(item, "score", None)
            # SQLite gives its times in UTC, without a zone.
            written_at = utc_text(item.updated_at, assume=timezone.utc)
            draft.describe(
                Role.HIT, record, alias=str(item.key), hit=item, rank=rank, written_at=written_at
            )


def _batch(call: Call) -> None:
    operations = list(call.arguments["ops"])
    results = call.result or [None] * len(operations)
    # Reads first: in a batch they see the store as it was before that batch's writes.
    for translators in ({"GetOp": _get, "SearchOp": _search}, {"PutOp": _put}):
        for operation, result in zip(operations, results, strict=False):
            if translate := translators.get(type(operation).__name__):
                translate(call, operation._asdict(), result)


def _is_batching_task(store: Any) -> bool:
    """Async stores merge all callers into `abatch` on a task of their own; each is recorded."""
    task = getattr(store, "_task", None)
    try:
        return task is not None and task is sys.modules["asyncio"].current_task()
    except RuntimeError:
        return False


def _single(translate: Callable[[Call, _Arguments, Any], None]) -> Callable[[Call], None]:
    return lambda call: translate(call, call.arguments, call.result)


_SINGLE = {
    "put": (_put, ("namespace", "key", "value")),
    "delete": (_delete, ("namespace", "key")),
    "get": (_get, ("namespace", "key")),
    "search": (_search, ("namespace_prefix",)),
}
_METHODS = [
    *(
        Method(_PROVIDER, prefix + name, _single(translate), needs=needs)
        for name, (translate, needs) in _SINGLE.items()
        for prefix in ("", "a")
    ),
    Method(_PROVIDER, "batch", _batch, needs=["ops"], iterable="ops"),
    Method(_PROVIDER, "abatch", _batch, needs=["ops"], iterable="ops", ignore=_is_batching_task),
]


def _record(namespace: Any, key: Any, value: Any = None) -> Record:
    return Record(f"{_path(namespace)}/{_path([key])}", value, store=_PROVIDER)


def _path(labels: Any) -> str:
    """Slashes inside a label are escaped, so that two namespaces never share a path."""
    labels = labels if isinstance(labels, Iterable) else [labels]
    return "/".join(str(label).replace("%", "%25").replace("/", "%2F") for label in labels)
