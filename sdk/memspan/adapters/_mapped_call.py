"""Records a call as its mapping says."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from memspan import conventions as names
from memspan._draft import MAX_RECORDS, Draft
from memspan._record import Record
from memspan.adapters import _paths
from memspan.adapters._calls import Call, Method, Unexpected
from memspan.adapters._mapping import RECORD_FIELDS, Source, Verb
from memspan.conventions import Kind, Role

_ROLES = {
    Kind.RETRIEVE: Role.HIT,
    **dict.fromkeys((Kind.STORE, Kind.UPDATE, Kind.SUMMARIZE), Role.WRITTEN),
}
_FLAGS = {
    "lower_is_better": names.LOWER_IS_BETTER,
    "pending": names.PENDING,
    "historical": names.HISTORICAL,
}
_LABELS = {"to": names.STATUS, "approved_by": names.APPROVED_BY, "relation": names.RELATION}
_TEXTS = {"query": names.QUERY, "reason": names.REASON}
_OTHERS = {"by": Role.SUCCESSOR, "sources": Role.SOURCE, "target": Role.TARGET}


def as_method(verbs: Verb | Sequence[Verb], store: str) -> Method:
    listed = [verbs] if isinstance(verbs, Verb) else list(verbs)

    def translate(call: Call) -> None:
        for verb in listed:
            reading = _Reading(verb, call, store)
            if reading.applies():
                reading.record()

    return Method(translate)


class _Reading:
    """One call, read through one verb. Nothing is recorded until all of it has been read."""

    def __init__(self, verb: Verb, call: Call, store: str) -> None:
        self._verb = verb
        self._call = call
        self._store = store
        self._kind = Kind(verb.verb)
        self._roots = {**call.defaults, **call.arguments, "self": call.instance}
        if call.error is None:
            self._roots["result"] = call.result
        self._unread: dict[str, list[str]] = {}

    def applies(self) -> bool:
        wanted = self._verb.when.items()
        return all(self._read("when", path, self._roots) == value for path, value in wanted)

    def record(self) -> None:
        call = self._call
        if call.error is None and (error := self._fields(["error"], self._roots).get("error")):
            call.error = error if isinstance(error, str | Exception) else "the result is an error"
        items = self._items()
        memories = [(item, self._fields(RECORD_FIELDS, {**self._roots, **item})) for item in items]
        whole = self._fields((*_FLAGS, *_LABELS, *_TEXTS, *_OTHERS), self._roots)
        if call.error is None and any(fields.get("id") is None for _, fields in memories):
            raise Unexpected(f"the field 'id' {self._unread.get('id', ['is None'])[0]}")
        owner = self._owner_asked_for()
        call.user = owner if self._verb.fixed.get("scope", "user") == "user" else None
        with call.draft(self._kind) as draft:
            draft.set(names.OWNER, owner)
            self._describe_call(draft, whole)
            for rank, (item, fields) in enumerate(memories, 1):
                self._describe_memory(draft, fields, item.get("item"), rank)
            for name, causes in self._unread.items() if call.error is None else ():
                # A field that only some memories lack is optional, not misspelt.
                if name != "when" and (name in whole or len(causes) >= len(memories)):
                    draft.gap(f"the field {name!r} {causes[0]}")

    def _items(self) -> list[dict[str, Any]]:
        each = self._verb.each
        if self._kind is Kind.RETRIEVE and self._call.error is not None:
            return []
        if each is None:
            found_nothing = self._kind is Kind.RETRIEVE and self._call.result is None
            return [] if found_nothing else [{}]
        items = _paths.decoded(self._read("each", each, self._roots))
        if self._call.error is not None and not isinstance(items, list | tuple):
            return []
        if "each" in self._unread:
            raise Unexpected(f"the field 'each' {self._unread['each'][0]}")
        if isinstance(items, Iterator):
            raise Unexpected("the field 'each' is an iterator, and reading it would use it up")
        if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
            raise Unexpected(f"the field 'each' is a {type(items).__name__}, not a list")
        # One more than fits, so that the draft notes the cut.
        return [{"item": item} for item, _ in zip(items, range(MAX_RECORDS + 1), strict=False)]

    def _fields(self, wanted: Sequence[str], roots: Mapping[str, Any]) -> dict[str, Any]:
        verb = self._verb
        values = {name: verb.fixed[name] for name in wanted if name in verb.fixed}
        for name in filter(verb.fields.__contains__, wanted):
            values[name] = self._read(name, verb.fields[name], roots)
        return values

    def _read(self, name: str, source: Source, roots: Mapping[str, Any]) -> Any:
        try:
            if callable(source):
                return source(SimpleNamespace(**roots))
            return _paths.follow(source, roots)
        except _paths.Missing as missing:
            cause = f"({source}) cannot be read: {missing}"
        except Exception as error:  # the mapping's own function, or a property
            cause = f"raised {type(error).__name__}"
        self._unread.setdefault(name, []).append(cause)
        return None

    def _owner_asked_for(self) -> Any:
        source = self._verb.fields.get("owner")
        if not isinstance(source, str) or _paths.root(source) in ("item", "result"):
            return self._verb.fixed.get("owner")
        return self._read("owner", source, self._roots)

    def _describe_call(self, draft: Draft, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if name in _FLAGS:
                draft.set_flag(_FLAGS[name], value)
            elif name in _TEXTS:
                draft.set_text(_TEXTS[name], value)
            elif name in _OTHERS:
                draft.refer(_OTHERS[name], value)
            elif name == "relation" and value not in names.RELATIONS:
                draft.gap(f"the relation must be one of {', '.join(names.RELATIONS)}")
            else:
                draft.set(_LABELS[name], value)

    def _describe_memory(self, draft: Draft, fields: dict[str, Any], item: Any, rank: int) -> None:
        role = _ROLES.get(self._kind)
        if fields.get("id") is None:  # a failed write has no id yet, but what it tried is kept
            draft.set_text(names.INPUT, fields.get("content"))
        elif role is None:
            draft.refer(Role.SUBJECT, fields["id"])
        elif isinstance(fields["id"], str | int) or hasattr(fields["id"], "hex"):
            record = Record(**{"store": self._store, **fields})
            draft.describe(role, record, hit=item, rank=rank if role is Role.HIT else None)
        else:
            draft.gap(f"the field 'id' is a {type(fields['id']).__name__}, not text or a number")
