"""Records a provider call as its `Verb` declares."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, repeat
from operator import contains, getitem
from types import SimpleNamespace
from typing import Any

from memspan import conventions as names
from memspan._core.record_batch import RecordBatch
from memspan._core.span_builder import MAX_RECORDS, SpanBuilder
from memspan._instrument import paths
from memspan._instrument.mapping import MEMORY_FIELDS, Source, Verb
from memspan._instrument.provider_calls import Call, Method, Unexpected
from memspan._signals import reraise_signal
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
_LABELS = {
    "to": names.STATUS,
    "approved_by": names.APPROVED_BY,
    "relation": names.RELATION,
    "embedder": names.EMBEDDER,
}
_TEXTS = {
    "query": names.QUERY,
    "input": names.INPUT,
    "reason": names.REASON,
    "filters": names.FILTERS,
}
_REFERENCES = {"by": Role.SUCCESSOR, "sources": Role.SOURCE, "target": Role.TARGET}
_WHOLE_CALL = (*_FLAGS, *_LABELS, *_TEXTS, *_REFERENCES)


def as_method(verbs: Verb | Sequence[Verb], store: str) -> Method:
    plans = [_CompiledVerb(verb, store) for verb in ([verbs] if isinstance(verbs, Verb) else verbs)]

    def translate(call: Call) -> None:
        for plan in plans:
            mapped = _MappedCall(plan, call)
            if mapped.applies():
                mapped.record()

    return Method(translate)


class _CompiledVerb:
    """A verb's fields, grouped by whether they are read once per call or once per memory."""

    def __init__(self, verb: Verb, store: str) -> None:
        self.verb = verb
        self.kind = Kind(verb.verb)
        self.is_search = self.kind is Kind.RETRIEVE
        self.role = _ROLES.get(self.kind)
        self.fixed_in_call = _select(_WHOLE_CALL, verb.fixed)
        self.of_call = _select(_WHOLE_CALL, verb.fields)
        self.fixed_in_memories = {"store": store, **_select(MEMORY_FIELDS, verb.fixed)}
        fields = _select(MEMORY_FIELDS, verb.fields)
        self.of_each_memory = {
            name: source
            for name, source in fields.items()
            if callable(source) or paths.root(source) == "item"
        }
        self.of_all_memories = {n: s for n, s in fields.items() if n not in self.of_each_memory}
        self.item_keys = {
            name: key
            for name, source in self.of_each_memory.items()
            if not callable(source) and (key := paths.only_step(source)) is not None
        }
        """Maps each field whose path is `item.KEY` to KEY, to read a dict with no path parsing."""
        owner = self.of_all_memories.get("owner")
        self.owner_asked_for = None if owner is None or paths.root(owner) == "result" else owner


def _select(wanted: Sequence[str], fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in wanted if name in fields}


class _MappedCall:
    """One call and one verb. All fields are read before anything is recorded."""

    def __init__(self, plan: _CompiledVerb, call: Call) -> None:
        self._plan = plan
        self._verb = plan.verb
        self._call = call
        self._roots = {**call.defaults, **call.arguments, "self": call.instance}
        if call.error is None:
            self._roots["result"] = call.result
        self._read_errors: dict[str, list[str]] = {}

    def applies(self) -> bool:
        wanted = self._verb.when.items()
        return not wanted or all(self._read("when", p, self._roots) == v for p, v in wanted)

    def record(self) -> None:
        call, plan = self._call, self._plan
        if call.error is None and (error := self._error_in_result()):
            call.error = error if isinstance(error, str | Exception) else "the result is an error"
        items = self._items()
        common = self._fields(plan.fixed_in_memories, plan.of_all_memories if items else {})
        columns = self._columns(items)
        whole = self._fields(plan.fixed_in_call, plan.of_call)
        for name in ("id", "alias"):
            columns.setdefault(name, [common.pop(name, None)] * len(items))
        aliases = [None if alias is None else str(alias) for alias in columns.pop("alias")]
        id_types = set(map(type, columns["id"]))
        if call.error is None and type(None) in id_types:
            raise Unexpected(f"the field 'id' {self._read_errors.get('id', ['is None'])[0]}")
        owner = self._verb.fixed.get("owner")
        if plan.owner_asked_for is not None:
            owner = self._read("owner", plan.owner_asked_for, self._roots)
        call.user = owner if self._verb.fixed.get("scope", "user") == "user" else None
        with call.span_builder(plan.kind) as builder:
            builder.set(names.OWNER, owner)
            self._describe_call(builder, whole)
            common = {n: v for n, v in common.items() if v is not None and n not in columns}
            batch = RecordBatch(common, columns)
            if plan.is_search and id_types == {str}:
                builder.describe_hits(batch, items, aliases, rank=range(1, len(items) + 1))
            else:
                self._describe_memories(builder, items, batch, aliases)
            if self._verb.misses and call.error is None:
                builder.gap(self._verb.misses, log=False)
            for name, causes in self._read_errors.items() if call.error is None else ():
                # A field that only some memories lack is optional, not misspelt.
                if name != "when" and (
                    name not in plan.of_each_memory or len(causes) >= len(items)
                ):
                    builder.gap(f"the field {name!r} {causes[0]}")

    def _error_in_result(self) -> Any:
        if "error" in self._verb.fields:
            return self._read("error", self._verb.fields["error"], self._roots)
        return self._verb.fixed.get("error")

    def _items(self) -> list[Any]:
        """Return one item per memory. A verb without `each` has one memory, whose item is None."""
        each = self._verb.each
        if self._plan.is_search and self._call.error is not None:
            return []
        if each is None:
            found_nothing = self._plan.is_search and self._call.result is None
            return [] if found_nothing else [None]
        items = paths.decoded(self._read("each", each, self._roots))
        if self._call.error is not None and not isinstance(items, list | tuple):
            return []
        if "each" in self._read_errors:
            raise Unexpected(f"the field 'each' {self._read_errors['each'][0]}")
        if type(items) is not list:
            if isinstance(items, Iterator):
                raise Unexpected("the field 'each' is an iterator, and reading it would use it up")
            if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
                raise Unexpected(f"the field 'each' is a {type(items).__name__}, not a list")
        # One item over the limit makes the span builder note that the list was cut.
        return list(islice(items, MAX_RECORDS + 1))

    def _fields(self, fixed: dict[str, Any], sources: dict[str, Source]) -> dict[str, Any]:
        values = fixed.copy()
        for name, source in sources.items():
            values[name] = self._read(name, source, self._roots)
        return values

    def _columns(self, items: list[Any]) -> dict[str, list[Any]]:
        """Return every item's value for each of the fields that are read once per memory."""
        keys = self._plan.item_keys if {dict}.issuperset(map(type, items)) else {}
        columns = {}
        for name, source in self._plan.of_each_memory.items():
            if name in keys and all(map(contains, items, repeat(keys[name]))):
                columns[name] = list(map(getitem, items, repeat(keys[name])))
            elif self._verb.each is None:
                columns[name] = [self._read(name, source, self._roots) for _ in items]
            else:
                columns[name] = [
                    self._read(name, source, {**self._roots, "item": item}) for item in items
                ]
        return columns

    def _read(self, name: str, source: Source, roots: Mapping[str, Any]) -> Any:
        try:
            if callable(source):
                return source(SimpleNamespace(**roots))
            return paths.follow(source, roots)
        except paths.Missing as missing:
            cause = f"({source}) cannot be read: {missing}"
        except Unexpected:  # a built-in adapter's function has rejected the result
            raise
        except Exception as error:  # the mapping's own function, or a property
            reraise_signal(error)
            cause = f"raised {type(error).__name__}"
        self._read_errors.setdefault(name, []).append(cause)
        return None

    def _describe_call(self, builder: SpanBuilder, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if name in _FLAGS:
                builder.set_flag(_FLAGS[name], value)
            elif name in _TEXTS:
                builder.set_text(_TEXTS[name], value)
            elif name in _REFERENCES:
                builder.refer(_REFERENCES[name], value)
            elif name == "relation" and value not in names.RELATIONS:
                builder.gap(f"the relation must be one of {', '.join(names.RELATIONS)}")
            else:
                builder.set(_LABELS[name], value)

    def _describe_memories(
        self, builder: SpanBuilder, items: list[Any], batch: RecordBatch, aliases: list[Any]
    ) -> None:
        role, is_ranked = self._plan.role, self._plan.is_search
        for index, (item, record) in enumerate(zip(items, batch.records(), strict=True)):
            id_: object = record.id
            if id_ is None:  # a failed write has no id, so its text is kept as the input
                builder.set_text(names.INPUT, record.content)
            elif role is None:
                builder.refer(Role.SUBJECT, id_)
            elif isinstance(id_, (str, int)) or hasattr(id_, "hex"):
                rank = index + 1 if is_ranked else None
                builder.describe(role, record, alias=aliases[index], hit=item, rank=rank)
            else:
                builder.gap(f"the field 'id' is a {type(id_).__name__}, not text or a number")
